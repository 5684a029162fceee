"""Intervals by resampling whole lesions, since the images of one lesion are not independent."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from hyperderm.metrics.scores import (
    CLASS_FIGURES,
    Margins,
    Numbers,
    auc,
    class_rates,
    image_amounts,
    log_odds_bins,
    overall_figures,
)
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


class WeightedScores:
    """The scores of one model on one set of images, under any weights. It ranks only once."""

    def __init__(
        self,
        labels: NDArray[np.intp],
        logits: NDArray[np.floating],
        probabilities: Numbers,
        taxonomy: Taxonomy,
    ) -> None:
        self._classes, answers = taxonomy.classes, logits.argmax(1)
        self._amounts = image_amounts(labels, logits, probabilities, taxonomy)
        self._is_right = labels == answers
        self._truths, self._answers = (_members(e, len(self._classes)) for e in (labels, answers))
        bins = log_odds_bins(probabilities)
        self._histograms = {c: _histograms(bins[:, c], labels == c) for c in np.unique(labels)}

    def __call__(self, weights: Numbers) -> dict[str, Numbers]:
        """For each row, as if image i were there `row[i]` times. What is undefined is NaN."""
        by_image = np.ascontiguousarray(weights.T)
        areas = np.full((len(weights), len(self._classes)), np.nan)
        for number, members in self._histograms.items():
            areas[:, number] = auc((members @ by_image).T.reshape(len(weights), 2, -1))
        margins = Margins(
            images=(self._truths @ by_image).T,
            answers=(self._answers @ by_image).T,
            right=(self._truths @ (by_image * self._is_right[:, None])).T,
            auc=areas,
            **{name: weights @ amounts for name, amounts in self._amounts.items()},
        )
        rates = class_rates(margins.images, margins.answers, margins.right) | {"auc": areas}
        return overall_figures(margins) | {
            f"{key}/{name}": rates[field][:, number]
            for key, field in CLASS_FIGURES.items()
            for number, name in enumerate(self._classes)
        }


def interval(replicates: ArrayLike) -> Interval | None:
    """The middle 95% of the replicates in which the figure is defined; None if under half are."""
    values = np.array(replicates, dtype=np.float64)  # None becomes NaN
    defined = values[np.isfinite(values)]
    if 2 * len(defined) <= len(values):
        return None
    low, high = np.quantile(defined, (0.025, 0.975))
    return float(low), float(high)


def _members(cells: NDArray[np.intp], count: int) -> csr_array:
    """A row for each of `count` cells, with a 1 for each image in it."""
    images = len(cells)
    return csr_array((np.ones(images), (cells, np.arange(images))), shape=(count, images))


def _histograms(bins: NDArray[np.intp], is_true: NDArray[np.bool_]) -> csr_array:
    """One bin for each that holds a positive, and one for each stretch between: the same AUC."""
    held = np.unique(bins[is_true])
    width = 2 * len(held) + 1
    merged = held.searchsorted(bins, "left") + held.searchsorted(bins, "right")
    return _members(is_true * width + merged, 2 * width)
