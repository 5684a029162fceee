"""Batches of pixels, read from the cache through a memory map that all processes share."""

import mmap
from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from hyperderm.data.cache import open_cache
from hyperderm.data.decoding import restore
from hyperderm.data.images import Pixels
from hyperderm.data.sample import Frame, Sample


class Pictures:
    """The pixels of `samples`, by position. Those that the cache has lost are decoded again."""

    def __init__(self, samples: Sequence[Sample], frame: Frame) -> None:
        self.frame = frame
        self._map: mmap.mmap | None = None
        self._pixels = np.empty((0, *frame.shape), dtype=np.uint8)
        while lost := self._open(samples):
            restore(lost, frame)

    def __len__(self) -> int:
        return len(self._slots)

    def take(self, indices: ArrayLike) -> Pixels:
        """A new array of N x height x width x RGB."""
        batch: Pixels = self._pixels[self._slots[np.asarray(indices, dtype=np.intp)]]
        if self._map is not None and hasattr(mmap, "MADV_DONTNEED"):
            # The pages stay in the system's file cache, but stop counting as this process's.
            self._map.madvise(mmap.MADV_DONTNEED)
        return batch

    def _open(self, samples: Sequence[Sample]) -> list[Sample]:
        """Map the cache, or return the samples that it lacks."""
        with open_cache(self.frame) as cache, cache.transaction():
            slots = [cache.slot_of(sample.digest) for sample in samples]
            if None in slots:
                return [sample for sample, slot in zip(samples, slots, strict=True) if slot is None]
            self._slots = np.array(slots, dtype=np.intp)
            if slots:
                length = (int(self._slots.max()) + 1) * prod(self.frame.shape)
                with cache.pixel_file.open("rb") as file:
                    self._map = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ)
                self._pixels = np.frombuffer(self._map, np.uint8).reshape(-1, *self.frame.shape)
        return []
