"""Telling segmentation masks from pictures of lesions."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from PIL import Image

from hyperderm.data.sources.folders import folders_of
from hyperderm.storage.text_files import name_key

_FOLDER = re.compile(r"(.* )?(masks?|segmentations?( .*)?|segs?|annotations|gt|ground ?truth)")
_SURELY = re.compile(r"[\W_](segmentation|superpixels|attribute_\w+)$", re.I)
_WORD = re.compile(r"(?:^|[\W_])(masks?|seg|segmentation|segmented|gt|label|contour)$", re.I)
_FIRST_WORD = re.compile(r"^(mask|seg|segmentation|gt)[\W_]", re.I)
_ENDING = re.compile(r"[\W_][^\W_]+$")
_LOSSLESS = (".png", ".bmp", ".tif", ".tiff", ".gif")
_MAX_PIXELS = 50_000_000


def in_mask_folder(path: Path, root: Path) -> bool:
    return any(map(_is_mask_folder, folders_of(path, root)))


@lru_cache(maxsize=1024)
def _is_mask_folder(name: str) -> bool:
    return bool(_FOLDER.fullmatch(name_key(name)))


def find_masks(candidates: Sequence[Path], pictures: Sequence[Path], root: Path) -> list[Path]:
    """A mask says so in its name or its folder's, or has two levels and a picture's name."""
    stems = Counter(path.stem for path in pictures) if candidates else Counter()

    # A folder that holds every picture is the set's own, whatever it is called.
    by_folder = bool(candidates) and not all(in_mask_folder(path, root) for path in pictures)

    def is_mask(path: Path) -> bool:
        stem = path.stem
        if _SURELY.search(stem):
            return True
        if by_folder and in_mask_folder(path, root):
            return path.suffix.lower() in _LOSSLESS or stems[stem] > 1 or bool(_WORD.search(stem))
        bare = [rest for word in (_WORD, _FIRST_WORD) if (rest := word.sub("", stem)) != stem]
        if any(stems[rest] for rest in bare):
            return True
        shorter = _ENDING.sub("", stem)
        has_partner = stems[stem] > 1 or (shorter != stem and stems[shorter] > 0)
        return bool(bare or has_partner) and _has_two_levels(path)

    return list(filter(is_mask, candidates))


def _has_two_levels(path: Path) -> bool:
    if path.suffix.lower() not in _LOSSLESS or not path.is_file():
        return False
    try:
        with Image.open(path) as image:
            is_plain = (
                image.mode in ("1", "L", "P")
                or path.stat().st_size < image.width * image.height / 8
            )
            if not is_plain or image.width * image.height > _MAX_PIXELS:
                return False
            return len(image.getcolors(2) or ()) == 2
    except Exception:  # Screening says what is wrong with the file.
        return False
