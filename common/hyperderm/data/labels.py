"""Choosing the tree, and turning labels as typed into its classes."""

from collections.abc import Collection, Iterable
from enum import Enum

from hyperderm.data.sources.columns import ArchivePath
from hyperderm.data.sources.listing import usual_spellings
from hyperderm.errors import suggestion
from hyperderm.settings.schema import DataSettings
from hyperderm.storage.text_files import PLACEHOLDERS, name_key, tidy
from hyperderm.taxonomy import Node, Taxonomy, dermoscopy, read_taxonomy
from hyperderm.taxonomy.builtin import CODES


class NoClass(Enum):
    """Why a label gives no class."""

    EXCLUDED = "its label is in exclude_labels"
    UNLABELLED = "unlabelled"
    SHORT = "its diagnosis stops short of diagnosis_{depth}"
    UNTRAINED = "the model was not trained on its class"
    UNKNOWN = "its label is not in the taxonomy"


class Labels:
    """The tree for the labels `typed`, and what each of them means in it.

    A label is a path: one name, or the name after its ancestors if the data gives a tree.
    A tree that is `given` is a model's or a server's, and stays exactly as it is. An ISIC Archive
    diagnosis is looked up in it whole, and is otherwise cut at `diagnosis_depth`.
    """

    def __init__(
        self, typed: Collection[Node], settings: DataSettings, given: Taxonomy | None
    ) -> None:
        self._renames = {name_key(old): tidy(new) for old, new in settings.rename_labels.items()}
        self._excluded = set(map(name_key, settings.exclude_labels))
        self._file_tree = read_taxonomy(settings.taxonomy) if settings.taxonomy else None
        self._names = {name_key(label[-1]) for label in typed} | CODES.keys()
        self._depth = settings.diagnosis_depth
        self._renamed = {label: self._rename(self._cut(label, given)) for label in typed}
        self._in_use = sorted(
            {
                renamed
                for label, renamed in self._renamed.items()
                if not self._is_excluded(label)
                and not self._is_placeholder(renamed, given)
                and not self._is_short(renamed)
            }
        )
        self.tree = given or self._choose_tree()
        self._excluded_classes = {self.tree.resolve(name) for name in self._excluded}
        self.meanings = {label: self._meaning(label, given is not None) for label in typed}

    def reason(self, meaning: NoClass) -> str:
        return meaning.value.format(depth=self._depth)

    def unused_settings(self) -> list[str]:
        """The names in `rename_labels` and `exclude_labels` that match no label."""
        seen = {key for label in self._renamed for key in self._keys(label)}
        classes = {_class_for(self.tree, label) for label in self._renamed.values()} - {None}
        excluded = {name for name in self._excluded if self.tree.resolve(name) not in classes}
        return sorted((self._renames.keys() | excluded) - seen)

    def translations(self) -> list[str]:
        """The labels that are read as a class of another name."""
        pairs = {
            (name_key(label[-1]), meaning)
            for label, meaning in self.meanings.items()
            if isinstance(meaning, str) and name_key(meaning) not in map(name_key, label)
        }
        return [f"{key} as {name}" for key, name in sorted(pairs)]

    def treeless(self) -> list[str]:
        """The labels in use, if the user gave no tree and the built-in one does not hold them."""
        if self._file_tree or not (self.tree.is_flat or NoClass.UNKNOWN in self.meanings.values()):
            return []
        return sorted(set(usual_spellings(label[-1] for label in self._in_use).values()))

    def complaint(self, label: Node) -> str:
        """Why `label` is not a class, and what to do."""
        name = self._renamed[label][-1]
        nodes = self.tree.find(name)
        if len(nodes) > 1:
            paths = " and ".join(repr("/".join(node)) for node in nodes[:2])
            return f"the label {name!r} is in the taxonomy twice, as {paths}. Remove one or map it"
        if nodes:
            return f"the label {name!r} is a branch of the taxonomy, not a class. Map it"
        if finer := self.tree.finer_classes(name):
            return f"the label {name!r} is wider than the class {finer[0]!r}. Map it"
        other_names = [other for other in CODES if self.tree.resolve(other)]
        hint = suggestion(name, [*other_names, *self.tree.classes])
        return (
            f"the label {name!r} is not in the taxonomy{hint} "
            "Add it to a --taxonomy file, or map it"
        )

    def _cut(self, label: Node, given: Taxonomy | None) -> Node:
        is_cut = isinstance(label, ArchivePath) and not given
        return ArchivePath(label[: self._depth]) if is_cut else label

    def _is_short(self, label: Node) -> bool:
        return isinstance(label, ArchivePath) and len(label) < self._depth

    def _rename(self, label: Node) -> Node:
        for name in reversed(label):
            if name_key(name) in self._renames:
                return (self._renames[name_key(name)],)
        if label[-1].endswith(".") and name_key(label[-1][:-1]) in self._names:
            return (*label[:-1], label[-1][:-1])
        return label

    def _keys(self, label: Node) -> set[str]:
        """A setting may name a label as typed, as renamed, or by an ancestor."""
        return set(map(name_key, (*label, *self._renamed[label])))

    def _is_excluded(self, label: Node) -> bool:
        return not self._excluded.isdisjoint(self._keys(label))

    def _is_placeholder(self, label: Node, given: Taxonomy | None) -> bool:
        tree = given or self._file_tree
        return name_key(label[-1]) in PLACEHOLDERS and not (tree and tree.resolve(label[-1]))

    def _choose_tree(self) -> Taxonomy:
        if self._file_tree:
            return _with_labelled_branches(self._file_tree, self._in_use)
        if paths := [label for label in self._in_use if len(label) > 1]:
            own = _tree_through(paths)
            added = [label for label in self._in_use if not _find(own, label)]
            return _with_labelled_branches(_tree_through(paths + added), self._in_use)
        # A few strangers among familiar labels are typing errors; many are another field's classes.
        names = {name_key(label[-1]) for label in self._in_use}
        if 2 * sum(name in CODES for name in names) >= len(names):
            return _with_labelled_branches(dermoscopy(), self._in_use)
        return _tree_through(self._in_use)

    def _meaning(self, typed: Node, tree_is_given: bool) -> str | NoClass:
        label = self._renamed[typed]
        if self._is_excluded(typed):
            return NoClass.EXCLUDED
        if found := _class_for(self.tree, label):
            return NoClass.EXCLUDED if found in self._excluded_classes else found
        if name_key(label[-1]) in PLACEHOLDERS:
            return NoClass.UNLABELLED
        is_too_wide = _find(self.tree, label) or self.tree.finer_classes(label[-1])
        if isinstance(label, ArchivePath) and (self._is_short(label) or _find(self.tree, label)):
            return NoClass.SHORT
        if is_too_wide and not isinstance(label, ArchivePath):
            return NoClass.UNKNOWN  # The model knows this disease, so it must not just be dropped.
        wider_trees = filter(None, (self._file_tree, dermoscopy()))
        is_real = len(label) > 1 or any(_class_for(tree, label) for tree in wider_trees)
        return NoClass.UNTRAINED if tree_is_given and is_real else NoClass.UNKNOWN


