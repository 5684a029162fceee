"""The main job from a wheel and from a git URL, outside the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import CHECKOUT, tiny_options

pytestmark = pytest.mark.long


def built_wheel(folder):
    subprocess.check_call(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, CHECKOUT]
    )
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    "source", [built_wheel, lambda _: f"git+{CHECKOUT.as_uri()}"], ids=["wheel", "git"]
)
def test_an_install_runs_the_main_job(tmp_path, source):
    home = tmp_path / "venv"
    venv.create(home)
    # The dependencies are borrowed; a path line does not bring along the editable install.
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    subprocess.check_call([*pip, "install", "--no-deps", source(tmp_path)])
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}, "text": True}
    where = [home / "bin" / "python", "-c", "import hyperderm; print(hyperderm.__file__)"]
    assert subprocess.check_output(where, **options).startswith(str(packages))
    simulate = [home / "bin" / "hyperderm", "simulate", "--config", "yu2022", *tiny_options()]
    subprocess.check_call([*simulate, "--out", "run"], **options)
    assert json.loads((tmp_path / "run" / "result.json").read_text())["test"]["n"] == 80
    assert (tmp_path / "run" / "report.html").exists()
