"""`simulate`, `train` and `resume`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hyperderm.system.garbage import lasting_imports
from hyperderm_cli import options

if TYPE_CHECKING:
    from hyperderm.settings import Settings

_LAUNCHED = time.time()


class Engine(StrEnum):
    local = "local"
    ray = "ray"


def simulate(
    data: options.Data = None,
    out: options.Out = None,
    taxonomy: options.Taxonomy = None,
    seed: options.Seed = None,
    rounds: options.Rounds = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    engine: Annotated[
        Engine, Option(help="Local processes, or Flower's Ray runtime for many GPUs.")
    ] = Engine.local,
) -> None:
    """Train a federation of simulated sites on this machine."""
    from hyperderm.settings import load_settings

    flags = {"data": data, "taxonomy": taxonomy, "seed": seed, "rounds": rounds}
    _start(load_settings(config, overrides or (), **flags), out, engine, centralized=False)


def train(
    data: options.Data = None,
    out: options.Out = None,
    taxonomy: options.Taxonomy = None,
    seed: options.Seed = None,
    rounds: options.Rounds = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Train the same model centrally, on all the data."""
    from hyperderm.settings import load_settings

    flags = {"data": data, "taxonomy": taxonomy, "seed": seed, "rounds": rounds}
    _start(load_settings(config, overrides or (), **flags), out, Engine.local, centralized=True)


def resume(
    run: options.Run,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a run's deadline_s or quorum."),
    ] = None,
) -> None:
    """Go on with an interrupted run or comparison, from its last finished round."""
    from hyperderm.plugins import NotInstalled

    try:
        _resume(run, overrides)
    except NotInstalled as error:
        raise NotInstalled(
            f"{error}\nIf your script registers it, go on from there: "
            "call hyperderm_simulation.resume(path), or compare with the same out"
        ) from error


def _resume(run: Path, overrides: list[str] | None) -> None:
    from hyperderm.run.folder import RunFolder
    from hyperderm_simulation.comparison.folder import ComparisonFolder
    from hyperderm_simulation.engines.local.forking import preload

    if overrides and not (amended := RunFolder.open(run)).is_finished():
        amended.amend(overrides)
    if (comparison := ComparisonFolder(run)).exists():
        with lasting_imports():
            from hyperderm_cli.comparison_table import show_comparison
            from hyperderm_simulation.comparison.running import resume_comparison

        show_comparison(comparison, resume_comparison(comparison))
        return
    folder = RunFolder.open(run)
    if folder.job.engine == "local" and not folder.is_finished():
        preload()
    with lasting_imports():
        from hyperderm_cli.score_table import show_result
        from hyperderm_simulation.runs import resume_run

    if folder.job.engine == "deployment" and not folder.is_finished():
        from hyperderm_server.deployment.jobs.submission import resume_submitted

        resume_submitted(folder)
    else:
        resume_run(folder)
    show_result(folder)


def _start(settings: "Settings", out: Path | None, engine: Engine, *, centralized: bool) -> None:
    from hyperderm.run.folder import RunFolder
    from hyperderm_simulation.engines.local.forking import preload

    if out:
        RunFolder.vacant(out)  # refused before the slow imports
    if engine is Engine.local:
        preload()
    with lasting_imports():
        from hyperderm_cli.score_table import show_result
        from hyperderm_simulation.runs import start_run

    run = start_run(settings, out, centralized=centralized, engine=engine.value, launched=_LAUNCHED)
    show_result(run)
