"""The tables of a report."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hyperderm.metrics.bootstrap import Interval
from hyperderm.metrics.scores import Scores
from hyperderm.report.page import Cell, Row, Table
from hyperderm.report.wording import (
    SCORE_HEADINGS,
    SCORES_EXPLAINED,
    UNDEFINED,
    figure,
    span,
)
from hyperderm.run.records import Holding
from hyperderm.taxonomy import Taxonomy

_CONFUSIONS_LISTED = 12


def score_table(
    title: str, rows: list[tuple[str, Scores]], caption: str = SCORES_EXPLAINED
) -> Table:
    """Columns that no row has a figure for are left out."""
    dumps = [scores.model_dump() for _, scores in rows]
    keys = [key for key in ("n", *SCORE_HEADINGS) if any(d[key] is not None for d in dumps)]
    lines = [
        Row(name, [Cell(figure(dump[key], "," if key == "n" else ".3f")) for key in keys])
        for (name, _), dump in zip(rows, dumps, strict=True)
    ]
    return Table(title, ["", *(SCORE_HEADINGS.get(key, "Images") for key in keys)], lines, caption)


def interval_table(scores: Scores, intervals: Mapping[str, Interval | None]) -> Table:
    figures = scores.model_dump()
    rows = [
        Row(heading, [Cell(figure(figures[key])), Cell(span(intervals.get(key)) or UNDEFINED)])
        for key, heading in SCORE_HEADINGS.items()
    ]
    caption = f"The intervals come from resampling lesions. {SCORES_EXPLAINED}"
    return Table("Test scores", ["", "Score", "95% interval"], rows, caption)


def recall_table(
    confusion: NDArray[np.int64],
    taxonomy: Taxonomy,
    sites: Mapping[str, Scores],
    holdings: Mapping[str, Holding],
) -> Table:
    """With a column for each site whose `holdings` are known."""
    shown = [site for site, held in holdings.items() if held.test and site in sites]
    shown = shown if len(shown) > 1 else []
    rows = []
    for number, name in enumerate(taxonomy.classes):
        cells = [_recall(confusion[number, number], confusion[number].sum())]
        for site in shown:
            images = holdings[site].test.get(name, 0)
            cells.append(_recall(round((sites[site].recall[name] or 0) * images), images))
        rows.append(Row(name, cells))
    title = "Recall by class and site" if shown else "Recall by class"
    caption = "The share of a class's test images that got the right answer, and the counts."
    return Table(title, ["Class", "All sites" if shown else "Recall", *shown], rows, caption)


def worst_confusions(confusion: NDArray[np.int64], taxonomy: Taxonomy) -> Table:
    severity = taxonomy.distances()
    cost = confusion * severity
    worst = np.argsort(-cost, axis=None, kind="stable")[:_CONFUSIONS_LISTED]
    rows = [
        Row(
            taxonomy.classes[truth],
            [
                Cell(taxonomy.classes[answer]),
                Cell(f"{confusion[truth, answer]:,} of {confusion[truth].sum():,}"),
                Cell(f"{severity[truth, answer]}"),
            ],
        )
        for truth, answer in zip(*np.unravel_index(worst, cost.shape), strict=True)
        if cost[truth, answer]
    ]
    headings = ["Truth", "Answer", "Images", "Severity"]
    return Table("The costliest confusions", headings, rows, "In order of images times severity.")


def holdings_table(holdings: Mapping[str, Holding], taxonomy: Taxonomy) -> Table:
    """Classes by site, with the pooled counts first."""
    columns = list(holdings.values())
    if len(columns) > 1:
        pooled = {
            s: sum((Counter(dict(h)[s]) for h in columns), Counter()) for s in Holding.model_fields
        }
        columns.insert(0, Holding(**pooled))
    totals = {"Training": "train", "Validation": "val", "Test": "test"}
    rows = [
        Row(name, [Cell(f"{sum(getattr(held, split).values()):,}") for held in columns], bold=True)
        for name, split in totals.items()
        if any(getattr(held, split) for held in columns)
    ]
    for name in taxonomy.classes:
        rows.append(Row(name, [_share(held.train.get(name, 0), held.train) for held in columns]))
    headings = ["Images", *["All sites"][: len(columns) - len(holdings)], *holdings]
    caption = "Each class's training images, shaded by its share of that column."
    return Table("Classes by site" if len(holdings) > 1 else "Classes", headings, rows, caption)


def _recall(right: int, images: int) -> Cell:
    if not images:
        return Cell(UNDEFINED)
    return Cell(f"{right / images:.2f}", f"{right}/{images}", right / images)


def _share(count: int, counts: Mapping[str, int]) -> Cell:
    return (
        Cell(f"{count:,}", shade=(count / max(counts.values())) ** 0.5)
        if count
        else Cell(UNDEFINED)
    )
