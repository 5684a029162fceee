"""Choosing a decoder. Pillow reads what is small and of 8 bits; the others load when needed."""

import re
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin, TiffImagePlugin, UnidentifiedImageError

from hyperderm.data.images.colour import Profile, coded_space, in_srgb, profile_in
from hyperderm.data.images.levels import (
    Levels,
    Raster,
    bytes_to_reduce,
    is_deep,
    levels_of,
    reduced,
)
from hyperderm.data.images.memory import MAX_PIXELS, require_few_enough
from hyperderm.data.images.photo import WHOLE_PIXELS, Decoder, develop
from hyperderm.data.images.streaming import streaming_decoder

Image.MAX_IMAGE_PIXELS = MAX_PIXELS

_HEADER_BYTES = 4096
_BYTES_A_PIXEL = {"WEBP": 16, "AVIF": 12}  # while they decode; the others need only Pillow's 4


def pillow_decoder(file: BinaryIO, kind: str, side: int, profile: Profile = None) -> Decoder:
    """The picture keeps at least `side` pixels each way. `profile` overrides the file's own."""
    header = file.read(_HEADER_BYTES).partition(b"IDAT")[0]
    try:
        image = Image.open(file, formats=[kind])
    except UnidentifiedImageError:
        if kind != "TIFF":
            raise
        return streaming_decoder(file, kind)  # such as RGB in floats
    require_few_enough(*image.size)
    profile = profile or profile_in(image.info) or _coded_in(header)
    bits, held = _stated_bits(image, header), _held_whole(image)
    # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
    image.draft(None, (side, side))
    pixels = image.width * image.height
    is_large = pixels > WHOLE_PIXELS
    if kind in ("PNG", "TIFF", "WEBP") and (is_large or loses_bits(image)):
        return streaming_decoder(file, kind, profile, bits, held + _held_streaming(image, header))
    if kind == "BMP" and is_large and image.tile[0].codec_name == "raw":
        raster = _bitmap_rows(image, file)
        return Decoder(bytes_to_reduce(*image.size), lambda: in_srgb(reduced(raster), profile))
    held += pixels * _BYTES_A_PIXEL.get(kind, 4)
    if is_large or is_deep(image):
        held += bytes_to_reduce(*image.size)
    else:
        held += pixels * (12 if image.has_transparency_data else 6)
    return Decoder(held, lambda: develop(image, profile, bits))


def heif_decoder(file: BinaryIO) -> Decoder:
    """libheif turns the picture upright, so its EXIF orientation must not be applied too."""
    from pillow_heif import open_heif

    heif = open_heif(file)
    require_few_enough(*heif.size)
    profile, (width, height) = profile_in(heif.info), heif.size
    planes = {420: 1.5, 422: 2}.get(heif.info.get("chroma", 0), 3) + heif.has_alpha
    a_pixel = planes * (2 if heif.info["bit_depth"] > 8 else 1) + 3 + heif.has_alpha
    return Decoder(
        int(a_pixel * width * height) + bytes_to_reduce(width, height),
        lambda: in_srgb(reduced(Raster.of_array(np.asarray(heif))), profile),
    )


def loses_bits(image: Image.Image) -> bool:
    """Of 16-bit colour Pillow keeps the high bytes, which leaves 16 levels of 12-bit data."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return not is_deep(image) and 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ())
    tiles = getattr(image, "tile", ())
    return image.format == "PNG" and not is_deep(image) and ";16" in str(tiles)


def _coded_in(header: bytes) -> Profile:
    """Pillow passes on neither AVIF's `nclx` box nor PNG's `cICP` chunk."""
    found = re.search(rb"colrnclx\0(.)\0(.)", header, re.S) or re.search(
        rb"\0\0\0\x04cICP(.)(.)", header, re.S
    )
    return coded_space(*map(ord, found.groups())) if found else None


def _stated_bits(image: Image.Image, header: bytes) -> int | None:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        if 12 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ()):
            return 12
        bits = int(np.max(image.tag_v2.get(281, 0))).bit_length()  # MaxSampleValue
    else:
        found = re.search(rb"\0\0\0[\x01-\x04]sBIT(.)", header, re.S)
        bits = ord(found[1]) if found else 0
    return bits if bits > 8 and (is_deep(image) or loses_bits(image)) else None


def _held_whole(image: Image.Image) -> int:
    """A progressive JPEG keeps two bytes for each sample until its last scan, at any scale."""
    if not (isinstance(image, JpegImagePlugin.JpegImageFile) and image.info.get("progressive")):
        return 0
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * image.width * image.height * sum(samples) // max(samples)


def _held_streaming(image: Image.Image, header: bytes) -> int:
    """What cannot be read a few rows at a time."""
    pixels, depth = image.width * image.height, 1 + (is_deep(image) or loses_bits(image))
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        tags = image.tag_v2
        if tags.get(TiffImagePlugin.COMPRESSION, 1) == 1:
            return 0
        return int(max(tags.get(TiffImagePlugin.STRIPBYTECOUNTS, [0])))
    if image.format == "WEBP":
        return 5 * pixels if b"VP8L" in header else pixels
    channels = 4 if image.mode == "P" else len(image.getbands())
    return pixels * depth * channels if image.info.get("interlace") else 0


def _bitmap_rows(image: Any, file: BinaryIO) -> Raster:
    _, _, offset, (layout, stride, direction) = image.tile[0]

    def rows(top: int, end: int) -> Levels:
        file.seek(offset + stride * (top if direction > 0 else image.height - end))
        size, content = (image.width, end - top), file.read(stride * (end - top))
        strip = Image.frombytes(image.mode, size, content, "raw", layout, stride, direction)
        if image.mode == "P":
            strip.putpalette(image.palette)
        return levels_of(strip)

    return Raster(image.width, image.height, rows)
