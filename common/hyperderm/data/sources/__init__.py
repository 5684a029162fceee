"""Reading what a folder or a table says about its images, before any of them is opened."""

from hyperderm.data.sources.layouts import list_images
from hyperderm.data.sources.listing import Listing, Row

__all__ = ["Listing", "Row", "list_images"]
