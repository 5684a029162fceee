"""A real site's images from run to run: each keeps its split, and they are given in batches."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hyperderm.data import Dataset, Frame, Sample, load_dataset
from hyperderm.data.manifest import read_manifest, restore, write_manifest
from hyperderm.data.splits.earlier_images import lost_images
from hyperderm.data.splits.history import HISTORY_FILE_NAME, History, history_of
from hyperderm.progress import log
from hyperderm.settings import DataSettings
from hyperderm.storage.file_format import MANIFEST_FILE_NAME
from hyperderm.taxonomy import Taxonomy
from hyperderm_client.contributions import Contributions
from hyperderm_client.deployment.site_file import SiteSettings

_WITHHELD_FILE_NAME = "withheld.csv"


class Selection(NamedTuple):
    """What a new run would get."""

    dataset: Dataset
    withheld: list[Sample]
    contributions: Contributions


class Holdings:
    def __init__(self, state: Path, settings: SiteSettings) -> None:
        self._runs, self._memory, self._settings = state / "runs", state / "memory", settings

    def select(self, taxonomy: Taxonomy, frame: Frame) -> Selection:
        """Read the data afresh. Nothing is noted in the site's state."""
        settings, history = self._settings, self._history()
        dataset = load_dataset(
            settings.only(DataSettings),
            frame,
            taxonomy=taxonomy,
            cores=settings.cores,
            history=history,
        )
        training = [sample for sample in dataset.samples if sample.split == "train"]
        if settings.fewest_patients == 1:
            return Selection(dataset, [], Contributions.of(training))
        contributions = Contributions.read(self._memory) or self._given_to_the_last_run()
        lost = lost_images(history)
        given = set(contributions.give(training, settings.fewest_patients, lost))
        return Selection(dataset, [each for each in training if each not in given], contributions)

    def for_run(self, folder: Path, taxonomy: Taxonomy, frame: Frame) -> list[Sample]:
        """The images that the run in `folder` may use. They stay the same, even after a restart."""
        manifest, withheld_file = folder / MANIFEST_FILE_NAME, folder / _WITHHELD_FILE_NAME
        if manifest.exists():
            withheld = read_manifest(withheld_file) if withheld_file.exists() else []
            samples = _without(read_manifest(manifest), withheld)
            restore(samples, frame, self._settings.cores)
            return samples
        dataset, withheld, contributions = self.select(taxonomy, frame)
        contributions.write(self._memory)
        for place in (self._memory, folder):
            dataset.history.write(place)
        write_manifest(withheld_file, withheld)
        write_manifest(manifest, dataset.samples)  # last, as it marks the choice as made
        if withheld:
            told = describe_withheld(withheld, self._settings.fewest_patients)
            log.warning("%s", f"{told} {withheld_file} lists them.")
        return _without(dataset.samples, withheld)

    def _history(self) -> History:
        runs = self._earlier_runs()
        if not (self._memory / HISTORY_FILE_NAME).exists():
            return history_of(runs)
        lists = History(manifests=tuple(run / MANIFEST_FILE_NAME for run in runs))
        return History.read(self._memory).then(lists)

    def _given_to_the_last_run(self) -> Contributions:
        last = (read_manifest(run / MANIFEST_FILE_NAME) for run in self._earlier_runs()[-1:])
        return Contributions.of(s for samples in last for s in samples if s.split == "train")

    def _earlier_runs(self) -> list[Path]:
        """From the oldest on. A state of format 1 remembers its images only in these."""
        manifests = self._runs.glob(f"*/{MANIFEST_FILE_NAME}")
        return [each.parent for each in sorted(manifests, key=lambda each: each.stat().st_mtime_ns)]


def describe_withheld(withheld: Sequence[Sample], fewest: int) -> str:
    counts = Counter(sample.label for sample in withheld)
    by_class = ", ".join(f"{count:,} {label}" for label, count in sorted(counts.items()))
    return (
        f"{len(withheld):,} training images wait or are withdrawn ({by_class}), because what this "
        f"site gives to a class changes only by {fewest} patients or more."
    )


def _without(samples: Sequence[Sample], withheld: Sequence[Sample]) -> list[Sample]:
    unwanted = set(withheld)
    return [sample for sample in samples if sample not in unwanted]
