"""A tree whose leaves are the classes. A node is known by its path from the root."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from hyperderm.errors import InputError
from hyperderm.storage.text_files import name_key
from hyperderm.taxonomy.builtin import ACTINIC_KERATOSIS, CODES, OTHER_NAMES, WORDS, codes_above

MAX_CLASSES = 2000
MAX_DEPTH = 12
MAX_NAME_LENGTH = 200

Node = tuple[str, ...]

_PRINTABLE = r"^[^\x00-\x1f\x7f-\x9f]+$"
_Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH, pattern=_PRINTABLE)]
_Leaf = Annotated[tuple[_Name, ...], Field(min_length=1, max_length=MAX_DEPTH)]
_Class = Annotated[str, Field(max_length=MAX_DEPTH * (MAX_NAME_LENGTH + 1), pattern=_PRINTABLE)]


class Taxonomy(BaseModel):
    """Sites and model files hand this over as JSON, so it checks its own limits and shape."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    paths: Annotated[tuple[_Leaf, ...], Field(min_length=1, max_length=MAX_CLASSES)]
    """One for each leaf, in tree order, from below the root to the leaf's own name."""
    classes: Annotated[tuple[_Class, ...], Field(max_length=MAX_CLASSES)]
    """The leaves' names. Leaves that share a name are called by their paths, as in `a/other`."""
    words: Annotated[
        tuple[tuple[_Leaf, _Name], ...], Field(max_length=MAX_CLASSES * MAX_DEPTH)
    ] = ()
    """The nodes that the user gave words of their own. These take no part in equality."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Taxonomy):
            return NotImplemented
        return (self.paths, self.classes) == (other.paths, other.classes)

    def __hash__(self) -> int:
        return hash((self.paths, self.classes))

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if len(self.classes) != len(self.paths):
            raise ValueError(f"{len(self.paths)} leaves have {len(self.classes)} class names")
        if len(set(map(name_key, self.classes))) != len(self.classes):
            raise ValueError("two classes have the same name")
        if _leaves(self.paths) != self.paths:
            raise ValueError("the paths are not distinct leaves in tree order")
        return self

    @classmethod
    def from_paths(
        cls, paths: Iterable[Sequence[str]], words: Mapping[Node, str] | None = None
    ) -> Self:
        """The tree through `paths`, in order of first mention. A path may end at an inner node."""
        nodes = [tuple(path) for path in paths]
        for node in nodes:
            _check_node(node)
        words = words or {}
        for text in words.values():
            _check_node((text,))
        leaves = _leaves(nodes)
        if not 1 <= len(leaves) <= MAX_CLASSES:
            raise InputError(f"A tree needs 1 to {MAX_CLASSES:,} classes, not {len(leaves):,}.")
        uses = Counter(name_key(leaf[-1]) for leaf in leaves)
        classes = [leaf[-1] if uses[name_key(leaf[-1])] == 1 else "/".join(leaf) for leaf in leaves]
        [(name, count)] = Counter(map(name_key, classes)).most_common(1)
        if count > 1:
            raise InputError(f"The class {name!r} is listed twice; keep one.")
        return cls(paths=leaves, classes=tuple(classes), words=tuple(words.items()))

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every node in preorder, starting with the root `()`."""
        prefixes = (path[:depth] for path in self.paths for depth in range(len(path) + 1))
        return tuple(dict.fromkeys(prefixes))

    @property
    def is_flat(self) -> bool:
        """Whether every mistake is as bad as any other."""
        return len(np.unique(self.distances())) <= 2

    def distances(self) -> NDArray[np.int64]:
        """The height of each pair's lowest common ancestor. A leaf has height 0. Read-only."""
        return _heights(self.paths)

    def keep(self, classes: Iterable[str]) -> Self:
        """The tree pruned to `classes`, which keep their names and their order in the tree."""
        wanted = set(classes)
        if unknown := wanted.difference(self.classes):
            raise ValueError(f"not classes of this tree: {sorted(unknown)}")
        kept = [number for number, name in enumerate(self.classes) if name in wanted]
        return type(self)(
            paths=tuple(self.paths[number] for number in kept),
            classes=tuple(self.classes[number] for number in kept),
            words=self.words,
        )

    def with_classes_at(self, branches: Iterable[Node], used: Iterable[Node]) -> Self:
        """A tree in which the inner nodes `branches` are classes too, as labels name them.

        A branch becomes a leaf, unless another label in `used` lies below it. Then it gains a leaf
        of its own name, for the images that were not labelled more finely.
        """
        above_a_label = {node[:depth] for node in used for depth in range(len(node))}
        cut = set(branches) - above_a_label
        own_leaves = [(*node, node[-1]) for node in sorted(set(branches) - cut)]
        shortened = [
            next((path[:depth] for depth in range(len(path)) if path[:depth] in cut), path)
            for path in self.paths
        ]
        words = dict(self.words)
        words |= {leaf: words[leaf[:-1]] for leaf in own_leaves if leaf[:-1] in words}
        return self.from_paths(shortened + own_leaves, words)

    def in_words(self, name: str | Node) -> str:
        """What a reader calls a class or a node, as `melanoma` for `mel`.

        A node is given by its path, or by its name if no other has it. A name that is not in the
        tree is still spelt out if it is a usual code.
        """
        if not isinstance(name, str):
            return self._words_at[name]
        key = name_key(name)
        if key in self._class_by_key:
            return self._words_at[self._leaf_of[self._class_by_key[key]]]
        nodes = self._nodes_by_key.get(key, [])
        return self._words_at[nodes[0]] if len(set(nodes)) == 1 else _spelt_out(name)

    def resolve(self, label: str) -> str | None:
        """The class that `label` means, whatever its case, spacing or usual other name."""
        key = name_key(label)
        if key in self._class_by_key:
            return self._class_by_key[key]
        found = [self.class_at[node] for node in self.find(label) if node in self.class_at]
        return found[0] if len(found) == 1 else None

    def find(self, label: str) -> list[Node]:
        """The nodes that `label` could mean: by name, by path, or else by a built-in other name."""
        key = name_key(label)
        return self._nodes_by_key.get(key) or self._leaves_by_code.get(CODES.get(key, ""), [])

    def wider_class(self, diagnosis: str) -> str | None:
        """The built-in class that includes `diagnosis`, if this tree has it under any name."""
        codes = codes_above(diagnosis)
        for code in codes:
            leaves = self._leaves_by_code.get(code, [])
            if "scc" in codes:
                leaves = [leaf for leaf in leaves if name_key(leaf[-1]) not in ACTINIC_KERATOSIS]
            if len(leaves) == 1:
                return self.class_at[leaves[0]]
        return None

    def finer_classes(self, diagnosis: str) -> list[str]:
        """The classes that are kinds of a built-in class, as `Melanoma in situ` is of `mel`."""
        code = CODES.get(name_key(diagnosis))
        finer = (path for path in self.paths if name_key(path[-1]) not in CODES)
        return [self.class_at[path] for path in finer if codes_above(path[-1])[:1] == (code,)]

    def urgent_nodes(self, branch: str) -> list[Node]:
        """The nodes called `branch`.

        The ISIC Archive calls actinic keratosis indeterminate. It is urgent along with the
        malignant branch, where the built-in tree has it.
        """
        nodes = self.find(branch)
        if name_key(branch) != "malignant":
            return nodes
        return nodes + [
            node
            for node in self.nodes[1:]
            if "indeterminate" in map(name_key, node[:-1])
            and "akiec" in (CODES.get(name_key(node[-1])), *codes_above(node[-1]))
        ]

    @cached_property
    def class_at(self) -> dict[Node, str]:
        return dict(zip(self.paths, self.classes, strict=True))

    @cached_property
    def _leaf_of(self) -> dict[str, Node]:
        return dict(zip(self.classes, self.paths, strict=True))

    @cached_property
    def _words_at(self) -> dict[Node, str]:
        own = dict(self.words)
        words = {
            node: own.get(node) or WORDS.get(name_key("/".join(node))) or _spelt_out(node[-1])
            for node in self.nodes[1:]
        }
        # Two classes, or two branches, must not read alike.
        alike = defaultdict(list)
        for node, text in words.items():
            alike[name_key(text), node in self.class_at].append(node)
        for nodes in (nodes for nodes in alike.values() if len(nodes) > 1):
            same_name = len({name_key(node[-1]) for node in nodes}) < len(nodes)
            for node in nodes:
                if mark := ", ".join(node[:-1]) if same_name else node[-1]:
                    words[node] += f" ({mark})"
        return {(): "any lesion", **words}

    @cached_property
    def _class_by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in self.classes}

    @cached_property
    def _nodes_by_key(self) -> dict[str, list[Node]]:
        nodes = defaultdict(list)
        for node in self.nodes[1:]:
            for name in {node[-1], "/".join(node), ":".join(node)}:
                nodes[name_key(name)].append(node)
        return nodes

    @cached_property
    def _leaves_by_code(self) -> dict[str, list[Node]]:
        leaves = defaultdict(list)
        for path in self.paths:
            if code := CODES.get(name_key(path[-1])):
                leaves[code].append(path)
        return leaves


