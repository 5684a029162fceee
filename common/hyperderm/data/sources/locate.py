"""Finding the file that a table's cell names."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from hyperderm.data.images import SUFFIXES, find_images, suffix_of
from hyperderm.data.sources.columns import find_column
from hyperderm.data.sources.table import Table
from hyperderm.errors import InputError
from hyperderm.settings.schema import Column


class Locator:
    """Finds images in or below `root`, by path or by name, with or without the extension."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def find_all(self, table: Table, chosen: Mapping[Column, str]) -> list[Path | None]:
        """For each row its file, or the place where it was expected, or None if it names none."""
        home = table.file.parent if table.file.is_relative_to(self._root) else self._root
        names = find_column(table, "image", chosen) or []
        paths: list[Path | None] = []
        for name, number in zip(names, table.row_numbers, strict=True):
            found = self._candidates(name.replace("\\", "/"), home) if name else []
            for other in found[1:]:
                if not filecmp.cmp(found[0], other, shallow=False):
                    raise InputError(
                        f"{table.file}, row {number}: {name!r} could be {found[0]} or {other}; "
                        "give its path."
                    )
            paths.append(found[0] if found else None)
        return paths

    def _candidates(self, name: str, home: Path) -> list[Path]:
        # Unlike pathlib, this is quick, and false for a name that no file could have.
        if os.path.isfile(os.path.join(home, name)):  # noqa: PTH113, PTH118
            return [home / name]
        *folders, last = name.split("/")
        paths = self._by_stem.get(_stem_key(last), [])
        if folders or suffix_of(last) in SUFFIXES:
            paths = [path for path in paths if self._fits(path, folders, suffix_of(last))]
        if len(paths) > 1:
            paths = [path for path in paths if last in (path.stem, path.name)] or paths
            paths = [path for path in paths if path.is_relative_to(home)] or paths
        return paths or [home / name]

    def _fits(self, path: Path, folders: list[str], suffix: str) -> bool:
        """The extension and the folders must agree, as far as both sides have them."""
        if suffix in SUFFIXES and suffix != path.suffix.lower():
            return False
        named = [folder for folder in folders if folder not in ("", ".", "..")]
        real = path.parts[len(self._root.parts) : -1]
        pairs = zip(reversed(named), reversed(real), strict=False)
        return all(_fold(one) == _fold(other) for one, other in pairs)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in find_images(self._root):
            paths[_stem_key(path.name)].append(path)
        return paths


def _stem_key(name: str) -> str:
    """What `IMG.jpg` and `img` share. Spreadsheets drop leading zeros, so `007` is `7` too."""
    stem = _fold(name)
    if (suffix := suffix_of(stem)) in SUFFIXES:
        stem = stem.removesuffix(suffix)
    return stem.lstrip("0") if stem.isdigit() else stem


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
