"""PNG, TIFF and WebP through libvips, which reads a few rows at a time and keeps all 16 bits."""

import logging
import os
from io import BufferedReader
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from hyperderm.data.images.colour import Profile, in_srgb
from hyperderm.data.images.levels import Levels, Raster, bytes_to_reduce, reduced, reduction_for
from hyperderm.data.images.memory import require_few_enough
from hyperderm.data.images.photo import Decoder, upright

logging.getLogger("pyvips").setLevel(logging.CRITICAL)  # odd metadata; what matters is an error

_TYPES = {"uchar": "u1", "char": "i1", "ushort": "u2", "short": "i2", "uint": "u4", "int": "i4"}
_TYPES |= {"float": "f4", "double": "f8"}
_CACHED_ROWS = 512  # about what libvips keeps of a file that it reads in order


def streaming_decoder(
    file: BinaryIO, kind: str, profile: Profile = None, bits: int | None = None, held: int = 0
) -> Decoder:
    """`held` is the memory that this file takes beyond a few rows."""
    import pyvips

    pyvips.cache_set_max(0)  # or it would keep files and their pixels

    load = getattr(pyvips.Image, f"{kind.lower()}load_source")
    file.seek(0)
    has_path = isinstance(file, BufferedReader) and not isinstance(file.name, int)
    content = None if has_path else file.read()

    def opened(**options: Any) -> Any:
        if content is None:
            source = pyvips.Source.new_from_file(os.fsencode(file.name))
        else:
            source = pyvips.Source.new_from_memory(content)
        return load(source, access="sequential", fail_on="error", **options)

    header = opened()
    require_few_enough(header.width, header.height)
    about = {name: header.get(name) for name in header.get_fields()}
    profile = profile or about.get("icc-profile-data")
    width, height = header.width, header.height
    a_row = width * header.bands * np.dtype(_TYPES[header.format]).itemsize
    held += a_row * min(height, _CACHED_ROWS + 2 * about.get("tile-height", 0))

    def decode() -> Image.Image:
        image = opened(scale=1 / reduction_for(width, height)) if kind == "WEBP" else opened()
        if image.interpretation.startswith("lab"):
            image = image.colourspace("srgb")
        region = pyvips.Region.new(image)

        def rows(top: int, end: int) -> Levels:
            strip = region.fetch(0, top, image.width, end - top)
            return np.frombuffer(strip, _TYPES[image.format]).reshape(end - top, image.width, -1)

        raster = Raster(image.width, image.height, rows, bits, image.interpretation == "cmyk")
        return upright(in_srgb(reduced(raster), profile), about.get("orientation"))

    return Decoder(held + bytes_to_reduce(width, height), decode)
