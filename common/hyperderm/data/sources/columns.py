"""Which of a table's columns mean what, and the three ways in which tables give labels."""

import re
import shlex
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from hyperderm.data.images import SUFFIXES, suffix_of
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
    "age": "age age_approx patient_age age_years age_in_years alter leeftijd âge edad idade età",
    "sex": "sex gender patient_sex patient_gender geschlecht geslacht sexe sexo sesso",
    # The Archive's special sites are finer than its general ones. PAD-UFES-20 spells `fitspatrick`.
    "body_site": "body_site anatom_site_special anatom_site_general anatom_site_general_challenge "
    "anatom_site_1 anatom_site anatomic_site anatomical_site body_part body_location body_region "
    "lesion_site lesion_location localization localisation lokalisation location region site",
    "skin_tone": "skin_tone skin_type fitzpatrick fitzpatrick_skin_type fitzpatrick_scale "
    "fitzpatrick_type fitspatrick fst phototype hauttyp skin_tone_class",
}

Chosen = Mapping[Column, str]
"""The headings that the user named. An empty name turns a column off."""

_NO_CLASSES = {"male", "female", "left", "right", "train", "val", "valid", "validation", "test"}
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


def keys_for(column: Column, chosen: Chosen) -> list[str]:
    names = [chosen[column]] if column in chosen else USUAL_NAMES[column].split()
    return [key for name in names if (key := column_key(name))]


def cells_of(table: Table, key: str) -> list[str] | None:
    pairs = zip(table.header, table.columns, strict=True)
    found = [cells for name, cells in pairs if column_key(name) == key]
    if any(cells != found[0] for cells in found):
        raise InputError(f"{table.file} has two different columns called {key!r}; rename one.")
    return found[0] if found else None


def find_column(table: Table, column: Column, chosen: Chosen) -> list[str] | None:
    heading = find_heading(table, column, chosen)
    if not heading:
        return None
    # A column of whole numbers with a gap in it comes out of pandas as `12.0`.
    cells = cells_of(table, column_key(heading)) or []
    return [cell[:-2] if cell.endswith(".0") and cell[:-2].isdigit() else cell for cell in cells]


def find_heading(table: Table, column: Column, chosen: Chosen) -> str | None:
    """The heading that the user chose, or else the one with a usual name."""
    present = set(map(column_key, table.header))
    taken = {column_key(name) for other, name in chosen.items() if other != column}
    keys = [key for key in keys_for(column, chosen) if key in present]
    if column not in chosen:
        keys = [key for key in keys if key not in taken]
    if column == "label" and len(keys) > 1 and keys[0] != "label":
        raise InputError(
            f"{table.file}: both {keys[0]!r} and {keys[1]!r} could be the label; "
            f"choose with {naming_option(column, keys[0])}"
        )
    return next((name for name in table.header if [column_key(name)] == keys[:1]), None)


def naming_option(column: Column, name: str = "NAME") -> str:
    """The command-line option that gives a column its meaning."""
    return "--set " + shlex.quote(f"columns.{column}={name}")


def no_column(file: Path, column: Column, header: list[str], chosen: Chosen) -> InputError:
    if chosen.get(column):
        return no_such_column(file, chosen[column], header)
    names = ", ".join(repr(name[:40]) for name in header[:12] if name.strip()) or "none"
    has_header = not any(suffix_of(name) in SUFFIXES for name in header)
    cure = f"name it with {naming_option(column)}" if has_header else "add a header row"
    return InputError(f"{file} has no {column} column (it has {names}); {cure}")


def no_such_column(source: object, name: str, header: list[str]) -> InputError:
    names = [heading for heading in header if heading.strip()]
    return InputError(f"{source} has no column {name!r}{suggestion(name, names)}")


def find_labels(table: Table, chosen: Chosen) -> list[Label] | None:
    keys = set(map(column_key, table.header))
    if "label" not in chosen and "label" not in keys and "diagnosis1" in keys:
        return _archive_labels(table)
    if (cells := find_column(table, "label", chosen)) is not None:
        labels = {cell: Label((tidy(cell),) if tidy(cell) else ()) for cell in set(cells)}
        return [labels[cell] for cell in cells]
    return None if "label" in chosen else one_hot_labels(table)


def labels_along(table: Table, headings: list[str]) -> list[Label]:
    """Labels whose path, from branch to class, stands in the columns `headings`."""
    paths = list(zip(*(cells_of(table, column_key(name)) or [] for name in headings), strict=True))
    labels = {path: Label(tuple(map(tidy, path)) if all(path) else ()) for path in set(paths)}
    return [labels[path] for path in paths]


def _archive_labels(table: Table) -> list[Label]:
    blank = [""] * len(table.row_numbers)
    levels = [cells_of(table, f"diagnosis{level}") or blank for level in range(1, 6)]
    paths = list(zip(*levels, strict=True))
    labels = {path: Label(ArchivePath(takewhile(bool, map(tidy, path)))) for path in set(paths)}
    return [labels[path] for path in paths]


def one_hot_labels(table: Table, unmarked: str = "") -> list[Label] | None:
    """The ISIC challenges give a column of zeros and ones for each class."""
    classes = {}
    for name, cells in zip(table.header, table.columns, strict=True):
        bit_of = {cell: _bit(cell) for cell in set(cells)}
        bits = [bit_of[cell] for cell in cells]
        is_binary = any(cells) and bits.count(None) <= len(bits) / 4
        key = column_key(name)
        if is_binary and key and key not in _NO_CLASSES and not key.endswith("weight"):
            classes[tidy(name)] = bits
    rows = list(zip(*classes.values(), strict=True))
    labels = {row: _marked(dict(zip(classes, row, strict=True)), unmarked) for row in set(rows)}
    # Metadata has yes-or-no columns too, but there the rows do not have one mark each.
    if len(classes) < 2 or sum(bool(labels[row].names) for row in rows) < 0.75 * len(rows):
        return None
    return [labels[row] for row in rows]


def _bit(cell: str) -> int | None:
    try:
        return {0.0: 0, 1.0: 1}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _BIT_WORDS.get(cell.casefold())


def _marked(bits: dict[str, int | None], unmarked: str) -> Label:
    if None in bits.values():
        return Label(problem="a class column holds neither 0 nor 1")
    names = tuple(name for name, bit in bits.items() if bit)
    if unmarked and not names:
        return Label((unmarked,))
    return Label(problem="marked in several classes") if len(names) > 1 else Label(names)
