"""From a picture's own colour space to sRGB."""

from collections.abc import Mapping
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from hyperderm.errors import UnreadableImage

Primaries = tuple[tuple[float, float], ...]
"""The chromaticities of red, green and blue. White is D65."""


class Space(NamedTuple):
    """A colour space that a file names, where it embeds no profile."""

    primaries: Primaries
    gamma: float | None = None
    """None is sRGB's own curve."""


Profile = bytes | Space | None

_SRGB = Space(((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)))
_ADOBE_RGB = Space(((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), 563 / 256)
_P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
_BT_2020 = ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046))
_D65 = (0.3127, 0.329)
# The code points of ITU-T H.273. Viewers show those that are not listed as sRGB, or close to it.
_PRIMARIES = {9: _BT_2020, 11: _P3, 12: _P3}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_HIGH_DYNAMIC_RANGE = (16, 18)
_NAMED = {"DISPLAYP3": Space(_P3), "ADOBERGB": _ADOBE_RGB}


def coded_space(primaries: int, transfer: int) -> Space:
    """As in the `nclx` box of HEIC and AVIF, and the `cICP` chunk of PNG."""
    if transfer in _HIGH_DYNAMIC_RANGE:
        raise UnreadableImage("in high dynamic range (PQ or HLG); export it as an ordinary JPEG")
    return Space(_PRIMARIES.get(primaries, _SRGB.primaries), _GAMMAS.get(transfer))


def named_space(name: str) -> Space | None:
    """As in DICOM's Color Space."""
    return _NAMED.get(name)


def profile_in(info: Mapping[Any, Any]) -> Profile:
    """From what Pillow or pillow-heif found in a file."""
    if icc := info.get("icc_profile"):
        return bytes(icc)
    if codes := info.get("nclx_profile"):
        return coded_space(codes["color_primaries"], codes["transfer_characteristics"])
    # A camera that is set to Adobe RGB says so only by this mark.
    if isinstance(raw := info.get("exif"), bytes) and b"R03\0" in raw:
        exif = Image.Exif()
        exif.load(raw)
        if ExifTags.IFD.Interop in exif.get_ifd(ExifTags.IFD.Exif):
            index = exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex)
            return _ADOBE_RGB if index == "R03" else None
    return None


def in_srgb(image: Image.Image, profile: Profile) -> Image.Image:
    """`image` is in L, RGB or CMYK. A profile that is damaged or does not fit it is ignored."""
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        return transform.apply(_in_mode(image, transform.input_mode))
    image = _in_mode(image, "RGB")
    return _converted(image, profile) if isinstance(profile, Space) and profile != _SRGB else image


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


@lru_cache(maxsize=16)
def _transform(icc: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        profile = ImageCms.ImageCmsProfile(BytesIO(icc))
        wanted = {"GRAY": "L"}.get(space := profile.profile.xcolor_space.strip(), space)
        if wanted != mode and (mode, wanted) != ("L", "RGB"):
            return None
        # With no cache of its own, a transform can be shared by threads.
        transform = ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), wanted, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    return None if wanted == "RGB" and _only_rounds(transform) else transform


def _only_rounds(transform: ImageCms.ImageCmsTransform) -> bool:
    """Most profiles are one of the many copies of sRGB's."""
    colours = (np.indices((16, 16, 16)).reshape(3, 64, 64).T * 17).astype(np.uint8)
    moved = np.asarray(transform.apply(Image.fromarray(colours)), int) - colours
    return bool(np.abs(moved).mean() < 0.25)


def _converted(image: Image.Image, space: Space) -> Image.Image:
    levels = np.arange(256) / 255
    if space.gamma:
        light = levels**space.gamma
    else:
        light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    matrix = np.linalg.solve(_to_xyz(_SRGB.primaries), _to_xyz(space.primaries))
    pixels = np.array(image)
    for rows in np.array_split(pixels, 1 + pixels.size // 100_000):
        mixed = (light[rows] @ matrix.T).clip(0, 1)
        coded = np.where(mixed <= 0.0031308, 12.92 * mixed, 1.055 * mixed ** (1 / 2.4) - 0.055)
        rows[:] = (255 * coded).round()
    return Image.fromarray(pixels)


def _to_xyz(primaries: Primaries) -> NDArray[np.float64]:
    *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries, _D65))
    matrix = np.column_stack(columns)
    return np.asarray(matrix * np.linalg.solve(matrix, white))
