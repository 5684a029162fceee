import os
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from data.builders import picture, pictures
from hyperderm.data import Frame
from hyperderm.data.images import UnreadableImage, find_images, read_picture
from hyperderm.data.images.framing import framed
from images.samples import COLOURS, GREY_COLOURS, GREYS, PIXELS, QUARTERS, corners, save_dicom

FRAME = Frame(32, 32)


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
    np.testing.assert_allclose(corners(tmp_path / name), GREY_COLOURS, atol=2)


def test_what_is_transparent_is_white_whatever_hides_beneath(tmp_path):
    Image.new("RGBA", (40, 40), (255, 0, 0, 0)).save(tmp_path / "a.png")
    assert (corners(tmp_path / "a.png") == 255).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    QUARTERS.resize((64, 96)).rotate(90, expand=True).save(tmp_path / name, exif=exif)
    np.testing.assert_allclose(corners(tmp_path / name), COLOURS, atol=8)


def test_crop_keeps_the_centre_and_stretch_keeps_the_edges():
    wide = Image.new("RGB", (300, 100), "black")
    wide.paste("white", (80, 0, 220, 100))
    assert framed(wide, Frame(20, 20, "crop")).min() == 255
    stretched = framed(wide, Frame(20, 30))
    assert stretched.shape == (20, 30, 3)
    assert stretched[0, [0, 15, 29], 0].tolist() == [0, 255, 0]


def test_a_large_jpeg_gives_the_same_picture_as_a_full_decode(tmp_path):
    QUARTERS.resize((2000, 1500)).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        full = framed(image, FRAME).astype(int)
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
    QUARTERS.save(tmp_path / "a.NEF", "TIFF")
    faults["a.NEF"] = "raw file"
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


def test_files_are_found_by_their_content_when_their_names_say_nothing(tmp_path):
    wanted = [save_dicom(tmp_path / name, PIXELS, "RGB") for name in ("1.2.840.7", "IM000001")]
    save_dicom(tmp_path / "DICOMDIR", PIXELS, "RGB")
    QUARTERS.save(tmp_path / "photo", "JPEG")
    QUARTERS.save(tmp_path / "photo.jpg.bak", "JPEG")
    (tmp_path / "README").write_text("BMI is in the table.")
    os.mkfifo(tmp_path / "pipe")
    assert list(find_images(tmp_path)) == [*wanted, tmp_path / "photo"]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.heic", "a.jpg"])
def test_a_phones_photo_is_upright(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    QUARTERS.save(tmp_path / "a.jpg", exif=exif, quality=95)
    pillow_heif.from_pillow(QUARTERS).save(tmp_path / "a.heic", exif=exif.tobytes(), quality=90)
    with Image.open(tmp_path / "a.jpg") as image:
        wanted = framed(ImageOps.exif_transpose(image), FRAME)[8::16, 8::16]
    np.testing.assert_allclose(corners(tmp_path / name), wanted, atol=5)
