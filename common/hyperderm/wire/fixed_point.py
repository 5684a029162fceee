"""Numbers as integers, whose sum is the same in any order and under any mask."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hyperderm.settings.schema import Checked
from hyperderm.wire.faults import Fault, SiteFault

_STATISTICS_UNIT = 2.0**-24


def to_fixed_point(values: NDArray[np.float64], sites: int) -> NDArray[np.int64]:
    """Statistics in 64 bits, with room for the sum over `sites` sites."""
    units = values / _STATISTICS_UNIT
    if not np.all(np.abs(units) < 2.0**62 / sites):  # false for NaN too
        raise SiteFault(Fault.NOT_FINITE)
    return np.rint(units, out=units).astype(np.int64)


def from_fixed_point(units: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.asarray(units * _STATISTICS_UNIT)


class UpdateScale(Checked):
    """How a round's updates become integers.

    A site with weight w may use w / `total_weight` of the integer range, so the sum cannot wrap.
    """

    bits: Literal[16, 32]
    bound: float = Field(gt=0)
    """A larger value of one number saturates."""
    total_weight: int = Field(ge=1)
    """No less than the sum of the sites' weights."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"int{self.bits}")

    def encode(self, update: NDArray[np.float32], weight: int) -> tuple[NDArray[Any], int]:
        """The weighted update, and how many of its numbers saturated."""
        if not np.isfinite(update).all():
            raise SiteFault(Fault.NOT_FINITE)
        if weight > self.total_weight:
            raise SiteFault(Fault.BAD_REQUEST)
        share = self._largest * weight / self.total_weight
        units = np.rint(np.multiply(update, share / self.bound, dtype=np.float64))
        saturated = int(np.count_nonzero(np.abs(update) > self.bound))
        return units.clip(-math.floor(share), math.floor(share)).astype(self.dtype), saturated

    def encode_term(self, term: NDArray[np.float64]) -> NDArray[Any]:
        """A term that may wrap around: the sum is right wherever it is within the bound."""
        units = np.rint(term * (self._largest / (self.bound * self.total_weight)))
        return np.asarray(units.astype(np.int64), dtype=self.dtype)

    def decode(self, total: NDArray[Any], weight: float) -> NDArray[np.float32]:
        """The weighted mean of the updates, from their sum and the sum of their weights."""
        unit = self.bound * self.total_weight / (self._largest * weight)
        return np.asarray(total * unit, dtype=np.float32)

    @property
    def _largest(self) -> int:
        return int(np.iinfo(self.dtype).max)
