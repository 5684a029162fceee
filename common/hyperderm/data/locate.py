"""Finding the file that a table's cell names."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from hyperderm.data.images import SUFFIXES, find_images, suffix_of


class AmbiguousName(Exception):
    """Two different files answer to one name."""


def stem_key(name: str) -> str:
    """What `a/IMG.jpg` and `img` share. Spreadsheets drop leading zeros, so `007` is `7` too."""
    stem = _fold(name).rpartition("/")[2]
    if (suffix := suffix_of(stem)) in SUFFIXES:
        stem = stem.removesuffix(suffix)
    return stem.lstrip("0") if stem.isdigit() else stem


class Locator:
    """Finds images in or below `root`, by path or by name, with or without the extension."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def find(self, name: str) -> Path:
        """The file for `name`; if there is none, the place where it was expected."""
        expected = self._root / name.replace("\\", "/")
        if os.path.isfile(expected):  # noqa: PTH113 (false, not an error, for impossible names)
            return expected
        fitting = [path for path in self._by_stem.get(stem_key(name), []) if self._fits(path, name)]
        stems = {expected.name, expected.stem}
        fitting = [path for path in fitting if path.stem in stems] or fitting
        for other in fitting[1:]:
            if not filecmp.cmp(fitting[0], other, shallow=False):
                raise AmbiguousName(f"{name!r} could be {fitting[0]} or {other}")
        return fitting[0] if fitting else expected

    def _fits(self, path: Path, name: str) -> bool:
        """The extension and the folders must agree, as far as both sides have them."""
        *folders, last = _fold(name).split("/")
        if suffix_of(last) in SUFFIXES and suffix_of(last) != path.suffix.lower():
            return False
        named = [folder for folder in folders if folder not in ("", ".", "..")]
        real = path.parts[len(self._root.parts) : -1]
        return all(a == _fold(b) for a, b in zip(reversed(named), reversed(real), strict=False))

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in find_images(self._root):
            paths[stem_key(path.name)].append(path)
        return paths


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
