"""What happens to a photograph on its way to a model, and must not change the answer."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image

from hyperderm.data.images.framing import Pixels

Blemish = Callable[[Pixels, float], Pixels]
"""Takes a picture and a strength from 0 to 1."""


def recompressed(pixels: Pixels, strength: float) -> Pixels:
    """As a JPEG of quality 85 down to 55, at a larger size, as files are."""
    picture, saved = Image.fromarray(pixels), BytesIO()
    _scaled(picture, 1.5).save(saved, "JPEG", quality=round(85 - 30 * strength))
    return np.asarray(Image.open(saved).resize(picture.size, Image.Resampling.BICUBIC))


def softened(pixels: Pixels, strength: float) -> Pixels:
    """As if the file had been smaller than the network's input."""
    picture = Image.fromarray(pixels)
    smaller = _scaled(picture, 0.9 - 0.3 * strength)
    return np.asarray(smaller.resize(picture.size, Image.Resampling.BICUBIC))


BLEMISHES: tuple[Blemish, ...] = (recompressed, softened)


def _scaled(picture: Image.Image, factor: float) -> Image.Image:
    size = round(picture.width * factor), round(picture.height * factor)
    return picture.resize(size, Image.Resampling.LANCZOS)
