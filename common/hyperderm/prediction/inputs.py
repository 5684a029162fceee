"""Paths, PIL images and arrays, as one lazy stream of named pictures."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hyperderm.data import Frame
from hyperderm.data.images import Pixels, UnreadableImage, find_images, fit_picture, read_picture
from hyperderm.errors import InputError

Source = Path | Image.Image
OneInput = str | os.PathLike[str] | Image.Image | NDArray[Any]
Inputs = OneInput | Iterable[OneInput]


class Picture(NamedTuple):
    name: str
    pixels: Pixels | None
    error: str | None = None


def sources_in(inputs: Inputs) -> Iterator[Source]:
    if isinstance(inputs, str | os.PathLike):
        path = Path(inputs)
        yield from find_images(path) if path.is_dir() else [path]
    elif isinstance(inputs, Image.Image):
        inputs.load()  # now, as two threads must not load one image
        yield inputs
    elif isinstance(inputs, np.ndarray) and inputs.ndim != 4 and inputs.dtype.kind not in "UO":
        yield _from_array(inputs)
    elif isinstance(inputs, Iterable):
        for each in inputs:
            yield from sources_in(each)
    else:
        raise InputError(f"expected paths, PIL images or NumPy arrays, not {type(inputs).__name__}")


def read_source(position: int, source: Source, frame: Frame) -> Picture:
    """A picture that has no file is named by its position."""
    if isinstance(source, Image.Image):
        return Picture(str(getattr(source, "filename", "") or position), fit_picture(source, frame))
    try:
        return Picture(str(source), read_picture(source, frame))
    except UnreadableImage as error:
        return Picture(str(source), None, str(error))


def _from_array(array: NDArray[Any]) -> Image.Image:
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"an array of shape {array.shape} is not a picture; give height x width x RGB"
        )
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        return Image.fromarray((array * 255).round().astype(np.uint8))
    raise InputError(
        f"a picture of {array.dtype} from {array.min():g} to {array.max():g} has no clear white; "
        "give uint8, or floats from 0 to 1"
    )
