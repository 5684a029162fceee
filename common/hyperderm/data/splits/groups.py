"""Sets of things that are tied together, even through others."""

from collections.abc import Iterable


class Groups:
    """Union-find over names. A group is known by its least name, whatever the order of joining."""

    def __init__(self, ties: Iterable[Iterable[str]] = ()) -> None:
        self._parents: dict[str, str] = {}
        for names in ties:
            self.join(names)

    def of(self, name: str) -> str:
        parents = self._parents
        while (parent := parents.get(name, name)) != name:
            parents[name] = grandparent = parents.get(parent, parent)
            name = grandparent
        return name

    def join(self, names: Iterable[str]) -> str:
        """Tie the names that are not empty, and return their group."""
        least, *others = sorted({self.of(name) for name in names if name})
        self._parents.update(dict.fromkeys(others, least))
        return least
