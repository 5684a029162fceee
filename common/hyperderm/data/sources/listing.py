"""What the data says about its images, before any of them is opened."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from hyperderm.data.details import NO_DETAILS, Details
from hyperderm.data.sample import Split
from hyperderm.data.sources.columns import Chosen, Label, column_key, find_column, find_heading
from hyperderm.data.sources.detail_columns import Unread, read_details
from hyperderm.data.sources.table import Table
from hyperderm.errors import InputError
from hyperderm.settings.schema import Column
from hyperderm.storage.text_files import PLACEHOLDERS, name_key, tidy

_SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
    "holdout": "test",
}


@dataclass(slots=True)
class Row:
    path: Path
    label: Label
    source: Path
    """The table, or the class folder."""
    number: int | None = None
    """In the table."""
    lesion: str = ""
    patient: str = ""
    site: str = ""
    split: Split | None = None
    details: Details = NO_DETAILS

    @property
    def place(self) -> str:
        return f"{self.source}, row {self.number}" if self.number else str(self.source)


@dataclass
class Listing:
    rows: list[Row] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    """Every column of the user's tables, aligned with the rows."""
    headings: dict[Column, list[str]] = field(default_factory=dict)
    """The columns that are in use, as the tables call them."""
    unread_details: Unread = field(default_factory=dict)

    def add(self, rows: Iterable[Row]) -> None:
        self.rows += rows
        for cells in self.columns.values():
            cells += [""] * (len(self.rows) - len(cells))

    def heading_like(self, name: str) -> str | None:
        return next((h for h in self.columns if column_key(h) == column_key(name)), None)

    def describe(self, table: Table, pairs: Sequence[tuple[int, int]], chosen: Chosen) -> None:
        """Fill in what the rows lack. Each pair is a position in `table` and one in the rows."""
        for name in table.header:
            self.columns.setdefault(self.heading_like(name) or name, [])
        self.add([])
        for meaning in get_args(Column):
            in_use = self.headings.setdefault(meaning, [])
            if (heading := find_heading(table, meaning, chosen)) and heading not in in_use:
                in_use.append(heading)
        for name, cells in zip(table.header, table.columns, strict=True):
            own = self.columns[self.heading_like(name) or name]
            for theirs, ours in pairs:
                own[ours] = own[ours] or cells[theirs]

        def column(name: Column) -> list[str]:
            return find_column(table, name, chosen) or [""] * len(table.row_numbers)

        lesions, patients = _ids(column("lesion_id")), _ids(column("patient_id"))
        sites, splits = column("site"), _splits(column("split"), table)
        for theirs, ours in pairs:
            row = self.rows[ours]
            row.lesion = row.lesion or lesions[theirs]
            row.patient = row.patient or patients[theirs]
            row.site = row.site or tidy(sites[theirs])
            row.split = row.split or splits[theirs]

    def read_details(self, chosen: Chosen) -> None:
        clinics = self.headings["site"][0] if any(row.site for row in self.rows) else ""
        reading = read_details(self.columns, len(self.rows), {**chosen, "site": clinics})
        self.unread_details = reading.unread
        for row, details in zip(self.rows, reading.details, strict=True):
            row.details = details

    def unify_spellings(self) -> None:
        """`Vienna` and `vienna` are one site, and `P-7` and `p-7` one patient."""
        lesions = usual_spellings(row.lesion for row in self.rows)
        patients = usual_spellings(row.patient for row in self.rows)
        sites = usual_spellings(row.site for row in self.rows)
        for row in self.rows:
            row.lesion, row.patient = lesions[row.lesion], patients[row.patient]
            row.site = sites[row.site]


def _ids(cells: list[str]) -> list[str]:
    """A placeholder is no id, or it would make strangers one patient."""
    ids = {cell: "" if name_key(cell) in PLACEHOLDERS else tidy(cell) for cell in set(cells)}
    return [ids[cell] for cell in cells]


def _splits(cells: list[str], table: Table) -> list[Split | None]:
    splits = {cell: split_called(cell) for cell in dict.fromkeys(cells)}
    for cell, split in splits.items():
        if split is None and name_key(cell) not in PLACEHOLDERS:
            raise InputError(
                f"{table.file}, row {table.row_numbers[cells.index(cell)]}: "
                f"the split {cell!r} must be train, val or test."
            )
    return [splits[cell] for cell in cells]


def split_called(name: str) -> Split | None:
    """The split that a cell or a folder such as `Training` or `test_set` stands for."""
    return _SPLIT_WORDS.get(re.sub(r" ?(set|data|images|dir)$", "", name_key(name)))


def are_splits(names: Sequence[str]) -> bool:
    values = set(names) - {""}
    return 1 < len(values) < 10 and all(map(split_called, values))


def split_mentioned(name: str) -> Split | None:
    """The split in a file's path, such as `ISIC2018_Task3_Test_GroundTruth`."""
    return next(filter(None, map(_SPLIT_WORDS.get, re.findall("[a-z]+", name.lower()))), None)


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of its spellings."""
    counts = Counter(names)
    by_key: dict[str, str] = {}
    ranked = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
    return {name: by_key.setdefault(name_key(name), name) for name in ranked}
