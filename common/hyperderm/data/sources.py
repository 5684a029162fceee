"""Recognizing how a folder or a table lays out its data, and listing its images."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hyperderm.data import table as tables
from hyperderm.data.columns import (
    Label,
    column_key,
    find_column,
    find_labels,
    keys_for,
    no_such_column,
)
from hyperderm.data.folders import list_class_folders
from hyperderm.data.images import SUFFIXES, entries_of, suffix_of
from hyperderm.data.listing import (
    PLACEHOLDERS,
    Listing,
    Row,
    split_called,
    split_mentioned,
    usual_spellings,
)
from hyperderm.data.locate import AmbiguousName, Locator, stem_key
from hyperderm.data.table import NoHeader, Table, read_table
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.settings.schema import Column, DataSettings
from hyperderm.text_files import name_key, tidy

Labelled = tuple[Table, list[Label]]


def list_images(data: Path, settings: DataSettings) -> Listing:
    for path in (data, settings.images):
        if path and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    data = data.parent.resolve() / data.name if data.is_file() else data.resolve()
    listing, metadata = (_list_folder if data.is_dir() else _list_file)(data, settings)
    if not listing.rows:
        raise InputError(f"{data} holds no images. Give a table of them, or class folders.")
    for table in metadata:
        _join(listing, table, settings)
    _read_ids_sites_and_splits(listing, data, settings)
    return listing


def _list_file(file: Path, settings: DataSettings) -> tuple[Listing, list[Table]]:
    if suffix_of(file.name) in SUFFIXES | {".zip", ".xls", ".ods"}:
        raise InputError(f"{file} is not a folder or a CSV, TSV or xlsx table; give one of those.")
    try:
        table = _read(file, settings)
    except NoHeader as error:
        raise _no_column(file, "image", error.widest, settings) from None
    labels = find_labels(table, settings.columns, settings.diagnosis_depth)
    if labels is None:
        raise _no_column(file, "label", table.header, settings)
    # The ISIC challenges keep lesion ids in a second file beside the labels.
    beside = [
        other
        for other in _table_files(file.parent)
        if other != file and any(word in other.name.lower() for word in ("metadata", "groupings"))
    ]
    has_ids = any(find_column(table, ids, settings.columns) for ids in ("lesion_id", "patient_id"))
    metadata = [] if has_ids else _sort_tables(beside, settings)[1]
    return _list_tables([(table, labels)], file.parent, settings), metadata


def _list_folder(folder: Path, settings: DataSettings) -> tuple[Listing, list[Table]]:
    labelled, metadata = _sort_tables(list(_table_files(folder)), settings)
    if not labelled:
        subfolders = [Path(entry) for entry in entries_of(folder) if entry.is_dir()]
        below = [file for subfolder in subfolders for file in _table_files(subfolder)]
        labelled, more = _sort_tables(below, settings)
        metadata += more
    if labelled:
        return _list_tables(labelled, folder, settings), metadata
    listing = list_class_folders(folder)
    if len({row.label for row in listing.rows}) < 2:
        # A table whose columns were not recognized is likelier than a lone class: say what it lacks.
        for file in _table_files(folder):
            return _list_file(file, settings)
    return listing, metadata


def _table_files(folder: Path) -> Iterator[Path]:
    for entry in entries_of(folder):
        # Harvard Dataverse hands out HAM10000's table with no extension.
        if suffix_of(entry.name) in tables.SUFFIXES or entry.name == "HAM10000_metadata":
            yield Path(entry)


def _read(file: Path, settings: DataSettings) -> Table:
    keys = keys_for("image", settings.columns)
    return read_table(file, lambda name: column_key(name) in keys)


def _sort_tables(
    files: Sequence[Path], settings: DataSettings
) -> tuple[list[Labelled], list[Table]]:
    """The tables that label images, and those that only describe them."""
    labelled, metadata = [], []
    for file in files:
        with suppress(NoHeader):
            table = _read(file, settings)
            labels = find_labels(table, settings.columns, settings.diagnosis_depth)
            if labels is None:
                metadata.append(table)
            else:
                labelled.append((table, labels))
    return labelled, metadata


def _no_column(file: Path, column: Column, header: list[str], settings: DataSettings) -> InputError:
    if column in settings.columns:
        return no_such_column(file, settings.columns[column], header)
    names = ", ".join(repr(name[:40]) for name in header[:12] if name.strip()) or "none"
    return InputError(
        f"{file} has no {column} column (it has {names}); name it with --set columns.{column}=NAME"
    )


def _list_tables(labelled: list[Labelled], folder: Path, settings: DataSettings) -> Listing:
    """Several tables go together only if they are named for different splits."""
    splits = [split_mentioned(table.file.stem) for table, _ in labelled]
    if len(labelled) == 1:
        splits = [None]
    elif None in splits or len(set(splits)) < len(splits):
        names = ", ".join(str(table.file.relative_to(folder)) for table, _ in labelled[:5])
        raise InputError(f"{folder} has several tables of labels ({names}); give the one to use.")
    locator = Locator((settings.images or folder).resolve())
    listing = Listing()
    for (table, labels), split in zip(labelled, splits, strict=True):
        rows = []
        names_ = find_column(table, "image", settings.columns) or []
        for name, label, number in zip(names_, labels, table.row_numbers, strict=True):
            if not name:
                rows.append(Row(Path(f"{table.file}, row {number}"), _NO_IMAGE, table.file, number))
                continue
            try:
                rows.append(Row(locator.find(name), label, table.file, number, split=split))
            except AmbiguousName as error:
                raise InputError(f"{table.file}, row {number}: {error}; give its path.") from None
        for column in ("lesion_id", "patient_id", "site", "split"):
            find_column(table, column, settings.columns)  # Refuses a column that stands twice.
        listing.extend(Listing(rows, dict(zip(table.header, table.columns, strict=True))))
    return listing


_NO_IMAGE = Label(problem="the row names no image")


def _join(listing: Listing, table: Table, settings: DataSettings) -> None:
    """Fill the listing's empty cells from a table that describes the same images."""
    names = find_column(table, "image", settings.columns) or []
    by_stem: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        by_stem.setdefault(stem_key(name), []).append(number)

    def match(path: Path) -> int | None:
        numbers = by_stem.get(stem_key(path.name), [])
        if len(numbers) > 1:
            folder = path.parent.name.casefold()
            numbers = [n for n in numbers if folder in names[n].casefold()] or numbers
        return numbers[0] if numbers else None

    matches = [match(row.path) for row in listing.rows]
    if all(number is None for number in matches):
        return
    log.info("Reading more about the images from %s.", table.file)
    existing = {column_key(name): name for name in listing.columns}
    for name, cells in zip(table.header, table.columns, strict=True):
        name = existing.get(column_key(name), name)
        own = listing.columns.get(name, [""] * len(matches))
        listing.columns[name] = [
            cell or ("" if number is None else cells[number])
            for cell, number in zip(own, matches, strict=True)
        ]