def _tree_through(labels: list[Node]) -> Taxonomy:
    spelling = usual_spellings(name for label in labels for name in label)
    return Taxonomy.from_paths(sorted([spelling[name] for name in label] for label in labels))


def _find(tree: Taxonomy, label: Node) -> list[Node]:
    return tree.find("/".join(label)) or tree.find(label[-1])


def _with_labelled_branches(tree: Taxonomy, labels: Iterable[Node]) -> Taxonomy:
    used = []
    for label in labels:
        nodes = _find(tree, label)
        nodes = [node for node in nodes if node in tree.class_at] or nodes
        if len(nodes) == 1:
            used += nodes
    branches = [node for node in used if node not in tree.class_at]
    return tree.with_classes_at(branches, used) if branches else tree


def _class_for(tree: Taxonomy, label: Node) -> str | None:
    """The label's own class, or else the nearest that includes it."""
    upwards = [label[:depth] for depth in range(len(label), 0, -1)]
    named = [tree.resolve("/".join(node)) or tree.resolve(node[-1]) for node in upwards]
    wider = [tree.wider_class(node[-1]) for node in upwards]
    # The top of a path, such as `Benign`, says less than any built-in class.
    below_top = max(1, len(label) - 1)
    return next(filter(None, [*named[:below_top], *wider, *named[below_top:]]), None)
