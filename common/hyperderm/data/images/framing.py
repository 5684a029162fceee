"""Bringing a picture of any shape to a model's input size."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hyperderm.data.sample import Frame

Pixels = NDArray[np.uint8]


def framed(image: Image.Image, frame: Frame) -> Pixels:
    box = (0.0, 0.0, float(image.width), float(image.height))
    if frame.fit == "crop":
        scale = min(image.width / frame.width, image.height / frame.height)
        left = max(0.0, (image.width - frame.width * scale) / 2)
        top = max(0.0, (image.height - frame.height * scale) / 2)
        box = (left, top, image.width - left, image.height - top)
    size = (frame.width, frame.height)
    return np.array(image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3))
