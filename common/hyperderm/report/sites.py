"""What a run's report says of each site beyond its rates: its classes, and its images."""

from collections import Counter
from collections.abc import Iterator, Mapping

from hyperderm.report.page import Block, Cell, Row, Section, Table
from hyperderm.report.wording import SCORE_HEADINGS, UNDEFINED, class_heading, figure, percent
from hyperderm.run.records import Holding, Result
from hyperderm.storage.model_file import ModelCard
from hyperderm.taxonomy import Taxonomy

MOST_SITES_AS_COLUMNS = 14

_SPLITS = {"train": "Training", "val": "Validation", "test": "Test"}
_SITES_SAY_LITTLE = (
    "Each site gave only these two scores, and none if it has too few test images. It gave no "
    "count, so they have no interval."
)


def bare_scores(result: Result) -> Iterator[Table]:
    """For a run whose sites' images were never in one place, or were scored in format 1."""
    if any(scores.accuracy is not None for scores in result.sites.values()):
        keys = ("balanced_accuracy", "accuracy")
        rows = [
            Row(site, [Cell(figure(getattr(scores, key))) for key in keys])
            for site, scores in result.sites.items()
        ]
        headings = ["Site", *(SCORE_HEADINGS[key] for key in keys)]
        yield Table("At each site", headings, rows, "" if result.holdings else _SITES_SAY_LITTLE)


def sites_section(result: Result, card: ModelCard) -> Section:
    return Section("Sites and data", list(_blocks(result, card)))


def _blocks(result: Result, card: ModelCard) -> Iterator[Block]:
    taxonomy, holdings = card.taxonomy, result.holdings
    has_columns = 1 < len(holdings) <= MOST_SITES_AS_COLUMNS
    if has_columns and result.test.n:
        yield from _recall_table(result, taxonomy).in_parts()
    if holdings:
        yield _split_table(holdings)
    pooled = dict(zip(taxonomy.classes, card.class_counts, strict=True))
    by_site = {site: held.train for site, held in holdings.items() if has_columns}
    columns = [("All sites" if len(holdings) != 1 else "Images", pooled), *by_site.items()]
    rows = [
        Row(class_heading(taxonomy, name), [_share(name, counts) for _, counts in columns])
        for name in taxonomy.classes
    ]
    caption = "Shaded by the class's share of its column."
    if len(holdings) > MOST_SITES_AS_COLUMNS:
        caption += " The run's result.json has each site's images and recall by class."
    headings = ["Class", *(heading for heading, _ in columns)]
    yield from Table("Training images by class", headings, rows, caption).in_parts()


def _recall_table(result: Result, taxonomy: Taxonomy) -> Table:
    shown = {site: held.test for site, held in result.holdings.items() if site in result.sites}
    rows = [
        Row(
            class_heading(taxonomy, name),
            [_recall(result.sites[s].recall[name], test.get(name, 0)) for s, test in shown.items()],
        )
        for name in taxonomy.classes
    ]
    caption = "The share of a class's test images that the model named correctly."
    return Table("Recall by class and site", ["Class", *shown], rows, caption)


def _split_table(holdings: Mapping[str, Holding]) -> Table:
    sizes = {
        site: Counter({split: sum(getattr(held, split).values()) for split in _SPLITS})
        for site, held in holdings.items()
    }

    def row(name: str, counts: Counter[str], bold: bool = False) -> Row:
        return Row(name, [Cell(f"{counts[split]:,}") for split in _SPLITS], bold)

    rows = [row(site, counts) for site, counts in sizes.items() if len(sizes) > 1]
    rows.append(row("All images", sum(sizes.values(), Counter()), bold=bool(rows)))
    caption = (
        "The model learns from the training images. Validation images choose its round and set its "
        "thresholds. Test images are used for nothing but the scores."
    )
    return Table("Images by their use", ["Site", *_SPLITS.values()], rows, caption)


def _recall(recall: float | None, images: int) -> Cell:
    if recall is None:
        return Cell(UNDEFINED)
    return Cell(percent(recall), f"{round(recall * images):,} of {images:,}", recall)


def _share(name: str, counts: Mapping[str, int]) -> Cell:
    if not (count := counts.get(name)):
        return Cell(UNDEFINED)
    return Cell(f"{count:,}", shade=(count / max(counts.values())) ** 0.5)
