"""`server` and `status`."""

from typing import Annotated

from typer import Option

from hyperderm_cli import options
from hyperderm_cli.terminal import show


def server(
    kit: options.ServerKitFolder,
    listen: Annotated[
        str | None,
        Option(
            metavar="IP", help="One interface. By default all, unless the host is this machine."
        ),
    ] = None,
) -> None:
    """Run the federation's server until it is stopped."""
    from hyperderm_server.deployment.jobs.control import Control
    from hyperderm_server.deployment.provisioning.kit import ServerKit

    control = Control(ServerKit.open(kit))
    with control.serving():  # Before the slow imports, so that `submit` finds it at once.
        from hyperderm_server.deployment.service import serve

        serve(control, listen)


def status(kit: options.ServerKitFolder, json: options.Json = False) -> None:
    """List the sites that are online, and the current run. Fails if no server runs."""
    from hyperderm_server.deployment.jobs.control import Control
    from hyperderm_server.deployment.jobs.status import read_status
    from hyperderm_server.deployment.provisioning.kit import ServerKit

    found = read_status(Control(ServerKit.open(kit)))
    if json:
        print(found.model_dump_json(indent=2))
        return
    width = max(map(len, found.sites), default=0)
    show(f"Server {found.address}, certificate valid until {found.certificate_until}")
    show(f"Running {found.run}" if found.run else "No run in progress")
    for name, state in found.sites.items():
        show(f"  {name:{width}}  {state}")
