"""Scores from counts that add up: sites tally, and the division comes last."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from hyperderm.taxonomy import Taxonomy

RANKS = (1, 3, 5)
AUC_BINS = 2048
_LARGEST_LOG_ODDS = 36.0  # beyond this a float64 probability rounds to 1

Numbers = NDArray[np.float64]
Tally = Mapping[str, Numbers]


class Scores(BaseModel):
    """What is undefined is None. docs/scores.md defines each."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True, frozen=True)

    n: int | None = None
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    macro_f1: float | None = None
    macro_auc: float | None = None
    mistake_severity: float | None = None
    hd1: float | None = Field(default=None, alias="hd@1")
    hd3: float | None = Field(default=None, alias="hd@3")
    hd5: float | None = Field(default=None, alias="hd@5")
    ranked_hd1: float | None = Field(default=None, alias="ranked_hd@1")
    ranked_hd3: float | None = Field(default=None, alias="ranked_hd@3")
    ranked_hd5: float | None = Field(default=None, alias="ranked_hd@5")
    loss: float | None = None
    recall: dict[str, float | None] = {}


class ClassScores(BaseModel):
    """One class against the rest. The rates are of the model's one answer, by image."""

    images: int
    lesions: float
    answers: int
    """The images, of any class, whose answer was this one."""
    right: int
    auc: float | None
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    npv: float | None


CLASS_FIGURES = {
    "auc": "auc",
    "recall": "sensitivity",
    "specificity": "specificity",
    "ppv": "ppv",
    "npv": "npv",
}
"""Each class's figure as `ppv/mel` names it among others, and its field in `ClassScores`."""


class Margins(NamedTuple):
    """All that the scores need of a tally. Each may have a leading axis of replicates."""

    images: Numbers
    answers: Numbers
    right: Numbers
    auc: Numbers
    """These four are by class."""
    loss: Numbers
    plain_distances: Numbers
    ranked_distances: Numbers


def tally_shapes(classes: int) -> dict[str, tuple[int, ...]]:
    return {
        "loss": (),
        "confusion": (classes, classes),
        "plain_distances": (len(RANKS),),
        "ranked_distances": (len(RANKS),),
        "histograms": (classes, 2, AUC_BINS),
    }


def tally(
    labels: NDArray[np.intp],
    logits: NDArray[np.floating],
    probabilities: Numbers,
    taxonomy: Taxonomy,
) -> dict[str, Numbers]:
    """Count one set of images. The logits rank the classes; the probabilities give the AUC."""
    classes = len(taxonomy.classes)
    shapes, amounts = tally_shapes(classes), image_amounts(labels, logits, probabilities, taxonomy)
    histogram = 2 * np.arange(classes) + (labels[:, None] == np.arange(classes))
    cells = {
        "confusion": labels * classes + logits.argmax(1),
        "histograms": histogram * AUC_BINS + log_odds_bins(probabilities),
    }
    sums = {name: np.asarray(each.sum(0)) for name, each in amounts.items()}
    for name, each in cells.items():
        counts = np.bincount(each.ravel(), minlength=prod(shapes[name]))
        sums[name] = counts.astype(np.float64).reshape(shapes[name])
    return {name: sums[name] for name in shapes}


def image_amounts(
    labels: NDArray[np.intp],
    logits: NDArray[np.floating],
    probabilities: Numbers,
    taxonomy: Taxonomy,
) -> dict[str, Numbers]:
    """What each image adds to the sums of a tally."""
    distances, ranking = taxonomy.distances(), np.argsort(-logits, axis=1, kind="stable")
    by_risk = rank_by_risk(probabilities, distances)
    return {
        "loss": -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)),
        "plain_distances": _top_k_distances(distances[labels[:, None], ranking]),
        "ranked_distances": _top_k_distances(distances[labels[:, None], by_risk]),
    }


