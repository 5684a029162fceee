from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from data.builders import FRAME, load
from hyperderm.data import Frame, Pictures
from hyperderm.data.images import UnreadableImage, read_picture
from images.samples import COLOURS, GREY_COLOURS, GREYS, PIXELS, QUARTERS, corners, save_dicom

BUNDLED = Path(pydicom.__file__).parent / "data/test_files"


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
    ],
)
def test_colour_in_each_plain_syntax(tmp_path, syntax):
    assert (corners(save_dicom(tmp_path / "a", PIXELS, "RGB", syntax=syntax)) == COLOURS).all()
    ybr = save_dicom(tmp_path / "a", np.asarray(QUARTERS.convert("YCbCr")), "YBR_FULL", 8, syntax)
    np.testing.assert_allclose(corners(ybr), COLOURS, atol=3)


@pytest.mark.parametrize(
    ("kind", "options"), [("YBR_FULL_422", {}), ("RGB", {}), ("RGB", {"keep_rgb": True})]
)
def test_a_wrapped_jpeg_is_converted_once(tmp_path, kind, options):
    path = save_dicom(tmp_path / "a", PIXELS, "RGB", jpeg=options, PhotometricInterpretation=kind)
    np.testing.assert_allclose(corners(path), COLOURS, atol=3)


@pytest.mark.parametrize("name", ["jpeg_gdcm", "gdcm_KY", "dcmtk_+eb+cr", "rle_16bit_2frame"])
def test_other_programs_lossless_jpeg_jpeg_2000_and_frames(name):
    found, wanted = (
        read_picture(BUNDLED / f"SC_rgb_{n}.dcm", Frame(20, 20)) for n in (name, "rle")
    )
    np.testing.assert_allclose(found, wanted, atol=4)


@pytest.mark.parametrize("bits", [8, 10, 12])
def test_grey_follows_its_stored_bits_either_way_up(tmp_path, bits):
    white = 2**bits - 1
    levels = np.round(GREYS / 1020 * white).astype(np.uint16 if bits > 8 else np.uint8)
    for kind, stored in (("MONOCHROME2", levels), ("MONOCHROME1", white - levels)):
        path = save_dicom(tmp_path / "a", stored, kind, bits)
        np.testing.assert_allclose(corners(path), GREY_COLOURS / 4, atol=1)


def test_grey_is_shown_through_its_window(tmp_path):
    window = {"WindowCenter": 1128, "WindowWidth": 256}
    path = save_dicom(tmp_path / "a", GREYS.astype(np.uint16) + 1000, "MONOCHROME2", 16, **window)
    np.testing.assert_allclose(corners(path), GREY_COLOURS, atol=1)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("test-SR.dcm", "holds no picture"),
        ("MR_truncated.dcm", "cut off"),
        ("JPGExtended.dcm", "export it uncompressed"),
    ],
)
def test_what_gives_no_picture_says_why(name, reason):
    with pytest.raises(UnreadableImage, match=reason):
        corners(BUNDLED / name)


def test_training_finds_dicom_without_endings_in_class_folders(tmp_path):
    for number in range(6):
        (folder := tmp_path / ("mel", "nv")[number % 2]).mkdir(exist_ok=True)
        noise = np.random.default_rng(number).integers(256, size=(16, 16, 3), dtype=np.uint8)
        save_dicom(folder / f"IM{number:06}", noise, "RGB")
    samples = load(tmp_path).samples
    stored = [pydicom.dcmread(sample.path).pixel_array for sample in samples]
    assert (Pictures(samples, FRAME).take(range(6)) == stored).all()
