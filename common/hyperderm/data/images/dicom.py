"""The first frame of a DICOM file, through pydicom. Nothing else in the file is kept."""

import logging
import os
import warnings
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import get_frame
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from hyperderm.data.images.colour import Profile, in_srgb, named_space
from hyperderm.data.images.formats import pillow_decoder
from hyperderm.data.images.levels import Levels, Raster, bytes_to_reduce, reduced
from hyperderm.data.images.memory import require_few_enough
from hyperderm.data.images.photo import Decoder
from hyperderm.errors import UnreadableImage

# What pydicom says of an odd file can quote a patient's details.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)

_NO_COPY: dict[str, Any] = {"view_only": True}
_LOSSLESS_JPEGS = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEGS = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *_LOSSLESS_JPEGS)


def dicom_decoder(file: BinaryIO, side: int) -> Decoder:
    about = dcmread(file, stop_before_pixels=True, force=True)
    if "Rows" not in about:
        raise UnreadableImage("a DICOM file that holds no picture")
    require_few_enough(about.Columns, about.Rows)
    syntax = about.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    paths = about.get("OpticalPathSequence") or [about]
    icc = about.get("ICCProfile") or paths[0].get("ICCProfile")
    profile = icc or named_space(str(about.get("ColorSpace")))
    need = bytes_to_reduce(about.Columns, about.Rows)
    samples = about.Columns * about.Rows * about.SamplesPerPixel
    if syntax in _JPEGS and about.BitsAllocated == 8:
        if file.read(8)[4:6].isalpha():  # the pixels' tag is longer if it names their type
            file.read(4)
        jpeg = get_frame(file, 0, number_of_frames=int(about.get("NumberOfFrames") or 1))
        if syntax in _LOSSLESS_JPEGS:  # Pillow reads these, but pydicom does not ask it
            return Decoder(
                need + len(jpeg) + 4 * samples,
                lambda: _shown(np.asarray(Image.open(BytesIO(jpeg))), about, profile),
            )
        # The usual kind decodes at a reduced size. JFIF is always YBR, whatever the DICOM says.
        is_jfif = jpeg[6:10] == b"JFIF" and about.SamplesPerPixel == 3
        if is_jfif or about.PhotometricInterpretation.startswith("YBR"):
            return pillow_decoder(BytesIO(jpeg), "JPEG", side, profile)
    if not _can_decode(syntax, about):
        raise UnreadableImage(f"DICOM compressed as {syntax.name}; export it uncompressed")

    def decode() -> Image.Image:
        file.seek(0)
        whole = dcmread(file, force=True)
        levels, found = get_decoder(syntax).as_array(whole, index=0, raw=True, **_NO_COPY)
        about.PhotometricInterpretation = found["photometric_interpretation"]
        return _shown(levels, about, profile)

    copies = 8 if syntax in uid.JPEG2000TransferSyntaxes else 4 if syntax.is_compressed else 1
    need += copies * samples * about.BitsAllocated // 8 + file.seek(0, os.SEEK_END)
    return Decoder(need, decode)


def _can_decode(syntax: uid.UID, about: Dataset) -> bool:
    if syntax in _JPEGS and about.BitsAllocated > 8:
        return False
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def _shown(levels: Levels, about: Dataset, profile: Profile) -> Image.Image:
    kind = str(about.PhotometricInterpretation)
    # Sixteen stored bits are often only the container's, so the levels decide, as in a PNG.
    bits = about.BitsStored - about.PixelRepresentation if about.BitsStored < 16 else None
    raster = Raster.of_array(levels, bits)
    if kind == "PALETTE COLOR":
        raster = raster._replace(rows=lambda a, b: apply_color_lut(levels[a:b], about), bits=None)
    elif kind.startswith("MONOCHROME") and about.get("WindowWidth"):
        raster = raster._replace(rows=lambda a, b: _windowed(levels[a:b], about))
    image = reduced(raster)
    if kind == "MONOCHROME1":
        image = ImageOps.invert(image)
    elif kind.startswith("YBR_FULL"):
        image = Image.merge("YCbCr", image.split()).convert("RGB")
    return in_srgb(image, profile)


def _windowed(levels: Levels, about: Dataset) -> Levels:
    """From 0 to 1, over the range of grey that the file asks to be shown."""
    centre, width = (float(np.ravel(each)[0]) for each in (about.WindowCenter, about.WindowWidth))
    values = levels * float(about.get("RescaleSlope") or 1) + float(
        about.get("RescaleIntercept") or 0
    )
    return np.asarray(((values - centre + 0.5) / max(width - 1, 1) + 0.5).clip(0, 1))
