"""Listing the images of a folder or a table. What is not plain to see stops the command."""

from collections.abc import Callable, Sequence
from pathlib import Path

from hyperderm.data import images
from hyperderm.data.sources.body_sites import drop_body_sites
from hyperderm.data.sources.columns import (
    Chosen,
    Label,
    find_heading,
    no_column,
    no_such_column,
)
from hyperderm.data.sources.discovery import Tables, splits_by_name, tables_beside, tables_in
from hyperderm.data.sources.doubtful_ids import doubtful_ids
from hyperderm.data.sources.folders import ClassFolders, folder_levels, read_folder_columns
from hyperderm.data.sources.ids import say_grouping, unused_columns, unused_folders
from hyperderm.data.sources.leftovers import (
    mask_rows,
    note_packed,
    packed_rows,
    refuse_packed,
    unlisted_rows,
)
from hyperderm.data.sources.listing import Listing, Row
from hyperderm.data.sources.locate import Locator
from hyperderm.data.sources.overlooked import check_guessed_labels, check_nothing_is_overlooked
from hyperderm.data.sources.source import Source, read_source
from hyperderm.data.sources.table import NoHeader
from hyperderm.errors import InputError, refuse
from hyperderm.progress import log
from hyperderm.settings.schema import DataSettings

_NO_IMAGE = Label(problem="the row names no image")


def list_images(
    data: Path, settings: DataSettings, stop: Callable[[str], None] = refuse
) -> Listing:
    """`stop` is told each doubt that the user must settle, but that leaves the data readable."""
    for path in (data, settings.images):
        if path and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    levels = folder_levels(settings.columns)
    chosen = {**settings.columns, **dict.fromkeys(levels, "")}
    if data.is_dir():
        root = folder = data.resolve()
        tables = tables_in(folder, chosen, settings.taxonomy)
    else:
        folder = data.parent.resolve()
        source = _read_file(folder / data.name, chosen)
        tables = tables_beside(source, chosen)
        root = source.home(folder)
    root = (settings.images or root).resolve()
    locator = Locator(root, by_name_alone=bool(settings.images))
    if tables.labelled:
        listing = _list_tables(tables.labelled, folder, locator)
        note_packed(listing.rows, locator)
        for source in (each for each in tables.labelled if each.guesses_labels):
            paths = [row.path for row in listing.rows]
            check_guessed_labels(source, ClassFolders(root, paths, settings))
    else:
        listing = _list_class_folders(tables, folder, locator, settings)
    if not listing.rows:
        raise InputError(f"{data} lists no images. Give a table of them, or class folders.")
    _add_descriptions(listing, tables, locator)
    read_folder_columns(listing, root, levels)
    for column, name in chosen.items():
        if name and column != "image" and listing.heading_like(name) is None:
            raise no_such_column(data, name, list(listing.columns))
    if "site" not in chosen:
        drop_body_sites(listing, stop)
    if doubt := (
        unused_columns(listing, tables, chosen)
        or unused_folders(listing, root, tables, chosen)
        or doubtful_ids(listing, tables, chosen)
    ):
        stop(doubt)
    say_grouping(listing)
    listing.read_details(settings.columns)
    if data.is_dir() and tables.labelled:
        # A table given as DATA may well list a part of a folder. A folder stands for all it holds.
        pictures = locator.pictures if root == folder else list(images.find_images(folder))
        listing.add(unlisted_rows(pictures, listing.rows, tables.labelled, locator, folder))
    listing.unify_spellings()
    return listing


def _read_file(file: Path, chosen: Chosen) -> Source:
    suffix = images.suffix_of(file.name)
    if suffix in images.SUFFIXES:
        raise InputError(f"{file} is one picture; give a folder or a table.")
    refuse_packed([file])
    try:
        source = read_source(file, chosen)
    except NoHeader as error:
        raise no_column(file, "image", error.header, chosen) from None
    if source.labels is None:
        raise no_column(file, "label", source.table.header, chosen)
    return source


def _list_tables(sources: Sequence[Source], folder: Path, locator: Locator) -> Listing:
    listing = Listing()
    for source, split in zip(sources, splits_by_name(sources, folder), strict=True):
        file, numbers = source.file, source.table.row_numbers
        if not find_heading(source.table, "image", source.chosen):
            raise no_column(file, "image", source.table.header, source.chosen)
        known_as = f" as {source.published.name}" if source.published else ""
        log.info("Reading the labels in %s%s.", file, known_as)
        first = len(listing.rows)
        for found, label, number in zip(
            locator.find_all(source), source.labels or [], numbers, strict=True
        ):
            if found is None:
                row = Row(Path(f"{file}, row {number}"), _NO_IMAGE, file, number, split=split)
            else:
                said = Label(problem=found.doubt) if found.doubt else label
                row = Row(found.path, said, file, number, split=split)
            listing.rows.append(row)
        pairs = list(enumerate(range(first, len(listing.rows))))
        listing.describe(source.table, pairs, source.chosen)
    return listing


def _list_class_folders(
    tables: Tables, folder: Path, locator: Locator, settings: DataSettings
) -> Listing:
    pictures = locator.pictures
    if not pictures:
        refuse_packed([Path(entry) for entry in images.entries_of(folder)] + tables.other_files)
    masks = mask_rows(pictures, locator.root)
    hidden = {row.path for row in masks}
    folders = ClassFolders(locator.root, [p for p in pictures if p not in hidden], settings)
    if "label" not in folder_levels(settings.columns):
        check_nothing_is_overlooked(tables, folders, locator, settings.columns)
    return Listing(folders.rows() + masks + packed_rows(locator))


def _add_descriptions(listing: Listing, tables: Tables, locator: Locator) -> None:
    """Tables without labels may still know the images' patients, lesions and sites."""
    position = {row.path: n for n, row in enumerate(listing.rows)} if tables.describing else {}
    published = next((each.published for each in tables.labelled if each.published), None)
    off = {c: name for c, name in published.columns.items() if not name} if published else {}
    for source in tables.describing:
        found = enumerate(locator.find_all(source._replace(published=published)))
        if pairs := [(n, position[f.path]) for n, f in found if f and f.path in position]:
            log.info("Reading more about %d of the images from %s.", len(pairs), source.file)
            listing.describe(source.table, pairs, {**off, **source.chosen})
