"""Whether one model beats another on the same test images, or whether they are too few to tell."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from hyperderm.metrics.bootstrap import (
    FEWEST_IN_A_CLASS,
    FEWEST_LESIONS,
    Interval,
    interval,
    weight_blocks,
)
from hyperderm.metrics.scores import Numbers

Verdict = Literal[
    "yes", "unclear, ahead", "tie", "unclear, behind", "no", "too few to tell", "untested"
]


class Difference(BaseModel):
    value: float | None
    interval: Interval | None
    """95%."""

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


class Judgement(BaseModel):
    """Two models' balanced accuracies, and whether the first is the better."""

    images: int
    first: float | None
    second: float | None
    difference: Difference
    verdict: Verdict


def judge(
    labels: NDArray[np.intp], lesions: Sequence[str], first: Numbers, second: Numbers
) -> Judgement:
    """`first` and `second` say of each image whether a model got it right, or its share of seeds.

    Resampling sees no doubt in a class of one lesion, and yet that class weighs as much as any.
    So a plain yes or no must also hold without the classes that have only a handful.
    """
    if not len(labels):
        nothing = Difference(value=None, interval=None)
        return Judgement(images=0, first=None, second=None, difference=nothing, verdict="untested")
    gains, names = np.subtract(first, second, dtype=np.float64), np.array(lesions, dtype=str)
    difference = _mean_gain(gains, labels, names)
    large = [c for c in np.unique(labels) if len(set(names[labels == c])) >= FEWEST_IN_A_CLASS]
    kept = np.isin(labels, large)
    if len(large) < 2 or (
        difference.is_clear
        and not _agree(difference, _mean_gain(gains[kept], labels[kept], names[kept]))
    ):
        verdict: Verdict = "too few to tell"
    else:
        verdict = _verdict(difference)
    return Judgement(
        images=len(labels),
        first=_balanced(first, labels, np.ones((1, len(labels)))).item(),
        second=_balanced(second, labels, np.ones((1, len(labels)))).item(),
        difference=difference,
        verdict=verdict,
    )


def paired(value: float | None, replicates: Numbers, lesions: Sequence[str]) -> Difference:
    """`replicates` are of the difference itself, under draws that both models met."""
    if value is None or len(set(lesions)) < FEWEST_LESIONS:
        return Difference(value=value and round(value, 12), interval=None)
    # Rounded, so that the last bit of a sum does not break a tie.
    return Difference(value=round(value, 12), interval=interval(replicates.round(12)))


def _mean_gain(gains: Numbers, labels: NDArray[np.intp], names: NDArray[np.str_]) -> Difference:
    lesions = names.tolist()
    drawn = np.concatenate([_balanced(gains, labels, block) for block in weight_blocks(lesions)])
    return paired(_balanced(gains, labels, np.ones((1, len(labels)))).item(), drawn, lesions)


def _balanced(values: Numbers, labels: NDArray[np.intp], weights: Numbers) -> Numbers:
    """The mean of the class means, for each row of `weights`."""
    members = (labels[:, None] == np.unique(labels)).astype(np.float64)
    images = weights @ members
    means = (weights * values) @ members / images.clip(1)
    return np.asarray(means.sum(1) / np.count_nonzero(images, axis=1))


def _agree(one: Difference, other: Difference) -> bool:
    return _verdict(one) == _verdict(other)


def _verdict(difference: Difference) -> Verdict:
    if not difference.value:
        return "tie"
    if difference.value > 0:
        return "yes" if difference.is_clear else "unclear, ahead"
    return "no" if difference.is_clear else "unclear, behind"
