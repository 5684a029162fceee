"""The ServerApp, the same in simulation, on Ray and in a real federation."""

import shutil
from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from hyperderm.compute import one_thread
from hyperderm.errors import RunError
from hyperderm_server.coordinator import Coordinator
from hyperderm_server.exchange import Exchange
from hyperderm_server.federation import Federation, Venue
from hyperderm_server.link import Link
from hyperderm_server.masked_exchange import MaskedExchange
from hyperderm_server.run_folder import RunFolder
from hyperderm_server.run_log import recording
from hyperderm_server.tensorboard import curve_writer


def build_server_app(open_venue: Callable[[Grid, Context], Venue]) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        venue = open_venue(grid, context)
        run = venue.run
        with run.locked(), recording(run), one_thread():
            try:
                if not run.is_finished():
                    _federate(grid, venue)
            except (RunError, OSError) as error:
                cause = error.strerror or error if isinstance(error, OSError) else error
                raise RunError(f"{cause}; then go on with: hyperderm resume {run.path}") from error

    return app


def open_federation(grid: Grid, venue: Venue) -> Federation:
    run = venue.run
    settings = run.job.settings
    link = Link(grid, venue.roster, settings.deadline_s, one_machine=venue.one_machine)
    exchange = (
        MaskedExchange(link, settings.quorum, run.masked_survey)
        if settings.masking
        else Exchange(link, settings.quorum)
    )
    return Federation(run.job.name, settings, run.job.taxonomy, exchange)


def _federate(grid: Grid, venue: Venue) -> None:
    run = venue.run
    coordinator = Coordinator(run, open_federation(grid, venue))
    with curve_writer(run) as write_curves:
        coordinator.train(write_curves)
    run.write_result(venue.complete(coordinator.finish()))
    _write_report(run)
    run.checkpoint.unlink()  # this marks the run as finished
    run.masked_survey.unlink(missing_ok=True)
    shutil.rmtree(run.site_states, ignore_errors=True)


def _write_report(run: RunFolder) -> None:
    # Imported here, as a simulation's sites import this module and have no use for matplotlib.
    from hyperderm_server.report import write_report

    write_report(run)
