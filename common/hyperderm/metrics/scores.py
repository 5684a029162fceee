"""Scores from counts that add up: sites tally, and the division comes last."""

from collections.abc import Mapping
from math import prod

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
    return ImageTallies(labels, logits, probabilities, taxonomy).total(np.ones(len(labels)))


class ImageTallies:
    """What each image adds to a tally, kept apart so that a bootstrap can weigh them anew."""

    def __init__(
        self,
        labels: NDArray[np.intp],
        logits: NDArray[np.floating],
        probabilities: Numbers,
        taxonomy: Taxonomy,
        *,
        merge_bins: bool = False,
    ) -> None:
        """Merged bins give the same AUC from smaller histograms, which no other tally can join."""
        classes, distances = len(taxonomy.classes), taxonomy.distances()
        ranking = np.argsort(-logits, axis=1, kind="stable")
        is_true = labels[:, None] == np.arange(classes)
        by_risk = rank_by_risk(probabilities, distances)
        bins, width = log_odds_bins(probabilities), AUC_BINS
        if merge_bins:
            bins = np.column_stack([*map(_merged_bins, bins.T, is_true.T)])
            width = int(bins.max(initial=0)) + 1
        self._shapes = tally_shapes(classes) | {"histograms": (classes, 2, width)}
        self._amounts = {
            "loss": -np.log(probabilities[is_true].clip(1e-12)),
            "plain_distances": _top_k_distances(distances[labels[:, None], ranking]),
            "ranked_distances": _top_k_distances(distances[labels[:, None], by_risk]),
        }
        histogram = 2 * np.arange(classes) + is_true
        self._cells = {
            "confusion": labels[:, None] * classes + ranking[:, :1],
            "histograms": histogram * width + bins,
        }

    def total(self, weights: NDArray[np.number]) -> dict[str, Numbers]:
        sums = {name: np.asarray((each * weights).sum(-1)) for name, each in self._amounts.items()}
        for name, cells in self._cells.items():
            sums[name] = _count(cells, weights, self._shapes[name])
        return {name: sums[name] for name in self._shapes}


def score(counts: Tally, taxonomy: Taxonomy) -> Scores:
    """Means over classes take only the classes that have images; F1 also those predicted."""
    confusion = counts["confusion"]
    n, right = confusion.sum(), confusion.diagonal()
    with np.errstate(invalid="ignore", divide="ignore"):
        recall = right / confusion.sum(1)
        figures = {
            "accuracy": right.sum() / n,
            "balanced_accuracy": _mean_of_defined(recall),
            "macro_f1": _mean_of_defined(2 * right / (confusion.sum(0) + confusion.sum(1))),
            "macro_auc": _mean_of_defined(_auc(counts["histograms"])),
            "mistake_severity": (confusion * taxonomy.distances()).sum() / (n - right.sum()),
            "loss": counts["loss"] / n,
        }
        for index, k in enumerate(RANKS):
            ranks = n * k if k <= len(confusion) else np.nan
            figures[f"hd@{k}"] = counts["plain_distances"][index] / ranks
            figures[f"ranked_hd@{k}"] = counts["ranked_distances"][index] / ranks
    return Scores.model_validate(
        {name: _or_none(figure) for name, figure in figures.items()}
        | {"n": int(n), "recall": dict(zip(taxonomy.classes, map(_or_none, recall), strict=True))}
    )


def rank_by_risk(probabilities: Numbers, distances: NDArray[np.number]) -> NDArray[np.intp]:
    """Classes in order of expected tree distance from the truth (Karthik et al. 2021)."""
    return np.argsort(probabilities @ distances, axis=1, kind="stable")


def log_odds_bins(probabilities: Numbers) -> NDArray[np.intp]:
    """Bins of log-odds, finest near even odds, where most of the ordering is decided."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(probabilities) - np.log1p(-probabilities.clip(max=1))
    position = np.arcsinh(log_odds / 4) / np.arcsinh(_LARGEST_LOG_ODDS / 4)
    return np.asarray(((position + 1) * AUC_BINS / 2).clip(0, AUC_BINS - 1), dtype=np.intp)


def _merged_bins(bins: NDArray[np.intp], is_true: NDArray[np.bool_]) -> NDArray[np.intp]:
    """One bin for each that holds a positive, and one for each stretch between those."""
    held = np.unique(bins[is_true])
    return held.searchsorted(bins, "left") + held.searchsorted(bins, "right")


def _top_k_distances(ranked: NDArray[np.number]) -> Numbers:
    return np.array([ranked[:, :k].sum(1) for k in RANKS], dtype=np.float64)


def _count(cells: NDArray[np.intp], weights: NDArray[np.number], shape: tuple[int, ...]) -> Numbers:
    repeated = np.repeat(weights.astype(float), cells.shape[1])
    return np.asarray(np.bincount(cells.ravel(), repeated, prod(shape)), float).reshape(shape)


def _auc(histograms: Numbers) -> Numbers:
    """For each class, the chance that a positive outranks a negative; a shared bin counts half."""
    negatives, positives = histograms[:, 0], histograms[:, 1]
    outranked = negatives.cumsum(1) - negatives / 2
    return np.asarray((positives * outranked).sum(1) / (positives.sum(1) * negatives.sum(1)))


def _mean_of_defined(values: Numbers) -> np.float64:
    return np.float64(np.nansum(values)) / np.count_nonzero(~np.isnan(values))


def _or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
