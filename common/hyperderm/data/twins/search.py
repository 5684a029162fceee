"""Copies that were saved again, resized, flipped or turned by quarters."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.fft import dctn

from hyperderm.data.thumbnails import open_thumbnails


class Twins(NamedTuple):
    """Two files, by their digests."""

    first: str
    second: str
    is_copy: bool
    """Whether they hold the same photograph, and not two of one lesion."""


def find_twins(digests: Collection[str], cores: int | None = None) -> list[Twins]:
    """Enough pairs to connect each set of twins. Files that were never examined are skipped."""
    with open_thumbnails() as thumbnails:
        known = sorted(thumbnails.known(digests))
        if not known:
            return []
        waves = np.stack([dctn(thumbnails.take([each])[0])[:32, :32].copy() for each in known])
    order = np.arange(32)
    waves = (waves * np.outer(order, order)).astype(np.float32)
    waves /= np.sqrt((waves**2).sum((1, 2), keepdims=True)) + 1
    signs = (np.ones(32, np.float32), np.where(order % 2, -1, 1).astype(np.float32))
    flat = waves.reshape(len(known), -1)
    pairs = set()
    for turned in (waves, waves.swapaxes(1, 2)):
        for flip in (np.outer(down, across) for down in signs for across in signs):
            others = (turned * flip).reshape(flat.shape)
            for start in range(0, len(known), 512):
                alike = flat[start : start + 512] @ others[start:].T > 0.985
                pairs |= {(a + start, b + start) for a, b in np.argwhere(alike) if a < b}
    return [Twins(known[a], known[b], True) for a, b in sorted(pairs)]
