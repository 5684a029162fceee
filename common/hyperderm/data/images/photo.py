"""What every decoder gives: an upright picture in sRGB, and beforehand what that will cost."""

from collections.abc import Callable
from typing import NamedTuple

from PIL import ExifTags, Image

from hyperderm.data.images.colour import Profile, in_srgb
from hyperderm.data.images.levels import Raster, is_deep, reduced

WHOLE_PIXELS = 13_000_000
"""A picture with more is reduced a strip at a time, and never copied."""

_TURNS: dict[object, Image.Transpose] = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Decoder(NamedTuple):
    need: int
    """About the most bytes that `decode` holds at once."""
    decode: Callable[[], Image.Image]


def develop(image: Image.Image, profile: Profile, bits: int | None = None) -> Image.Image:
    """`image` upright, on white and in sRGB. It is not changed, but may itself be returned."""
    image.load()  # first, as a TIFF turns itself upright when it loads
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if is_deep(image) or image.width * image.height > WHOLE_PIXELS:
        image = reduced(Raster.of_image(image, bits))
    elif image.has_transparency_data:
        mode = "L" if image.mode in ("L", "LA") else "RGB"
        backdrop = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(backdrop, image.convert("RGBA")).convert(mode)
    elif image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    return upright(in_srgb(image, profile), orientation)


def upright(image: Image.Image, orientation: object) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image
