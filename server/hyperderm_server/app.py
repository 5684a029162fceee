"""The ServerApp, the same in simulation, on Ray and in a real federation."""

import shutil
from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from hyperderm.errors import RunError
from hyperderm.run.folder import RunFolder
from hyperderm.run.log import recording
from hyperderm.system.compute import one_thread
from hyperderm_server.aggregation.exchange import Exchange
from hyperderm_server.aggregation.link import Link
from hyperderm_server.aggregation.secure.exchange import SecureExchange
from hyperderm_server.coordinator import Coordinator
from hyperderm_server.federation import Federation, Runtime
from hyperderm_server.rounds.tensorboard import curve_writer


def build_server_app(open_runtime: Callable[[Grid, Context], Runtime]) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        runtime = open_runtime(grid, context)
        run = runtime.run
        with run.locked(), recording(run), one_thread():
            try:
                if not run.is_finished():
                    _federate(grid, runtime)
            except (RunError, OSError) as error:
                cause = error.strerror or error if isinstance(error, OSError) else error
                raise RunError(f"{cause}; then go on with: hyperderm resume {run.path}") from error

    return app


def open_federation(grid: Grid, runtime: Runtime) -> Federation:
    run = runtime.run
    settings = run.job.settings
    link = Link(
        grid,
        runtime.roster,
        settings.deadline_s,
        one_machine=runtime.one_machine,
        poll_s=runtime.poll_s,
    )
    kept_files = {"survey": run.masked_survey, "scatter": run.masked_scatter}
    exchange = (
        SecureExchange(link, settings.quorum, kept_files)
        if settings.masking
        else Exchange(link, settings.quorum)
    )
    return Federation(run.job.name, settings, run.job.taxonomy, exchange)


def _federate(grid: Grid, runtime: Runtime) -> None:
    run = runtime.run
    coordinator = Coordinator(run, open_federation(grid, runtime))
    with curve_writer(run) as write_curves:
        coordinator.train(write_curves)
    run.write_result(runtime.complete(coordinator.finish()))
    _write_report(run)
    run.checkpoint.unlink()  # this marks the run as finished
    for file in (run.fixed_weights, run.published_weights, run.masked_survey, run.masked_scatter):
        file.unlink(missing_ok=True)
    shutil.rmtree(run.site_states, ignore_errors=True)


def _write_report(run: RunFolder) -> None:
    # Imported here, as a simulation's sites import this module and have no use for matplotlib.
    from hyperderm.report import write_report

    write_report(run)
