"""Paths, PIL images, arrays and tables, as one lazy stream of named pictures with their details."""

import os
from collections.abc import Iterable, Iterator
from io import IOBase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hyperderm.data import Frame
from hyperderm.data.details import NO_DETAILS, Details, details_from
from hyperderm.data.images import UnreadableImage, find_images, open_file
from hyperderm.data.images.files import open_bytes
from hyperderm.data.images.reading import look_at, photo_of
from hyperderm.data.sources.unlabelled import is_table, list_unlabelled
from hyperderm.errors import InputError
from hyperderm.prediction.views import View, views_of
from hyperderm.settings import DataSettings


class Source(NamedTuple):
    name: str
    content: Path | bytes | Image.Image | UnreadableImage
    details: Details = NO_DETAILS


class Case(NamedTuple):
    """One or more pictures of a lesion, with details as a table gives them: 45, "F", "back"."""

    images: "Inputs"
    age: float | str | None = None
    sex: str | None = None
    body_site: str | None = None


OneInput = str | os.PathLike[str] | Image.Image | NDArray[Any] | Source | Case
Inputs = OneInput | Iterable[OneInput]


class Picture(NamedTuple):
    name: str
    views: list[View]
    error: str | None = None
    details: Details = NO_DETAILS


def sources_in(inputs: Inputs) -> Iterator[Source]:
    """A table counts only by itself: among a folder's files it may be the labels, or the output."""
    if isinstance(inputs, str | os.PathLike) and is_table(Path(inputs)):
        return iter(sources_in_table(Path(inputs), DataSettings()))
    return _sources_in(inputs)


def sources_in_table(table: Path, settings: DataSettings) -> list[Source]:
    return [
        Source(str(path), UnreadableImage(doubt) if doubt else path, details)
        for (path, doubt), details in list_unlabelled(table, settings)
    ]


def _sources_in(inputs: Inputs) -> Iterator[Source]:
    if isinstance(inputs, Source):
        yield inputs
    elif isinstance(inputs, Case):
        details = details_from(inputs.age, inputs.sex, inputs.body_site)
        yield from (each._replace(details=details) for each in _sources_in(inputs.images))
    elif isinstance(inputs, str | os.PathLike) and is_table(Path(inputs)):
        yield Source(str(inputs), UnreadableImage("a table; give it by itself"))
    elif isinstance(inputs, str | os.PathLike):
        path = Path(inputs)
        # Unlike Path's, this isdir does not raise for a name that cannot be looked up.
        is_folder = os.path.isdir(path)  # noqa: PTH112
        for file in find_images(path, closed_folders=True) if is_folder else [path]:
            yield Source(str(file), file)
    elif isinstance(inputs, Image.Image):
        yield Source(os.fsdecode(getattr(inputs, "filename", "")), _copy_of(inputs))
    elif hasattr(inputs, "__array__") and _is_one_picture(array := np.asarray(inputs)):
        yield Source("", _copy_of(_checked(array)))
    elif isinstance(inputs, Iterable) and not isinstance(inputs, bytes | IOBase):
        for each in inputs:
            yield from _sources_in(each)
    else:
        raise InputError(f"expected paths, PIL images or NumPy arrays, not {type(inputs).__name__}")


def read_source(position: int, source: Source, frame: Frame) -> Picture:
    """A picture that has no file is named by its position."""
    name, content = source.name or str(position), source.content
    try:
        if isinstance(content, UnreadableImage):
            raise content
        if isinstance(content, Image.Image):
            return Picture(name, views_of(content, frame))
        with open_file(content) if isinstance(content, Path) else open_bytes(name, content) as file:
            side = max(frame.height, frame.width)
            return Picture(name, look_at(file, side, lambda photo: views_of(photo, frame)))
    except UnreadableImage as error:
        return Picture(name, [], str(error))


def _copy_of(picture: Image.Image | NDArray[Any]) -> Image.Image | UnreadableImage:
    """The stream reads ahead, and meanwhile the caller may close the image or refill it."""
    try:
        return photo_of(picture)
    except UnreadableImage as error:
        return error


def _is_one_picture(array: NDArray[Any]) -> bool:
    """Not a batch, and not an array of paths."""
    return array.ndim != 4 and array.dtype.kind not in "UO"


def _checked(array: NDArray[Any]) -> NDArray[Any]:
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"an array of shape {array.shape} is not a picture; give height x width x RGB"
        )
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return array
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        return array
    raise InputError(
        f"a picture of {array.dtype} from {array.min():g} to {array.max():g} has no clear white; "
        "give uint8, uint16, or floats from 0 to 1"
    )
