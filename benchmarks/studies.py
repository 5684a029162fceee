"""The tables of docs/benchmarks.md that vary the recipe. Each row is a federated or central run.

    python benchmarks/studies.py TABLE TAXONOMY RESULTS STUDY [STUDY ...] [--jobs N]

Finished runs in RESULTS are kept, and shared by the studies. Runs side by side split the cores.
"""

import argparse
import json
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from hyperderm.plugins import HEADS, STRATEGIES
from hyperderm.run.folder import RunFolder
from hyperderm.settings import Settings, load_settings
from hyperderm.system.cores import cores_up_to
from hyperderm_simulation.comparison.plan import differences
from hyperderm_simulation.runs import resume_run, start_run

CENTRAL = "central"
SMALL = "image_size=96 rounds=6"
FROZEN = "image_size=96 rounds=0"


class Study(NamedTuple):
    base: str
    rows: list[str]
    """Settings as `key=value`. The word `central` trains centrally."""
    split: str = "val"
    """Whatever a default is chosen by is scored on validation."""
    seeds: int = 1


class Run(NamedTuple):
    settings: Settings
    is_central: bool

    @property
    def name(self) -> str:
        """How it departs from the defaults."""
        kind = CENTRAL if self.is_central else "federated"
        return " ".join([kind, *differences(self.settings, load_settings())])


STUDIES = {
    "central-tuning": Study(
        CENTRAL, ["", *(f"backbone_lr={each}" for each in (2e-4, 8e-4, 1.6e-3)), "lr=1e-3"]
    ),
    "central": Study("", ["", CENTRAL, f"{CENTRAL} backbone_lr=8e-4"], "test", 3),
    "hierarchy": Study("", ["", "method=linear"], "test"),
    "methods": Study(SMALL, [f"method={each}" for each in HEADS.names()], "test", 3),
    "strategies": Study(SMALL, [f"strategy={each}" for each in STRATEGIES.names()], "test"),
    "geometry": Study(
        FROZEN,
        [
            *(f"curvature={each}" for each in (0.01, 0.1, 1, 10)),
            *(f"dimension={each}" for each in (2, 3, 6, 16, 256)),
            *("method=euclidean", "method=linear"),
            "curvature=1 temperature=0.3 distortion_weight=100",
        ],
    ),
    "ingredients": Study(
        SMALL,
        [
            *("", "features=last", "warm_start=false lr=2e-3", "dropout=0"),
            *("frozen_stages=0", "freeze_batch_norm=false"),
        ],
    ),
    "fine-ingredients": Study(
        "",
        [
            *("rounds=20", "resample_power=0", "augmentation=none"),
            *("adjust_logits=false", "features=stages", "", "seed=1", "seed=2"),
        ],
    ),
}
COLUMNS = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "macro_auc": "Macro AUC",
    "loss": "Loss",
    "mistake_severity": "Severity",
    "hd@1": "HD@1",
    "hd@3": "HD@3",
    "hd@5": "HD@5",
}


def runs_of(study: Study, row: str) -> list[Run]:
    """One for each seed."""
    words = f"{study.base} {row}".split()
    settings = load_settings(None, [word for word in words if word != CENTRAL])
    seeds = range(settings.seed, settings.seed + study.seeds)
    return [Run(settings.changed(seed=seed), CENTRAL in words) for seed in seeds]


def finish(run: Run, given: argparse.Namespace) -> Path:
    folder = RunFolder(given.results / run.name)
    if not folder.exists():
        cores = max(1, cores_up_to(None) // given.jobs)
        own = {"data": given.table, "taxonomy": given.taxonomy, "cores": cores, "processes": cores}
        start_run(run.settings.changed(**own), folder.path, centralized=run.is_central)
    elif not folder.is_finished():
        resume_run(folder)
    return folder.path


def figures(folder: Path, split: str) -> dict[str, float]:
    """On validation, the last round's: the best of many would flatter the noisier recipes."""
    result = json.loads((folder / "result.json").read_text())
    last = json.loads((folder / "rounds.jsonl").read_text().splitlines()[-1])
    scores: dict[str, float] = result["test"] if split == "test" else last["val"]
    return scores | {"seconds": result["seconds"]}


def print_table(study: Study, folders: dict[str, Future[Path]]) -> None:
    print(f"| `{study.base}`, on {study.split} | {' | '.join(COLUMNS.values())} | Seconds |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    for row in study.rows:
        by_seed = [figures(folders[run.name].result(), study.split) for run in runs_of(study, row)]
        cells = [summary([each[key] for each in by_seed]) for key in COLUMNS]
        seconds = fmean(each["seconds"] for each in by_seed)
        print(f"| `{row or 'none'}` | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


def summary(values: list[float]) -> str:
    return f"{fmean(values):.3f}" + (f" ±{stdev(values):.3f}" if len(values) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("table", "taxonomy", "results"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--jobs", type=int, default=cores_up_to(None))
    given = parser.parse_args()
    studies = [STUDIES[name] for name in given.studies]
    runs = {run.name: run for each in studies for row in each.rows for run in runs_of(each, row)}
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        folders = {name: pool.submit(finish, run, given) for name, run in runs.items()}
        for study in studies:
            print_table(study, folders)


if __name__ == "__main__":
    main()
