import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from data.builders import picture, pictures
from hyperderm.data import Frame
from hyperderm.data.images import UnreadableImage, find_images, fit_picture, read_picture

FRAME = Frame(32, 32)
COLOURS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [120, 120, 120]]], np.uint8)
QUARTERS = Image.fromarray(COLOURS.repeat(32, 0).repeat(32, 1))
GREYS = np.asarray(QUARTERS.convert("L"))


def corners(path):
    pixels = read_picture(path, FRAME)
    assert (pixels.shape, pixels.dtype) == ((32, 32, 3), np.uint8)
    return pixels[8::16, 8::16].astype(int)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[(name, "RGB") for name in ("a.jpg", "a.png", "a.tif", "a.bmp", "a.webp")],
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.jpg", "CMYK"),
        ("a.tif", "CMYK"),
    ],
)
def test_colour_formats(tmp_path, name, mode):
    QUARTERS.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    np.testing.assert_allclose(corners(tmp_path / name), COLOURS, atol=6)


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("a.jpg", GREYS),
        ("a.png", GREYS.astype(np.uint16) * 257),
        ("a.tif", GREYS.astype(np.uint16) * 257),
        ("a.tif", (GREYS.astype(np.uint16) * 257).astype(">u2")),
        ("a.tif", GREYS.astype(np.float32) / 255),
    ],
)
def test_grey_of_any_depth(tmp_path, name, levels):
    Image.fromarray(levels).save(tmp_path / name)
    expected = GREYS[16::32, 16::32, None].repeat(3, 2)
    np.testing.assert_allclose(corners(tmp_path / name), expected, atol=2)


def test_what_is_transparent_is_white_whatever_hides_beneath(tmp_path):
    Image.new("RGBA", (40, 40), (255, 0, 0, 0)).save(tmp_path / "a.png")
    assert (corners(tmp_path / "a.png") == 255).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    QUARTERS.resize((64, 96)).rotate(90, expand=True).save(tmp_path / name, exif=exif)
    np.testing.assert_allclose(corners(tmp_path / name), COLOURS, atol=8)


def test_crop_keeps_the_centre_and_stretch_keeps_the_edges():
    wide = Image.new("RGB", (300, 100), "black")
    wide.paste("white", (80, 0, 220, 100))
    assert fit_picture(wide, Frame(20, 20, "crop")).min() == 255
    stretched = fit_picture(wide, Frame(20, 30))
    assert stretched.shape == (20, 30, 3)
    assert stretched[0, [0, 15, 29], 0].tolist() == [0, 255, 0]


def test_a_large_jpeg_gives_the_same_picture_as_a_full_decode(tmp_path):
    QUARTERS.resize((2000, 1500)).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        full = fit_picture(image, FRAME).astype(int)
    assert np.abs(read_picture(tmp_path / "a.jpg", FRAME) - full).mean() < 1.5


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp", "a.webp"])
def test_a_cut_off_file_is_unreadable(tmp_path, name):
    content = picture(tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[:-100])
    with pytest.raises(UnreadableImage, match="cut off"):
        read_picture(tmp_path / name, FRAME)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_other_faults_give_their_reasons(tmp_path):
    (tmp_path / "text.jpg").write_text("<html>")
    os.mkfifo(tmp_path / "pipe.jpg")
    png = picture(tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 15_000, 15_000) + png[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(png[:12] + header + checksum + png[33:])
    faults = {"text.jpg": "not a JPEG", "pipe.jpg": "missing", "huge.png": "200 megapixels"}
    for name, reason in faults.items():
        with pytest.raises(UnreadableImage, match=reason):
            read_picture(tmp_path / name, FRAME)


def test_finding_images_skips_litter_and_survives_a_loop_of_links(tmp_path):
    wanted = pictures(tmp_path, "a/x.JPG b.png")
    pictures(tmp_path, "._b.png __MACOSX/b.png .thumbnails/b.png a/@eaDir/x.jpg")
    for name in ("Thumbs.db", ".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert list(find_images(tmp_path)) == wanted
