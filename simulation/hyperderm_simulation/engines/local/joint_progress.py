"""One bar for the sites' progress with a request, as a percentage."""

from collections.abc import Iterable, Mapping

from hyperderm.progress import Progress, advance


class JointProgress:
    def __init__(self, sizes: Mapping[int, int]) -> None:
        """`sizes` has each node's images."""
        self._sizes = sizes
        self._shares_done: dict[int, float] = {}

    def begin(self, nodes: Iterable[int]) -> None:
        self._shares_done = dict.fromkeys(nodes, 0)

    def note(self, node: int, progress: Progress) -> None:
        shares = self._shares_done
        shares[node] = progress.done / progress.total
        done = sum(self._sizes[each] * share for each, share in shares.items())
        advance(progress.stage, int(100 * done / sum(self._sizes[each] for each in shares)), 100)

    def finish(self, node: int) -> None:
        self._shares_done[node] = 1
