"""Deciding which rows are usable, with a reason for every one that is not."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from hyperderm.data.cache import Content
from hyperderm.data.decoding import examine
from hyperderm.data.labels import Labels, NoClass
from hyperderm.data.sample import Frame, LeftOut, Sample
from hyperderm.data.sources import UNLISTED, Row
from hyperderm.data.sources.folders import folders_of
from hyperderm.data.splits.earlier_images import look_again, overwritten
from hyperderm.data.splits.groups import Groups
from hyperderm.data.splits.history import History
from hyperderm.data.splits.ids import Identity, identify
from hyperderm.data.splits.placement import Placement, Purpose
from hyperderm.data.twins import Twins, find_twins
from hyperderm.progress import log
from hyperderm.settings.schema import DataSettings
from hyperderm.storage.text_files import name_key
from hyperderm.taxonomy import Taxonomy

UNNAMED_SITE = "unnamed"


class Screening:
    """Takes rows through the checks in turn. Rows are known by their positions."""

    def __init__(self, rows: list[Row], stop: Callable[[str], None]) -> None:
        self._rows = rows
        self._stop = stop
        self._classes: dict[int, str] = {}
        self._untrained: set[int] = set()
        self._reasons: dict[int, str] = {}
        self._intended: set[int] = set()
        self.has_own_split = any(row.split in ("val", "test") for row in rows)
        self.duplicates: list[list[Path]] = []
        self.look_alikes: list[list[Path]] = []

    @property
    def left_out(self) -> list[LeftOut]:
        return [LeftOut(self._rows[n].path, reason) for n, reason in sorted(self._reasons.items())]

    def read_labels(self, settings: DataSettings, given: Taxonomy | None, scoring: bool) -> Labels:
        labels = Labels({row.label.names for row in self._rows} - {()}, settings, given)
        for name in labels.unused_settings():
            log.warning("No image has the label %r that the settings rename or exclude.", name)
        if translations := labels.translations():
            more = ", and more" if len(translations) > 12 else ""
            log.info("Taking %s%s.", ", ".join(translations[:12]), more)
        strangers = set()
        for n, row in enumerate(self._rows):
            meaning = labels.meanings.get(row.label.names)
            if meaning is None:
                self._leave_out(n, row.label.problem, intended=row.label.intended)
            elif isinstance(meaning, str):
                self._classes[n] = meaning
            elif meaning is NoClass.UNTRAINED and scoring:
                # Kept for now: its picture may also stand under a class that the model knows.
                self._classes[n] = name_key(row.label.names[-1])
                self._untrained.add(n)
            elif meaning in (NoClass.EXCLUDED, NoClass.UNLABELLED, NoClass.SHORT):
                self._leave_out(n, labels.reason(meaning), intended=meaning is NoClass.EXCLUDED)
            else:
                reason = f"{NoClass.UNKNOWN.value}: {row.label.names[-1]}"
                self._leave_out(n, reason, intended=True)
                if row.label.names not in strangers:
                    strangers.add(row.label.names)
                    self._stop(
                        f"{row.place}: {labels.complaint(row.label.names)} "
                        "with rename_labels, or drop it with exclude_labels."
                    )
        return labels

    def place(
        self,
        settings: DataSettings,
        frame: Frame,
        cores: int | None,
        history: History,
        purpose: Purpose,
    ) -> Placement:
        """The usable rows, each in its group and split."""
        contents = self._read_images(frame, cores)
        look_again(history, frame, cores)
        twins = _twins_among(contents.values(), history, cores)
        twins += overwritten(history, {self._rows[n].path: c.digest for n, c in contents.items()})
        photographs = Groups(pair[:2] for pair in twins if pair.is_copy)
        self._note_twins(contents, twins, photographs)
        for n in self._untrained:
            self._leave_out(n, NoClass.UNTRAINED.value, intended=True)
        for n in contents:
            if self.has_own_split and self._rows[n].split is None:
                self._leave_out(n, "in no split, while other images have one")

        usable = [n for n in contents if n not in self._reasons]
        found = identify([self._rows[n] for n in usable], settings.site_local_ids, self._stop)
        identities = dict(zip(usable, found, strict=True))
        samples = self._samples(identities, contents, photographs, purpose)
        placement = Placement(samples, identities, [pair[:2] for pair in twins], history)
        match purpose:
            case "training":
                placement.for_training(settings.split_shares, settings.split_seed)
            case "scoring":
                placement.for_scoring()
            case "cross-validation":
                placement.for_cross_validation()
            case "adapting":
                placement.for_adapting()
        for n, reason in placement.left_out.items():
            self._leave_out(n, reason, intended=True)
        self._leave_out_repeats(placement.samples)
        return placement

    def check_losses(self, max_share: float) -> None:
        """Stop if nothing is left, or if faults took more than `max_share` of the images."""
        faults = Counter(why for n, why in self._reasons.items() if n not in self._intended)
        meant = len(self._rows) - len(self._intended)
        nothing_left = len(self._reasons) == len(self._rows)
        if not nothing_left and faults.total() / meant <= max_share:
            return
        [(reason, _)] = (faults or Counter(self._reasons.values())).most_common(1)
        if reason == UNLISTED and 2 * faults["missing"] >= faults[UNLISTED]:
            reason = "missing"  # the table's pictures have moved, and are counted twice
        example = next(self._rows[n] for n, why in sorted(self._reasons.items()) if why == reason)
        cause = f"(mostly: {reason}, as {example.path})"
        cure = "`hyperderm inspect` lists them"
        if reason == "missing":
            cure += "; if the images lie elsewhere, add --set images=FOLDER"
        elif reason == UNLISTED:
            cure += "; to use only its rows, give the table as DATA"
            if depth := len(folders_of(example.path, example.source)):
                cure += (
                    f", or if folders such as {example.path.parent.name!r} are the classes, "
                    f"add --set columns.label=folder_{depth}"
                )
        elif "stops short" in reason:
            cure += "; a lower diagnosis_depth keeps more"
        if nothing_left:
            self._stop(f"None of the {len(self._rows):,} images is usable {cause}. {cure}.")
        else:
            enough = math.ceil(100 * faults.total() / meant) / 100
            self._stop(
                f"{faults.total():,} of {meant:,} images are unusable {cause}, over the limit of "
                f"{max_share:.0%}. {cure}. To go on without them: --set max_left_out={enough}"
            )

    def _leave_out(self, n: int, reason: str, *, intended: bool = False) -> None:
        """What is `intended` is no fault of the files, and does not count towards the limit."""
        if n not in self._reasons:
            self._reasons[n] = reason
            if intended:
                self._intended.add(n)

    def _read_images(self, frame: Frame, cores: int | None) -> dict[int, Content]:
        found = examine((self._rows[n].path for n in self._classes), frame, cores)
        contents = {}
        for n in self._classes:
            content = found[self._rows[n].path]
            if isinstance(content, str):
                self._leave_out(n, content)
            else:
                contents[n] = content
        return contents

    def _note_twins(
        self, contents: Mapping[int, Content], twins: Iterable[Twins], photographs: Groups
    ) -> None:
        """One photograph under two labels is left out: nothing says which is right."""
        copies = defaultdict(list)
        for n, content in contents.items():
            copies[photographs.of(content.digest)].append(n)
        for rows in (rows for rows in copies.values() if len(rows) > 1):
            if len(paths := sorted({self._rows[n].path for n in rows})) > 1:
                self.duplicates.append(paths)
            if len(classes := sorted({self._classes[n] for n in rows})) > 1:
                for n in rows:
                    self._leave_out(n, f"the same image is labelled {' and '.join(classes)}")
        path_of = {content.digest: self._rows[n].path for n, content in contents.items()}
        self.look_alikes = sorted(
            sorted([path_of[first], path_of[second]])
            for first, second, is_copy in twins
            if not is_copy and first in path_of and second in path_of
        )

    def _samples(
        self,
        identities: Mapping[int, Identity],
        contents: Mapping[int, Content],
        photographs: Groups,
        purpose: Purpose,
    ) -> dict[int, Sample]:
        siteless = sum(not self._rows[n].site for n in identities)
        default_site = UNNAMED_SITE if 0 < siteless < len(identities) else ""
        if default_site:
            log.warning("%d images name no site; they form the site %r.", siteless, default_site)
        all_tested = purpose != "training" and not self.has_own_split
        return {
            n: Sample(
                path=self._rows[n].path,
                label=self._classes[n],
                lesion=identity.lesion or f"image-{photographs.of(contents[n].digest)[:16]}",
                group="",
                site=self._rows[n].site or default_site,
                split="test" if all_tested else self._rows[n].split or "train",
                digest=contents[n].digest,
                details=self._rows[n].details,
            )
            for n, identity in identities.items()
        }

    def _leave_out_repeats(self, samples: dict[int, Sample]) -> None:
        first: dict[Path, int] = {}
        for n in sorted(samples):
            if first.setdefault(samples[n].path, n) != n:
                del samples[n]
                self._leave_out(n, "listed again in a later row", intended=True)


def _twins_among(contents: Iterable[Content], history: History, cores: int | None) -> list[Twins]:
    """With the history's images, even those that are gone: a copy may have taken their place."""
    look_of = dict(sorted(contents))
    first: dict[str, str] = {}
    equal = [
        Twins(first.setdefault(look, digest), digest, True) for digest, look in look_of.items()
    ]
    similar = find_twins(look_of.keys() | history.records.keys(), cores)
    return [pair for pair in equal if pair.first != pair.second] + similar
