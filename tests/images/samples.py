"""One small picture, and ways to write it as cameras and archives do."""

import io
import struct
from pathlib import Path

import numpy as np
import pydicom
import pyvips
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from hyperderm.data import Frame
from hyperderm.data.images import read_picture

COLOURS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [120, 120, 120]]], np.uint8)
PIXELS = COLOURS.repeat(32, 0).repeat(48, 1)
QUARTERS = Image.fromarray(PIXELS)
GREYS = np.asarray(QUARTERS.convert("L"))
GREY_COLOURS = GREYS[16::32, 24::48, None].repeat(3, 2)


def corners(path):
    """The colour of each quarter, as it is read."""
    pixels = read_picture(Path(path), Frame(32, 32))
    assert (pixels.shape, pixels.dtype) == ((32, 32, 3), np.uint8)
    return pixels[8::16, 8::16].astype(int)


def save_deep(path, levels, **options):
    """Pillow cannot write 16-bit colour."""
    is_grey = levels.ndim == 2 or levels.shape[2] < 3
    kind = "scrgb" if levels.dtype.kind == "f" else "grey16" if is_grey else "rgb16"
    pyvips.Image.new_from_array(levels, interpretation=kind).write_to_file(path, **options)
    return path


def icc_profile(name):
    """libvips's `srgb`, `p3` or `cmyk`."""
    image = pyvips.Image.new_from_array(PIXELS, interpretation="srgb")
    return image.icc_transform(name, input_profile="srgb").get("icc-profile-data")


def linear_grey_profile():
    white = b"XYZ \0\0\0\0" + struct.pack(">3i", 63190, 65536, 54061)
    curve = b"curv\0\0\0\0" + struct.pack(">IHH", 1, 256, 0)
    header = struct.pack(
        ">I4xI12s12x4s28x12s48x", 192, 0x02100000, b"mntrGRAYXYZ ", b"acsp", white[8:]
    )
    return header + struct.pack(">I4sII4sII", 2, b"wtpt", 156, 20, b"kTRC", 176, 16) + white + curve


def save_dicom(path, levels, kind, bits=8, syntax=None, jpeg=None, **elements):
    """`jpeg` has Pillow's options for a JPEG to wrap."""
    data = pydicom.Dataset()
    data.SOPClassUID = uid.DermoscopicPhotographyImageStorage
    data.set_pixel_data(levels, kind, bits)
    data.update(elements)
    if jpeg is not None:
        Image.fromarray(levels).save(encoded := io.BytesIO(), "JPEG", quality=95, **jpeg)
        data.PixelData = encapsulate([encoded.getvalue()])
        data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    elif syntax and syntax.is_compressed:
        data.compress(syntax)
    elif syntax:
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    return path
