"""A data set: listed, checked, decoded, grouped and split before any training starts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hyperderm.data.sample import SPLITS, Frame, LeftOut, Sample
from hyperderm.data.screening import Screening
from hyperderm.data.sources import list_images
from hyperderm.data.sources.columns import column_key, no_such_column
from hyperderm.data.sources.detail_columns import Unread, warn_of_unread
from hyperderm.data.splits.history import History
from hyperderm.data.splits.lots import is_huge
from hyperderm.data.splits.placement import SEEN_BY_THE_MODEL, Purpose
from hyperderm.data.synthetic import built_in_set
from hyperderm.errors import refuse
from hyperderm.progress import log
from hyperderm.settings.schema import DataSettings
from hyperderm.system.garbage import lasting_records
from hyperderm.taxonomy import Taxonomy

_REASONS_SHOWN = 8


@dataclass(frozen=True)
class Dataset:
    samples: list[Sample]
    """In order of content, so that neither row order nor file names change a run."""
    taxonomy: Taxonomy
    """Whole: it may have classes that no image has."""
    left_out: list[LeftOut]
    has_own_split: bool
    columns: dict[str, list[str]]
    """The columns of the user's tables, aligned with the samples."""
    unread_details: Unread
    duplicates: list[list[Path]]
    """Sets of files that hold the same photograph, whether left out or not."""
    look_alikes: list[list[Path]]
    """Pairs of photographs so alike that they count as one lesion's."""
    history: History
    """For the run's folder, so that later runs keep these splits."""
    treeless_labels: list[str]
    """All the labels, if some have no place in any tree: what a starter taxonomy should list."""

    def column(self, name: str) -> list[str]:
        for heading, cells in self.columns.items():
            if column_key(heading) == column_key(name):
                return cells
        raise no_such_column("The data", name, list(self.columns))


@lasting_records()
def load_dataset(
    settings: DataSettings,
    frame: Frame,
    *,
    taxonomy: Taxonomy | None = None,
    cores: int | None = None,
    history: History | None = None,
    purpose: Purpose = "training",
    stop: Callable[[str], None] = refuse,
) -> Dataset:
    """Check the data and fill the cache.

    A `taxonomy` given here, a model's or a server's, wins over every other. Images keep the splits
    that they have in `history`. For scoring, data that has no split of its own is all test data,
    and images that the history trained or validated on are left out, as are those of real classes
    that `taxonomy` lacks. Cross-validation sets the data's own split aside, and makes its own.
    `Placement.for_adapting` says what the splits mean in an adaptation.
    `stop` is told each reason for which a run must not start.
    """
    if settings.data is None:
        log.info("No data was given, so this uses synthetic pictures. Their scores mean nothing.")
    listing = list_images(settings.data or built_in_set(), settings, stop)
    scoring = purpose in ("scoring", "adapting")
    if purpose == "cross-validation":
        for row in listing.rows:
            row.split = None
    screening = Screening(listing.rows, stop)
    labels = screening.read_labels(settings, taxonomy, scoring)
    placement = screening.place(settings, frame, cores, history or History(), purpose)
    by_row = placement.samples
    order = sorted(by_row, key=lambda row: (by_row[row].digest, by_row[row].site, by_row[row].path))
    samples = [by_row[row] for row in order]
    needed = "train" if purpose == "training" else "test"
    lacks_split = purpose != "adapting" and all(sample.split != needed for sample in samples)
    are_all_trained = purpose == "cross-validation" and samples
    if lacks_split and (are_all_trained or SEEN_BY_THE_MODEL in placement.left_out.values()):
        stop("The model was trained or validated on all of these images. Give it others.")
    screening.check_losses(settings.max_left_out)
    if lacks_split and samples:
        stop(f"The split has no usable {needed} image. Add some, or remove the data's own split.")
    dataset = Dataset(
        samples=samples,
        taxonomy=labels.tree,
        left_out=screening.left_out,
        has_own_split=screening.has_own_split,
        columns={name: [cells[row] for row in order] for name, cells in listing.columns.items()},
        unread_details=listing.unread_details,
        duplicates=screening.duplicates,
        look_alikes=screening.look_alikes,
        history=placement.history(),
        treeless_labels=labels.treeless(),
    )
    _describe(dataset, purpose)
    return dataset


def _describe(dataset: Dataset, purpose: Purpose) -> None:
    samples = dataset.samples
    splits = Counter(sample.split for sample in samples)
    classes = {sample.label for sample in samples}
    shares = ", ".join(f"{splits[split]:,} {split}" for split in SPLITS)
    if purpose == "cross-validation":
        shares = f"{splits['test']:,} to test, each once"
    elif purpose == "adapting":
        shares = f"{splits['test']:,} to measure the result on"
    log.info("%s", f"Found {len(samples):,} usable images of {len(classes)} classes: {shares}.")
    reasons = Counter(item.reason for item in dataset.left_out).most_common()
    for reason, count in reasons[:_REASONS_SHOWN]:
        log.warning("%s", f"Left out {count:,}: {reason}.")
    if rest := sum(count for _, count in reasons[_REASONS_SHOWN:]):
        log.warning("%s", f"Left out {rest:,} for other reasons, which `hyperderm inspect` lists.")
    warn_of_unread(dataset.unread_details)
    if purpose in ("scoring", "adapting") or not samples:
        return
    if twins := len(dataset.duplicates) + len(dataset.look_alikes):
        log.info("%s", f"Keeping {twins:,} sets of copies or look-alikes within one split each.")
    if len(classes) > 1 and dataset.taxonomy.is_flat:
        log.warning("The taxonomy is flat, so the hierarchy is off. Give a tree with --taxonomy.")
    [(_, largest)] = Counter(sample.group for sample in samples).most_common(1)
    if is_huge(largest, len(samples)):
        log.warning(
            "%s",
            f"{largest:,} images are tied by patient, lesion or twins and stay in one split. "
            "Check that no two patients or lesions have the same id.",
        )
