"""Finding image files, and opening them."""

import os
from collections.abc import Iterator
from io import BufferedReader, BytesIO
from pathlib import Path

from hyperderm.data.images.signatures import SIGNATURE_BYTES, format_of
from hyperderm.errors import InputError, UnreadableImage

# Most are TIFFs, from which a decoder would take a thumbnail or the sensor's mosaic.
_RAW = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"}
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
    | {".heic", ".heif", ".hif", ".avif", ".dcm", ".dicom"}
    # These cannot be read. They are found all the same, so that they are reported and not lost.
    | {".gif", ".jp2", ".jxl", *_RAW}
)

_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_LITTER |= {"DICOMDIR", "dicomdir"}  # the index of a DICOM export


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
        elif suffix_of(entry.name) in SUFFIXES or _begins_as_image(folder / entry.name):
            yield folder / entry.name


def open_file(path: Path) -> BufferedReader:
    _refuse_raw(path.name)
    try:
        if path.is_file():  # Opening a pipe would wait for ever.
            return path.open("rb")
    except OSError as error:
        raise UnreadableImage(f"unreadable: {error.strerror}") from None
    raise UnreadableImage("unreadable: a folder" if path.is_dir() else "missing")


def open_bytes(name: str, content: bytes) -> BytesIO:
    """A file that is only in memory."""
    _refuse_raw(name)
    return BytesIO(content)


def _refuse_raw(name: str) -> None:
    if suffix_of(name) in _RAW:
        raise UnreadableImage("a camera's raw file; export it as JPEG or TIFF")


def _begins_as_image(path: Path) -> bool:
    """DICOM files have any name, such as `IM000001` or a UID. Others may have lost their ending."""
    try:
        with open_file(path) as file:
            found = format_of(file.read(SIGNATURE_BYTES))
    except (UnreadableImage, OSError):
        return False
    return found == "DICOM" or bool(found and not suffix_of(path.name)[1:2].isalpha())
