"""The weights that no round changes. They are most of a model, so each site is sent them once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from flwr.app import ArrayRecord

from hyperderm.network.flat import Vector, digest_of
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Arrays, bundle


class FixedWeights:
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        """By name, as every request states them."""
        self._vectors: Mapping[str, Vector] = {}
        self._held: dict[str, set[str]] = defaultdict(set)

    def replace(self, vectors: Mapping[str, Vector]) -> None:
        self._vectors = vectors
        self.digests = {name: digest_of(vector) for name, vector in vectors.items()}

    def beside(self, arrays: Arrays) -> Callable[[str], ArrayRecord]:
        """For each site, `arrays` and the fixed weights that it lacks."""

        @cache
        def bundled(*names: str) -> ArrayRecord:
            return bundle({**arrays, **{name: self._vectors[name] for name in names}})

        return lambda site: bundled(
            *(name for name, digest in self.digests.items() if digest not in self._held[site])
        )

    def note_answers(self, answered: Iterable[str], faults: Mapping[str, Fault]) -> None:
        for site in answered:
            self._held[site] = {*self.digests.values()}
        for site, fault in faults.items():
            if fault is Fault.NO_WEIGHTS:
                self._held[site].clear()
