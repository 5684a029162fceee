"""Finding image files and turning them into pixels, the same way for training and prediction."""

import os
import warnings
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from hyperderm.data.sample import Frame
from hyperderm.errors import InputError

Pixels = NDArray[np.uint8]

MAX_PIXELS = 200_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
    # These cannot be read. They are found all the same, so that they are reported and not lost.
    | {".heic", ".heif", ".avif", ".gif", ".dcm", ".jp2", ".dng", ".cr2", ".nef"}
)

_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_TOO_LARGE = f"larger than {MAX_PIXELS // 10**6} megapixels"

Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")  # Odd metadata; what matters is an error.


class UnreadableImage(Exception):
    """The file gives no picture. The message is the reason."""


def is_litter(name: str) -> bool:
    """Whether a file or folder is the operating system's or an office program's."""
    return name.startswith((".", "~$")) or name in _LITTER


def suffix_of(name: str) -> str:
    _, dot, ending = name.rpartition(".")
    return dot + ending.lower() if dot else ""


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
    """What a folder holds, in order of name, without litter."""
    try:
        with os.scandir(folder) as entries:
            return sorted((e for e in entries if not is_litter(e.name)), key=lambda e: e.name)
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from None


def find_images(
    folder: Path, *, closed_folders: bool = False, _above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Every image in or below `folder`, in order of path. Links are followed, but not in loops.

    A folder that cannot be read is an error, or with `closed_folders` is listed like an image.
    """
    real = folder.resolve()
    if real in _above:
        return
    if closed_folders and not os.access(folder, os.R_OK | os.X_OK):
        yield folder
        return
    for entry in entries_of(folder):
        if entry.is_dir():
            below = folder / entry.name
            yield from find_images(below, closed_folders=closed_folders, _above=(*_above, real))
        elif suffix_of(entry.name) in SUFFIXES:
            yield folder / entry.name


def open_file(path: Path) -> BufferedReader:
    try:
        if path.is_file():  # Opening a pipe would wait for ever.
            return path.open("rb")
    except OSError as error:
        raise UnreadableImage(f"unreadable: {error.strerror}") from None
    raise UnreadableImage("unreadable: a folder" if path.is_dir() else "missing")


def read_picture(path: Path, frame: Frame) -> Pixels:
    """The upright picture in `path` as height x width x RGB."""
    with open_file(path) as file:
        return decode_picture(file, frame)


def decode_picture(file: BinaryIO, frame: Frame) -> Pixels:
    return decode_pictures(file, [frame])[0]


def decode_pictures(file: BinaryIO, frames: Sequence[Frame]) -> list[Pixels]:
    """The picture in each of `frames`, from one decode."""
    try:
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
            side = max(max(frame.height, frame.width) for frame in frames)
            image.draft(None, (side, side))
            return _fit_all(image, frames)
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnreadableImage("not a JPEG, PNG, TIFF, BMP or WebP image") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise UnreadableImage("cut off or damaged") from error


def fit_picture(image: Image.Image, frame: Frame) -> Pixels:
    """`image` upright, in RGB, and cropped about its centre or stretched to `frame`."""
    return _fit_all(image, [frame])[0]


def _fit_all(image: Image.Image, frames: Sequence[Frame]) -> list[Pixels]:
    image = _in_rgb(ImageOps.exif_transpose(image))
    return [_fit(image, frame) for frame in frames]


def _fit(image: Image.Image, frame: Frame) -> Pixels:
    box = (0.0, 0.0, float(image.width), float(image.height))
    if frame.fit == "crop":
        scale = min(image.width / frame.width, image.height / frame.height)
        left = max(0.0, (image.width - frame.width * scale) / 2)
        top = max(0.0, (image.height - frame.height * scale) / 2)
        box = (left, top, image.width - left, image.height - top)
    size = (frame.width, frame.height)
    return np.array(image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3))


def _in_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip these to white, not scale them.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 1 if image.mode == "F" and levels.max() <= 1 else 65535
        image = Image.fromarray((levels * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
