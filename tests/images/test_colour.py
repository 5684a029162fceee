"""Colour profiles, and colour spaces that are only named."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from hyperderm.data.images import UnreadableImage
from hyperderm.data.images.reading import photo_of
from images.samples import (
    COLOURS,
    PIXELS,
    QUARTERS,
    corners,
    icc_profile,
    linear_grey_profile,
    save_deep,
    save_dicom,
)

P3 = icc_profile("p3")


IN_P3 = ImageCms.profileToProfile(QUARTERS, ImageCms.createProfile("sRGB"), io.BytesIO(P3))


def assert_srgb(path, atol=6):
    np.testing.assert_allclose(corners(path), COLOURS, atol=atol)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
def test_display_p3_becomes_srgb(tmp_path, name):
    IN_P3.save(tmp_path / name, icc_profile=P3, **({} if name == "a.tif" else {"quality": 100}))
    assert np.abs(np.asarray(IN_P3, int) - PIXELS).max() > 40
    assert_srgb(tmp_path / name)
    with Image.open(tmp_path / name) as image:
        np.testing.assert_allclose(np.asarray(photo_of(image))[16::32, 24::48], COLOURS, atol=6)


def test_display_p3_in_heic_dicom_and_16_bits(tmp_path):
    pillow_heif.from_pillow(IN_P3).save(tmp_path / "a.heic", icc_profile=P3, quality=95)
    assert_srgb(tmp_path / "a.heic")
    levels = np.asarray(IN_P3)
    assert_srgb(save_dicom(tmp_path / "a", levels, "RGB", ICCProfile=P3))
    assert_srgb(save_dicom(tmp_path / "a", levels, "YBR_FULL", jpeg={}, ICCProfile=P3))
    assert_srgb(save_dicom(tmp_path / "a", levels, "RGB", ColorSpace="DISPLAYP3"))
    (tmp_path / "p3.icc").write_bytes(P3)
    deep = levels.astype(np.uint16) * 257
    assert_srgb(save_deep(tmp_path / "a.tif", deep, profile=str(tmp_path / "p3.icc")))


def test_display_p3_by_its_code(tmp_path):
    codes = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6}
    heif, chunks = (
        pillow_heif.from_pillow(Image.fromarray(np.asarray(IN_P3))),
        PngImagePlugin.PngInfo(),
    )
    heif.save(tmp_path / "a.heic", quality=95, **codes)
    chunks.add(b"cICP", bytes([12, 13, 0, 1]))
    IN_P3.save(tmp_path / "a.png", pnginfo=chunks, icc_profile=None)
    IN_P3.save(avif := io.BytesIO(), "AVIF", quality=100, icc_profile=b"")
    (tmp_path / "a.avif").write_bytes(avif.getvalue().replace(b"nclx\0\x01", b"nclx\0\x0c"))
    for name in ("a.heic", "a.png", "a.avif"):
        assert_srgb(tmp_path / name)

    heif.save(tmp_path / "a.heic", **codes | {"transfer_characteristics": 16})
    with pytest.raises(UnreadableImage, match="high dynamic range"):
        corners(tmp_path / "a.heic")


def test_a_camera_set_to_adobe_rgb(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: "R03"}}
    Image.new("RGB", (64, 64), (219, 0, 0)).save(tmp_path / "a.jpg", exif=exif)  # sRGB's red
    np.testing.assert_allclose(corners(tmp_path / "a.jpg")[0, 0], [255, 0, 0], atol=2)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_a_printers_cmyk(tmp_path, name):
    press = icc_profile("cmyk")
    Image.new("CMYK", (64, 64), (255, 0, 0, 0)).save(tmp_path / name, icc_profile=press)
    # Printed cyan is a sky blue. Without the profile it would be (0, 255, 255).
    np.testing.assert_allclose(corners(tmp_path / name)[0, 0], [0, 165, 230], atol=15)


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "L"), ("a.png", "LA"), ("a.tif", "L")])
def test_linear_grey(tmp_path, name, mode):
    Image.new("L", (64, 64), 55).convert(mode).save(
        tmp_path / name, icc_profile=linear_grey_profile()
    )
    np.testing.assert_allclose(corners(tmp_path / name), 128, atol=1)


@pytest.mark.parametrize("icc", [icc_profile("srgb"), P3[:200], linear_grey_profile()], ids=len)
def test_srgb_and_profiles_that_cannot_apply_change_no_pixel(icc):
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    image = Image.fromarray(pixels)
    image.info["icc_profile"] = icc
    assert (np.asarray(photo_of(image)) == pixels).all()
