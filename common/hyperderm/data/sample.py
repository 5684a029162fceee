"""The records that the rest of the program knows images by."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from hyperderm.data.details import NO_DETAILS, Details
from hyperderm.settings.schema import Architecture

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


def split_named(name: str) -> Split:
    """Raises ValueError for any other name."""
    return SPLITS[SPLITS.index(name)]


class Frame(NamedTuple):
    """The size that pictures are brought to, and how."""

    height: int
    width: int
    fit: Literal["stretch", "crop"] = "stretch"

    @classmethod
    def of(cls, architecture: Architecture) -> "Frame":
        return cls(*architecture.image_size, architecture.image_fit)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3


class Sample(NamedTuple):
    """One usable image."""

    path: Path
    label: str
    """A class of the taxonomy."""
    lesion: str
    """For counting by lesion. An image with no lesion id is a lesion of its own."""
    group: str
    """Shared by images that must stay together: one patient, one lesion, or twins."""
    site: str
    """Empty if the data names no sites."""
    split: Split
    digest: str
    """A hash of the file's bytes."""
    details: Details = NO_DETAILS


def by_group(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.group].append(sample)
    return groups


class LeftOut(NamedTuple):
    path: Path
    reason: str
