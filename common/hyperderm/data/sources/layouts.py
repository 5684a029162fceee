"""Recognizing how a folder or a table lays out its data, and listing its images."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hyperderm.data import images
from hyperderm.data.sample import Split
from hyperderm.data.sources import table
from hyperderm.data.sources.columns import (
    Label,
    column_key,
    find_column,
    find_labels,
    keys_for,
    naming_option,
    no_such_column,
)
from hyperderm.data.sources.folders import list_class_folders
from hyperderm.data.sources.listing import Listing, Row, split_mentioned
from hyperderm.data.sources.locate import Locator
from hyperderm.data.sources.table import NoHeader, Table, read_table
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.settings.schema import Column, DataSettings

_NO_IMAGE = Label(problem="the row names no image")


class _Source(NamedTuple):
    table: Table
    labels: list[Label] | None
    """None if the table only describes images that are labelled elsewhere."""


def list_images(data: Path, settings: DataSettings) -> Listing:
    for path in (data, settings.images):
        if path and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    if data.is_dir():
        listing = _list_folder(data.resolve(), settings)
    else:
        listing = _list_file(data.parent.resolve() / data.name, settings)
    if not listing.rows:
        raise InputError(f"{data} lists no images. Give a table of them, or class folders.")
    for column, name in settings.columns.items():
        if name and column != "image" and listing.heading_like(name) is None:
            raise no_such_column(data, name, list(listing.columns))
    listing.unify_spellings()
    return listing


def _list_file(file: Path, settings: DataSettings) -> Listing:
    if images.suffix_of(file.name) in images.SUFFIXES | {".zip", ".xls", ".ods"}:
        raise InputError(f"{file} is not a folder or a CSV, TSV or xlsx table; give one of those.")
    try:
        source = _read(file, settings)
    except NoHeader as error:
        raise _no_column(file, "image", error.widest, settings) from None
    if source.labels is None:
        raise _no_column(file, "label", source.table.header, settings)
    sources = [source]
    if find_column(source.table, "lesion_id", settings.columns) is None:
        # The ISIC challenges keep lesion ids in a second file beside the labels.
        beside = (
            other
            for other in _table_files(file.parent)
            if other != file and any(word in other.name.lower() for word in ("metadata", "groupin"))
        )
        sources += [other for other in _read_all(beside, settings) if other.labels is None]
    return _list_sources(sources, file.parent, settings)


def _list_folder(folder: Path, settings: DataSettings) -> Listing:
    files = _table_files(folder)
    sources = _read_all(files, settings)
    if not _have_labels(sources):
        sources += _read_all(_table_files_below(folder), settings)
    if _have_labels(sources):
        return _list_sources(sources, folder, settings)
    listing = list_class_folders(folder)
    has_classes = len({row.label for row in listing.rows}) > 1
    if files and ("label" in settings.columns or not has_classes):
        # The labels must be in a table whose columns were not recognized: say what it lacks.
        return _list_file(sources[0].table.file if sources else files[0], settings)
    if files:
        log.warning("No table in %s gives labels, so the folders' names are the labels.", folder)
    _add_descriptions(listing, sources, Locator(folder), settings)
    return listing


def _have_labels(sources: list[_Source]) -> bool:
    return any(source.labels is not None for source in sources)


def _table_files(folder: Path) -> list[Path]:
    return [
        Path(entry)
        for entry in images.entries_of(folder)
        # Harvard Dataverse hands out HAM10000's table with no extension.
        if images.suffix_of(entry.name) in table.SUFFIXES or entry.name == "HAM10000_metadata"
    ]


def _table_files_below(folder: Path) -> Iterator[Path]:
    for entry in images.entries_of(folder):
        if entry.is_dir() and not Path(entry, "config.yaml").exists():  # That would be a run.
            yield from _table_files(Path(entry))


def _read(file: Path, settings: DataSettings) -> _Source:
    keys = keys_for("image", settings.columns)
    content = read_table(file, lambda name: column_key(name) in keys)
    return _Source(content, find_labels(content, settings.columns))


def _read_all(files: Iterable[Path], settings: DataSettings) -> list[_Source]:
    sources = []
    for file in files:
        try:
            source = _read(file, settings)
        except NoHeader:
            log.info("Passing over %s, which has no image column.", file)
            continue
        if _holds_predictions(source):
            log.info("Passing over %s, whose labels are a model's predictions.", file)
        else:
            sources.append(source)
    return sources


def _holds_predictions(source: _Source) -> bool:
    first = next((label.names[-1] for label in source.labels or [] if label.names), None)
    return f"p_{first}" in source.table.header


def _no_column(file: Path, column: Column, header: list[str], settings: DataSettings) -> InputError:
    if column in settings.columns:
        return no_such_column(file, settings.columns[column], header)
    names = ", ".join(repr(name[:40]) for name in header[:12] if name.strip()) or "none"
    return InputError(
        f"{file} has no {column} column (it has {names}); name it with {naming_option(column)}"
    )


def _list_sources(sources: list[_Source], folder: Path, settings: DataSettings) -> Listing:
    labelled = [(content, labels) for content, labels in sources if labels is not None]
    splits = _splits_by_name([content.file for content, _ in labelled], folder)
    locator = Locator((settings.images or folder).resolve())
    listing = Listing()
    for (content, labels), split in zip(labelled, splits, strict=True):
        log.info("Reading the labels in %s.", content.file)
        first = len(listing.rows)
        paths = locator.find_all(content, settings.columns)
        for path, label, number in zip(paths, labels, content.row_numbers, strict=True):
            if path is None:
                path, label = Path(f"{content.file}, row {number}"), _NO_IMAGE
            listing.rows.append(Row(path, label, content.file, number, split=split))
        listing.describe(
            content, list(enumerate(range(first, len(listing.rows)))), settings.columns
        )
    _add_descriptions(listing, sources, locator, settings)
    return listing


def _splits_by_name(files: list[Path], folder: Path) -> list[Split | None]:
    """Several tables of labels go together only if they are named for different splits."""
    if len(files) == 1:
        return [None]
    names = [str(file.relative_to(folder)) for file in files]
    splits = [split_mentioned(name) for name in names]
    if None in splits or len(set(splits)) < len(splits):
        raise InputError(
            f"{folder} has several tables of labels ({', '.join(names[:5])}); give the one to use."
        )
    return splits


def _add_descriptions(
    listing: Listing, sources: list[_Source], locator: Locator, settings: DataSettings
) -> None:
    """Tables without labels may still know the images' patients, lesions and sites."""
    for content in (content for content, labels in sources if labels is None):
        position = {row.path: n for n, row in enumerate(listing.rows)}
        paths = locator.find_all(content, settings.columns)
        if pairs := [(n, position[path]) for n, path in enumerate(paths) if path in position]:
            log.info("Reading more about %d of the images from %s.", len(pairs), content.file)
            listing.describe(content, pairs, settings.columns)
