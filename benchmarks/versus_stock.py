"""hyperderm's defaults against stock Flower, on the benchmark table. Needs Linux and root.

    python benchmarks/versus_stock.py TABLE TAXONOMY RESULTS [--seeds N]

Each run starts with an empty image cache. Finished runs in RESULTS are kept, so to time a
change again, delete hyperderm's and one of stock's.
"""

import argparse
import csv
import json
import os
import tempfile
import time
from contextlib import suppress
from operator import or_
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import psutil

STOCK = Path(__file__).with_name("stock-flower") / "run"
STOCK_BATCH = 32


class Run(NamedTuple):
    rounds: list[dict[str, Any]]
    """Each with `seconds` since the launch, `val` and `bytes_up_per_site`."""
    images_a_round: float
    test: dict[str, float]
    seconds: float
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


def training_sites(table: Path) -> list[str]:
    with table.open() as file:
        return [row["site"] for row in csv.DictReader(file) if row["split"] == "train"]


def run_stock(table: Path, seed: int) -> Run:
    output, peak = watch([STOCK, table, f"seed={seed}"])
    launch, *rounds, last = map(json.loads, output.splitlines())
    sites = training_sites(table)
    return Run(
        [line | {"seconds": line["unix_time"] - launch["unix_time"]} for line in rounds],
        sum(sites.count(site) // STOCK_BATCH * STOCK_BATCH for site in set(sites)),
        last["test"],
        last["unix_time"] - launch["unix_time"],
        peak,
    )


def run_ours(table: Path, taxonomy: Path, seed: int, out: Path) -> Run:
    from hyperderm.settings import Settings

    with tempfile.TemporaryDirectory() as cache:
        command = ["hyperderm", "simulate", table, "--taxonomy", taxonomy, "--out", out]
        launched = time.time()
        _, peak = watch([*command, f"--seed={seed}"], env=os.environ | {"HYPERDERM_CACHE": cache})
        seconds = time.time() - launched
    rounds = map(json.loads, (out / "rounds.jsonl").read_text().splitlines())
    return Run(
        [line | {"seconds": line["unix_time"] - launched} for line in rounds],
        Settings().local_epochs * len(training_sites(table)),
        json.loads((out / "result.json").read_text())["test"],
        seconds,
        peak,
    )


def mean_curve(runs: list[Run]) -> list[tuple[float, float]]:
    """Each round's seconds and validation balanced accuracy, averaged over the seeds."""
    return [
        (fmean(r["seconds"] for r in same), fmean(r["val"]["balanced_accuracy"] for r in same))
        for same in zip(*(run.rounds for run in runs), strict=True)
    ]


def at_fastest_pace(runs: list[Run]) -> list[Run]:
    """Each seed's scores with the fastest seed's times: a slow hour must not weaken stock."""
    fastest = min(runs, key=lambda run: run.seconds)
    times = [{"seconds": line["seconds"]} for line in fastest.rounds]
    return [
        run._replace(rounds=list(map(or_, run.rounds, times)), seconds=fastest.seconds)
        for run in runs
    ]


def figures(runs: list[Run], goal: float) -> dict[str, float]:
    curve = mean_curve(runs)
    last = max(n for n, line in enumerate(runs[0].rounds) if line.get("steps") != 0)  # no refit
    seconds_a_round = (curve[last][0] - curve[0][0]) / last  # with its validation
    uploads = [line["bytes_up_per_site"] for run in runs for line in run.rounds if line["round"]]
    cores = len(os.sched_getaffinity(0))
    return {
        "seeds": len(runs),
        f"seconds to {goal:.3f} on validation": min(
            (seconds for seconds, score in curve if score >= goal), default=float("inf")
        ),
        "seconds in all": fmean(run.seconds for run in runs),
        "test balanced accuracy": fmean(run.test["balanced_accuracy"] for run in runs),
        "training images a second a core": runs[0].images_a_round / seconds_a_round / cores,
        "most MB up from a site in a round": max(uploads) / 1e6,
        "MB up from a site in all rounds": sum(r["bytes_up_per_site"] for r in runs[0].rounds)
        / 1e6,
        "peak PSS, GB": max(run.peak_pss for run in runs) / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("table", "taxonomy", "results"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    given.results.mkdir(parents=True, exist_ok=True)

    def kept(side: str, seed: int) -> Run:
        file = given.results / f"{side}-{seed}.json"
        if not file.exists() and side == "stock":
            file.write_text(json.dumps(run_stock(given.table, seed)))
        elif not file.exists():
            run = run_ours(given.table, given.taxonomy, seed, file.with_suffix(""))
            file.write_text(json.dumps(run))
        return Run(*json.loads(file.read_text()))

    ours = [kept("hyperderm", seed) for seed in range(given.seeds)]
    stock = at_fastest_pace([kept("stock", seed) for seed in range(given.seeds)])
    goal = max(score for _, score in mean_curve(stock))
    print("| | Stock Flower | hyperderm |\n|---|---|---|")
    for (name, theirs), own in zip(
        figures(stock, goal).items(), figures(ours, goal).values(), strict=True
    ):
        print(f"| {name} | {theirs:.4g} | {own:.4g} |")


if __name__ == "__main__":
    main()
