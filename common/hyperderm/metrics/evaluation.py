"""Scoring a model on labelled images that are at hand, with intervals and by group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hyperderm.calibration import Adviser, Trust
from hyperderm.calibration.trust import Outcomes, measure_trust, trust_tally
from hyperderm.data import Dataset, Frame, Sample, load_dataset
from hyperderm.data.splits.history import history_of
from hyperderm.data.splits.placement import SEEN_BY_THE_MODEL
from hyperderm.errors import InputError
from hyperderm.metrics.bootstrap import (
    Interval,
    WeightedScores,
    interval,
    lesion_weights,
    widened_if_unanimous,
)
from hyperderm.metrics.scores import Scores
from hyperderm.network.inference import class_numbers, logits_of
from hyperderm.progress import advance
from hyperderm.settings import Settings
from hyperderm.storage.model_file import ModelCard, TrainedModel, read_model
from hyperderm.system.compute import choose_device

MOST_GROUPS = 100
_IMAGES_IN_A_STEP = 1024


class Assessment(Scores):
    trust: Trust
    intervals: dict[str, Interval | None]
    """95%, by resampling lesions. The keys are those of `figures`."""

    def figures(self) -> dict[str, float | None]:
        return _figures(self, self.trust)


class Evaluation(Assessment):
    by: dict[str, dict[str, Assessment]]
    """For each column asked for, the images of each of its values."""
    seen_left_out: int = 0
    """Images that are not scored, as the model or an ancestor trained or validated on them."""


def evaluate_file(model: Path, settings: Settings, by: Sequence[str] = ()) -> Evaluation:
    """Score a model file or a run folder on the test rows of `settings.data`."""
    card, network = read_model(model)
    frame, device = Frame.of(card.architecture), choose_device(settings)
    history = history_of([model])
    dataset = load_dataset(
        settings,
        frame,
        taxonomy=card.taxonomy,
        cores=settings.cores,
        history=history,
        purpose="scoring",
    )
    rows = [row for row, sample in enumerate(dataset.samples) if sample.split == "test"]
    samples = [dataset.samples[row] for row in rows]
    columns = {name: _groups_in(dataset, name, rows) for name in by}
    Adviser(card.calibration, card.taxonomy).warn_of_lacks()

    network.to(device).backbone.fold()
    logits = []
    for start in range(0, len(samples), _IMAGES_IN_A_STEP):
        advance("Scoring", start, len(samples))
        logits.append(logits_of(network, samples[start : start + _IMAGES_IN_A_STEP]))
    advance("Scoring", len(samples), len(samples))
    trained = TrainedModel(card, network)
    evaluation = evaluate(trained, samples, np.concatenate(logits), columns, history.complete)
    seen = sum(item.reason == SEEN_BY_THE_MODEL for item in dataset.left_out)
    return evaluation.model_copy(update={"seen_left_out": seen})


def evaluate(
    model: TrainedModel,
    samples: Sequence[Sample],
    logits: NDArray[np.float32],
    columns: Mapping[str, Sequence[str]] | None = None,
    held_out: bool = True,
) -> Evaluation:
    """`logits` and `columns` have a row for each sample. Classes the model lacks are skipped."""
    classes = set(model.card.taxonomy.classes)
    known = [row for row, sample in enumerate(samples) if sample.label in classes]

    def assess(rows: list[int]) -> Assessment:
        return _assess(model.card, [samples[row] for row in rows], logits[rows], held_out)

    by = {}
    for column, cells in (columns or {}).items():
        groups = defaultdict(list)
        for row in known:
            groups[cells[row]].append(row)
        by[column] = {value: assess(groups[value]) for value in sorted(groups, key=_natural_order)}
    return Evaluation(**dict(assess(known)), by=by)


def _assess(
    card: ModelCard, samples: Sequence[Sample], logits: NDArray[np.float32], held_out: bool
) -> Assessment:
    adviser = Adviser(card.calibration, card.taxonomy)
    labels = class_numbers(samples, card.taxonomy)
    probabilities = card.calibration.probabilities(logits)
    scores_under = WeightedScores(labels, logits, probabilities, card.taxonomy)
    outcomes = Outcomes.of(adviser, logits, labels, samples)

    def measure(weights: NDArray[np.intp]) -> tuple[Scores, Trust]:
        counts = trust_tally(outcomes.repeated(weights), adviser)
        return scores_under(weights), measure_trust(counts, adviser, held_out)

    scores, trust = measure(np.ones(len(samples), np.intp))
    draws = lesion_weights([sample.lesion for sample in samples]) if samples else ()
    replicates = [_figures(*measure(weights)) for weights in draws]
    drawn = {
        name: np.array([each[name] for each in replicates], np.float64)
        for name in _figures(scores, trust)
    }
    if trust.calibration_error is not None:
        # Resampling adds noise, and noise can only raise a sum of absolute gaps: take that off.
        errors = drawn["calibration_error"]
        drawn["calibration_error"] = (errors - np.median(errors) + trust.calibration_error).clip(0)
    intervals = {name: interval(values) for name, values in drawn.items()}
    for name, lesions in _lesions_behind_rates(outcomes, adviser).items():
        if found := intervals.get(name):
            intervals[name] = widened_if_unanimous(found, lesions)
    return Assessment(**dict(scores), trust=trust, intervals=intervals)


def _figures(scores: Scores, trust: Trust) -> dict[str, float | None]:
    figures = scores.model_dump(include=set(Scores.model_fields) - {"n", "recall"})
    figures["calibration_error"] = trust.calibration_error
    if trust.referral:
        figures |= trust.referral.model_dump(include={"sensitivity", "specificity"})
    if trust.node:
        figures |= trust.node.model_dump(
            include={"coverage", "urgent_coverage", "leaf_share", "mean_depth"}
        )
    return figures | {f"recall/{name}": recall for name, recall in scores.recall.items()}


def _lesions_behind_rates(outcomes: Outcomes, adviser: Adviser) -> dict[str, float]:
    classes = adviser.taxonomy.classes
    lesions = np.bincount(outcomes.labels, outcomes.shares, len(classes))
    return {
        **dict.fromkeys(("accuracy", "coverage", "leaf_share"), lesions.sum()),
        **dict.fromkeys(("sensitivity", "urgent_coverage"), lesions[adviser.urgent].sum()),
        "specificity": lesions[~adviser.urgent].sum(),
        **{f"recall/{name}": count for name, count in zip(classes, lesions, strict=True)},
    }


def _groups_in(dataset: Dataset, column: str, rows: Sequence[int]) -> list[str]:
    """A column's values. Numbers of many values, such as ages, go into quarters."""
    whole = dataset.column(column)
    cells = [whole[row].strip() for row in rows]
    spelling = {cell.casefold(): cell for cell in sorted(set(cells), reverse=True)}
    numbers = {cell: number for cell in cells if (number := _number(cell)) is not None}
    if len(set(numbers.values())) > 10:
        values = np.array([numbers[cell] for cell in cells if cell in numbers], np.float64)
        starts = np.unique(np.quantile(values, (0, 0.25, 0.5, 0.75), method="lower"))
        bands = [values[np.digitize(values, starts) == n + 1] for n in range(len(starts))]
        names = [f"{band.min():g} to {band.max():g}" for band in bands]
        for cell, number in numbers.items():
            spelling[cell.casefold()] = names[np.digitize(number, starts) - 1]
    groups = [spelling[cell.casefold()] or "(empty)" for cell in cells]
    if len(set(groups)) > MOST_GROUPS:
        raise InputError(
            f"--by {column}: it has {len(set(groups)):,} values, and the limit is {MOST_GROUPS}; "
            "add a column that groups them"
        )
    return groups


def _number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if np.isfinite(number) else None


def _natural_order(value: str) -> tuple[float, str]:
    number = _number(value.partition(" ")[0])
    return np.inf if number is None else number, value
