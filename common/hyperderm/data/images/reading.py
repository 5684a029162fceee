"""A file, a PIL image or an array, as pixels in a frame or as the reason that it gives none."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from hyperderm.data.images.colour import profile_in
from hyperderm.data.images.files import open_file
from hyperderm.data.images.formats import heif_decoder, loses_bits, pillow_decoder
from hyperderm.data.images.framing import Pixels, framed
from hyperderm.data.images.levels import Levels, Raster, reduced
from hyperderm.data.images.memory import TOO_MANY_PIXELS, Outcome, within_allowance
from hyperderm.data.images.photo import WHOLE_PIXELS, Decoder, develop
from hyperderm.data.images.signatures import FORMAT_NAMES, SIGNATURE_BYTES, format_of
from hyperderm.data.sample import Frame
from hyperderm.errors import UnreadableImage, is_out_of_memory

_AMPLE_SIDE = 1024

warnings.filterwarnings("ignore", module=r"PIL\.")  # Odd metadata; what matters is an error.


def read_picture(path: Path, frame: Frame) -> Pixels:
    """The picture in `path` as a model with this frame sees it: height x width x RGB."""
    with open_file(path) as file:
        return decode_pictures(file, [frame])[0]


def decode_pictures(file: BinaryIO, frames: Sequence[Frame]) -> list[Pixels]:
    """The picture in each of `frames`, from one decode."""
    side = max(max(frame.height, frame.width) for frame in frames)
    return look_at(file, side, lambda photo: [framed(photo, frame) for frame in frames])


def look_at(file: BinaryIO, side: int, view: Callable[[Image.Image], Outcome]) -> Outcome:
    """What `view` makes of the upright sRGB photo, which may be reduced down to `side` pixels."""
    with _giving_reasons():
        need, decode = _decoder_for(file, side)
        return within_allowance(need, lambda: view(decode()))


def photo_of(picture: Image.Image | Levels) -> Image.Image:
    """An upright sRGB copy of a PIL image, or of an array in grey, RGB or RGBA."""
    with _giving_reasons():
        if not isinstance(picture, Image.Image):
            if picture.dtype != np.uint8 or math.prod(picture.shape[:2]) > WHOLE_PIXELS:
                return reduced(Raster.of_array(picture)).convert("RGB")
            picture = Image.fromarray(picture)
        elif file := _better_read_from(picture):
            return look_at(file, _AMPLE_SIDE, lambda photo: photo)
        photo = develop(picture, profile_in(picture.info))
        return photo.copy() if photo is picture else photo


def _better_read_from(image: Image.Image) -> BinaryIO | None:
    """The file of an image that is not yet loaded, if Pillow would lose by loading it."""
    file: BinaryIO | None = getattr(image, "fp", None)
    if not file or not getattr(image, "tile", None) or image.tell():
        return None
    is_large = image.width * image.height > WHOLE_PIXELS
    loses = is_large or loses_bits(image) or image.format == "AVIF"
    return file if loses and _format_of(file) else None


def _format_of(file: BinaryIO) -> str | None:
    file.seek(0)
    start = file.read(SIGNATURE_BYTES)
    file.seek(0)
    return format_of(start)


def _decoder_for(file: BinaryIO, side: int) -> Decoder:
    kind = _format_of(file)
    if kind is None:
        raise UnreadableImage(f"not a {FORMAT_NAMES} image")
    if kind == "DICOM":
        from hyperderm.data.images.dicom import dicom_decoder

        return dicom_decoder(file, side)
    return heif_decoder(file) if kind == "HEIF" else pillow_decoder(file, kind, side)


@contextmanager
def _giving_reasons() -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(TOO_MANY_PIXELS) from None
    except Exception as error:  # The decoders raise many types on damaged files.
        if is_out_of_memory(error):
            raise UnreadableImage("too large for the memory that is free") from None
        if isinstance(error, ImportError):
            raise UnreadableImage(f"unreadable: its decoder does not load ({error})") from None
        raise UnreadableImage("cut off or damaged") from error