def score(counts: Tally, taxonomy: Taxonomy) -> Scores:
    confusion = counts["confusion"]
    margins = Margins(
        *(confusion.sum(1), confusion.sum(0), confusion.diagonal(), auc(counts["histograms"])),
        *(counts["loss"], counts["plain_distances"], counts["ranked_distances"]),
    )
    recall = class_rates(margins.images, margins.answers, margins.right)["sensitivity"]
    return Scores.model_validate(
        {name: _or_none(float(figure)) for name, figure in overall_figures(margins).items()}
        | {"n": int(confusion.sum())}
        | {"recall": dict(zip(taxonomy.classes, map(_or_none, recall), strict=True))}
    )


def class_scores(
    names: Sequence[str], confusion: Numbers, lesions: Numbers, areas: Numbers
) -> dict[str, ClassScores]:
    images, answers, right = confusion.sum(1), confusion.sum(0), confusion.diagonal()
    rates = class_rates(images, answers, right) | {"auc": areas}
    return {
        name: ClassScores(
            images=round(images[number]),
            lesions=round(lesions[number], 3),
            answers=round(answers[number]),
            right=round(right[number]),
            **{key: _or_none(values[number]) for key, values in rates.items()},
        )
        for number, name in enumerate(names)
    }


@np.errstate(invalid="ignore", divide="ignore")
def overall_figures(margins: Margins) -> dict[str, Numbers]:
    """Means over classes take only the classes that have images; F1 also those predicted."""
    images, answers, right, areas, loss, plain, ranked = margins
    n, hits = images.sum(-1), right.sum(-1)
    figures = {
        "accuracy": hits / n,
        "balanced_accuracy": _mean_of_defined(right / images),
        "macro_f1": _mean_of_defined(2 * right / (images + answers)),
        "macro_auc": _mean_of_defined(areas),
        "mistake_severity": plain[..., 0] / (n - hits),
        "loss": loss / n,
    }
    for index, k in enumerate(RANKS):
        ranks = n * (k if k <= images.shape[-1] else np.nan)
        figures[f"hd@{k}"] = plain[..., index] / ranks
        figures[f"ranked_hd@{k}"] = ranked[..., index] / ranks
    return figures


@np.errstate(invalid="ignore", divide="ignore")
def class_rates(images: Numbers, answers: Numbers, right: Numbers) -> dict[str, Numbers]:
    n = images.sum(-1, keepdims=True)
    rightly_denied = n - images - answers + right
    return {
        "sensitivity": right / images,
        "specificity": rightly_denied / (n - images),
        "ppv": right / answers,
        "npv": rightly_denied / (n - answers),
    }


@np.errstate(invalid="ignore", divide="ignore")
def auc(histograms: Numbers) -> Numbers:
    """The chance that a positive outranks a negative; a shared bin counts half."""
    negatives, positives = histograms[:, 0], histograms[:, 1]
    outranked = negatives.cumsum(1) - negatives / 2
    return np.asarray((positives * outranked).sum(1) / (positives.sum(1) * negatives.sum(1)))


def rank_by_risk(probabilities: Numbers, distances: NDArray[np.number]) -> NDArray[np.intp]:
    """Classes in order of expected tree distance from the truth (Karthik et al. 2021)."""
    return np.argsort(probabilities @ distances, axis=1, kind="stable")


def log_odds_bins(probabilities: Numbers) -> NDArray[np.intp]:
    """Bins of log-odds, finest near even odds, where most of the ordering is decided."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(probabilities) - np.log1p(-probabilities.clip(max=1))
    position = np.arcsinh(log_odds / 4) / np.arcsinh(_LARGEST_LOG_ODDS / 4)
    return np.asarray(((position + 1) * AUC_BINS / 2).clip(0, AUC_BINS - 1), dtype=np.intp)


def _top_k_distances(ranked: NDArray[np.number]) -> Numbers:
    return np.column_stack([ranked[:, :k].sum(1) for k in RANKS]).astype(np.float64)


def _mean_of_defined(values: Numbers) -> Numbers:
    return np.asarray(np.nansum(values, -1) / np.count_nonzero(~np.isnan(values), axis=-1))


def _or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
