"""How well the probabilities, the referral and the node did. docs/scores.md defines each figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from hyperderm.calibration.advice import Adviser, Flags, Indices
from hyperderm.calibration.counting import THRESHOLDS, lesion_shares, reaching
from hyperderm.metrics.scores import ClassScores, Numbers, Tally, auc, class_scores

if TYPE_CHECKING:
    from hyperderm.data import Sample

RELIABILITY_BINS = 15
_CURVE = THRESHOLDS[1::10]


class ReliabilityBin(BaseModel):
    confidence: float
    """The mean probability of the likeliest class."""
    accuracy: float
    """How often that class was the truth."""
    images: int


class CurvePoint(BaseModel):
    threshold: float
    sensitivity: float
    specificity: float


class ReferralTrust(BaseModel):
    """Counted by lesion."""

    branch: str
    target: float
    threshold: float
    sensitivity: float | None
    specificity: float | None
    urgent_lesions: int
    other_lesions: int
    referred: dict[str, float | None]
    """The share of each class."""


class NodeTrust(BaseModel):
    """Counted by image."""

    target: float
    coverage: float | None
    urgent_coverage: float | None
    urgent_images: int
    leaf_share: float | None
    mean_depth: float | None
    """The root's depth is 0."""
    covered: dict[str, float | None]
    """The coverage of each class."""


class Trust(BaseModel):
    """What is undefined, or was not fitted, is None or empty."""

    images: int
    calibration_error: float | None
    reliability: list[ReliabilityBin]
    """The bins that hold an image, by rising confidence."""
    referral: ReferralTrust | None
    referral_curve: list[CurvePoint]
    """By rising threshold. There can be a curve where validation supported no threshold."""
    node: NodeTrust | None
    held_out: bool = True
    """Whether it is known that neither the model nor an ancestor trained on these images."""
    classes: dict[str, ClassScores] = {}

    @classmethod
    def unmeasured(cls, images: int) -> Self:
        return cls(
            images=images,
            calibration_error=None,
            reliability=[],
            referral=None,
            referral_curve=[],
            node=None,
        )


class Outcomes(NamedTuple):
    """What happened to each image."""

    labels: Indices
    shares: Numbers
    confidence: Numbers
    is_right: Flags
    urgency: Numbers
    is_referred: Flags
    nodes: Indices

    @classmethod
    def of(
        cls,
        adviser: Adviser,
        logits: NDArray[np.floating],
        labels: Indices,
        samples: Sequence["Sample"],
    ) -> "Outcomes":
        probabilities = adviser.calibration.probabilities(logits)
        return cls(
            labels,
            lesion_shares(samples),
            probabilities.max(axis=1),
            probabilities.argmax(axis=1) == labels,
            adviser.urgency(probabilities),
            adviser.refer(probabilities),
            adviser.nodes(probabilities, logits.argmax(axis=1)),
        )


def trust_shapes(classes: int) -> dict[str, tuple[int, ...]]:
    by_class = ("class_images", "class_lesions", "referred", "covered")
    return dict.fromkeys(by_class, (classes,)) | {
        "reliability": (3, RELIABILITY_BINS),
        "referral_curve": (2, len(_CURVE)),
        "leaves": (),
        "depths": (),
    }


def reliability_bins(confidence: Numbers) -> Indices:
    return np.minimum((confidence * RELIABILITY_BINS).astype(np.intp), RELIABILITY_BINS - 1)


