"""The few pairs that are worth comparing, out of all.

Each picture looks only at those before it. So in any set of twins each but the first finds one
that it can join, however large the set is.
"""

from typing import NamedTuple

import numpy as np

from hyperderm.data.twins.raster import Floats, Indices
from hyperderm.data.twins.sketches import Sketches, best_turns, signatures, waves_of

_NEAREST = 128
_CROWD = 4


class _Bar(NamedTuple):
    signature: float
    correlation: float
    lead_in_crowd: float
    """By what factor the best of a crowd must be closer than the rest."""


_BARS = (
    _Bar(0.6, 0.7, 0),
    _Bar(0.65, 0.78, 1.4),
    _Bar(0.45, 0.56, 0),
    _Bar(0.47, 0.56, 1.4),
    _Bar(0.6, 0.68, 1.4),
)
"""For each view. At most about one in 40,000 pairs of different lesions passes."""


class Candidate(NamedTuple):
    later: int
    earlier: int
    turn: int


class Shortlist:
    """From the sketches of one view."""

    def __init__(self, sketches: Sketches, view: int) -> None:
        self._bar = _BARS[view]
        self._waves = waves_of(sketches)
        self._signatures = signatures(self._waves)

    def candidates(self, pictures: range) -> list[Candidate]:
        rows = (
            self._signatures[pictures.start : pictures.stop] @ self._signatures[: pictures.stop].T
        )
        return [
            candidate
            for picture, likeness in zip(pictures, rows, strict=True)
            for candidate in self._best(picture, self._nearest(likeness[:picture]))
        ]

    def _nearest(self, likeness: Floats) -> Indices:
        near = np.flatnonzero(likeness > self._bar.signature)
        if len(near) > _NEAREST:
            near = near[np.argpartition(likeness[near], -_NEAREST)[-_NEAREST:]]
        return near

    def _best(self, picture: int, near: Indices) -> list[Candidate]:
        """All that pass, unless they are a crowd, as copies or drawn shapes are: then the best."""
        if not len(near):
            return []
        correlations, turns = best_turns(self._waves[picture], self._waves[near])
        passed = np.flatnonzero(correlations > self._bar.correlation)
        if len(passed) >= _CROWD:
            ranked = np.argsort(-correlations, kind="stable")
            best, rest = 1 - correlations[ranked[[0, _CROWD - 1]]]
            passed = ranked[: int(best * self._bar.lead_in_crowd <= max(rest, 0))]
        return [Candidate(picture, int(near[n]), int(turns[n])) for n in passed]
