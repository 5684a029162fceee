"""Reading what a folder or a table says about its images, before any of them is used.

layouts      the way from DATA to a listing
listing      the result: a row for each picture
table        CSV, xlsx and JSON Lines files as columns of text
columns      which columns mean what, and the ways in which tables give labels
published    a short description of each published set
source       one table, read by its set's description if it has one
discovery    which of a folder's tables to read
locate       the file that a cell names
folders      class folders, and folders as columns
overlooked   tables that may hold the labels, where folders would give them
masks        segmentation masks among the pictures
leftovers    a reason for each picture that no row gives
ids          columns and folders that must not go unused
body_sites   a `site` column that names no clinics
detail_columns  age, sex, body site and skin tone
unlabelled   a table of images to predict for
"""

from hyperderm.data.sources.layouts import list_images
from hyperderm.data.sources.leftovers import UNLISTED
from hyperderm.data.sources.listing import Listing, Row

__all__ = ["UNLISTED", "Listing", "Row", "list_images"]
