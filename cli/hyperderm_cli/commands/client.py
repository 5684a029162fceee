"""`client`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hyperderm_cli import options
from hyperderm_cli.terminal import show


def client(
    kit: Annotated[
        Path, Argument(metavar="KITS/sites/NAME", help="This site's kit.", show_default=False)
    ],
    data: Annotated[Path, Argument(help="This site's folder or table.", show_default=False)],
    check: Annotated[
        bool, Option("--check", help="Test the data and the connection, and say what would leave.")
    ] = False,
    taxonomy: Annotated[
        Path | None,
        Option(metavar="FILE", help="The coordinator's tree, for --check. A run brings its own."),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="The site's file. By default site.yaml in the kit."),
    ] = None,
    overrides: options.Overrides = None,
    state: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="For the audit log and models. By default state/ in the kit."
        ),
    ] = None,
) -> None:
    """Take part as a site until stopped. No image leaves this machine."""
    from hyperderm_client.deployment.kit import SiteKit
    from hyperderm_client.deployment.site_file import load_site_settings

    site_kit = SiteKit.open(kit)
    settings = load_site_settings(config or site_kit.site_file, data, overrides or (), taxonomy)
    state = state or site_kit.folder / "state"
    if check:
        from hyperderm_client.deployment.preflight import preflight

        show("\n".join(preflight(site_kit, settings, state)))
        return
    from hyperderm_client.deployment.service import serve
    from hyperderm_simulation.alone import train_in_background

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # So that the server is told.
    serve(site_kit, settings, state, train_in_background)
