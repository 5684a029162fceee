"""A model's scores with their intervals: `evaluate --json`, and a run's `evaluation.json`."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from hyperderm.calibration import Trust
from hyperderm.metrics.bootstrap import FEWEST_IN_A_CLASS, Interval
from hyperderm.metrics.counted import Estimate, balanced_accuracy, counted_intervals, gap
from hyperderm.metrics.paired import Difference
from hyperderm.metrics.scores import CLASS_FIGURES, Scores, class_scores

UNKNOWN = "(empty)"
"""The group of the images that have no value."""

_LESIONS_BEHIND = {"sensitivity": "urgent_lesions", "specificity": "other_lesions"}


class Assessment(Scores):
    trust: Trust
    intervals: dict[str, Interval | None]
    """95%. The keys are those of `figures`."""

    def figures(self) -> dict[str, float | None]:
        trust = self.trust
        figures = self.model_dump(include=set(Scores.model_fields) - {"n", "recall"})
        figures["calibration_error"] = trust.calibration_error
        if trust.referral:
            figures |= trust.referral.model_dump(include={"sensitivity", "specificity"})
        if trust.node:
            figures |= trust.node.model_dump(
                include={"coverage", "urgent_coverage", "leaf_share", "mean_depth"}
            )
        return figures | {
            f"{key}/{name}": getattr(scores, field)
            for name, scores in trust.classes.items()
            for key, field in CLASS_FIGURES.items()
        }


class Subgroup(Assessment):
    gaps: dict[str, Difference | None] = Field(default_factory=dict)
    """This group minus its column's reference; None where the lesions are too few to tell."""


class Evaluation(Assessment):
    confusion: list[list[int]]
    """A row for each true class."""
    unreferred: dict[str, dict[str, float]] = Field(default_factory=dict)
    """For each urgent class, the lesions that were not referred, by the model's answer."""
    by: dict[str, dict[str, Subgroup]] = Field(default_factory=dict)
    """For each column, the images of each of its values."""
    references: dict[str, str] = Field(default_factory=dict)
    """For each column that has gaps, the group that they are measured from: its largest."""
    seen_left_out: int = 0
    """Images that are not scored, as the model or an ancestor trained or validated on them."""

    @classmethod
    def from_sums(
        cls, scores: Scores, trust: Trust | None, confusion: Sequence[Sequence[int]]
    ) -> Self:
        """What can be said with no image at hand."""
        trust = trust or Trust.unmeasured(scores.n or 0)
        if confusion and not trust.classes:  # format 1 kept neither their lesions nor their AUCs
            counts = np.array(confusion, np.float64)
            unknown = np.full(len(counts), np.nan)
            classes = class_scores(list(scores.recall), counts, counts.sum(1), unknown)
            trust = trust.model_copy(update={"classes": classes})
        rows = [list(row) for row in confusion]
        return cls(**dict(scores), trust=trust, intervals=counted_intervals(trust), confusion=rows)


def reference_of(groups: Mapping[str, Assessment]) -> str | None:
    known = [name for name in groups if name != UNKNOWN]
    return max(known, key=lambda name: groups[name].n or 0) if len(known) > 1 else None


def gaps_between(group: Assessment, reference: Assessment) -> dict[str, Difference | None]:
    """Balanced accuracy is compared on the classes that both have more than a handful of."""
    sides = group.trust.classes, reference.trust.classes
    shared = [
        name
        for name in sides[0]
        if all(round(side[name].lesions) >= FEWEST_IN_A_CLASS for side in sides)
    ]
    pairs = {key: [_rate(each, key) for each in (group, reference)] for key in _LESIONS_BEHIND}
    pairs["balanced_accuracy"] = [
        balanced_accuracy(side[name] for name in shared) if len(shared) > 1 else None
        for side in sides
    ]
    return {key: gap(a, b) if a and b else None for key, (a, b) in pairs.items()}


def _rate(found: Assessment, key: str) -> Estimate | None:
    referral, bounds = found.trust.referral, found.intervals.get(key)
    if not referral or not bounds or getattr(referral, _LESIONS_BEHIND[key]) < FEWEST_IN_A_CLASS:
        return None
    return Estimate(getattr(referral, key), bounds)
