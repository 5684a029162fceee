"""Intervals by resampling whole lesions, since the images of one lesion are not independent."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperderm.metrics.scores import ImageTallies, Numbers, Scores, score
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.seeds import derive_seed

REPLICATES = 1000

Interval = tuple[float, float]


def lesion_weights(
    lesions: Sequence[str], replicates: int = REPLICATES, seed: int = 0
) -> Iterator[NDArray[np.intp]]:
    """For each replicate, how often each image is drawn. Equal arguments give equal draws."""
    names, lesion_of_image = np.unique(np.array(lesions, dtype=str), return_inverse=True)
    random = np.random.default_rng(derive_seed(seed, "bootstrap"))
    for _ in range(replicates):
        drawn = random.integers(len(names), size=len(names))
        yield np.bincount(drawn, minlength=len(names))[lesion_of_image]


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
