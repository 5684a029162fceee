"""`flwr run` on Ray, kept private: it calls nobody, and leaves no process or setting behind."""

import json
import os
import site
import socket
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

import torch
from huggingface_hub.constants import HF_HOME

from hyperderm.data.cache import cache_folder
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.run.log import log_position, relay
from hyperderm.system.compute import choose_device
from hyperderm_simulation.sites import SimulatedSites

# A socket's path may have 103 bytes on macOS, and our folder and Ray's own names take up to 80.
_LONGEST_TEMPORARY_PATH = 23

_APP = """\
[project]
name = "hyperderm"
version = "1.0.0"

[tool.flwr.app]
publisher = "hyperderm"

[tool.flwr.app.components]
serverapp = "hyperderm_simulation.apps:server_app"
clientapp = "hyperderm_simulation.apps:client_app"

[tool.flwr.app.config]
prepared = {run}
"""


def require_ray() -> None:
    if not find_spec("ray"):
        raise InputError("--engine ray needs Ray; in the checkout, run: pip install '.[ray]'")


def run_on_ray(sites: SimulatedSites) -> None:
    """`flwr run` exits with 0 even if the run fails, so the outcome is read from the run folder."""
    require_ray()
    run, position = sites.run, log_position(sites.run)
    log.info("Starting Ray; its own output goes to %s.", run.path / "ray.log")
    with (
        short_temporary_folder() as home,
        (run.path / "ray.log").open("ab") as output,
    ):
        app = Path(home, "app")
        app.mkdir()
        (app / "pyproject.toml").write_text(
            _APP.format(run=json.dumps(str(run.path), ensure_ascii=False))
        )
        command = ["flwr", "run", str(app), "--stream", "--federation-config", _resources(sites)]
        # Leaving the block closes the reaper's input, and waits while it ends all that it started.
        with subprocess.Popen(
            [sys.executable, "-m", "hyperderm_simulation.engines.ray.reaper", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=private_environment(Path(home)),
            start_new_session=True,
        ) as reaper:
            try:
                relay(run, lambda: reaper.poll() is None, position)
            except KeyboardInterrupt:
                reaper.communicate()
                raise


def short_temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray puts its sockets here. macOS and cluster schedulers set a TMPDIR too long for that."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_PATH
    return tempfile.TemporaryDirectory(prefix="ray", dir=None if fits else "/tmp")


def private_environment(home: Path) -> dict[str, str]:
    """A home of their own for Flower and Ray, in which the user's files are still found."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes for a cloud provider
    with socket.socket() as http, socket.socket() as control:
        for each in (http, control):
            each.bind(("127.0.0.1", 0))
        return os.environ | {
            "HOME": str(home),
            "FLWR_HOME": str(home / "flwr"),
            "RAY_TMPDIR": str(home),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback
            "FLWR_LOCAL_SUPERLINK_HTTP_API_PORT": str(http.getsockname()[1]),
            "FLWR_LOCAL_CONTROL_API_PORT": str(control.getsockname()[1]),
            "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put the packages
            "HF_HOME": HF_HOME,
            "HYPERDERM_CACHE": str(cache_folder()),
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        }


def _resources(sites: SimulatedSites) -> str:
    resources: dict[str, float] = {
        "num-supernodes": len(sites.names),
        "client-resources-num-cpus": sites.threads_each,
        "init-args-num-cpus": sites.threads_each * sites.working_at_once,
    }
    if choose_device(sites.settings).type == "cuda":
        sharing = -(-sites.working_at_once // torch.cuda.device_count())
        resources["client-resources-num-gpus"] = 100 // sharing / 100
    return " ".join(f"{key}={value}" for key, value in resources.items())
