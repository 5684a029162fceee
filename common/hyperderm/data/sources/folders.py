"""Class folders, with splits, branches or storage folders around them, and folders as columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median

from hyperderm.data.sample import Split
from hyperderm.data.sources.columns import Chosen, Label, naming_option
from hyperderm.data.sources.listing import Listing, Row, split_called, split_mentioned
from hyperderm.data.sources.table import Table
from hyperderm.errors import InputError
from hyperderm.settings.schema import Column, DataSettings
from hyperderm.storage.text_files import name_key, tidy
from hyperderm.taxonomy import Node, dermoscopy, read_taxonomy
from hyperderm.taxonomy.builtin import CODES, codes_above

Folders = tuple[str, ...]
"""The names of the folders between the root and a picture."""

_STORAGE = re.compile(
    r"(.* )?(images?|imgs?|pics|pictures?|photos?|fotos?|bilder|files|data|dataset|input|export"
    r"|download|upload|archive|backup|scans?|jpe?g|png|dicom|dcim|raw|originals?|resized|part"
    r"|batch|chunk|shard|fold|folder|unsorted|camera|release v)( ?\(?\d+\)?)?"
    r"|(19|20)\d\d([ .]?\d\d){0,2}|(\d\d[ .]){1,2}(19|20)\d\d|\d{3}(canon|apple|nikon|media)"
)
_NUMBERED = re.compile(
    r"(?!class|label|type|grade|stage|categ)([^\W\d]+ ?[a-z]?|0|\d{3}) ?\d[\d ]*"
)
_MANY = 5


def folder_levels(columns: Chosen) -> dict[Column, int]:
    """The columns for which the user named a level of folders, as in `label: folder_2`."""
    named = {c: re.fullmatch("folder[ _]?([1-9])", name.lower()) for c, name in columns.items()}
    return {column: int(match[1]) for column, match in named.items() if match}


def folders_of(path: Path, root: Path) -> Folders:
    parts, above = path.parts, root.parts
    return parts[len(above) : -1] if parts[: len(above)] == above else ()


def name_at(folders: Folders, level: int) -> str:
    return folders[level - 1] if level <= len(folders) else ""


def read_folder_columns(listing: Listing, root: Path, levels: Mapping[Column, int]) -> None:
    chosen: Chosen = {column: f"folder_{n}" for column, n in levels.items() if column != "label"}
    if not chosen:
        return
    below = [folders_of(row.path, root) for row in listing.rows]
    cells = [[name_at(folders, levels[column]) for folders in below] for column in chosen]
    for name, names in zip(chosen.values(), cells, strict=True):
        if not any(names):
            raise InputError(f"No picture lies as deep as {name} below {root}; count from there.")
    numbers = list(range(len(below)))
    table = Table(root, list(chosen.values()), cells, numbers)
    listing.describe(table, list(enumerate(numbers)), chosen)


class ClassFolders:
    """What the folders' names say of the pictures below `root`."""

    def __init__(self, root: Path, pictures: Sequence[Path], settings: DataSettings) -> None:
        self._root, self._pictures = root, pictures
        self._levels = folder_levels(settings.columns)
        self._trees = [
            dermoscopy(),
            *([read_taxonomy(settings.taxonomy)] if settings.taxonomy else []),
        ]
        self._named = set(map(name_key, [*settings.rename_labels, *settings.exclude_labels]))
        self._sizes = Counter(folders_of(path, root) for path in pictures)
        names = {name for folders in self._sizes for name in folders}
        self._known = set(filter(self.is_known, names))
        self._numbered = {
            name for name in names - self._known if _NUMBERED.fullmatch(name_key(name))
        }
        if len(self._numbered) < _MANY:
            self._numbered = set()
        self._wrappers = self._count_wrappers()
        self._labels = {folders: self._label(folders) for folders in self._sizes}

    def is_known(self, name: str) -> bool:
        """Whether `name` is a diagnosis, or a branch of diagnoses."""
        in_tree = any(tree.find(name) for tree in self._trees)
        return in_tree or name_key(name) in self._named or bool(codes_above(name))

    @property
    def has_classes(self) -> bool:
        return len(self._classes) > 1 or self.are_diagnoses

    @cached_property
    def are_diagnoses(self) -> bool:
        known = sum(any(map(self.is_known, label)) for label in self._classes)
        return 2 * known >= len(self._classes) > 0

    def label_of(self, path: Path) -> Node:
        return self._labels.get(folders_of(path, self._root), ())

    def option(self) -> str:
        """How to make the folders' names the labels, as a sentence to follow another."""
        folders = max(self._sizes, key=lambda each: (bool(self._labels[each]), each), default=())
        if not folders:
            return ""
        label = self._labels[folders]
        level = self._level_of(folders, label[-1]) if label else len(folders)
        return f". If folders such as {folders[level - 1]!r} are the classes: {_option(level)}"

    def rows(self) -> list[Row]:
        if "label" not in self._levels:
            self._check_labels()
        of_folder = {folders: self._row(folders) for folders in self._sizes}
        return [replace(of_folder[folders_of(p, self._root)], path=p) for p in self._pictures]

    @cached_property
    def _classes(self) -> set[Node]:
        return set(self._labels.values()) - {()}

    def _count_wrappers(self) -> int:
        """How many lone folders, such as unpacking an archive leaves, stand above the real ones."""
        depth = 0
        while len(names := {each[depth] for each in self._sizes if len(each) > depth + 1}) == 1:
            [name] = names
            if name in self._known or any(len(each) == depth + 1 for each in self._sizes):
                break
            depth += 1
        return depth

    def _is_storage(self, name: str) -> bool:
        key = name_key(name)
        if name in self._known or any(word in CODES for word in key.split()):
            return False
        return name in self._numbered or bool(split_called(name) or _STORAGE.fullmatch(key))

    def _candidates(self, folders: Folders) -> list[str]:
        taken = set(self._levels.values())
        free = (
            name
            for level, name in enumerate(folders, 1)
            if level > self._wrappers and level not in taken
        )
        names = [name for name in free if not self._is_storage(name)]
        if self._known.isdisjoint(names):
            return names
        return [name for name in names if name in self._known or not name.isdigit()]

    def _label(self, folders: Folders) -> Node:
        if level := self._levels.get("label"):
            return (tidy(name),) if (name := name_at(folders, level)) else ()
        names = self._candidates(folders)
        diagnoses = [n for n, name in enumerate(names) if self._is_class(name)]
        return tuple(map(tidy, names[: diagnoses[-1] + 1] if diagnoses else names))

    def _is_class(self, name: str) -> bool:
        if name not in self._known:
            return False
        return bool(self._trees[-1].resolve(name)) or not any(t.find(name) for t in self._trees)

    def _split(self, folders: Folders) -> Split | None:
        storage = filter(self._is_storage, folders[self._wrappers :])
        mentioned = [split_mentioned(name) for name in storage]
        return next(filter(None, [*map(split_called, folders), *mentioned]), None)

    def _row(self, folders: Folders) -> Row:
        split = None if "split" in self._levels else self._split(folders)
        if not (label := self._labels[folders]):
            unlabelled = Label(problem="unlabelled: not in a class folder")
            return Row(self._root, unlabelled, self._root, split=split)
        folder = self._root.joinpath(*folders[: self._level_of(folders, label[-1])])
        return Row(self._root, Label(label), folder, split=split)

    @staticmethod
    def _level_of(folders: Folders, name: str) -> int:
        return max(level for level, each in enumerate(folders, 1) if tidy(each) == name)

    def _check_labels(self) -> None:
        sizes: Counter[Node] = Counter()
        parents, owners = defaultdict(set), defaultdict(set)
        for folders, label in self._labels.items():
            if label:
                sizes[label] += self._sizes[folders]
                parents[name_key(label[-1])].add(tuple(map(name_key, label[:-1])))
                for name in self._candidates(folders)[len(label) : len(label) + 1]:
                    owners[name].add(label)
        strangers = [size for label, size in sizes.items() if not self.is_known(label[-1])]
        is_scattered = len(strangers) >= 2 * _MANY and median(strangers) < _MANY
        if (any(self._sizes) and not sizes) or (is_scattered and 2 * len(strangers) > len(sizes)):
            raise InputError(
                f"No table in {self._root} gives labels, and its folders look like storage or "
                f"patients, not classes. Add a table{self.option()}"
            )
        own = {name for name, labels in owners.items() if len(labels) == 1}
        for folders, label in sorted(self._labels.items()):
            names = list(map(tidy, self._candidates(folders)))
            leaf = name_key(label[-1]) if label else ""
            # In a tree, a class has one parent. Below a diagnosis, a name of its own is a finer
            # class or a patient.
            if len(label) > 1 and len(parents[leaf]) > 1 and not leaf.startswith("other"):
                raise self._two_levels(folders, label[-2], label[-1])
            if len(own) > 1 and len(names) > len(label) and names[len(label)] in own:
                raise self._two_levels(folders, label[-1], names[len(label)])

    def _two_levels(self, folders: Folders, *names: str) -> InputError:
        outer, inner = (self._level_of(folders, name) for name in names)
        return InputError(
            f"In {self._root.joinpath(*folders[:inner])}, the class could be {names[0]!r} or "
            f"{names[1]!r}. Choose with {_option(outer)} or {_option(inner)}. If the other level "
            "holds clinics or patients, name it in columns.site or columns.patient_id."
        )


def _option(level: int) -> str:
    return naming_option("label", f"folder_{level}")
