"""Flower's own programs, in a network namespace that has only loopback."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from deployment.harness import ONE_THREAD, wait_for
from processes import loopback_only, unshared
from support import CHECKOUT, SCRIPTS

ADDRESS = "127.0.0.1:9092"


class StockFlower(ExitStack):
    """Each program has a home of its own in `folder`, and ends with all that it started."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self._running = folder, {}
        holder = [*loopback_only(), "sh", "-c", "echo && exec cat"]
        holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enter_context(holder).stdout.readline()
        self._inside = ["nsenter", "--target", str(holder.pid), "--net"]

    def start_superlink(self, hidden):
        """It sees an empty folder in place of `hidden`."""
        blind = unshared("--mount", setup=f"mount -t tmpfs none {hidden}")
        self._start("superlink", *blind, "flower-superlink", "--insecure", "--port", 9092)
        probe = [*self._inside, "ss", "-Hltn", "sport = :9092"]
        wait_for(lambda: subprocess.check_output(probe))

    def start_supernode(self, name, node_config):
        port = 9100 + len(self._running)
        options = ["--superlink", ADDRESS, "--port", port, "--node-config", node_config]
        self._start(name, "flower-supernode", "--insecure", *options)

    def run(self, run_config):
        """What `flwr run` prints, once the run has ended."""
        (home := self.folder / "flwr" / ".flwr").mkdir(parents=True, exist_ok=True)
        (home / "config.toml").write_text(
            f'[superlink]\ndefault = "real"\n[superlink.real]\naddress = "{ADDRESS}"\n'
            "insecure = true\n"
        )
        self._start("flwr", "flwr", "run", CHECKOUT, "--stream", "--run-config", run_config).wait()
        return self.output("flwr")

    def output(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _start(self, name, *command):
        (home := self.folder / name).mkdir(exist_ok=True)
        own = {"HOME": home, "FLWR_HOME": home / ".flwr", "XDG_STATE_HOME": home / "state"}
        own["PATH"] = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
        reaper = [sys.executable, "-m", "hyperderm_simulation.engines.ray.reaper"]
        with Path(f"{home}.log").open("w") as log:
            self._running[name] = subprocess.Popen(
                list(map(str, [*self._inside, *reaper, *command])),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=home,
                env=os.environ | ONE_THREAD | own,
            )
        return self.enter_context(self._running[name])
