"""The same apps on Flower's Ray runtime, in a network namespace that has only loopback."""

import json
import site
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from hyperderm_simulation.engines.ray.launcher import private_environment, short_temporary_folder
from processes import all_ended, loopback_only, rounds_in, running, wait_until
from support import CHECKOUT, TINY, command, tiny_options


def test_ray_agrees_with_the_local_engine_and_leaves_no_process(undisturbed, stateful, tmp_path):
    with running(*stateful, "--engine", "ray", "--out", tmp_path, before=loopback_only()) as ray:
        wait_until(lambda: rounds_in(tmp_path) or ray.poll() is not None)
        family = ray.children(recursive=True)
        names = {process.name() for process in family}
        said = ray.communicate()[1]
    assert ray.returncode == 0, said
    assert "Round 4" in said
    assert "raylet" in names
    assert all_ended(family)
    found, expected = (load_file(run / "model.safetensors") for run in (tmp_path, undisturbed[0]))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4, err_msg=name)


def test_rays_sockets_fit_under_a_long_tmpdir(tmp_path, monkeypatch):
    from ray._private.utils import validate_socket_filepath

    (deep := tmp_path / ("scratch" * 6)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with short_temporary_folder() as home:
        session = "ray/session_2027-01-01_08-00-00_000000_4194304"
        validate_socket_filepath(f"{home}/{session}/sockets/plasma_store")


def test_rays_private_home_hides_no_package_of_the_user(tmp_path):
    code = [sys.executable, "-c", "import site; print(site.getuserbase(), end='')"]
    found = subprocess.check_output(code, env=private_environment(tmp_path), text=True)
    assert found == site.getuserbase()


@pytest.mark.long
def test_a_failure_on_ray_has_a_true_exit_status(synthetic_table, tmp_path):
    options = tiny_options(optimizer="sgd", lr=10, backbone_lr=10, method="linear", batch_size=2)
    arguments = command("simulate", synthetic_table, *options, "--engine", "ray", "--out", tmp_path)
    failed = subprocess.run([*loopback_only(), *arguments], capture_output=True, text=True)
    assert failed.returncode == 1
    assert "the quorum is 2" in failed.stderr


@pytest.mark.long
def test_ray_ends_with_a_killed_command(stateful, tmp_path):
    with running(*stateful, "--engine", "ray", "--out", tmp_path, before=loopback_only()) as ray:
        wait_until(lambda: rounds_in(tmp_path))
        family = ray.children(recursive=True)
    wait_until(lambda: all_ended(family), 30)
    assert len(family) > 5


@pytest.mark.long
def test_flwr_run_in_the_checkout_with_flowers_default_two_nodes(synthetic_table, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    overrides = " ".join(f"{key}={value}" for key, value in TINY.items())
    config = f'data="{synthetic_table}" out="{run}" set="{overrides}"'
    reaper = [*loopback_only(), sys.executable, "-m", "hyperderm_simulation.engines.ray.reaper"]
    with (
        short_temporary_folder() as home,
        subprocess.Popen(
            [*reaper, "flwr", "run", ".", "--stream", "--run-config", config],
            cwd=CHECKOUT,
            env=private_environment(Path(home)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as flwr,
    ):
        said = flwr.stdout.read()
    assert "Round 2" in said
    result = json.loads((run / "result.json").read_text())
    assert len(result["sites"]) == 4
    assert result["test"]["balanced_accuracy"] > 0.7
