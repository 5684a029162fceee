"""Pictures of any size and depth, reduced a strip at a time and scaled to 8 bits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Levels = NDArray[Any]

_KEPT_PIXELS = 2_000_000
_STRIP_PIXELS = 250_000
_USUAL_BITS = (8, 10, 12, 14, 16, 32)


class Raster(NamedTuple):
    """Grey or RGB levels, either with alpha or without, or CMYK."""

    width: int
    height: int
    rows: Callable[[int, int], Levels]
    """From one row up to another. It is asked for each row once, from the top down."""
    bits: int | None = None
    """How many bits of each level are in use, if the file says."""
    is_cmyk: bool = False

    @classmethod
    def of_array(cls, levels: Levels, bits: int | None = None) -> "Raster":
        return cls(levels.shape[1], levels.shape[0], lambda top, end: levels[top:end], bits)

    @classmethod
    def of_image(cls, image: Image.Image, bits: int | None = None) -> "Raster":
        def rows(top: int, end: int) -> Levels:
            return levels_of(image.crop((0, top, image.width, end)))

        return cls(*image.size, rows, bits, image.mode == "CMYK")


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def levels_of(image: Image.Image) -> Levels:
    if is_deep(image) or image.mode == "CMYK":
        return np.asarray(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(mode + "A" * image.has_transparency_data))


def reduction_for(width: int, height: int) -> int:
    return math.ceil(math.sqrt(width * height / _KEPT_PIXELS))


def bytes_to_reduce(width: int, height: int) -> int:
    strip = max(_STRIP_PIXELS, width * reduction_for(width, height))
    return 28 * min(width * height, _KEPT_PIXELS) + 48 * min(width * height, strip)


def reduced(raster: Raster) -> Image.Image:
    """The picture in L, RGB or CMYK, on white, and at no more than a few megapixels."""
    factor = reduction_for(raster.width, raster.height)
    step = factor * max(1, _STRIP_PIXELS // (raster.width * factor))
    colour_range, alpha_range = _Range(raster.bits), _Range(raster.bits)
    width, height = (math.ceil(side / factor) for side in (raster.width, raster.height))
    planes = np.empty((4, height, width), np.float32)  # those that stay unused take no memory
    for top in range(0, raster.height, step):
        strip = np.atleast_3d(raster.rows(top, min(top + step, raster.height)))
        if strip.dtype.kind == "f":
            strip = np.nan_to_num(strip, posinf=0, neginf=0)
        colours = 4 if raster.is_cmyk else 1 if strip.shape[2] < 3 else 3
        colour_range.note(_without_marks(strip[..., :colours]))
        if raster.is_cmyk:
            strip = strip[..., :colours]
        elif strip.shape[2] > colours:
            alpha_range.note(strip[..., colours])
            strip = strip[..., : colours + 1].astype(np.float32)
            strip[..., :colours] *= strip[..., colours:]
        means = _block_means(strip, factor).transpose(2, 0, 1)
        planes[: len(means), top // factor : (top + step) // factor] = means

    shares = planes[:colours]
    shares /= colour_range.white
    if len(means) > colours:
        shares /= alpha_range.white
        shares += 1 - planes[colours] / alpha_range.white
    bands = [Image.fromarray((255 * each).round().clip(0, 255).astype(np.uint8)) for each in shares]
    return Image.merge({1: "L", 3: "RGB", 4: "CMYK"}[colours], bands)


class _Range:
    """Which level is white. Cameras put 10, 12 or 14 bits into 16, and seldom say so."""

    def __init__(self, stated_bits: int | None) -> None:
        self._bits, self._peak = stated_bits, 0.0
        self._is_float, self._is_widened = False, True

    def note(self, levels: Levels) -> None:
        self._is_float = levels.dtype.kind == "f"
        self._peak = max(self._peak, float(levels.max()))
        if levels.itemsize == 1 or self._is_float:
            self._is_widened = False
        elif self._is_widened:  # from 8 bits to 16, which shows even in a dark picture
            self._is_widened = not ((levels % 257).any() and (levels % 256).any())

    @property
    def white(self) -> float:
        if self._is_float and self._peak < 2:
            return 1
        if self._bits:  # levels above the stated bits were scaled up to fill the file's
            choices: tuple[int, ...] = (self._bits, 16, 32)
        else:
            choices = (16, 32) if self._is_widened else _USUAL_BITS
        return next((2.0**bits - 1 for bits in choices if self._peak < 2**bits), self._peak)


def _without_marks(levels: Levels) -> Levels:
    """A hot pixel or a burnt-in label has the file's top level, whatever depth the camera has."""
    return np.where(levels == 2**16 - 1, 0, levels) if levels.itemsize > 1 else levels


def _block_means(strip: Levels, factor: int) -> Levels:
    """Blocks at the right and the bottom are completed with copies of the edge."""
    if factor == 1:
        return strip
    bands = [strip[top : top + factor] for top in range(0, len(strip), factor)]
    rows = np.stack([band.mean(axis=0, dtype=np.float32) for band in bands])
    rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % factor), (0, 0)), "edge")
    return np.asarray(sum(rows[:, first::factor] for first in range(factor)) / factor)
