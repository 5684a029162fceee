"""A real federation for tests: the installed commands, each in a process of its own."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Message

from hyperderm.data.synthetic import write_synthetic
from hyperderm.wire.packet import bundle, to_content
from hyperderm_server.deployment.jobs.control import Control
from hyperderm_server.deployment.provisioning.enrolment import provision
from hyperderm_simulation.runs import start_run

PLANTED = "Patient_Zebulon_1957"
LARGE = 11 * 2**20
WATCHED = Path(__file__).with_name("watched.py")
# One thread everywhere, so that a simulation gives the same bits.
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def needs(present, what):
    """Skip tests on a machine that lacks something, but never in CI."""
    return pytest.mark.skipif(not present and not os.environ.get("CI"), reason=f"needs {what}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def json_lines(path):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def content(size):
    return to_content(
        {}, bundle({"noise": np.random.default_rng(size).integers(0, 256, size, "u1")})
    )


def ask(grid, fleet, size=10):
    return grid.push_messages([Message(content(size), fleet.node.node_id, "query")])


def write_site_tables(folder, names):
    """A table for each site, and `all.csv` with the same rows and splits for a simulation."""
    with write_synthetic(folder, 120 * len(names), side=32).open() as file:
        rows = list(csv.DictReader(file))
    for number, row in enumerate(rows):
        image = f"images/{PLANTED}_{number}.png"
        (folder / row["image"]).rename(folder / image)
        split = ("train", "val", "train", "test", "train")[number // len(names) % 5]
        site = names[number % len(names)]
        row.update(image=image, lesion_id=f"{PLANTED}_{number}", site=site, split=split)
    tables = {name: [row for row in rows if row["site"] == name] for name in names}
    for name, table in (tables | {"all": rows}).items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(table)


def assert_same_as_simulation(run, table, out):
    """Bit for bit, though the simulation has no masking."""
    data = {"data": table, "masking": False, "cores": 1}
    simulated = start_run(run.job.settings.changed(**data), out)
    real, expected = (
        [(record.train, record.val) for record in each.rounds()] for each in (run, simulated)
    )
    assert real == expected
    assert run.model.read_bytes() == simulated.model.read_bytes()
    assert run.result().test == simulated.result().test


class Processes:
    """Started by name, with their output in `folder`/<name>.log, and all killed at the end."""

    def __init__(self, folder):
        self.folder, self.running = folder, {}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for name in self.running:
            self.kill(name)
            if failure:
                print(f"--- {name}\n{self.output(name)}")

    def spawn(self, name, command, environment=None, **options):
        with (self.folder / f"{name}.log").open("a") as log:
            self.running[name] = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                env=os.environ | ONE_THREAD | (environment or {}),
                **options,
            )
        return self.running[name]

    def kill(self, name):
        self.running[name].kill()
        self.running[name].wait()

    def output(self, name):
        return (self.folder / f"{name}.log").read_text()

    def ended(self, name, status=0):
        assert self.running[name].wait(600) == status, self.output(name)
        assert "Traceback" not in self.output(name), self.output(name)
        return self.output(name)


class Federation(Processes):
    def __init__(self, folder, names, network=None, train_alone=()):
        super().__init__(folder)
        self.train_alone = train_alone
        self.names, self.network, self.data = names, network, folder / "data"
        host = network.address("server") if network else "localhost"
        self.kit = provision(folder / "kits", host, free_port(), names)
        self.control = Control(self.kit)
        write_site_tables(self.data, names)

    def start(self, name, *arguments):
        inside = self.network.enter(name) if self.network else []
        return self.spawn(name, [*inside, sys.executable, WATCHED, self.folder / name, *arguments])

    def start_all(self):
        self.start_server()
        for name in self.names:
            self.start_site(name)
        wait_for(lambda: set(self.control.online()) == set(self.names))

    def start_server(self):
        self.start("server", "server", self.kit.folder)

    def start_site(self, name, *options):
        data = self.data / f"{name}.csv"
        own = ["--set", "cores=1", "--set", f"train_alone={name in self.train_alone}"]
        self.start(name, "client", self.site_kit(name), data, *own, *options)

    def hold(self, name):
        """Make a site stop in the middle of round 2, until the file returned is removed."""
        (file := self.folder / f"{name}.hold").touch()
        return file

    def assert_same_as_simulation(self, run):
        assert_same_as_simulation(run, self.data / "all.csv", self.folder / "simulated")

    def site_kit(self, name):
        return self.folder / "kits" / "sites" / name

    def audit(self, name):
        return json_lines(self.site_kit(name) / "state" / "audit.jsonl")

    def received(self):
        """Every byte that the sites sent the server, decrypted."""
        return (self.folder / "server.received").read_bytes()

    def contacts(self, name):
        path = self.folder / f"{name}.contacts"
        return set(path.read_text().split()) if path.exists() else set()
