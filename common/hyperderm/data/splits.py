"""Splits that keep each group whole and give every class and site its share."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from hyperderm.data.sample import SPLITS, Sample, Split

_Stratum = tuple[str | None, str | None]
"""A label and a site; None stands for all of them."""


def shuffled_groups(samples: Iterable[Sample], seed: str) -> list[list[Sample]]:
    """The samples by group, in an order that depends only on the seed and the groups' names."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.group].append(sample)
    order = sorted(groups, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    return [groups[name] for name in order]


def fill_splits(samples: Sequence[Sample], shares: Sequence[float], seed: int) -> list[Sample]:
    """Carve out of the training samples whichever of validation and test has none."""
    present = {sample.split for sample in samples}
    wanted = {
        split: share
        for split, share in zip(SPLITS, shares, strict=True)
        if share and (split == "train" or split not in present)
    }
    if len(wanted) < 2:
        return list(samples)
    training = [sample for sample in samples if sample.split == "train"]
    ledger = _Ledger(training, wanted)
    # Rare classes choose first, while they have a choice. The sort keeps the shuffle within each.
    groups = sorted(shuffled_groups(training, f"split {seed}"), key=ledger.rarest)
    split_of = {group[0].group: ledger.place(group) for group in groups}
    return [s._replace(split=split_of[s.group]) if s.split == "train" else s for s in samples]


class _Ledger:
    """Gives each group to the split that is furthest behind its share."""

    def __init__(self, samples: Sequence[Sample], shares: dict[Split, float]) -> None:
        self._shares = {split: share / sum(shares.values()) for split, share in shares.items()}
        self._class_sizes = Counter(sample.label for sample in samples)
        self._size = len(samples)
        self._placed: dict[Split, Counter[_Stratum]] = {split: Counter() for split in shares}
        self._placed_anywhere: Counter[_Stratum] = Counter()

    def rarest(self, group: list[Sample]) -> tuple[int, str]:
        return min((self._class_sizes[sample.label], sample.label) for sample in group)

    def place(self, group: list[Sample]) -> Split:
        split = self._choose(group)
        for sample in group:
            strata = _strata(sample.label, sample.site)
            self._placed[split].update(strata)
            self._placed_anywhere.update(strata)
        return split

    def _choose(self, group: list[Sample]) -> Split:
        trained = self._placed["train"]
        if not all(trained[s.label, None] and trained[None, s.site] for s in group):
            return "train"
        _, label = self.rarest(group)
        sites = [sample.site for sample in group if sample.label == label]
        roomy = [
            split
            for split, share in self._shares.items()
            if self._placed[split][label, None] + len(sites) / 2
            <= share * self._class_sizes[label] + 0.5
            and len(group) / 2 <= share * self._size + 0.5
        ]
        # A group's size has no say beyond that, or lesions with many images would shun the test.
        strata = _strata(label, min(sites))
        return max(roomy, key=lambda split: self._lag(split, strata), default="train")

    def _lag(self, split: Split, strata: Sequence[_Stratum]) -> float:
        share, placed = self._shares[split], self._placed[split]
        return sum(
            weight * (share * (self._placed_anywhere[stratum] + 1) - placed[stratum])
            for stratum, weight in zip(strata, (1, 1, 0.25, 0.25), strict=True)
        )


def _strata(label: str, site: str) -> tuple[_Stratum, ...]:
    return (label, site), (label, None), (None, site), (None, None)
