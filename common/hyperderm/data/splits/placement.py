"""Placing images in splits: as earlier runs did, then as the data says, and else by lot."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from hyperderm.data.sample import SPLITS, Sample, Split
from hyperderm.data.splits.groups import Groups
from hyperderm.data.splits.history import History, Record
from hyperderm.data.splits.ids import Identity
from hyperderm.data.splits.lots import Entrant, draw_splits
from hyperderm.progress import log

Purpose = Literal["training", "scoring", "cross-validation", "adapting"]

TRAINED_BEFORE = "an earlier run trained on it, or on its patient, lesion or twin"
SEEN_BY_THE_MODEL = "the model was trained or validated on it, or on its patient, lesion or twin"
TIES_TWO_SPLITS = "it is new, and its patient, lesion or twins would tie two splits together"


class Placement:
    """Samples are known by their row numbers, and come with the split that the data gives them.

    Digests and the hashes of ids are the names that tie them into groups.
    """

    def __init__(
        self,
        samples: Mapping[int, Sample],
        identities: Mapping[int, Identity],
        twins: Collection[tuple[str, str]],
        history: History,
    ) -> None:
        self.samples = dict(sorted(samples.items(), key=lambda item: item[1].digest))
        self.left_out: dict[int, str] = {}
        self._identities, self._twins, self._history = identities, twins, history
        self._groups = Groups()
        self._knows_ids = self._ids_persist()

    def for_training(self, shares: Sequence[float], seed: int) -> None:
        """Whichever of validation and test the data lacks is carved out of training."""
        given = {sample.split for sample in self.samples.values()} - {"train"}
        free = {s: share for s, share in zip(SPLITS, shares, strict=True) if s not in given}
        homes = self._keep_earlier_splits(free.keys())
        self._mend_leaks()
        members = self._name_groups()
        undrawn = {
            group: rows
            for group, rows in members.items()
            if group not in homes and self.samples[rows[0]].split == "train"
        }
        placed = [self.samples[n] for g, rows in members.items() if g not in undrawn for n in rows]
        entrants = [self._entrant(rows) for rows in undrawn.values()]
        drawn = draw_splits(entrants, placed, free, seed)
        for rows, split in zip(undrawn.values(), drawn, strict=True):
            self.samples.update({n: self.samples[n]._replace(split=split) for n in rows})

    def for_scoring(self) -> None:
        """No test image may belong with one that shaped the model or its thresholds."""
        for n in self._tied_to({"train", "val"}):
            if self.samples[n].split == "test":
                self._leave_out(n, SEEN_BY_THE_MODEL)
        self._name_groups()

    def for_cross_validation(self) -> None:
        """All can be tested, but for what belongs with an earlier run's training images."""
        for n in self._tied_to({"train"}):
            self.samples[n] = self.samples[n]._replace(split="train")
        self._name_groups()

    def for_adapting(self) -> None:
        """`train` is what the model was trained on, and `test` what may be scored.

        The rest is `val`: what set the model's thresholds, or is outside the data's own test split.
        """
        shaped, trained = set(self._tied_to({"train", "val"})), set(self._tied_to({"train"}))
        self._mend_leaks()
        has_test = any(sample.split == "test" for sample in self.samples.values())
        for n, sample in self.samples.items():
            is_scored = n not in shaped and (sample.split == "test" or not has_test)
            split: Split = "train" if n in trained else "test" if is_scored else "val"
            self.samples[n] = sample._replace(split=split)
        self._name_groups()

    def history(self) -> History:
        """The earlier one, and these samples."""
        own = {s.digest: Record(s.split, self._identities[n].tie) for n, s in self.samples.items()}
        earlier = self._history
        if not self._knows_ids and any(digest in own for digest in earlier.records):
            records = {digest: Record(split) for digest, (split, _) in earlier.records.items()}
            earlier = History(records, earlier.complete)  # its ids now mean other people
        return earlier.then(History(own))

    def _ids_persist(self) -> bool:
        """Whether the data's ids are the history's: patient 7 of other data is someone else."""
        records = self._history.records
        agreements = [
            record.tie == self._identities[n].tie
            for n, sample in self.samples.items()
            if (record := records.get(sample.digest)) and record.tie
        ]
        if agreements:
            return 2 * sum(agreements) > len(agreements)
        ties = {record.tie for record in records.values()} - {""}
        recurring = {each for each in self._identities.values() if each.tie in ties}
        if all(each.is_long for each in recurring):
            return True
        log.warning(
            "%s",
            f"Short ids such as {min(recurring).name} were also in the earlier run's data, but "
            "none of its pictures is here, so they are taken for other people's.",
        )
        return False

    def _join_remembered(self) -> None:
        records = self._history.records
        for digest, record in records.items():
            self._groups.join([digest, record.tie if self._knows_ids else ""])
        for pair in self._twins:
            if all(digest in records for digest in pair):
                self._groups.join(pair)
        for n, sample in self.samples.items():
            if sample.digest in records:
                self._groups.join(self._names(n))

    def _tied_to(self, splits: Collection[Split]) -> list[int]:
        """The rows whose group holds an image that the history has in one of `splits`."""
        self._join_remembered()
        for names in (*self._twins, *map(self._names, self.samples)):
            self._groups.join(names)
        records = self._history.records.items()
        groups = {self._groups.of(digest) for digest, record in records if record.split in splits}
        return [n for n in self.samples if self._group(n) in groups]

    def _keep_earlier_splits(self, free: Collection[Split]) -> dict[str, Split]:
        """Return the split of each group that has one from earlier runs."""
        records = self._history.records
        self._join_remembered()
        old = {n: records[s.digest] for n, s in self.samples.items() if s.digest in records}
        for n, record in old.items():
            if self.samples[n].split == "train" and record.split in free:
                self.samples[n] = self.samples[n]._replace(split=record.split)
        claims = [(digest, split) for digest, (split, _) in records.items() if split in free]
        claims += [(self.samples[n].digest, self.samples[n].split) for n in old]
        claims.sort(key=lambda claim: SPLITS.index(claim[1]))
        homes = {self._groups.of(digest): split for digest, split in claims}
        homes |= {self._groups.of(d): "train" for d, r in records.items() if r.split == "train"}

        self._admit([n for n in self.samples if n not in old], homes)
        for n, sample in list(self.samples.items()):
            home = homes.get(self._group(n), sample.split)
            if home == "train" and sample.split != "train":
                self._leave_out(n, TRAINED_BEFORE)
            elif n not in old and sample.split == "train" and home in free:
                self.samples[n] = sample._replace(split=home)
            elif n not in old and home != sample.split:
                self._leave_out(n, TIES_TWO_SPLITS)
        return homes

    def _admit(self, new: Sequence[int], homes: dict[str, Split]) -> None:
        """Join each new image to its groups, unless they lie in different splits."""
        records = self._history.records
        pictures = Groups(pair for pair in self._twins if records.keys().isdisjoint(pair))
        old_twins = defaultdict(set)
        for pair in self._twins:
            for digest, other in (pair, pair[::-1]):
                if digest not in records and other in records:
                    old_twins[pictures.of(digest)].add(other)
        for n in new:
            picture = pictures.of(self.samples[n].digest)
            names = [picture, *self._names(n), *old_twins.get(picture, ())]
            splits = {homes[group] for group in map(self._groups.of, names) if group in homes}
            if len(splits) > 1:
                self._leave_out(n, TIES_TWO_SPLITS)
                continue
            group = self._groups.join(names)
            if splits:
                homes[group] = splits.pop()

    def _mend_leaks(self) -> None:
        """A parted group keeps its last split and gains nothing, so a given test set stays."""
        by_split = sorted(self.samples, key=lambda n: SPLITS.index(self.samples[n].split))
        last = {self._group(n): self.samples[n].split for n in by_split}
        for n in by_split:
            if (split := self.samples[n].split) != (kept := last[self._group(n)]):
                self._leave_out(
                    n,
                    f"taken out of {split} to mend a leak, "
                    f"as its patient, lesion or twin is also in {kept}",
                )

    def _name_groups(self) -> dict[str, list[int]]:
        """Give each sample its group, and return the rows of each."""
        members = defaultdict(list)
        for n, sample in self.samples.items():
            members[group := self._group(n)].append(n)
            self.samples[n] = sample._replace(group=f"g{group[:16]}")
        return members

    def _entrant(self, rows: Sequence[int]) -> Entrant:
        """An id outlasts a patient's next photograph; the least digest would not."""
        samples = [self.samples[n] for n in rows]
        names = filter(None, (self._identities[n].name for n in rows))
        return Entrant(max(names, default=samples[0].digest), samples)

    def _names(self, n: int) -> list[str]:
        return [self.samples[n].digest, self._identities[n].tie]

    def _group(self, n: int) -> str:
        return self._groups.of(self.samples[n].digest)

    def _leave_out(self, n: int, reason: str) -> None:
        del self.samples[n]
        self.left_out[n] = reason
