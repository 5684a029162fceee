"""The main job from a wheel, a git URL and a plain `pip install`, outside the checkout."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

from hyperderm.data.manifest import read_manifest
from support import CHECKOUT, tiny_options

pytestmark = pytest.mark.long
OUTSIDE = os.environ | {"PYTHONPATH": ""}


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
    run_the_main_job(home, packages, tmp_path, "--config", "yu2022")


def test_a_plain_install_runs_the_main_job_on_the_newest_packages(tmp_path, synthetic_table):
    """All other tests run on `constraints.txt`, which a plain `pip install` does not read."""
    with tempfile.TemporaryDirectory() as folder:  # several gigabytes, which pytest would keep
        venv.create(home := Path(folder))
        packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
        pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
        subprocess.check_call([*pip, "install", "--no-compile", CHECKOUT], env=OUTSIDE)
        assert (
            run_the_main_job(home, packages, tmp_path, synthetic_table)["balanced_accuracy"] > 0.7
        )


def test_a_sites_folder_of_wheels_holds_the_tested_versions(tmp_path):
    """The manual's own command, offered an empty PyTorch of that version and of a later one."""
    (tested,) = re.findall(r"^torch==(.+)", (CHECKOUT / "constraints.txt").read_text(), re.M)
    for version in (f"{tested}+empty", "99"):
        with ZipFile(tmp_path / f"torch-{version}-py3-none-any.whl", "w") as wheel:
            info = f"torch-{version}.dist-info"
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0")
    manual = (CHECKOUT / "docs" / "federation.md").read_text()
    (told,) = re.findall(r"^(pip wheel .*) wheels$", manual, re.M)
    only_torch = ["--no-deps", "--find-links", tmp_path, "torch"]
    wheels = tmp_path / "wheels"
    subprocess.check_call([sys.executable, "-m", *told.split(), wheels, *only_torch], cwd=CHECKOUT)
    assert [each.name.split("-")[1] for each in wheels.glob("torch-*")] == [f"{tested}+empty"]


def run_the_main_job(home, packages, tmp_path, *arguments):
    """Returns the test split's scores."""
    options = {"cwd": tmp_path, "env": OUTSIDE, "text": True}
    where = [home / "bin" / "python", "-c", "import hyperderm; print(hyperderm.__file__)"]
    assert subprocess.check_output(where, **options).startswith(str(packages))
    hyperderm = home / "bin" / "hyperderm"
    simulate = [hyperderm, "simulate", *arguments, *tiny_options(), "--out", "run"]
    done = subprocess.run(simulate, stderr=subprocess.PIPE, **options)
    assert done.returncode == 0, done.stderr
    assert not re.search("Warning|leaked|Traceback", done.stderr), done.stderr
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    print(result["versions"])
    splits = [sample.split for sample in read_manifest(tmp_path / "run" / "images.csv")]
    assert result["test"]["n"] == splits.count("test") > 50
    assert (tmp_path / "run" / "report.html").exists()
    return result["test"]
