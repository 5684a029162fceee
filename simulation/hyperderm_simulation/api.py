"""`simulate`, `train`, `resume` and `compare` for Python. Any setting can be given by its name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hyperderm.errors import InputError
from hyperderm.metrics.scores import Scores
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Result, RoundRecord
from hyperderm.settings import Settings, load_settings
from hyperderm_simulation.comparison.findings import Findings
from hyperderm_simulation.comparison.plan import make_plan
from hyperderm_simulation.engines.local import forking

Place = str | Path | None


@dataclass(frozen=True)
class Run:
    path: Path
    model: Path
    report: Path
    scores: Scores
    """On the test images."""
    result: Result = field(repr=False)
    rounds: list[RoundRecord] = field(repr=False)


@dataclass(frozen=True)
class Comparison:
    path: Path
    report: Path
    csv: Path
    answer: str
    findings: Findings = field(repr=False)


def simulate(
    data: Place = None, *, out: Place = None, config: Place = None, **settings: Any
) -> Run:
    """Train a federation of simulated sites on this machine."""
    return _run(_settings(data, config, settings), out, centralized=False)


def train(data: Place = None, *, out: Place = None, config: Place = None, **settings: Any) -> Run:
    """Train the same model centrally, on all the data."""
    return _run(_settings(data, config, settings), out, centralized=True)


def resume(path: str | Path) -> Run:
    """Go on with an interrupted run, such as one whose plug-ins this script registers."""
    forking.preload()
    from hyperderm_simulation.runs import resume_run

    run = RunFolder.open(Path(path).expanduser())
    if run.job.engine == "deployment":
        raise InputError(f"{path} is a real federation's run; use: hyperderm resume {path}")
    resume_run(run)
    return _finished(run)


def compare(
    data: Place = None,
    *,
    out: Place = None,
    config: Place = None,
    seeds: int = 1,
    vary: Mapping[str, Sequence[Any]] | None = None,
    centralized: bool = True,
    alone: bool = True,
    fine_tuned: bool = True,
    folds: int | None = None,
    leave_site_out: bool = False,
    **settings: Any,
) -> Comparison:
    """Train centralized, federated and each site alone. Runs that `out` already holds are kept."""
    typed = [(key, [_typed(value) for value in values]) for key, values in (vary or {}).items()]
    base = _settings(data, config, settings)
    plan = make_plan(
        base,
        typed,
        seeds,
        centralized=centralized,
        alone=alone,
        fine_tuned=fine_tuned,
        folds=folds,
        leave_site_out=leave_site_out,
    )
    forking.preload()
    from hyperderm_simulation.comparison.running import start_comparison
    from hyperderm_simulation.comparison.tables import answer

    folder, findings = start_comparison(plan, _path(out))
    return Comparison(folder.path, folder.report, folder.csv, answer(findings), findings)


def _run(settings: Settings, out: Place, *, centralized: bool) -> Run:
    forking.preload()  # first, so that the sites and this process import PyTorch side by side
    from hyperderm_simulation.runs import start_run

    return _finished(start_run(settings, _path(out), centralized=centralized))


def _finished(run: RunFolder) -> Run:
    result = run.result()
    return Run(run.path, run.model, run.report, result.test, result, run.rounds())


def _settings(data: Place, config: Place, given: dict[str, Any]) -> Settings:
    """A setting given as None is set to None, even if `config` has a value for it."""
    cleared = [f"{key}=null" for key, value in given.items() if value is None]
    return load_settings(config, cleared, data=data, **given)


def _typed(value: Any) -> str:
    return "null" if value is None else str(list(value) if isinstance(value, tuple) else value)


def _path(out: Place) -> Path | None:
    return None if out is None else Path(out).expanduser()
