"""Show that reading data takes time and memory in proportion to the number of images.

    python benchmarks/data_scale.py [COUNT ...]

Writes that many synthetic pictures into a temporary folder. It then starts two fresh processes,
with an empty and a full cache. Each loads the data, partitions it among 100 sites and reads every
picture.
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from hyperderm.data import Frame, Pictures, load_dataset
from hyperderm.data.synthetic import write_synthetic
from hyperderm.settings import Settings
from hyperderm_simulation.partitions import assign_sites

SIDE = 32
BATCH = 256


def measure(table: Path, count: int) -> tuple[float, float]:
    """CPU seconds, and this process's peak memory in MB."""
    began = time.process_time()
    settings = Settings(data=table, image_size=(SIDE, SIDE), clients=100)
    frame = Frame.of(settings)
    samples = assign_sites(load_dataset(settings, frame).samples, settings)
    assert len({sample.digest for sample in samples}) == count
    pictures = Pictures(samples, frame)
    for start in range(0, count, BATCH):
        pictures.take(range(start, min(start + BATCH, count)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - began, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main(counts: list[int]) -> None:
    print("| Images | Cache | CPU seconds | Peak memory, MB |\n|---|---|---|---|")
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HYPERDERM_CACHE"] = str(Path(folder, ".cache"))
            table = write_synthetic(Path(folder), count, side=SIDE)
            for cache in ("empty", "full"):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, megabytes = fresh.submit(measure, table, count).result()
                print(f"| {count:,} | {cache} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [10_000, 100_000])
