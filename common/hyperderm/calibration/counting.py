"""Counts that add up over sites: by lesion, and against a fixed grid of thresholds."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from hyperderm.metrics.scores import Numbers

if TYPE_CHECKING:
    from hyperderm.data import Sample

THRESHOLDS: Numbers = np.append(0, expit(np.linspace(-16, 16, 1601)))
"""Probabilities, evenly spaced in log-odds."""


def lesion_shares(samples: Sequence["Sample"]) -> Numbers:
    """Each image's share of its lesion, so that a lesion photographed five times counts once."""
    lesions = [(sample.site, sample.lesion, sample.label) for sample in samples]
    images = Counter(lesions)
    return 1 / np.array([images[lesion] for lesion in lesions], dtype=np.float64)


def reaching(thresholds: Numbers, values: Numbers, weights: Numbers) -> Numbers:
    """For each of the rising `thresholds`, the weight of the values that are at least as high."""
    reached = np.searchsorted(thresholds, values, side="right")
    histogram = np.bincount(reached, weights, minlength=len(thresholds) + 1)
    return np.cumsum(histogram[:0:-1], dtype=np.float64)[::-1]