def trust_tally(outcomes: Outcomes, adviser: Adviser) -> dict[str, Numbers]:
    labels, shares, confidence, is_right, urgency, is_referred, nodes = outcomes
    ones, is_urgent = np.ones(len(labels)), adviser.urgent[labels]
    bins = reliability_bins(confidence)
    by_class = {
        "class_images": ones,
        "class_lesions": shares,
        "referred": shares * is_referred,
        "covered": adviser.holds[nodes, labels],
    }
    return {name: _sums(labels, each, len(adviser.urgent)) for name, each in by_class.items()} | {
        "reliability": np.stack(
            [_sums(bins, each, RELIABILITY_BINS) for each in (ones, confidence, is_right)]
        ),
        "referral_curve": np.stack(
            [reaching(_CURVE, urgency, shares * side) for side in (is_urgent, ~is_urgent)]
        ),
        "leaves": np.asarray(np.isin(nodes, adviser.leaves).sum(), np.float64),
        "depths": np.asarray(adviser.depths[nodes].sum(), np.float64),
    }


def measure_trust(counts: Tally, adviser: Adviser, held_out: bool = True) -> Trust:
    """`counts` holds both a `trust_tally` and the scores' `tally`."""
    images, confidence, right = counts["reliability"]
    names, areas = adviser.taxonomy.classes, auc(counts["histograms"])
    return Trust(
        images=round(images.sum()),
        calibration_error=_share(np.abs(confidence - right).sum(), images.sum()),
        reliability=[
            ReliabilityBin(confidence=sure / count, accuracy=hits / count, images=round(count))
            for count, sure, hits in counts["reliability"].T
            if count
        ],
        referral=_referral(counts, adviser),
        referral_curve=_referral_curve(counts, adviser),
        node=_node(counts, adviser),
        held_out=held_out,
        classes=class_scores(names, counts["confusion"], counts["class_lesions"], areas),
    )


def _referral(counts: Tally, adviser: Adviser) -> ReferralTrust | None:
    if not (threshold := adviser.calibration.referral):
        return None
    lesions, referred, urgent = counts["class_lesions"], counts["referred"], adviser.urgent
    return ReferralTrust(
        branch=adviser.calibration.urgent_branch,
        target=threshold.target,
        threshold=threshold.value,
        sensitivity=_share(referred[urgent].sum(), lesions[urgent].sum()),
        specificity=_share((lesions - referred)[~urgent].sum(), lesions[~urgent].sum()),
        urgent_lesions=round(lesions[urgent].sum()),
        other_lesions=round(lesions[~urgent].sum()),
        referred=_shares(adviser.taxonomy.classes, referred, lesions),
    )


def _referral_curve(counts: Tally, adviser: Adviser) -> list[CurvePoint]:
    urgent, other = (counts["class_lesions"][s].sum() for s in (adviser.urgent, ~adviser.urgent))
    if not urgent or not other:
        return []
    rates = (counts["referral_curve"].T / (urgent, other)).clip(0, 1).round(6)
    changes = np.diff(rates, axis=0, append=np.full((1, 2), -1)).any(axis=1)
    return [
        CurvePoint(threshold=threshold, sensitivity=caught, specificity=1 - alarmed)
        for threshold, (caught, alarmed) in zip(_CURVE[changes], rates[changes], strict=True)
    ]


def _node(counts: Tally, adviser: Adviser) -> NodeTrust | None:
    if not (threshold := adviser.calibration.node):
        return None
    images, covered, urgent = counts["class_images"], counts["covered"], adviser.urgent
    return NodeTrust(
        target=threshold.target,
        coverage=_share(covered.sum(), images.sum()),
        urgent_coverage=_share(covered[urgent].sum(), images[urgent].sum()),
        urgent_images=round(images[urgent].sum()),
        leaf_share=_share(counts["leaves"].sum(), images.sum()),
        mean_depth=_share(counts["depths"].sum(), images.sum()),
        covered=_shares(adviser.taxonomy.classes, covered, images),
    )


def _sums(groups: Indices, values: Numbers | Flags, length: int) -> Numbers:
    return np.bincount(groups, values, minlength=length).astype(np.float64)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _shares(names: Sequence[str], parts: Numbers, wholes: Numbers) -> dict[str, float | None]:
    return dict(zip(names, map(_share, parts, wholes), strict=True))