def _read_ids_sites_and_splits(listing: Listing, data: Path, settings: DataSettings) -> None:
    table = Table(data, list(listing.columns), list(listing.columns.values()), [])

    def cells(column: Column) -> list[str]:
        found = find_column(table, column, settings.columns)
        if found is None and settings.columns.get(column):
            raise no_such_column(data, settings.columns[column], table.header)
        return found or [""] * len(listing.rows)

    sites = [tidy(site) for site in cells("site")]
    site_names = usual_spellings(sites)
    lesions, patients, splits = _ids(cells("lesion_id")), _ids(cells("patient_id")), cells("split")
    split_of = {name: split_called(name) for name in set(splits)}
    for row, lesion, patient, site, split in zip(
        listing.rows, lesions, patients, sites, splits, strict=True
    ):
        if split and not split_of[split] and name_key(split) not in PLACEHOLDERS:
            raise InputError(f"{row.place}: the split {split!r} must be train, val or test.")
        row.lesion, row.patient, row.site = lesion, patient, site_names[site]
        row.split = split_of[split] or row.split


def _ids(cells: list[str]) -> list[str]:
    """One spelling for each id. A placeholder is no id, or it would make strangers one patient."""
    ids = {
        typed: "" if name_key(typed) in PLACEHOLDERS else tidy(usual)
        for typed, usual in usual_spellings(cells).items()
    }
    return [ids[cell] for cell in cells]
