"""95% intervals from counts alone: all that a real federation's server or a model file allows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import betaincinv

from hyperderm.metrics.bootstrap import Interval
from hyperderm.metrics.paired import Difference
from hyperderm.metrics.scores import ClassScores

if TYPE_CHECKING:
    from hyperderm.calibration import Trust


class Estimate(NamedTuple):
    value: float
    interval: Interval

    @property
    def reaches(self) -> tuple[float, float]:
        """How far the interval goes below the value, and above."""
        return self.value - self.interval[0], self.interval[1] - self.value


def exact_interval(rate: float | None, lesions: float) -> Interval | None:
    """Clopper and Pearson's, for a share of `lesions`."""
    if rate is None or lesions <= 0:
        return None
    hits, misses = rate * lesions, (1 - rate) * lesions
    return (
        float(betaincinv(hits, misses + 1, 0.025)) if hits > 0 else 0.0,
        float(betaincinv(hits + 1, misses, 0.975)) if misses > 0 else 1.0,
    )


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """Of independent estimates. Their intervals' reaches add as variances do (Newcombe 1998)."""
    value = float(np.mean([each.value for each in estimates]))
    down, up = np.linalg.norm([each.reaches for each in estimates], axis=0) / len(estimates)
    return Estimate(value, (value - float(down), value + float(up)))


def gap(first: Estimate, second: Estimate) -> Difference:
    """Between estimates on different lesions, by the same rule."""
    value = first.value - second.value
    down, up = np.hypot(first.reaches, second.reaches[::-1]).tolist()
    return Difference(value=value, interval=(value - down, value + up))


def mean_rate(rates: Iterable[tuple[float | None, float]]) -> Estimate | None:
    """Each rate comes with its lesions. Those that are undefined are passed over."""
    known = [
        Estimate(rate, bounds)
        for rate, lesions in rates
        if rate is not None and (bounds := exact_interval(rate, lesions))
    ]
    return mean_of(known) if known else None


def balanced_accuracy(classes: Iterable[ClassScores]) -> Estimate | None:
    return mean_rate((each.sensitivity, each.lesions) for each in classes)


def counted_intervals(trust: "Trust") -> dict[str, Interval | None]:
    """A rate over images counts as one over their lesions, which errs on the wide side."""
    found = _class_intervals(trust.classes)
    lesions = sum(each.lesions for each in trust.classes.values())
    if lesions:
        right = sum(each.right for each in trust.classes.values())
        found["accuracy"] = exact_interval(right / trust.images, lesions)
    if balanced := balanced_accuracy(trust.classes.values()):
        found["balanced_accuracy"] = balanced.interval
    # The classes' AUCs share their images, so their doubts cannot be taken to cancel.
    if areas := [bounds for name in trust.classes if (bounds := found[f"auc/{name}"])]:
        low, high = np.mean(areas, axis=0).tolist()
        found["macro_auc"] = low, high
    if referral := trust.referral:
        found["sensitivity"] = exact_interval(referral.sensitivity, referral.urgent_lesions)
        found["specificity"] = exact_interval(referral.specificity, referral.other_lesions)
    if (node := trust.node) and lesions:
        found["coverage"] = exact_interval(node.coverage, lesions)
        found["leaf_share"] = exact_interval(node.leaf_share, lesions)
        urgent = referral.urgent_lesions if referral else node.urgent_images
        found["urgent_coverage"] = exact_interval(node.urgent_coverage, urgent)
    return found


def _class_intervals(classes: Mapping[str, ClassScores]) -> dict[str, Interval | None]:
    lesions = sum(each.lesions for each in classes.values())
    images = sum(each.images for each in classes.values())
    found: dict[str, Interval | None] = {}
    for name, each in classes.items():
        answered, others = each.answers * lesions / max(images, 1), lesions - each.lesions
        found |= {
            f"auc/{name}": _auc_interval(each.auc, each.lesions, others),
            f"recall/{name}": exact_interval(each.sensitivity, each.lesions),
            f"specificity/{name}": exact_interval(each.specificity, others),
            f"ppv/{name}": exact_interval(each.ppv, answered),
            f"npv/{name}": exact_interval(each.npv, lesions - answered),
        }
    return found


def _auc_interval(auc: float | None, positives: float, negatives: float) -> Interval | None:
    """The areas that `auc` is within 1.96 standard errors of, by Hanley and McNeil's variance.

    With the variance taken at each candidate, a perfect score on few lesions keeps its doubt.
    """
    if auc is None:
        return None
    area = np.append(np.linspace(0, 1, 2001), auc)
    pairs = (positives - 1) * (1 - area) / (2 - area) + (negatives - 1) * area / (1 + area)
    variance = area * (1 - area) * (1 + pairs) / (positives * negatives)
    plausible = area[(area - auc) ** 2 <= 1.96**2 * variance.clip(0)]
    return float(plausible.min()), float(plausible.max())
