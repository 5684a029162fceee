"""Which of a table's columns mean what, and the three ways in which tables give labels."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from hyperderm.data.sources.table import Table
from hyperderm.errors import InputError, suggestion
from hyperderm.settings.schema import Column
from hyperderm.storage.text_files import tidy
from hyperderm.taxonomy import Node

USUAL_NAMES: dict[Column, str] = {
    "image": "image image_path path file_path filename file image_file image_name image_id "
    "isic_id img_id",
    "label": "label dx diagnosis diagnostic class",
    "lesion_id": "lesion_id lesion lesion_no lesion_number",
    "patient_id": "patient_id patient patient_no patient_number pat_id subject_id mrn",
    "site": "site",
    "split": "split",
}

_BIT_WORDS = {"": 0, "false": 0, "true": 1}


class ArchivePath(tuple[str, ...]):
    """A diagnosis in the ISIC Archive's tree, from the top and as far as it is known."""

    __slots__ = ()


class Label(NamedTuple):
    """What a row or a folder says of its image."""

    names: Node = ()
    """The label, after its ancestors if the data gives a tree. Empty if there is none."""
    problem: str = "unlabelled"
    """Why there is none."""
    intended: bool = False
    """Whether that is no fault of the data, as with a segmentation mask."""


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Lesion ID`, `lesion_id` and `LesionID` have the same key."""
    return re.sub(r"[\W_]", "", tidy(name).casefold())


def keys_for(column: Column, chosen: Mapping[Column, str]) -> list[str]:
    names = [chosen[column]] if column in chosen else USUAL_NAMES[column].split()
    return [key for name in names if (key := column_key(name))]


def cells_of(table: Table, key: str) -> list[str] | None:
    pairs = zip(table.header, table.columns, strict=True)
    found = [cells for name, cells in pairs if column_key(name) == key]
    if any(cells != found[0] for cells in found):
        raise InputError(f"{table.file} has two different columns called {key!r}; rename one.")
    return found[0] if found else None


def find_column(table: Table, column: Column, chosen: Mapping[Column, str]) -> list[str] | None:
    """The cells of the column that the user chose, or else of the one with a usual name."""
    present = set(map(column_key, table.header))
    taken = {column_key(name) for other, name in chosen.items() if other != column}
    keys = [key for key in keys_for(column, chosen) if key in present]
    if column not in chosen:
        keys = [key for key in keys if key not in taken]
        if column == "site" and not keys and {"imageid", "dx", "dataset"} <= present:
            keys = ["dataset"]  # HAM10000 names its four sources there.
    if column == "label" and len(keys) > 1 and keys[0] != "label":
        raise InputError(
            f"{table.file}: both {keys[0]!r} and {keys[1]!r} could be the label; "
            f"choose with {naming_option(column, keys[0])}"
        )
    return cells_of(table, keys[0]) if keys else None


def naming_option(column: Column, name: str = "NAME") -> str:
    """The command-line option that gives a column its meaning."""
    return f'--set "columns={{{column}: {name}}}"'


def no_such_column(source: object, name: str, header: list[str]) -> InputError:
    names = [heading for heading in header if heading.strip()]
    return InputError(f"{source} has no column {name!r}{suggestion(name, names)}")


def find_labels(table: Table, chosen: Mapping[Column, str]) -> list[Label] | None:
    keys = set(map(column_key, table.header))
    if "label" not in chosen and "label" not in keys and "diagnosis1" in keys:
        return _archive_labels(table)
    if (cells := find_column(table, "label", chosen)) is not None:
        labels = {cell: Label((tidy(cell),) if tidy(cell) else ()) for cell in set(cells)}
        return [labels[cell] for cell in cells]
    return None if "label" in chosen else _one_hot_labels(table)


def _archive_labels(table: Table) -> list[Label]:
    blank = [""] * len(table.row_numbers)
    levels = [cells_of(table, f"diagnosis{level}") or blank for level in range(1, 6)]
    paths = list(zip(*levels, strict=True))
    labels = {path: Label(ArchivePath(takewhile(bool, map(tidy, path)))) for path in set(paths)}
    return [labels[path] for path in paths]


def _one_hot_labels(table: Table) -> list[Label] | None:
    """The ISIC challenges give a column of zeros and ones for each class."""
    classes = {}
    for name, cells in zip(table.header, table.columns, strict=True):
        bit_of = {cell: _bit(cell) for cell in set(cells)}
        bits = [bit_of[cell] for cell in cells]
        is_binary = any(cells) and bits.count(None) <= len(bits) / 4
        if is_binary and name and not column_key(name).endswith("weight"):
            classes[tidy(name)] = bits
    rows = list(zip(*classes.values(), strict=True))
    labels = {row: _marked(dict(zip(classes, row, strict=True))) for row in set(rows)}
    # Metadata has yes-or-no columns too, but there the rows do not have one mark each.
    if len(classes) < 2 or sum(bool(labels[row].names) for row in rows) < 0.75 * len(rows):
        return None
    return [labels[row] for row in rows]


def _bit(cell: str) -> int | None:
    try:
        return {0.0: 0, 1.0: 1}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _BIT_WORDS.get(cell.casefold())


def _marked(bits: dict[str, int | None]) -> Label:
    if None in bits.values():
        return Label(problem="a class column holds neither 0 nor 1")
    names = tuple(name for name, bit in bits.items() if bit)
    return Label(problem="marked in several classes") if len(names) > 1 else Label(names)
