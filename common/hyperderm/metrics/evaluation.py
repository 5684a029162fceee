"""Scoring a model on labelled images that are at hand, with intervals and by group."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hyperderm.calibration import Adviser, Trust
from hyperderm.calibration.trust import Outcomes, measure_trust, reliability_bins, trust_tally
from hyperderm.data import Frame, Sample, load_dataset
from hyperderm.data.sources.columns import column_key
from hyperderm.data.splits.history import history_of
from hyperderm.data.splits.placement import SEEN_BY_THE_MODEL
from hyperderm.metrics.assessment import (
    UNKNOWN,
    Assessment,
    Evaluation,
    Subgroup,
    gaps_between,
    reference_of,
)
from hyperderm.metrics.bootstrap import (
    FEWEST_IN_A_CLASS,
    FEWEST_LESIONS,
    Interval,
    WeightedScores,
    interval,
    weight_blocks,
)
from hyperderm.metrics.counted import counted_intervals
from hyperderm.metrics.scores import CLASS_FIGURES, Numbers, Tally, score, tally
from hyperderm.metrics.subgroups import groups_in, natural_order, usual_groups
from hyperderm.network.inference import Scorer, class_numbers
from hyperderm.progress import advance
from hyperderm.settings import Settings
from hyperderm.storage.model_file import ModelCard, TrainedModel, read_model
from hyperderm.system.compute import choose_device

_IMAGES_IN_A_STEP = 1024


def evaluate_file(model: Path, settings: Settings, by: Sequence[str] = ()) -> Evaluation:
    """Score a model file or a run folder on the test rows of `settings.data`."""
    card, network = read_model(model)
    choose_device(settings)  # a wrong one is refused before any image is read
    frame = Frame.of(card.architecture)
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
    wholes = {name: dataset.column(name) for name in by}
    columns = {name: groups_in(name, [wholes[name][row] for row in rows]) for name in by}
    Adviser(card.calibration, card.taxonomy).warn_of_lacks()

    scorer, logits = Scorer.of(TrainedModel(card, network), settings), []
    for start in range(0, len(samples), _IMAGES_IN_A_STEP):
        advance("Scoring", start, len(samples))
        logits.append(scorer.logits(samples[start : start + _IMAGES_IN_A_STEP]))
    advance("Scoring", len(samples), len(samples))
    evaluation = evaluate(card, samples, np.concatenate(logits), columns, history.complete)
    seen = sum(item.reason == SEEN_BY_THE_MODEL for item in dataset.left_out)
    return evaluation.model_copy(update={"seen_left_out": seen})


def evaluate(
    card: ModelCard,
    samples: Sequence[Sample],
    logits: NDArray[np.float32],
    columns: Mapping[str, Sequence[str]] | None = None,
    held_out: bool = True,
) -> Evaluation:
    """`logits` and `columns` have a row for each sample. Classes the model lacks are skipped.

    The images are also scored by site, sex, age and skin tone, where they differ in those.
    """
    classes = card.taxonomy.classes
    known = [row for row, sample in enumerate(samples) if sample.label in classes]
    asked = set(map(column_key, columns or ()))
    usual = {k: v for k, v in usual_groups(samples).items() if column_key(k) not in asked}

    def assess_rows(rows: list[int]) -> Assessment:
        return assess(card, [samples[row] for row in rows], logits[rows], held_out)

    by, references = {}, {}
    for column, cells in {**usual, **(columns or {})}.items():
        rows_of = defaultdict(list)
        for row in known:
            rows_of[cells[row]].append(row)
        groups = {
            value: Subgroup(**dict(assess_rows(rows_of[value])))
            for value in sorted(rows_of, key=natural_order)
        }
        if reference := reference_of(groups):
            references[column] = reference
            for value in groups.keys() - {reference, UNKNOWN}:
                gaps = gaps_between(groups[value], groups[reference])
                groups[value] = groups[value].model_copy(update={"gaps": gaps})
        by[column] = groups

    scored = [samples[row] for row in known]
    pairs = Counter((samples[row].label, classes[logits[row].argmax()]) for row in known)
    return Evaluation(
        **dict(assess_rows(known)),
        confusion=[[pairs[truth, answer] for answer in classes] for truth in classes],
        unreferred=_unreferred(card, scored, logits[known]),
        by=by,
        references=references,
    )


def tally_of(card: ModelCard, samples: Sequence[Sample], logits: NDArray[np.float32]) -> Tally:
    """The counts behind the scores and the trust. They add up over sets of images."""
    taxonomy, adviser = card.taxonomy, Adviser(card.calibration, card.taxonomy)
    labels, probabilities = class_numbers(samples, taxonomy), card.calibration.probabilities(logits)
    outcomes = Outcomes.of(adviser, logits, labels, samples)
    return tally(labels, logits, probabilities, taxonomy) | trust_tally(outcomes, adviser)


def assess(
    card: ModelCard, samples: Sequence[Sample], logits: NDArray[np.float32], held_out: bool = True
) -> Assessment:
    """Of images whose classes the model knows, as one group."""
    taxonomy, adviser = card.taxonomy, Adviser(card.calibration, card.taxonomy)
    labels, probabilities = class_numbers(samples, taxonomy), card.calibration.probabilities(logits)
    outcomes = Outcomes.of(adviser, logits, labels, samples)
    counts = tally_of(card, samples, logits)
    trust = measure_trust(counts, adviser, held_out)
    found = Assessment(**dict(score(counts, taxonomy)), trust=trust, intervals={})

    intervals, lesions = counted_intervals(trust), [sample.lesion for sample in samples]
    if len(set(lesions)) >= FEWEST_LESIONS:
        scores_under = WeightedScores(labels, logits, probabilities, taxonomy)
        blocks = [
            scores_under(weights) | _trust_under(weights, outcomes, adviser)
            for weights in weight_blocks(lesions)
        ]
        intervals |= _resampled_intervals(blocks, trust)
    return found.model_copy(update={"intervals": {k: intervals.get(k) for k in found.figures()}})


def _resampled_intervals(blocks: list[dict[str, Numbers]], trust: Trust) -> dict[str, Interval]:
    """Only those to be believed: resampling sees no doubt in a unanimous or a tiny class."""
    few = {name for name, each in trust.classes.items() if round(each.lesions) < FEWEST_IN_A_CLASS}
    doubtful = {f"{key}/{name}" for key in CLASS_FIGURES for name in few}
    if any(trust.classes[name].images for name in few):
        doubtful |= {"balanced_accuracy", "macro_auc"}
    drawn = {k: np.concatenate([each[k] for each in blocks]) for k in blocks[0].keys() - doubtful}
    # Resampling adds noise, and noise can only raise a sum of absolute gaps: take that off.
    errors = drawn["calibration_error"]
    drawn["calibration_error"] = (errors - np.median(errors) + trust.calibration_error).clip(0)
    found = {key: interval(values) for key, values in drawn.items()}
    return {key: bounds for key, bounds in found.items() if bounds and bounds[0] < bounds[1]}


def _trust_under(weights: Numbers, outcomes: Outcomes, adviser: Adviser) -> dict[str, Numbers]:
    """The figures of `Trust` that count by image, for each row of `weights`."""
    nodes, images = outcomes.nodes, weights.sum(1)
    covered, urgent = adviser.holds[nodes, outcomes.labels], adviser.urgent[outcomes.labels]
    bins = reliability_bins(outcomes.confidence)
    overrated = (outcomes.confidence - outcomes.is_right)[:, None] * (
        bins[:, None] == np.unique(bins)
    )
    with np.errstate(invalid="ignore"):
        return {
            "calibration_error": np.abs(weights @ overrated).sum(1) / images,
            "coverage": weights @ covered / images,
            "urgent_coverage": weights @ (covered & urgent) / (weights @ urgent),
            "leaf_share": weights @ np.isin(nodes, adviser.leaves) / images,
            "mean_depth": weights @ adviser.depths[nodes] / images,
        }


def _unreferred(
    card: ModelCard, samples: Sequence[Sample], logits: NDArray[np.float32]
) -> dict[str, dict[str, float]]:
    if not card.calibration.referral:
        return {}
    adviser, classes = Adviser(card.calibration, card.taxonomy), card.taxonomy.classes
    outcomes = Outcomes.of(adviser, logits, class_numbers(samples, card.taxonomy), samples)
    missed: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in np.flatnonzero(adviser.urgent[outcomes.labels] & ~outcomes.is_referred).tolist():
        missed[samples[row].label][classes[logits[row].argmax()]] += outcomes.shares[row]
    return missed
