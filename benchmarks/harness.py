"""What the benchmarks of whole commands share: large photographs, and a stopwatch."""

import os
import resource
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from hyperderm_simulation.engines.ray.reaper import adopt_orphans

HYPERDERM = Path(sysconfig.get_path("scripts"), "hyperderm")


def write_enlarged(images: Iterable[Path], folder: Path, size: tuple[int, int]) -> list[Path]:
    """With sensor-like noise, as a smooth enlargement decodes faster than a photograph."""
    folder.mkdir(parents=True)
    noise = np.random.default_rng(0).normal(0, 2, (size[1], size[0], 3)).astype(np.int16)
    files = []
    for number, path in enumerate(images):
        large = np.asarray(Image.open(path).convert("RGB").resize(size)) + noise
        files.append(folder / f"{number}.jpg")
        Image.fromarray(large.clip(0, 255).astype(np.uint8)).save(files[-1], quality=95)
    return files


def seconds_of(command: Sequence[object]) -> tuple[float, float]:
    """On the clock, and of CPU time. On Linux that includes processes that outlive the command."""
    adopt_orphans()
    wait_for_children()
    with tempfile.TemporaryFile("w+") as said:
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=said)
        clock = time.perf_counter() - started
        if done.returncode:
            said.seek(0)
            raise SystemExit(said.read())
    wait_for_children()
    return clock, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def wait_for_children() -> None:
    with suppress(ChildProcessError):
        while True:
            os.wait()
