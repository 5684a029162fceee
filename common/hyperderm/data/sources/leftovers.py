"""A reason for each picture under DATA that no row gives, and for those that are still packed."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hyperderm.data.images import SUFFIXES, entries_of, is_litter, suffix_of
from hyperderm.data.sources.columns import Label, cells_of, column_key
from hyperderm.data.sources.folders import folders_of
from hyperderm.data.sources.listing import Row, split_mentioned
from hyperderm.data.sources.locate import Locator, stem_key
from hyperderm.data.sources.masks import find_masks
from hyperderm.data.sources.source import Source
from hyperderm.data.sources.table import UNREAD_SUFFIXES, unread_format
from hyperderm.errors import InputError

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")

_MASK = Label(problem="a segmentation mask", intended=True)
_COPY = Label(problem="a second file of a listed image", intended=True)
_OTHER_VIEW = Label(problem="another photograph of a listed lesion", intended=True)
_UNPUBLISHED = Label(problem="a test image of the set, with no ground truth here", intended=True)
UNLISTED = "no row of the table names it"


def mask_rows(pictures: Sequence[Path], root: Path) -> list[Row]:
    return [Row(path, _MASK, root) for path in find_masks(pictures, pictures, root)]


def unlisted_rows(
    pictures: Sequence[Path],
    rows: Sequence[Row],
    sources: Sequence[Source],
    locator: Locator,
    folder: Path,
) -> list[Row]:
    unlisted = set(pictures).difference(row.path for row in rows)
    if unlisted:  # A row may reach its picture through a link or `..`.
        odd = {row.path for row in rows}.difference(pictures, locator.missing)
        reached = {path.resolve() for path in odd if path.is_file()}
        unlisted = {path for path in unlisted if not reached or path.resolve() not in reached}
    rest = [path for path in pictures if path in unlisted]
    reasons = dict.fromkeys(locator.copies, _COPY)
    reasons |= dict.fromkeys(_other_views(sources, locator), _OTHER_VIEW)
    if any(source.published for source in sources):
        for path in rest:
            if {"val", "test"} & set(map(split_mentioned, folders_of(path, folder))):
                reasons.setdefault(path, _UNPUBLISHED)
    reasons |= dict.fromkeys(find_masks(rest, pictures, folder), _MASK)
    return [Row(path, reasons.get(path, Label(problem=UNLISTED)), folder) for path in rest]


def _other_views(sources: Sequence[Source], locator: Locator) -> Iterator[Path]:
    for source in sources:
        for heading in source.published.other_views.split() if source.published else ():
            names = cells_of(source.table, column_key(heading))
            yield from (found.path for found in locator.find_all(source, names) if found)


def refuse_packed(files: Iterable[Path]) -> None:
    """Stop at an archive, or at a file whose format holds data and is not read."""
    for file in sorted(files, key=lambda file: suffix_of(file.name) not in _ARCHIVES):
        if suffix_of(file.name) in _ARCHIVES:
            raise InputError(f"{file} is an archive; unpack it, and give the folder.")
        if suffix_of(file.name) in UNREAD_SUFFIXES:
            raise unread_format(file)


def note_packed(rows: Sequence[Row], locator: Locator) -> None:
    """Say of missing images that they are in an archive, if they are."""
    if not locator.missing:
        return
    archives = _archives(locator.root)
    if not locator.pictures and all(row.path in locator.missing for row in rows):
        refuse_packed(archives)
    packed = {stem_key(path.name): label for path, label in _packed(archives)}
    for row in rows:
        if row.path in locator.missing:
            row.label = packed.get(stem_key(row.path.name), row.label)


def packed_rows(locator: Locator) -> list[Row]:
    """The pictures in zip files that were not unpacked."""
    packed = {p: why for p, why in _packed(_archives(locator.root)) if not locator.has_stem(p.name)}
    masks = set(find_masks(list(packed), locator.pictures, locator.root))
    return [
        Row(path, _MASK if path in masks else why, locator.root) for path, why in packed.items()
    ]


def _archives(folder: Path) -> list[Path]:
    """Those at the top or one level down."""
    top = entries_of(folder)
    below = [entry for each in top if each.is_dir() for entry in entries_of(Path(each))]
    return [Path(entry) for entry in top + below if suffix_of(entry.name) in _ARCHIVES]


def _packed(archives: Iterable[Path]) -> Iterator[tuple[Path, Label]]:
    for archive in archives:
        try:
            with zipfile.ZipFile(archive) as opened:
                names = opened.namelist()
        except (OSError, zipfile.BadZipFile):
            continue
        label = Label(problem=f"still packed; unpack {archive.name}")
        for name in names:
            if suffix_of(name) in SUFFIXES and not any(map(is_litter, name.split("/"))):
                yield archive / name.lstrip("/"), label
