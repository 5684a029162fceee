"""What the data says about its images, before any of them is opened."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hyperderm.data.columns import Label
from hyperderm.data.sample import Split
from hyperderm.text_files import name_key

PLACEHOLDERS = frozenset(
    ["", "-", "--", "\u2013", "\u2014", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null"]
    + ["none", "unk", "unknown", "unlabelled", "unlabeled"]
)
"""Keys of what people type for a value that they do not have."""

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

    @property
    def place(self) -> str:
        return f"{self.source}, row {self.number}" if self.number else str(self.source)


@dataclass
class Listing:
    rows: list[Row] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    """Every column of the user's tables, aligned with the rows."""

    def extend(self, other: "Listing") -> None:
        for name in self.columns | other.columns:
            cells = self.columns.setdefault(name, [""] * len(self.rows))
            cells += other.columns.get(name, [""] * len(other.rows))
        self.rows += other.rows


def split_called(name: str) -> Split | None:
    """The split that a cell or a folder such as `Training` or `test_set` stands for."""
    return _SPLIT_WORDS.get(re.sub(r" ?(set|data|images|dir)$", "", name_key(name)))


def split_mentioned(name: str) -> Split | None:
    """The split in a file's name, such as `ISIC2018_Task3_Test_GroundTruth`."""
    return next(filter(None, map(_SPLIT_WORDS.get, name_key(name).split())), None)


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of its spellings."""
    counts = Counter(names)
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(name_key(name), name)
    return {name: usual[name_key(name)] for name in counts}
