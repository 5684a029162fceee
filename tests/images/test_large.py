"""Huge pictures, in little memory."""

import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import pyvips
import torch
from PIL import Image

from hyperderm.data.images import UnreadableImage
from hyperderm.data.images.memory import ALLOWANCE, within_allowance
from hyperderm.storage.model_file import write_model
from hyperderm_cli import main
from images.samples import COLOURS, PIXELS, QUARTERS, corners
from prediction.models import untrained

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEASURED = """
import atexit, os, re, sys
os.sched_getaffinity = lambda _: range(16)
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak()))
from hyperderm_cli.main import main
main()
"""


def enlarged(times):
    return pyvips.Image.new_from_array(PIXELS, interpretation="srgb").zoom(times, times)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "a.bmp", "a.avif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_picture_that_is_read_in_strips_is_the_same_picture(tmp_path, monkeypatch, name, mode):
    for module in ("formats", "photo"):
        monkeypatch.setattr(f"hyperderm.data.images.{module}.WHOLE_PIXELS", 1000)
    monkeypatch.setattr("hyperderm.data.images.levels._KEPT_PIXELS", 1000)
    monkeypatch.setattr("hyperderm.data.images.levels._STRIP_PIXELS", 700)
    exif = Image.Exif()
    exif[0x0112] = 6
    image = QUARTERS if name == "a.bmp" else QUARTERS.rotate(90, expand=True)
    image.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, exif=exif)
    np.testing.assert_allclose(corners(tmp_path / name), COLOURS, atol=8)

    (tmp_path / name).write_bytes((content := (tmp_path / name).read_bytes())[: -len(content) // 3])
    with pytest.raises(UnreadableImage, match="cut off"):
        corners(tmp_path / name)


def test_a_progressive_jpeg_that_cannot_fit_is_refused_by_its_header(tmp_path):
    QUARTERS.save(path := tmp_path / "a.jpg", progressive=True, subsampling=0)
    small, huge = struct.pack(">HH", 64, 96), struct.pack(">HH", 12_000, 12_500)
    path.write_bytes(path.read_bytes().replace(small, huge))
    with pytest.raises(UnreadableImage, match="too large to decode in 480 MB"):
        corners(path)


def test_threads_together_keep_to_the_allowance():
    held = []

    def decode(need):
        def work():
            held.append(need)
            time.sleep(0.005)
            together = sum(held)
            held.remove(need)
            return together

        return within_allowance(need, work)

    needs = np.random.default_rng(0).integers(ALLOWANCE // 10, ALLOWANCE, 40).tolist()
    with ThreadPoolExecutor(16) as pool:
        assert max(pool.map(decode, needs)) <= ALLOWANCE


@linux
def test_a_picture_that_finds_no_memory_says_so_and_the_next_is_read(tmp_path):
    enlarged(45).write_to_file(tmp_path / "large.jpg", interlace=True)
    QUARTERS.save(tmp_path / "small.jpg")
    code = """
import resource, psutil
from pathlib import Path
from hyperderm.data import Frame
from hyperderm.data.images import UnreadableImage, read_picture
limit = psutil.Process().memory_info().vms + 25_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for name in ("large.jpg", "small.jpg"):
    try:
        print(read_picture(Path(name), Frame(8, 8)).shape)
    except UnreadableImage as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said.splitlines() == ["too large for the memory that is free", "(8, 8, 3)"]


@pytest.mark.parametrize("allocate", [bytearray, np.empty, torch.empty])
def test_a_command_that_runs_out_of_memory_ends_in_one_line(monkeypatch, capsys, allocate):
    monkeypatch.setattr(main, "outlive_the_log", lambda: None)
    monkeypatch.setattr(main, "app", lambda: allocate(2**58))
    with pytest.raises(SystemExit, match="1"):
        main.main()
    assert capsys.readouterr().err.startswith("Error: out of memory")


@linux
@pytest.mark.long
def test_predict_reads_many_of_150_megapixels_in_under_a_gigabyte(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    huge = enlarged(157)
    huge.write_to_file(photos / "rgb.png", compression=1)
    huge.bandjoin(255).write_to_file(photos / "rgba.png", compression=1)
    huge.write_to_file(photos / "progressive.jpg", interlace=True)
    deep = (huge * 16).cast("ushort").copy(interpretation="rgb16")
    deep.write_to_file(photos / "twelve.tif", compression="deflate", level=1)
    for number in range(8):
        (photos / f"{number}.png").hardlink_to(photos / "rgb.png")
    write_model(tmp_path / "model", untrained())
    command = [sys.executable, "-c", MEASURED, "predict", tmp_path / "model", photos]
    _, *rows, kilobytes = subprocess.check_output(command, text=True).splitlines()
    assert [row.endswith(",") for row in rows] == [True] * 12  # the last cell is the error
    assert int(kilobytes) < 2**20
