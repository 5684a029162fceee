"""How often images are drawn. Every site derives the same rates from the global class counts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hyperderm.settings import Recipe

_POOLED_SHARE = 0.4  # of a site's prior, so that it also learns what its images are not


def shares_of(class_counts: Sequence[int]) -> NDArray[np.float64]:
    """A class that only an earlier model was trained on counts as one image."""
    counts = np.maximum(class_counts, 1)
    return np.asarray(counts / counts.sum())


def draw_rates(recipe: Recipe, class_counts: Sequence[int]) -> NDArray[np.float64]:
    """The expected number of times that one image of each class is drawn in an epoch."""
    counts = np.maximum(class_counts, 1.0)
    if recipe.images_per_class:
        return np.asarray(recipe.images_per_class / counts)
    rates = counts**-recipe.resample_power
    return np.asarray(rates * counts.sum() / (rates @ counts))


def drawn_prior(recipe: Recipe, class_counts: Sequence[int]) -> NDArray[np.float64]:
    """Each class's share of the images that the whole federation draws."""
    drawn = draw_rates(recipe, class_counts) * np.maximum(class_counts, 1)
    return np.asarray(drawn / drawn.sum())


def logit_adjustment(recipe: Recipe, class_counts: Sequence[int]) -> NDArray[np.float64]:
    """Added to the logits in the loss, so that the bare logits learn no prior (Menon 2021)."""
    return np.log(drawn_prior(recipe, class_counts)) * recipe.adjust_logits


def prior_shifts(
    recipe: Recipe,
    class_counts: Sequence[int],
    training: Sequence[tuple[str, int]],
    sites: Sequence[str],
) -> NDArray[np.float64]:
    """For each of `sites`, what turns logits under the federation's prior into those under its own.

    `training` has the site and the class of each training image: a centralized run holds several
    sites. Under their own priors, telling the sites apart gains the network nothing.
    """
    shifts = defaultdict[str, NDArray[np.float64]](lambda: np.zeros(len(class_counts)))
    counts = defaultdict[str, NDArray[np.float64]](lambda: np.zeros(len(class_counts)))
    for site, label in training if recipe.site_blind else ():
        counts[site][label] += 1
    for site, own in counts.items():
        drawn = draw_rates(recipe, class_counts) * own
        ratios = drawn / drawn.sum() / drawn_prior(recipe, class_counts)
        shifts[site] = np.log(_POOLED_SHARE + (1 - _POOLED_SHARE) * ratios)
    return np.array([shifts[site] for site in sites]).reshape(-1, len(class_counts))


def draw_images(expected: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.intp]:
    """Shuffled indices in which image i comes `expected[i]` times, rounded up or down.

    Systematic sampling: a rate of 1 gives a plain epoch, and a rate below 1 never repeats an
    image. A site that expects any draw makes at least one.
    """
    total = expected.sum()
    if not total:
        return np.empty(0, np.intp)
    count = max(1, round(total))
    order = random.permutation(len(expected))
    marks = (np.arange(count) + random.uniform(0.01, 0.99)) * (total / count)
    return random.permutation(order[np.searchsorted(expected[order].cumsum(), marks)])
