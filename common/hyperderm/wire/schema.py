"""The layout of an answer. A site packs by the same schema that the server unpacks by."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperderm.wire.fixed_point import from_fixed_point, to_fixed_point

STATISTICS = "statistics"


class VectorForm(NamedTuple):
    dtype: np.dtype[Any]
    length: int


class Answer(NamedTuple):
    """One site's, before it is packed."""

    statistics: Mapping[str, ArrayLike]
    vectors: Mapping[str, NDArray[Any]] = {}


@dataclass(frozen=True)
class Schema:
    statistics: Mapping[str, tuple[int, ...]]
    """Named arrays with their shapes. They travel in this order, as one vector of 64 bits."""
    vectors: Mapping[str, VectorForm] = field(default_factory=dict)
    """Large vectors, which travel beside it at a scale of their own."""

    @property
    def digest(self) -> str:
        """Differs between two installs whose schemas differ, even if the lengths agree."""
        layout = [(name, [*map(int, shape)]) for name, shape in self.statistics.items()]
        return sha256(repr(layout).encode()).hexdigest()[:16]

    def zeros(self) -> dict[str, NDArray[Any]]:
        forms = {STATISTICS: VectorForm(np.dtype(np.int64), sum(self._lengths)), **self.vectors}
        return {name: np.zeros(length, dtype) for name, (dtype, length) in forms.items()}

    def pack(self, answer: Answer, sites: int) -> dict[str, NDArray[Any]]:
        """With room for the sum over `sites` sites. Any other name or shape is an error."""
        statistics, vectors = answer
        shapes = {name: np.shape(each) for name, each in statistics.items()}
        forms = {name: (each.dtype, each.size) for name, each in vectors.items()}
        for expected, found in ((self.statistics, shapes), (self.vectors, forms)):
            if expected != found:
                raise ValueError(f"an answer should hold {expected}, and holds {found}")
        in_order = [np.ravel(statistics[name]) for name in self.statistics]
        flat = np.concatenate([[], *in_order], dtype=np.float64)
        return {STATISTICS: to_fixed_point(flat, sites), **vectors}

    def unpack(self, packed: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[np.float64]]:
        """The statistics in an answer, or in a sum of answers."""
        pieces = np.split(
            from_fixed_point(packed[STATISTICS]), np.cumsum(self._lengths, dtype=int)
        )[:-1]
        named = zip(self.statistics.items(), pieces, strict=True)
        return {name: piece.reshape(shape) for (name, shape), piece in named}

    @property
    def _lengths(self) -> list[int]:
        return [math.prod(shape) for shape in self.statistics.values()]
