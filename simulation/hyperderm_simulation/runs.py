"""Start or resume a run on this machine."""

import time
from contextlib import closing
from pathlib import Path
from typing import Literal

from hyperderm.data import Frame
from hyperderm.data.manifest import read_manifest, restore
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder, out_folder
from hyperderm.settings import Settings
from hyperderm_simulation.engines.local import forking
from hyperderm_simulation.engines.local.grid import LocalGrid
from hyperderm_simulation.engines.ray.launcher import require_ray, run_on_ray
from hyperderm_simulation.preparation import PartitionedData, prepare
from hyperderm_simulation.runtime import context_for, server_app
from hyperderm_simulation.sites import SimulatedSites


def start_run(
    settings: Settings,
    out: Path | None = None,
    *,
    centralized: bool = False,
    engine: Literal["local", "ray"] = "local",
    data: PartitionedData | None = None,
    launched: float | None = None,
) -> RunFolder:
    """Train to the end. `data` stands in for the settings' own; `launched` is a Unix time."""
    launched = launched or time.time()
    with out_folder(out, "train" if centralized else "simulate") as path:
        run = RunFolder.vacant(path)
        if engine == "ray":
            require_ray()
        else:
            forking.preload()
        prepare(run, settings, engine, centralized=centralized, data=data)
    run.mark_launch(launched)
    _drive(run)
    return run


def resume_run(run: RunFolder) -> None:
    """Go on from the last committed round, with the files that the run started with."""
    if run.is_finished():
        log.info("This run has already finished.")
        return
    with run.locked():
        settings = run.job.settings
        restore(read_manifest(run.manifest), Frame.of(settings), settings.cores)
        run.mark_launch(time.time())
    _drive(run)


def _drive(run: RunFolder) -> None:
    sites = SimulatedSites(run)
    try:
        if run.job.engine == "ray":
            run_on_ray(sites)
        else:
            forking.preload()
            with closing(LocalGrid(sites)) as grid:
                server_app(grid, context_for(run.path))
    except KeyboardInterrupt:
        log.warning("Stopped. Go on with: hyperderm resume %s", run.path)
        raise
    finally:
        if run.sites_log.exists():  # the server hears only a code, even for a full GPU
            log.warning("The sites' own errors are in %s.", run.sites_log)