@cache
def dermoscopy() -> Taxonomy:
    """The built-in tree of the HAM10000 and ISIC challenge classes."""
    return Taxonomy.from_paths(OTHER_NAMES)


@lru_cache(maxsize=4)  # not on the tree itself: pydantic cannot compare models that hold arrays
def _heights(paths: tuple[Node, ...]) -> NDArray[np.int64]:
    below: dict[Node, list[int]] = defaultdict(list)
    for number, path in enumerate(paths):
        for depth in range(len(path) + 1):
            below[path[:depth]].append(number)
    heights = np.zeros((len(paths),) * 2, dtype=np.int64)
    for node, numbers in below.items():  # Preorder: a lower ancestor overwrites a higher one.
        block = slice(numbers[0], numbers[-1] + 1)
        heights[block, block] = max(len(paths[n]) for n in numbers) - len(node)
    heights.flags.writeable = False
    return heights


def _spelt_out(name: str) -> str:
    return WORDS.get(name_key(name), name.replace("_", " "))


def _check_node(node: Node) -> None:
    if not 1 <= len(node) <= MAX_DEPTH:
        raise InputError(f"A tree may be 1 to {MAX_DEPTH} levels deep, not {len(node)}.")
    for name in node:
        if not 1 <= len(name) <= MAX_NAME_LENGTH or not re.fullmatch(_PRINTABLE, name):
            raise InputError(
                f"{name[:40]!r} cannot name a class: use 1 to {MAX_NAME_LENGTH} visible characters."
            )


def _leaves(paths: Iterable[Node]) -> tuple[Node, ...]:
    children: dict[Node, dict[Node, None]] = defaultdict(dict)
    for path in paths:
        for depth in range(len(path)):
            children[path[:depth]][path[: depth + 1]] = None

    def under(node: Node) -> list[Node]:
        return [leaf for child in children[node] for leaf in under(child) or [child]]

    return tuple(under(()))
