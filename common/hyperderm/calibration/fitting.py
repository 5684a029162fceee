"""The calibration, from the sums of three exchanges. Each step builds on the one before."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hyperderm.calibration.advice import Adviser, Flags, Indices
from hyperderm.calibration.counting import THRESHOLDS, reaching
from hyperderm.calibration.parameters import Channels, Threshold
from hyperderm.metrics.scores import Numbers, Tally

Step = Literal["fit_temperature", "fit_referral", "fit_node"]

TEMPERATURES: Numbers = 2 ** np.linspace(-3, 3, 193)
DISTANCES: Numbers = np.append(0, np.exp(np.linspace(-4, 8, 1201)))
"""The grid for the out-of-distribution score."""
FEWEST_LESIONS = 20
"""For a temperature or a threshold on the out-of-distribution score."""

_SPREAD_FLOOR = 0.05  # of the stage's mean spread; a channel may be dead on the training images
_OOD_SHARE, _OOD_MARGIN = 0.01, 1.15  # the margin is room for other clinics' cameras
_ROUNDING = 1e-4  # of the fixed-point sums


def step_shapes(step: Step, channels: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[Step, dict[str, tuple[int, ...]]] = {
        "fit_temperature": {"lesions": (), "losses": TEMPERATURES.shape, "moments": (3, channels)},
        "fit_referral": {"urgency": THRESHOLDS.shape, "ood_score": DISTANCES.shape},
        "fit_node": {"lesions": (), "images": (), "misses": (2, len(THRESHOLDS))},
    }
    return shapes[step]


def fit_temperature(sums: Tally) -> float:
    """The least loss, with a weak pull toward 1 for a validation set that has no mistake."""
    return float(TEMPERATURES[np.argmin(sums["losses"] + 2 * np.log(TEMPERATURES) ** 2)])


def fit_channels(sums: Tally, widths: Sequence[int]) -> Channels:
    count, total, squares = sums["moments"]
    mean = total / count.clip(min=1)
    spread = np.sqrt((squares / count.clip(min=1) - mean**2).clip(min=0))
    stages = np.split(spread, np.cumsum(widths)[:-1])
    floored = np.concatenate([each + _SPREAD_FLOOR * each.mean() + 1e-6 for each in stages])
    return Channels(widths=tuple(widths), mean=_shortened(mean), spread=_shortened(floored))


def fit_ood_threshold(sums: Tally) -> float | None:
    beyond = sums["ood_score"]
    rare = np.flatnonzero(beyond <= _OOD_SHARE * beyond[0])
    if beyond[0] < FEWEST_LESIONS or not len(rare):
        return None
    return float(DISTANCES[rare[0]] * _OOD_MARGIN)


def fit_referral(sums: Tally, sensitivity: float) -> Threshold | None:
    """The highest threshold that misses few enough urgent lesions, and never above even odds."""
    lesions = sums["urgency"][0]
    fits = _few_enough(lesions - sums["urgency"], lesions, sensitivity) & (THRESHOLDS <= 0.5)
    return _threshold(THRESHOLDS[fits][::-1], sensitivity, lesions)


def node_sums(
    adviser: Adviser, logits: NDArray[np.float32], labels: Indices, shares: Numbers
) -> dict[str, Numbers]:
    """What `fit_node` takes. `shares` are each image's share of its lesion."""
    probabilities, ones = adviser.calibration.probabilities(logits), np.ones(len(labels))
    wrong = adviser.wrong_support(probabilities, logits.argmax(axis=1), labels)
    return {
        "lesions": np.asarray(shares.sum()),
        "images": np.asarray(ones.sum()),
        "misses": np.stack([reaching(THRESHOLDS, wrong, each) for each in (shares, ones)]),
    }


def fit_node(sums: Tally, coverage: float) -> Threshold | None:
    """The lowest threshold that misses few enough, both by lesion and by image."""
    by_lesion, by_image = sums["misses"]
    fits = _few_enough(by_lesion, sums["lesions"], coverage)
    fits &= _few_enough(by_image, sums["images"], coverage)
    return _threshold(THRESHOLDS[fits], coverage, sums["lesions"])


def _few_enough(misses: Numbers, count: Numbers, rate: float) -> Flags:
    """Split conformal prediction: the rate must hold even if the next case is a miss."""
    return misses + 1 <= (1 - rate) * (count + 1) + _ROUNDING


def _threshold(best_first: Numbers, target: float, lesions: Numbers) -> Threshold | None:
    if not len(best_first):
        return None
    return Threshold(value=best_first[0], target=target, lesions=round(float(lesions)))


def _shortened(values: Numbers) -> tuple[float, ...]:
    """They are stored as text."""
    return tuple(float(f"{value:.4g}") for value in values)
