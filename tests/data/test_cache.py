import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

from data.builders import FRAME, load, picture, pictures, sample
from hyperderm.data import Frame, Pictures, decoding
from hyperderm.data.images import read_picture
from hyperderm.data.manifest import read_manifest, restore, write_manifest
from hyperderm.errors import InputError

LOAD = """
import os, resource, signal, sys
from hyperderm.data import Frame, decoding, load_dataset
from hyperderm.settings.schema import DataSettings
decoding._BATCH_IMAGES = 4
{}
load_dataset(DataSettings(data=sys.argv[1]), Frame(16, 16), cores=2)
"""


@pytest.fixture
def clinic(tmp_path):
    pictures(tmp_path, " ".join(f"nv/{n}.bmp" for n in range(60)))
    return tmp_path


def start_loading(folder, fault=""):
    command = [sys.executable, "-c", LOAD.format(fault), folder]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def assert_true_pixels(samples, cached=None):
    cached = cached or Pictures(samples, FRAME)
    expected = [read_picture(sample.path, FRAME) for sample in samples]
    np.testing.assert_array_equal(cached.take(range(len(samples))), expected)


def test_pixels_come_back_in_the_order_asked(clinic):
    samples = load(clinic).samples
    assert_true_pixels(samples[::-3])
    cached = Pictures(samples, FRAME)
    np.testing.assert_array_equal(cached.take([5, 0, 5])[0], read_picture(samples[5].path, FRAME))
    assert cached.take([]).shape == Pictures([], FRAME).take([]).shape == (0, 16, 16, 3)


def test_a_second_run_decodes_nothing(clinic, monkeypatch):
    first = load(clinic)
    monkeypatch.delattr(decoding, "decode_pictures")
    assert load(clinic) == first


def test_a_change_is_noticed_even_with_the_same_size_and_date(clinic):
    before = load(clinic).samples
    status = (clinic / "nv/7.bmp").stat()
    picture(clinic / "nv/7.bmp", like="retaken")
    os.utime(clinic / "nv/7.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_true_pixels(load(clinic).samples)
    with pytest.raises(InputError, match=r"1 of the run's images changed.*7\.bmp is different"):
        restore(before, FRAME)


def test_restoring_accepts_new_and_touched_files_but_not_lost_ones(clinic):
    samples = load(clinic).samples
    picture(clinic / "nv/new.bmp")
    (clinic / "nv/3.bmp").touch()
    restore(samples, FRAME)
    (clinic / "nv/3.bmp").unlink()
    with pytest.raises(InputError, match=r"3\.bmp is missing"):
        restore(samples, FRAME)


def test_only_the_owner_can_read_the_cache(clinic, own_cache):
    load(clinic)
    assert [path.stat().st_mode & 0o077 for path in (own_cache, *own_cache.rglob("*"))] == [0] * 7


@pytest.mark.parametrize("lost", ["pictures-*", "*/pixels.u8", "*/index.sqlite"])
def test_clearing_the_cache_harms_neither_a_running_site_nor_the_next(clinic, own_cache, lost):
    samples = load(clinic).samples
    running = Pictures(samples, FRAME)
    [path] = own_cache.glob(lost)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert_true_pixels(samples[::-1])
    assert_true_pixels(samples, running)


def test_commands_can_fill_the_cache_at_once(clinic, own_cache):
    for process in [start_loading(clinic) for _ in range(2)]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert_true_pixels(load(clinic).samples)
    assert next(own_cache.glob("*/pixels.u8")).stat().st_size == 60 * 16 * 16 * 3


def test_a_kill_between_writing_pixels_and_naming_them_spoils_nothing(clinic):
    signals = "iter([0, 0, signal.SIGKILL])"
    kill_at_third_batch = f"os.fsync = lambda _, s={signals}: os.kill(os.getpid(), next(s))"
    process = start_loading(clinic, kill_at_third_batch)
    process.communicate()
    assert process.returncode == -9
    assert_true_pixels(load(clinic).samples)


def test_a_full_disk_is_told_and_spoils_nothing(clinic):
    process = start_loading(clinic, "resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))")
    assert "RunError: Cannot use the image cache" in process.communicate()[1]
    assert_true_pixels(load(clinic).samples)


def test_reading_every_picture_does_not_keep_them_in_memory(clinic):
    cached = Pictures(load(clinic).samples, Frame(512, 512))
    process = psutil.Process()
    before = process.memory_info().rss
    for index in range(len(cached)):
        cached.take([index])
    assert process.memory_info().rss - before < 60 * 512 * 512 * 3 / 5


def test_the_manifest_round_trips_and_holds_no_formula(tmp_path):
    odd = ["=cmd()", "'quoted", 'a,"b"\r\nc', "007", "Café", "\udcff"]
    samples = [sample(name, label=name, site=name, split="val") for name in odd]
    write_manifest(tmp_path / "images.csv", samples)
    assert read_manifest(tmp_path / "images.csv") == samples
    with (tmp_path / "images.csv").open(errors="replace", newline="") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


def test_a_damaged_manifest_is_refused(tmp_path):
    write_manifest(tmp_path / "images.csv", [sample(1)])
    (tmp_path / "images.csv").write_bytes((tmp_path / "images.csv").read_bytes()[:-8])
    with pytest.raises(InputError, match="edited or damaged"):
        read_manifest(tmp_path / "images.csv")
