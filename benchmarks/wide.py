"""Time every command, and the Python API, on a small input and on inputs that are large in one way.

    python benchmarks/wide.py TABLE TREE [--inputs NAME ...] [--commands NAME ...] [--set KEY=VALUE]

TABLE has the columns `image` and `label`. TREE is a taxonomy of many classes, which are dealt to
the images in turn. Images are few and there is one round, so that overheads show. Each command is a
fresh process with an empty image cache. Without --commands, a large input meets only the commands
that it weighs on.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from harness import HYPERDERM, seconds_of, write_enlarged

from hyperderm.settings.loading import load_settings, to_yaml
from hyperderm.taxonomy import read_taxonomy

API = """
import hyperderm, hyperderm_simulation
run = hyperderm_simulation.simulate("table.csv", out="api", config="settings.yaml")
hyperderm.load(run.model).predict("images")
"""
DATA = "table.csv --config settings.yaml"
COMMANDS = {
    "inspect": f"inspect {DATA}",
    "simulate": f"simulate {DATA} --out run",
    "train": f"train {DATA} --out central",
    "compare": f"compare {DATA} --out comparison",
    "resume": "resume stopped",
    "evaluate": f"evaluate run {DATA}",
    "predict": "predict run images",
    "export": "export run model.onnx",
    "report": "report run",
    "provision": "provision kits --host localhost --sites {sites}",
    "api": API,
}


class Input(NamedTuple):
    title: str
    images: int
    commands: Sequence[str]
    clients: int = 4
    settings: Sequence[str] = ()


INPUTS = {
    "small": Input("small", 100, list(COMMANDS)),
    "photos": Input("4000x3000 pixels", 40, ["inspect", "simulate", "predict"]),
    "classes": Input("many classes", 342, ["simulate", "evaluate", "predict", "report"]),
    "clients": Input("100 sites", 200, ["simulate", "report", "provision"], clients=100),
    "unequal": Input("unequal sites", 300, ["simulate"], 4, ["partition=size", "size_ratio=100"]),
}


def write_input(name: str, table: Path, tree: Path, overrides: list[str]) -> None:
    """`images`, `table.csv` and `settings.yaml`, in the working folder."""
    case = INPUTS[name]
    with table.open() as file:
        rows = random.Random(0).sample(list(csv.DictReader(file)), case.images)
    sources, labels = [table.parent / row["image"] for row in rows], [row["label"] for row in rows]
    images = write_enlarged(
        sources, Path("images"), (4000, 3000) if name == "photos" else (200, 150)
    )
    settings = ["rounds=1", f"clients={case.clients}", *case.settings]
    if name == "classes":
        labels = list(read_taxonomy(tree).classes)
        settings.append(f"taxonomy={tree}")
    with Path("table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "label"), *zip(images, cycle(labels))])
    Path("settings.yaml").write_text(to_yaml(load_settings(None, [*settings, *overrides])))


def command_line(command: str, case: Input) -> list[str]:
    if command == "api":
        return [sys.executable, "-c", API]
    sites = ",".join(f"site-{number}" for number in range(case.clients))
    return [str(HYPERDERM), *COMMANDS[command].format(sites=sites).split()]


def stop_a_run_after_its_warm_start() -> None:
    start = [str(HYPERDERM), "simulate", *DATA.split(), "--out", "stopped"]
    with subprocess.Popen(start, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not Path("stopped/checkpoint.safetensors").exists():
            time.sleep(0.05)
        run.kill()


def measure(case: Input, commands: Sequence[str]) -> Iterator[str]:
    for command in (each for each in COMMANDS if each in commands):
        if command == "resume":
            stop_a_run_after_its_warm_start()
        if COMMANDS[command].split()[1] == "run" and not Path("run").exists():
            seconds_of(command_line("simulate", case))
        os.environ["HYPERDERM_CACHE"] = tempfile.mkdtemp(dir=Path.cwd())
        clock, cpu = seconds_of(command_line(command, case))
        yield f"| {case.title} | {case.images} | {command} | {clock:.1f} | {cpu:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Time every command on small and large inputs.")
    for name in ("table", "tree"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    print("| Input | Images | Command | Wall seconds | CPU seconds |\n|---|---|---|---|---|")
    for name in given.inputs:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ["HYPERDERM_CACHE"] = str(Path(folder, "cache"))
            write_input(name, given.table, given.tree, given.set)
            for row in measure(INPUTS[name], given.commands or INPUTS[name].commands):
                print(row, flush=True)


if __name__ == "__main__":
    main()
