"""The tables of scores: overall, by class and by subgroup."""

from collections.abc import Sequence

import numpy as np

from hyperderm.metrics.assessment import UNKNOWN, Assessment, Evaluation
from hyperderm.metrics.bootstrap import FEWEST_IN_A_CLASS
from hyperderm.metrics.paired import Difference
from hyperderm.report.page import Cell, Row, Table
from hyperderm.report.wording import (
    BALANCED_ACCURACY,
    DISTANCES,
    MACRO_SCORES,
    SCORE_HEADINGS,
    TOO_FEW,
    UNDEFINED,
    capitalized,
    class_heading,
    counted,
    figure,
    percent,
    percent_span,
    span,
)
from hyperderm.taxonomy import Taxonomy

_CONFUSIONS_LISTED = 12
_CLASS_RATES = {
    "recall": "Sensitivity (recall)",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
}
_GAPS = {
    "sensitivity": "Referral sensitivity",
    "specificity": "Referral specificity",
    "balanced_accuracy": "Balanced accuracy on shared classes",
}


def score_table(columns: Sequence[tuple[str, Assessment]]) -> Table:
    """Scores that no column has are left out."""
    figures = [(found.figures(), found.intervals) for _, found in columns]
    rows = [
        Row(heading, [Cell(figure(each[key]), span(bounds.get(key))) for each, bounds in figures])
        for key, heading in (SCORE_HEADINGS | {"calibration_error": "Calibration error"}).items()
        if any(each[key] is not None for each, _ in figures)
    ]
    caption = f"The ranges are 95% intervals. {BALANCED_ACCURACY} {MACRO_SCORES} {DISTANCES}"
    return Table("Test scores", ["Score", *(name for name, _ in columns)], rows, caption)


def class_table(found: Assessment, taxonomy: Taxonomy) -> Table:
    """Of the classes that were tested or answered."""
    figures, intervals, rows = found.figures(), found.intervals, []
    for name, scores in found.trust.classes.items():
        keys = [f"{key}/{name}" for key in _CLASS_RATES]
        cells = [Cell(figure(scores.auc), span(intervals[f"auc/{name}"]))]
        cells += [Cell(percent(figures[key]), percent_span(intervals[key])) for key in keys]
        count = f"{scores.right:,} right of {counted(scores.images, 'image')}"
        if scores.images or scores.answers:
            rows.append(Row(class_heading(taxonomy, name), cells, detail=count))
    caption = (
        "Each class against all others, by image, with 95% intervals. The rates are those of the "
        "name that the model gives, not of the referral flag. PPV is how often that name is right, "
        "and NPV how often it is rightly withheld; both hold only for this mix of classes."
    )
    return Table("Scores by class", ["Class", "AUC", *_CLASS_RATES.values()], rows, caption)


def gap_table(found: Evaluation) -> Table:
    keys = list(_GAPS) if found.trust.referral else ["balanced_accuracy"]
    rows = [
        Row(
            group_heading(column, value),
            [_gap(group.gaps[key]) for key in keys],
            detail=f"minus {reference}",
        )
        for column, reference in found.references.items()
        for value, group in found.by[column].items()
        if group.gaps
    ]
    caption = (
        "Each group minus the largest of its kind, in percentage points, with 95% intervals. A gap "
        "is bold where its interval excludes zero; of twenty gaps, one may do so by chance. "
        f"A rate needs {FEWEST_IN_A_CLASS} lesions on each side, and balanced accuracy is compared "
        "on the classes that have so many on both. Groups also differ in their sites and "
        "diagnoses, so a gap does not show its cause."
    )
    return Table("Gaps between groups", ["Group", *(_GAPS[key] for key in keys)], rows, caption)


def group_heading(column: str, value: str) -> str:
    return (
        f"{capitalized(column.replace('_', ' '))}: {'not recorded' if value == UNKNOWN else value}"
    )


def worst_confusions(found: Evaluation, taxonomy: Taxonomy) -> Table:
    confusion, severity, names = np.array(found.confusion), taxonomy.distances(), taxonomy.classes
    cost = confusion * severity
    worst = np.argsort(-cost, axis=None, kind="stable")[:_CONFUSIONS_LISTED]
    rows = [
        Row(
            class_heading(taxonomy, names[truth]),
            [
                Cell(f"{confusion[truth, answer]:,} of {confusion[truth].sum():,}"),
                Cell(f"{severity[truth, answer]}"),
                Cell(taxonomy.in_words(names[answer]), is_prose=True),
            ],
        )
        for truth, answer in zip(*np.unravel_index(worst, cost.shape), strict=True)
        if cost[truth, answer]
    ]
    headings = ["Truth", "Images", "Severity", "Taken for"]
    return Table("The costliest confusions", headings, rows, "In order of images times severity.")


def _gap(gap: Difference | None) -> Cell:
    if not gap or gap.value is None or not gap.interval:
        return Cell(UNDEFINED, TOO_FEW)
    low, high = gap.interval
    points = span((100 * low, 100 * high), "+z.1f")
    return Cell(f"{100 * gap.value:+z.1f}", points, bold=gap.is_clear)
