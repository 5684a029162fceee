"""Finding the file that a table's cell names."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hyperderm.data.images import SUFFIXES, find_images, suffix_of
from hyperderm.data.sources.folders import folders_of
from hyperderm.data.sources.masks import in_mask_folder
from hyperderm.data.sources.source import Source
from hyperderm.errors import InputError
from hyperderm.progress import log

_NAMESAKE = (
    "its path does not exist, and cameras repeat names; "
    "to take a file of that name all the same, add --set images=FOLDER"
)
_SHARED = "its path does not exist, and the file of that name could be another row's"


class Found(NamedTuple):
    path: Path
    """The file, or the place where it was expected."""
    doubt: str = ""
    """Why the file was not taken, though it has the name."""


class Locator:
    """Finds images in or below `root`, by path or by name, with or without the extension."""

    def __init__(self, root: Path, *, by_name_alone: bool = False) -> None:
        self.root = root
        self._by_name_alone = by_name_alone
        self.copies: set[Path] = set()
        """Files that a row could mean just as well as the one that was taken."""
        self.missing: set[Path] = set()

    @cached_property
    def pictures(self) -> list[Path]:
        return list(find_images(self.root))

    def knows(self, cell: str) -> bool:
        """Whether `cell` is plainly a picture's name. A bare number could be anything."""
        return not cell.isdigit() and self.has_stem(cell)

    def has_stem(self, name: str) -> bool:
        return stem_key(name.replace("\\", "/").rpartition("/")[2]) in self._by_stem

    def find_all(self, source: Source, names: list[str] | None = None) -> list[Found | None]:
        """For each row its file, or None if it names none."""
        is_inside = source.file.is_relative_to(self.root)
        home = source.home(source.file.parent) if is_inside else self.root
        names = [name.replace("\\", "/") for name in names or source.images]
        # If all paths name one folder, that folder has moved. If they name several, the folders
        # may be all that tells two pictures apart.
        is_moved = self._by_name_alone or len({_folders(name) for name in names if name}) == 1
        found: dict[str, Found] = {}
        guessed, by_name = [], []
        for name, number in zip(names, source.table.row_numbers, strict=False):
            if not name or name in found:
                continue
            # Unlike pathlib, this is quick, and false for a name that no file could have.
            if os.path.isfile(os.path.join(home, name)):  # noqa: PTH113, PTH118
                found[name] = Found(home / name)
            elif (path := self._search(name, home, source, number)) is None:
                found[name] = Found(home / name)
                self.missing.add(home / name)
            elif not _folders(name) or _folders(name)[-1] == _fold(path.parent.name):
                found[name] = Found(path)
                guessed.append(name)
            elif is_moved:
                found[name] = Found(path)
                guessed.append(name)
                by_name.append(name)
            else:
                found[name] = Found(path, _NAMESAKE)
        if moved := by_name or [name for name in guessed if _folders(name)]:
            how = "file name alone" if by_name else "their last folders and file name"
            example = f"{moved[0]} to {found[moved[0]].path}"
            log.warning(
                "%s",
                f"{source.file}: {len(moved):,} paths do not exist and were matched by {how}, "
                f"as {example}.",
            )
        for name in _rivals(found, guessed):
            found[name] = Found(home / name, _SHARED)
        return [found.get(name) for name in names]

    def _search(self, name: str, home: Path, source: Source, number: int) -> Path | None:
        last = name.rpartition("/")[2]
        paths = self._by_stem.get(stem_key(last), [])
        if _folders(name) or suffix_of(last) in SUFFIXES:
            paths = [path for path in paths if self._fits(path, _folders(name), suffix_of(last))]
        if len(paths) > 1:
            paths = [path for path in paths if not in_mask_folder(path, self.root)] or paths
            paths = [path for path in paths if last in (path.stem, path.name)] or paths
            paths = [path for path in paths if path.is_relative_to(home)] or paths
            if source.published:  # Some come both as JPEG and as DICOM.
                self.copies.update(paths)
                paths = [path for path in paths if path.suffix != ".dcm"] or paths
            for other in paths[1:]:
                if not filecmp.cmp(paths[0], other, shallow=False):
                    raise InputError(
                        f"{source.file}, row {number}: {name!r} could be {paths[0]} or {other}; "
                        "give its path."
                    )
            self.copies.update(paths[1:])
        return paths[0] if paths else None

    def _fits(self, path: Path, named: tuple[str, ...], suffix: str) -> bool:
        """The extension and the folders must agree, as far as both sides have them."""
        if suffix in SUFFIXES and suffix != path.suffix.lower():
            return False
        pairs = zip(reversed(named), reversed(folders_of(path, self.root)), strict=False)
        return all(one == _fold(other) for one, other in pairs)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in self.pictures:
            paths[stem_key(path.name)].append(path)
        return paths


def _rivals(found: dict[str, Found], guessed: list[str]) -> list[str]:
    """The guesses that would make two different names one file."""
    if not guessed:
        return []
    names_of = defaultdict(list)
    for name, each in found.items():
        names_of[each.path].append(name)

    def differ(names: list[str]) -> bool:
        stems = {_stem(name.rpartition("/")[2]) for name in names}
        return len(stems) > 1 or len(set(map(_folders, names)) - {()}) > 1

    return [n for n in guessed if len(names := names_of[found[n].path]) > 1 and differ(names)]


def _folders(name: str) -> tuple[str, ...]:
    return tuple(_fold(part) for part in name.split("/")[:-1] if part not in ("", ".", ".."))


def _stem(name: str) -> str:
    folded = _fold(name)
    return folded.removesuffix(suffix) if (suffix := suffix_of(folded)) in SUFFIXES else folded


def stem_key(name: str) -> str:
    """What `IMG.jpg` and `img` share. Spreadsheets drop leading zeros, so `007` is `7` too."""
    stem = _stem(name)
    return stem.lstrip("0") or "0" if stem.isdigit() else stem


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
