"""Before folders or a guessed column give the labels: was something else meant to give them?"""

import re
from collections.abc import Iterable
from pathlib import Path

from hyperderm.data.sources.columns import (
    Chosen,
    column_key,
    find_heading,
    naming_option,
    no_column,
)
from hyperderm.data.sources.discovery import Tables
from hyperderm.data.sources.folders import ClassFolders
from hyperderm.data.sources.locate import Locator
from hyperderm.data.sources.source import Source
from hyperderm.data.sources.table import OTHER_TABLE_SUFFIXES, unread_format
from hyperderm.errors import InputError

_LABEL_HEADING = re.compile(
    "(final|main|true|haupt)?(label|class|diagnos|dx|befund|disease|condition|categor|kategorie"
    "|klasse|target|groundtruth|gt|finding|histolog|patholog|malignan|benignmalignant|outcome"
    "|result)(?!.*(type|date|datum|method|by|no|nr|id|number)$).*"
)
_MOST_CLASSES = 2000
_BYTES_SEARCHED = 100_000


def check_nothing_is_overlooked(
    tables: Tables, folders: ClassFolders, locator: Locator, chosen: Chosen
) -> None:
    """Stop, with the options that settle it, unless the tables plainly give no labels."""
    are_diagnoses = folders.are_diagnoses
    instead = folders.option()

    def stop(error: InputError) -> InputError:
        return InputError(f"{error}{instead}")

    # The likeliest table is named first: the one that names the pictures, or the most of them.
    for source in sorted(tables.describing, key=lambda each: -len(each.table.row_numbers)):
        if (
            chosen.get("label")
            or not folders.has_classes
            or _may_hold_labels(source, folders, locator)
        ):
            raise stop(no_column(source.file, "label", source.table.header, chosen))
    for file, error in tables.unread.items():
        if any(map(locator.knows, error.cells)) or (not are_diagnoses and _lists(file, locator)):
            raise stop(no_column(file, "image", error.header, chosen))
    for file, error in tables.unread.items():
        if chosen.get("image") or not (are_diagnoses or file.suffix.lower() == ".txt"):
            raise stop(no_column(file, "image", error.header, chosen))
    for file in tables.other_files:
        is_table = file.suffix.lower() in OTHER_TABLE_SUFFIXES
        if is_table or not folders.has_classes or (not are_diagnoses and _lists(file, locator)):
            raise stop(unread_format(file))


def check_guessed_labels(source: Source, folders: ClassFolders) -> None:
    """A column `class`, or two of zeros and ones, may as well say how a picture was taken."""
    paths = {label.names for label in source.labels or []} - {()}
    names = {path[0] for path in paths}
    if not paths or any(len(path) > 1 for path in paths) or _are_diagnoses(names, folders):
        return
    columns = zip(source.table.header, source.table.columns, strict=True)
    if rival := next((name for name, cells in columns if _are_diagnoses(cells, folders)), None):
        instead = f". If the column {rival!r} holds the classes: {naming_option('label', rival)}"
    elif folders.are_diagnoses and not any(map(folders.is_known, names)):
        instead = folders.option()
    else:
        return
    heading = find_heading(source.table, "label", source.chosen)
    cure = f"add {naming_option('label', heading)}" if heading else "list them in a --taxonomy file"
    raise InputError(
        f"{source.file} gives labels such as {min(names)!r}, which is no known diagnosis. "
        f"If they are meant, {cure}{instead}"
    )


def _are_diagnoses(cells: Iterable[str], folders: ClassFolders) -> bool:
    values = set(cells) - {""}
    return len(values) <= _MOST_CLASSES and 2 * sum(map(folders.is_known, values)) > len(values)


def _lists(file: Path, locator: Locator) -> bool:
    """Whether a file names several of the pictures, whatever its format."""
    with file.open(errors="ignore", encoding="utf-8") as text:
        words = set(re.findall(r"[\w.-]{3,}", text.read(_BYTES_SEARCHED)))
    return sum(map(locator.knows, words)) > 1


def _may_hold_labels(source: Source, folders: ClassFolders, locator: Locator) -> bool:
    """Whether a column, by its heading or its values, says other diagnoses than the folders."""
    labels = [folders.label_of(f.path) if f else () for f in locator.find_all(source)]
    in_use = set(map(column_key, source.chosen.values()))
    for heading, cells in zip(source.table.header, source.table.columns, strict=True):
        pairs = {(cell, label) for cell, label in zip(cells, labels, strict=True) if cell and label}
        values = {cell for cell, _ in pairs}
        says_the_same = len(pairs) == len(values) == len({label for _, label in pairs})
        if column_key(heading) in in_use or not values:
            continue
        if folders.are_diagnoses and says_the_same:
            continue
        if _are_diagnoses(values, folders):
            return True
        if _LABEL_HEADING.fullmatch(column_key(heading)) and not says_the_same:
            return True
    return False
