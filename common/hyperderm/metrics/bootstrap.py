"""Intervals by resampling whole lesions, since the images of one lesion are not independent."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperderm.metrics.scores import ImageTallies, Numbers, Scores, score
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.seeds import derive_seed

REPLICATES = 1000
FEWEST_LESIONS = 10
"""For an interval. Resampling fewer gives one that is far too narrow."""
FEWEST_IN_A_CLASS = 6
"""Lesions. With fewer, even winning on every one of them is within chance."""

_WEIGHTS_IN_A_BLOCK = 2_000_000

Interval = tuple[float, float]


def weight_blocks(
    lesions: Sequence[str], replicates: int = REPLICATES, seed: int = 0
) -> Iterator[Numbers]:
    """How often each image is drawn, a row for each replicate. Equal arguments draw alike."""
    names, lesion_of_image = np.unique(np.array(lesions, dtype=str), return_inverse=True)
    random = np.random.default_rng(derive_seed(seed, "bootstrap"))
    count, step = len(names), max(1, _WEIGHTS_IN_A_BLOCK // max(1, len(lesions)))
    for start in range(0, replicates, step):
        rows = min(step, replicates - start)
        drawn = random.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        yield times[:, lesion_of_image].astype(np.float64)


def lesion_weights(
    lesions: Sequence[str], replicates: int = REPLICATES, seed: int = 0
) -> Iterator[NDArray[np.intp]]:
    """The same draws, one replicate at a time."""
    for block in weight_blocks(lesions, replicates, seed):
        yield from block.astype(np.intp)


class WeightedScores:
    """The scores of one model on one set of images, under any weights. It ranks only once."""

    def __init__(
        self,
        labels: NDArray[np.intp],
        logits: NDArray[np.floating],
        probabilities: Numbers,
        taxonomy: Taxonomy,
    ) -> None:
        self._taxonomy = taxonomy
        self._images = ImageTallies(labels, logits, probabilities, taxonomy, merge_bins=True)

    def __call__(self, weights: NDArray[np.number]) -> Scores:
        """As if image i were there `weights[i]` times."""
        return score(self._images.total(weights), self._taxonomy)


def interval(replicates: ArrayLike) -> Interval | None:
    """The middle 95% of the replicates in which the figure is defined; None if under half are."""
    values = np.array(replicates, dtype=np.float64)  # None becomes NaN
    defined = values[np.isfinite(values)]
    if 2 * len(defined) <= len(values):
        return None
    low, high = np.quantile(defined, (0.025, 0.975))
    return float(low), float(high)


def widened_if_unanimous(found: Interval, lesions: float) -> Interval:
    """Resampling sees no doubt in a rate of 0 or 1. The exact binomial interval does."""
    lowest = float(0.025 ** (1 / lesions))
    return {(1.0, 1.0): (lowest, 1.0), (0.0, 0.0): (0.0, 1 - lowest)}.get(found, found)
