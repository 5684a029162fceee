"""`submit` and `stop`."""

from typing import Annotated

from typer import Option

from hyperderm.progress import log
from hyperderm_cli import options


def submit(
    kit: options.ServerKitFolder,
    out: options.Out = None,
    taxonomy: options.Taxonomy = None,
    seed: options.Seed = None,
    rounds: options.Rounds = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    wait: Annotated[
        float, Option(metavar="SECONDS", min=0, help="How long to wait for offline sites.")
    ] = 120,
) -> None:
    """Train on the real sites. The run goes on if this command is disconnected."""
    from hyperderm.settings import load_settings
    from hyperderm_server.deployment.jobs.control import Control
    from hyperderm_server.deployment.provisioning.kit import ServerKit

    settings = load_settings(config, overrides or (), taxonomy=taxonomy, seed=seed, rounds=rounds)
    control = Control(ServerKit.open(kit))
    control.require_server()
    from hyperderm_cli.score_table import show_result
    from hyperderm_server.deployment.jobs.submission import submit_run

    show_result(submit_run(control, settings, out, wait))


def stop(kit: options.ServerKitFolder) -> None:
    """End the federation's current run. `hyperderm resume RUN` goes on with it."""
    from hyperderm_server.deployment.jobs.control import Control
    from hyperderm_server.deployment.provisioning.kit import ServerKit

    if submission := Control(ServerKit.open(kit)).stop():
        log.info("Stopped. Go on with: hyperderm resume %s", submission.run)
    else:
        log.info("No run is in progress.")
