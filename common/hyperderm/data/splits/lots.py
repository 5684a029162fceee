"""A group's split is drawn from its own name alone, so no other image has a say in it."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple

from hyperderm.data.sample import Sample, Split


class Entrant(NamedTuple):
    """A group that has no split yet."""

    name: str
    samples: Sequence[Sample]


def lot_of(name: str, purpose: str) -> float:
    """A number from 0 to 1 that looks random, and is the same on every machine for ever."""
    digest = sha256(f"{purpose} {name}".encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def is_huge(group_size: int, images: int) -> bool:
    """Such a group would swamp the validation or the test, and more likely shows a wrong id."""
    return group_size > max(20, images / 4)


def draw_splits(
    entrants: Sequence[Entrant], placed: Sequence[Sample], shares: Mapping[Split, float], seed: int
) -> list[Split]:
    """A split for each entrant. A class or a site with no training image gets its lowest lot."""
    images = len(placed) + sum(len(entrant.samples) for entrant in entrants)
    ends = dict(zip(shares, accumulate(shares.values()), strict=True))
    lots = [lot_of(entrant.name, f"split {seed}") * max(ends.values()) for entrant in entrants]
    splits: list[Split] = [
        "train"
        if is_huge(len(entrant.samples), images)
        else next(split for split, end in ends.items() if lot < end)
        for entrant, lot in zip(entrants, lots, strict=True)
    ]
    trained = _strata(sample for sample in placed if sample.split == "train")
    for n in sorted(range(len(lots)), key=lambda n: (splits[n] != "train", lots[n])):
        if lacking := _strata(entrants[n].samples) - trained:
            splits[n] = "train"
            trained |= lacking
    return splits


def _strata(samples: Iterable[Sample]) -> set[tuple[str, str]]:
    return {each for s in samples for each in (("class", s.label), ("site", s.site))}
