"""`splits.safetensors`: the split of every image that a run or its ancestors have held."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from hyperderm.data.manifest import read_manifest
from hyperderm.data.sample import Sample, Split, split_named
from hyperderm.errors import InputError
from hyperderm.settings.schema import Checked
from hyperderm.storage.file_format import (
    MANIFEST_FILE_NAME,
    MODEL_FILE_NAME,
    FileFormat,
    as_lines,
    folder_of,
    from_lines,
)
from hyperderm.storage.text_files import read_yaml

HISTORY_FILE_NAME = "splits.safetensors"


class Record(NamedTuple):
    split: Split
    tie: str = ""
    """The hash of its patient or lesion."""


class _Header(Checked):
    complete: bool


_FORMAT = FileFormat("split history", 1, _Header)


@dataclass(frozen=True)
class History:
    records: Mapping[str, Record] = field(default_factory=dict)
    """By the file's digest. Images that have left the data stay here."""
    complete: bool = True
    """False if some ancestor was a bare model file, whose images nobody knows."""
    manifests: tuple[Path, ...] = field(default=(), compare=False)
    """The runs' lists of images, which say where the files lay. Not stored."""

    def then(self, later: "History") -> "History":
        """Both histories. What was once trained on stays a training image."""
        records = dict(self.records)
        for digest, record in later.records.items():
            trained = digest in records and records[digest].split == "train"
            records[digest] = record._replace(split="train") if trained else record
        return History(records, self.complete and later.complete, self.manifests + later.manifests)

    def samples_of(self, digests: Collection[str]) -> list[Sample]:
        """These images as the runs listed them, as far as the lists are still there."""
        found: dict[Sample, None] = {}
        for manifest in self.manifests:
            with suppress(InputError):
                found |= dict.fromkeys(s for s in read_manifest(manifest) if s.digest in digests)
        return list(found)

    def moved(self, samples: Iterable[Sample]) -> "History":
        """After a run that put some of these images in other splits, as a fold does."""
        records = self.records
        return self.then(
            History({s.digest: Record(s.split, records[s.digest].tie) for s in samples})
        )

    def write(self, folder: Path) -> None:
        self.write_beside(folder / MODEL_FILE_NAME)

    def write_beside(self, model: Path) -> None:
        lines = sorted(f"{digest} {split} {tie}" for digest, (split, tie) in self.records.items())
        header = _Header(complete=self.complete)
        _FORMAT.write(history_file_of(model), header, as_lines(lines), private=True)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.read_file(folder / HISTORY_FILE_NAME)

    @classmethod
    def read_file(cls, file: Path) -> Self:
        header, arrays = _FORMAT.read(file)
        rows = (line.split(" ") for line in from_lines(arrays))
        records = {digest: Record(split_named(split), tie) for digest, split, tie in rows}
        return cls(records, header.complete)


def history_file_of(model: Path) -> Path:
    """A model that is not a folder's one model, as `adapt` writes it, has a history of its own."""
    is_folders = model.name == MODEL_FILE_NAME
    return model.with_name(HISTORY_FILE_NAME if is_folders else f"{model.name}.splits")


def history_of(models: Iterable[Path | None], _children: frozenset[Path] = frozenset()) -> History:
    """What is known of the images behind run folders, or behind the model files in them."""
    history = History()
    for folder in map(folder_of, filter(None, models)):
        if (
            file := history_file_of(folder / MODEL_FILE_NAME if folder.is_dir() else folder)
        ).is_file():
            history = history.then(History.read_file(file))
        elif (folder / MANIFEST_FILE_NAME).is_file() and folder not in _children:
            history = history.then(_from_format_1(folder, _children | {folder}))
        else:
            history = history.then(History(complete=False))
        history = history.then(History(manifests=(folder / MANIFEST_FILE_NAME,)))
    return history


def _from_format_1(folder: Path, children: frozenset[Path]) -> History:
    """Those runs list only their own images, and name their parent in their settings."""
    config = folder / "config.yaml"
    parent = read_yaml(config).get("start_from") if config.is_file() else None
    own = {s.digest: Record(s.split) for s in read_manifest(folder / MANIFEST_FILE_NAME)}
    return history_of([parent and Path(parent)], children).then(History(own))
