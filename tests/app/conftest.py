import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import httpx
import pillow_heif
import pytest
from PIL import Image

from app.clinic import HOSTILE, LONG_NAME, crowded_model
from hyperderm.storage.model_file import write_model
from images.samples import save_deep, save_dicom
from prediction.models import random_pictures
from support import command


class App(NamedTuple):
    address: str
    process: subprocess.Popen
    model: Path
    log: Path


@pytest.fixture(scope="session")
def clinic_photos(tmp_path_factory):
    """Thirty pictures in several formats, and three files that give none."""
    folder, pictures = tmp_path_factory.mktemp("photos"), random_pictures(30)
    names = [f"{HOSTILE}.png", LONG_NAME, *(f"{number}.png" for number in range(25))]
    for name, pixels in zip(names, pictures, strict=False):
        Image.fromarray(pixels).save(folder / name)
    pillow_heif.from_pillow(Image.fromarray(pictures[27])).save(folder / "phone.heic")
    save_dicom(folder / "IM000001", pictures[28], "RGB")
    save_deep(folder / "deep.tif", pictures[29].astype("u2") * 257)
    (folder / f"cut {HOSTILE}.png").write_bytes((folder / "0.png").read_bytes()[:700])
    (folder / "empty.jpg").touch()
    shutil.copy(folder / "deep.tif", folder / "raw.NEF")
    return folder


@pytest.fixture(scope="session")
def clinic_model():
    return crowded_model()


@pytest.fixture(scope="session")
def app(tmp_path_factory, clinic_model):
    """The real command, on a site's kit that holds two models."""
    kit = tmp_path_factory.mktemp("kit")
    (kit / "site.yaml").touch()
    older, newer = (kit / "state" / "runs" / run / "model.safetensors" for run in ("f0", "a1"))
    for model in (older, newer):
        model.parent.mkdir(parents=True)
    older.touch()
    os.utime(older, (1e9, 1e9))
    write_model(newer, clinic_model)
    arguments = command("app", kit, "--set", "device=cpu", "--set", "cores=1")
    with (
        (kit / "log").open("w") as log,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            address = process.stdout.readline().strip()
            httpx.get(address, timeout=300, trust_env=False).raise_for_status()
            yield App(address, process, newer, kit / "log")
        finally:
            process.terminate()
    assert "Traceback" not in (kit / "log").read_text()
