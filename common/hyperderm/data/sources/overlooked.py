"""Before folders give the labels: is there a table that was meant to give them?"""

import re

from hyperderm.data.sources.columns import Chosen, column_key, no_column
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
        if any(map(locator.knows, error.cells)):
            raise stop(no_column(file, "image", error.header, chosen))
    for file, error in tables.unread.items():
        if chosen.get("image") or not (are_diagnoses or file.suffix.lower() == ".txt"):
            raise stop(no_column(file, "image", error.header, chosen))
    for file in tables.other_files:
        is_table = file.suffix.lower() in OTHER_TABLE_SUFFIXES
        if is_table or not folders.has_classes:
            raise stop(unread_format(file))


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
        if len(values) <= 2000 and 2 * sum(map(folders.is_known, values)) > len(values):
            return True
        if _LABEL_HEADING.fullmatch(column_key(heading)) and not says_the_same:
            return True
    return False
