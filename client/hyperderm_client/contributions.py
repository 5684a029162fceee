"""Which training images a real site gives, so that subtracting two runs' sums shows no patient.

Every image ever given lies in one *batch*, of at least `fewest` patients, and a batch is given
whole, to one class, or not at all. A batch may be cut, but only into such batches. So however the
sums of any runs are added and subtracted, what is left holds whole batches.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from hyperderm.data import Sample
from hyperderm.data.splits.groups import Groups
from hyperderm.data.twins import find_twins
from hyperderm.settings.schema import Checked
from hyperderm.storage.file_format import FileFormat, as_lines, from_lines

FEWEST_PATIENTS = 5
_FILE_NAME = "contributions.safetensors"

Patient = list[str]
"""The digests of one patient's images in a batch."""
Batch = list[Patient]


class _Use(NamedTuple):
    """What a run would make of an image."""

    label: str
    is_resaved: bool


_FORMAT = FileFormat("contributions", 1, Checked)


class Contributions:
    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        self._batches = list(batches)

    @classmethod
    def of(cls, given: Iterable[Sample]) -> Self:
        """After a run that took these images with no rule: a batch for each class."""
        return cls(_by_class(given))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (file := folder / _FILE_NAME).exists():
            return None
        lines = from_lines(_FORMAT.read(file)[1])
        return cls([patient.split(",") for patient in line.split()] for line in lines)

    def write(self, folder: Path) -> None:
        lines = (" ".join(map(",".join, batch)) for batch in self._batches)
        folder.mkdir(parents=True, exist_ok=True)
        _FORMAT.write(folder / _FILE_NAME, Checked(), as_lines(lines), private=True)

    def give(
        self, wanted: Sequence[Sample], fewest: int, lost: Sequence[Sample] = ()
    ) -> list[Sample]:
        """Those of `wanted` that may go into a sum now. They are noted as given.

        `lost` are earlier images whose pictures can no longer be compared with the present ones.
        """
        # A second file with the same bytes would change a sum by that one image.
        samples = {sample.digest: sample for sample in reversed(wanted)}
        known = {digest for batch in self._batches for patient in batch for digest in patient}
        successors = _resaved(known - samples.keys(), samples.keys() - known, lost, wanted)
        uses = {digest: _Use(sample.label, False) for digest, sample in samples.items()}
        uses |= {old: _Use(samples[new].label, True) for old, new in successors.items()}

        given: list[Batch] = []
        withheld: list[Batch] = []
        for batch in self._batches:
            parts, rest = _cut(batch, uses, fewest)
            given += ([[successors.get(d, d) for d in each] for each in part] for part in parts)
            withheld += [rest] if rest else []
        known |= set(successors.values())
        new = (sample for digest, sample in samples.items() if digest not in known)
        given += (batch for batch in _by_class(new) if len(batch) >= fewest)
        self._batches = given + withheld
        digests = {digest for batch in given for patient in batch for digest in patient}
        return [s for s in wanted if s.digest in digests and samples[s.digest] is s]


def _cut(batch: Batch, uses: Mapping[str, _Use], fewest: int) -> tuple[list[Batch], Batch]:
    """The parts of a batch that can be given, and the rest."""
    by_use: dict[_Use | None, Batch] = defaultdict(list)
    for patient in batch:
        use, *others = {uses.get(digest) for digest in patient}
        by_use[None if others else use].append(patient)
    rest = by_use.pop(None, [])
    parts = sorted(by_use.values(), key=len)
    if not rest and len(parts) == 1:
        return parts, rest
    while parts and (len(parts[0]) < fewest or 0 < len(rest) < fewest):
        part, lacking = sorted(parts.pop(0), key=lambda each: (len(each), each)), fewest - len(rest)
        taken = lacking if lacking > 0 and len(part) - lacking >= fewest else len(part)
        rest += part[:taken]
        parts[:0] = [part[taken:]] if part[taken:] else []
    return parts, rest


def _by_class(samples: Iterable[Sample]) -> list[Batch]:
    classes: dict[str, dict[str, Patient]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        classes[sample.label][sample.group].append(sample.digest)
    return [list(patients.values()) for patients in classes.values()]


def _resaved(
    gone: set[str], new: set[str], lost: Sequence[Sample], wanted: Sequence[Sample]
) -> dict[str, str]:
    """The new file that stands for each old one. An export that rewrites every file adds nobody."""
    twins = find_twins(gone | new) if gone and new else []
    photographs = Groups(pair[:2] for pair in twins if pair.is_copy)
    if unseen := [sample for sample in lost if sample.digest in gone]:
        for each in unseen + [sample for sample in wanted if sample.digest in new]:
            photographs.join([each.digest, f"path {each.path}", f"lesion {each.lesion}"])
    copies = defaultdict(list)
    for digest in sorted(new):
        copies[photographs.of(digest)].append(digest)
    return {old: found.pop() for old in sorted(gone) if (found := copies[photographs.of(old)])}
