"""Running a backbone over cached pictures, and keeping what a frozen one makes of them."""

from collections.abc import Iterator, Sequence
from copy import copy
from hashlib import sha256
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from hyperderm.calibration.out_of_distribution import channel_means
from hyperderm.data import Frame, Pictures, Sample, cache
from hyperderm.data.feature_cache import Rows, open_feature_cache
from hyperderm.data.images import Pixels
from hyperderm.data.images.blemishes import Blemish
from hyperderm.data.splits.lots import lot_of
from hyperderm.network import Backbone, Batch
from hyperderm.network.flat import Flat, digest_of
from hyperderm.settings import Machine
from hyperderm.system.compute import frozen_precision, lanes_for, one_thread
from hyperderm.system.streams import batches, map_ahead

_PIXELS_IN_A_BATCH = {"cpu": 2**18, "mps": 2**21, "cuda": 2**22}  # a CPU is fastest in its cache
_MOST_IN_A_BATCH = {"cpu": 8, "mps": 64, "cuda": 64}
_CHUNK = 1024


class Encodings(NamedTuple):
    """A row for each image."""

    features: NDArray[np.float32]
    channels: NDArray[np.float32]
    """The mean of each stage's channels, for the out-of-distribution score."""


def batch_size_for(frame: Frame, device: torch.device) -> int:
    fitting = _PIXELS_IN_A_BATCH[device.type] // (frame.height * frame.width)
    return min(max(1, fitting), _MOST_IN_A_BATCH[device.type])


class Encoder:
    """An image's row has the same bits whichever images it is computed with.

    Every batch has one size and one thread, and an image has its own place in a batch. So a run
    gives the same result with a cache that is empty, full, or filled by other runs.
    """

    def __init__(self, backbone: Backbone, machine: Machine) -> None:
        """For a backbone that is still trained. It keeps nothing."""
        self.backbone, self._device = backbone, backbone.pixel_mean.device
        self.width, self._frame = backbone.width, Frame.of(backbone.architecture)
        self._size = batch_size_for(self._frame, self._device)
        self._lanes = lanes_for(self._device, machine)
        self._cache_key: str | None = None

    @classmethod
    def frozen(cls, backbone: Backbone, machine: Machine, *, bfloat16: bool) -> Self:
        """For the weights that `backbone` has now, on the device where it is."""
        encoder = cls(copy(backbone), machine)
        encoder.backbone.settle(frozen_precision(encoder._device, bfloat16))
        encoder._cache_key = encoder._fingerprint()
        return encoder

    @property
    def is_frozen(self) -> bool:
        return self._cache_key is not None

    def encode(
        self, samples: Sequence[Sample], blemish: Blemish | None = None
    ) -> Iterator[Encodings]:
        """In order, a chunk at a time."""
        for chunk in batches(samples, _CHUNK):
            names = [sample.digest + (blemish.__name__ if blemish else "") for sample in chunk]
            rows = self._rows(dict(zip(names, chunk, strict=True)), blemish)
            table = np.stack([rows[name] for name in names])
            yield Encodings(table[:, : self.width], table[:, self.width :])

    def _rows(self, wanted: dict[str, Sample], blemish: Blemish | None) -> Rows:
        if not self._cache_key:
            return self._compute(wanted, blemish)
        with open_feature_cache(self._cache_key) as kept:
            rows = kept.get(list(wanted))
        if missing := {name: sample for name, sample in wanted.items() if name not in rows}:
            computed = self._compute(missing, blemish)
            with open_feature_cache(self._cache_key) as kept:
                kept.add(computed)
            rows |= computed
        return rows

    def _compute(self, wanted: dict[str, Sample], blemish: Blemish | None) -> Rows:
        names, pictures = list(wanted), Pictures(list(wanted.values()), self._frame)
        lots = [lot_of(name, "encoding") for name in names]
        by_place: list[list[int]] = [[] for _ in range(self._size)]
        for number, lot in enumerate(lots):
            by_place[int(lot * self._size)].append(number)

        def compute(numbers: Sequence[int | None]) -> Rows:
            pixels = pictures.take([number or 0 for number in numbers])
            taken = [(place, number) for place, number in enumerate(numbers) if number is not None]
            if blemish:
                for place, number in taken:
                    pixels[place] = blemish(pixels[place], lots[number])
            rows = self._run(pixels)
            return {names[number]: rows[place] for place, number in taken}

        with one_thread():
            done = map_ahead(compute, zip_longest(*by_place), self._lanes, 2 * self._lanes)
            return {name: row for rows in done for name, row in rows.items()}

    @torch.no_grad()
    def _run(self, pixels: Pixels) -> NDArray[np.float32]:
        maps, features = self.backbone(Batch.of(pixels, self._device))
        return torch.cat([features, channel_means(maps.stages)], dim=1).cpu().numpy()

    def _fingerprint(self) -> str:
        """The weights, the decoding, and the very bits that a trial batch gives.

        Those change with the precision, the processor, a library's version or a plug-in's code.
        """
        trial = np.random.default_rng(0).integers(256, size=(self._size, *self._frame.shape))
        with one_thread():
            bits = self._run(trial.astype(np.uint8))
        weights, posed = Flat.of(self.backbone).read(), self.backbone.architecture.canonical_pose
        described = f"{digest_of(weights)} {cache.VERSION} {self._frame} {posed}"
        return sha256(described.encode() + bits.tobytes()).hexdigest()[:32]
