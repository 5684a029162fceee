"""Time hyperderm and stock Flower on the benchmark table. Needs Linux and root.

    python benchmarks/versus_stock.py TABLE RESULTS SIDE [SIDE ...] [--stock-rounds N]

A side is `stock`, `default` or a preset. Each has a worker for each core and an empty cache.
"""

import argparse
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

STOCK = Path(__file__).with_name("stock-flower") / "run"


class Run(NamedTuple):
    rounds: list[dict[str, Any]]
    """Each with `unix_time`, `val` and `bytes_up_per_site`."""
    test: dict[str, float]
    launched: float
    ended: float
    peak_pss: int


def watch(command: list[Any], **options: Any) -> tuple[str, int]:
    """Run a command; give its output and the peak of the summed PSS of all its processes."""
    with tempfile.TemporaryFile("w+") as output:
        process, peak = psutil.Popen(command, stdout=output, **options), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(3)
        if process.returncode:
            raise SystemExit(f"{command[0]} failed")
        output.seek(0)
        return output.read(), peak


def run_stock(table: Path, rounds: int) -> Run:
    output, peak = watch([STOCK, table, f"rounds={rounds}"])
    launch, *played, last = map(json.loads, output.splitlines())
    return Run(played, last["test"], launch["unix_time"], last["unix_time"], peak)


def run_ours(table: Path, side: str, out: Path) -> Run:
    command = ["hyperderm", "simulate", table, "--out", out / "run"]
    command += ["--set", f"processes={len(os.sched_getaffinity(0))}"]
    command += [] if side == "default" else ["--config", side]
    out.mkdir(parents=True)
    launched = time.time()
    _, peak = watch(command, env=os.environ | {"HYPERDERM_CACHE": str(out / "cache")})
    rounds = list(map(json.loads, (out / "run/rounds.jsonl").read_text().splitlines()))
    test = json.loads((out / "run/result.json").read_text())["test"]
    return Run(rounds, test, launched, time.time(), peak)


def describe(run: Run) -> str:
    curve = (
        f"{each['val']['balanced_accuracy']:.3f} at {each['unix_time'] - run.launched:.0f} s"
        for each in run.rounds
    )
    return (
        f"{run.ended - run.launched:.0f} s, test balanced accuracy "
        f"{run.test['balanced_accuracy']:.3f}, "
        f"{sum(each['bytes_up_per_site'] for each in run.rounds) / 1e6:.1f} MB up from a site, "
        f"peak PSS {run.peak_pss / 1e9:.2f} GB\n  validation: {', '.join(curve)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("table", "results"):
        parser.add_argument(name, type=Path)
    parser.add_argument("sides", nargs="+")
    parser.add_argument("--stock-rounds", type=int, default=10)
    given = parser.parse_args()
    for side in given.sides:
        if side == "stock":
            run = run_stock(given.table, given.stock_rounds)
        else:
            run = run_ours(given.table, side, given.results / side)
        print(f"{side}: {describe(run)}", flush=True)


if __name__ == "__main__":
    main()
