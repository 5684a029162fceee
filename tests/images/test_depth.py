"""Levels of 8 to 16 bits in files of 16."""

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from hyperderm.data.images.reading import photo_of
from images.samples import COLOURS, GREY_COLOURS, GREYS, PIXELS, corners, save_deep


def in_bits(levels, bits):
    return np.round(levels / 255 * (2**bits - 1)).astype(np.uint16)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_gives_the_picture_of_eight_bits(tmp_path, name, bits):
    opaque = np.dstack([in_bits(PIXELS, bits), np.full(GREYS.shape, 65535, np.uint16)])
    for levels, wanted in [
        (in_bits(GREYS + 60, bits), GREY_COLOURS + 60),
        (in_bits(PIXELS, bits), COLOURS),
        (opaque, COLOURS),
    ]:
        path = save_deep(tmp_path / name, levels)
        np.testing.assert_allclose(corners(path), wanted, atol=1)
        with Image.open(path) as image:
            for photo in (photo_of(image), photo_of(levels)):
                np.testing.assert_allclose(np.asarray(photo)[16::32, 24::48], wanted, atol=1)


def test_rgb_in_floats(tmp_path):
    path = save_deep(tmp_path / "a.tif", PIXELS.astype(np.float32) / 255)
    np.testing.assert_allclose(corners(path), COLOURS, atol=1)


@pytest.mark.parametrize("step", [256, 257])
def test_a_dark_picture_that_was_widened_to_16_bits_stays_dark(tmp_path, step):
    path = save_deep(tmp_path / "a.png", (PIXELS // 20).astype(np.uint16) * step)
    np.testing.assert_allclose(corners(path), COLOURS // 20, atol=1)


@pytest.mark.parametrize("bits", [12, 16])
def test_a_dark_picture_stays_dark_if_its_file_states_its_depth(tmp_path, bits):
    dark, chunks = Image.fromarray(in_bits(GREYS / 4, bits)), PngImagePlugin.PngInfo()
    chunks.add(b"sBIT", bytes([bits]))
    dark.save(tmp_path / "a.png", pnginfo=chunks)
    dark.save(tmp_path / "a.tif", tiffinfo={281: 2**bits - 1})
    for name in ("a.png", "a.tif"):
        np.testing.assert_allclose(corners(tmp_path / name), GREY_COLOURS / 4, atol=1)


def test_half_transparent_is_half_white_at_16_bits(tmp_path):
    levels = np.dstack([in_bits(PIXELS, 12), np.full(GREYS.shape, 32767, np.uint16)])
    wanted = COLOURS / 2 + 127.5
    np.testing.assert_allclose(corners(save_deep(tmp_path / "a.png", levels)), wanted, atol=1)


def test_a_hot_pixel_does_not_darken_a_picture_of_twelve_bits(tmp_path):
    levels = in_bits(PIXELS, 12)
    levels[0, 0] = 65535
    np.testing.assert_allclose(corners(save_deep(tmp_path / "a.png", levels)), COLOURS, atol=1)
