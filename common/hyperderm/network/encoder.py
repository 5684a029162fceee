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
from hyperderm.progress import advance
from hyperderm.settings import Machine
from hyperderm.system.compute import frozen_precision, lanes_for, one_thread
from hyperderm.system.streams import batches, map_ahead

_PIXELS_IN_A_BATCH = {"cpu": 2**18, "mps": 2**21, "cuda": 2**22}  # a CPU is fastest in its cache
_MOST_IN_A_BATCH = {"cpu": 8, "mps": 64, "cuda": 64}
_CHUNK, _KEPT_AT_A_TIME = 1024, 128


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

    Every batch has one size and one thread, and where the place in a batch changes the rounding,
    each image has its own. So a cache that is empty, full or filled by other runs gives one result.
    """

    def __init__(self, backbone: Backbone, machine: Machine) -> None:
        """For a backbone that is still trained. It keeps nothing."""
        self.backbone, self._device = backbone, backbone.pixel_mean.device
        self.width, self._frame = backbone.width, Frame.of(backbone.architecture)
        self._size = batch_size_for(self._frame, self._device)
        self._lanes = lanes_for(self._device, machine)
        self._cache_key: str | None = None
        self._place_matters = False

    @classmethod
    def frozen(cls, backbone: Backbone, machine: Machine, *, bfloat16: bool) -> Self:
        """For the weights that `backbone` has now, on the device where it is."""
        encoder = cls(copy(backbone), machine)
        encoder.backbone.settle(frozen_precision(encoder._device, bfloat16))
        encoder._try_out()
        return encoder

    @property
    def is_frozen(self) -> bool:
        return self._cache_key is not None

    def encode(
        self, samples: Sequence[Sample], blemish: Blemish | None = None
    ) -> Iterator[Encodings]:
        """In order, a chunk at a time."""
        for start in range(0, len(samples), _CHUNK):
            chunk = samples[start : start + _CHUNK]
            names = [sample.digest + (blemish.__name__ if blemish else "") for sample in chunk]
            wanted = dict(zip(names, chunk, strict=True))
            rows = self._recall(list(wanted))
            missing = {name: sample for name, sample in wanted.items() if name not in rows}
            for computed in batches(self._compute(missing, blemish), _KEPT_AT_A_TIME):
                self._keep(dict(computed))
                rows.update(computed)
                if self.is_frozen and not blemish:
                    done = start + len(chunk) - len(wanted) + len(rows)
                    advance("Computing features", done, len(samples))
            table = np.stack([rows[name] for name in names])
            yield Encodings(table[:, : self.width], table[:, self.width :])

    def _recall(self, names: list[str]) -> Rows:
        if not self._cache_key:
            return {}
        with open_feature_cache(self._cache_key) as kept:
            return kept.get(names)

    def _keep(self, rows: Rows) -> None:
        if self._cache_key:
            with open_feature_cache(self._cache_key) as kept:
                kept.add(rows)

    def _compute(
        self, wanted: dict[str, Sample], blemish: Blemish | None
    ) -> Iterator[tuple[str, NDArray[np.float32]]]:
        if not wanted:
            return
        self.backbone.eval()  # a round that failed may have left BatchNorm learning
        names, pictures = list(wanted), Pictures(list(wanted.values()), self._frame)
        lots = [lot_of(name, "encoding") for name in names]
        by_place: list[list[int]] = [[] for _ in range(self._size)]
        for number, lot in enumerate(lots):
            place = int(lot * self._size) if self._place_matters else number % self._size
            by_place[place].append(number)

        def compute(numbers: Sequence[int | None]) -> Rows:
            pixels = pictures.take([number or 0 for number in numbers])
            taken = [(place, number) for place, number in enumerate(numbers) if number is not None]
            if blemish:
                for place, number in taken:
                    pixels[place] = blemish(pixels[place], lots[number])
            rows = self._run(pixels)
            return {names[number]: rows[place] for place, number in taken}

        with one_thread():
            for rows in map_ahead(compute, zip_longest(*by_place), self._lanes, 2 * self._lanes):
                yield from rows.items()

    @torch.no_grad()
    def _run(self, pixels: Pixels) -> NDArray[np.float32]:
        maps, features = self.backbone(Batch.of(pixels, self._device))
        return torch.cat([features, channel_means(maps.stages)], dim=1).cpu().numpy()

    def _try_out(self) -> None:
        """The cache's key is of the weights, the decoding, and the very bits of a trial batch.

        Those change with the precision, the processor, a library's version or a plug-in's code.
        """
        shape = (self._size, *self._frame.shape)
        trial = np.random.default_rng(0).integers(256, size=shape).astype(np.uint8)
        with one_thread():
            bits, shifted = self._run(trial), self._run(np.roll(trial, 1, axis=0))
        self._place_matters = not np.array_equal(np.roll(bits, 1, axis=0), shifted)
        weights, posed = Flat.of(self.backbone).read(), self.backbone.architecture.canonical_pose
        described = f"{digest_of(weights)} {cache.VERSION} {self._frame} {posed}"
        self._cache_key = sha256(described.encode() + bits.tobytes()).hexdigest()[:32]
