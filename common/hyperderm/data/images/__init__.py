"""From image files to pixels, the same way for training and prediction. See docs/images.md."""

from hyperderm.data.images.files import (
    SUFFIXES,
    entries_of,
    find_images,
    is_litter,
    open_file,
    suffix_of,
)
from hyperderm.data.images.framing import Pixels
from hyperderm.data.images.reading import decode_pictures, read_picture
from hyperderm.data.images.signatures import FORMAT_NAMES
from hyperderm.errors import UnreadableImage

__all__ = [
    "FORMAT_NAMES",
    "SUFFIXES",
    "Pixels",
    "UnreadableImage",
    "decode_pictures",
    "entries_of",
    "find_images",
    "is_litter",
    "open_file",
    "read_picture",
    "suffix_of",
]
