"""The ServerApp and ClientApp of `flwr run`: a simulation on Ray, a real federation on SuperNodes.

Each side finds out for itself which it is in, and imports only what it then needs.
"""

import logging
import shlex
import sys
from functools import partial
from typing import TYPE_CHECKING

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from hyperderm.deployment.handshake import IDENTIFY, Identity
from hyperderm.errors import InputError, RunError
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder
from hyperderm.settings import load_settings
from hyperderm_simulation.alone import train_in_background

if TYPE_CHECKING:
    from hyperderm_server.federation import Runtime

_WAIT_S = 120

server_app = ServerApp()
client_app = ClientApp()


@server_app.main()
def _serve(grid: Grid, context: Context) -> None:
    from hyperderm_server.app import build_server_app

    build_server_app(_open_runtime)(grid, context)


def _open_runtime(grid: Grid, context: Context) -> "Runtime":
    from hyperderm_server.deployment.stock.nodes import Nodes
    from hyperderm_server.deployment.stock.runtime import StockRun
    from hyperderm_simulation.preparation import prepare
    from hyperderm_simulation.runtime import OneMachine, run_path

    given = {key: str(value) for key, value in context.run_config.items() if value}
    out = run_path(context)
    if "prepared" in given:  # by `--engine ray`
        return OneMachine(RunFolder.open(out), grid)
    _print_the_log()
    paths = {key: given.get(key) for key in ("data", "taxonomy")}
    settings = load_settings(given.get("config"), shlex.split(given.get("set", "")), **paths)
    wait_s = context.run_config.get("wait", _WAIT_S)
    if isinstance(wait_s, str):
        raise InputError(f"wait is a number of seconds, as in wait={_WAIT_S}")

    nodes = Nodes(grid)
    nodes.wait_until(lambda: nodes.online, wait_s)
    if not nodes.online:
        raise RunError(f"no node has connected to the SuperLink in {wait_s:g} s")
    if not nodes.are_simulated():
        expected = given.get("sites", "").replace(",", " ").split()
        return StockRun(nodes, settings, out, expected, wait_s)
    if "sites" in given:
        raise InputError("sites names real SuperNodes, and this SuperLink simulates; take it out")
    prepare(run := RunFolder.vacant(out), settings, "ray")
    return OneMachine(run, grid)


@client_app.query(IDENTIFY.partition(".")[2])
@client_app.query()
@client_app.train()
@client_app.evaluate()
def _reply(message: Message, context: Context) -> Message:
    if not _is_simulated():
        from hyperderm_client.deployment import stock

        _print_the_log()
        return stock.reply(message, context.node_config, partial(train_in_background, outlive=True))
    if message.metadata.message_type == IDENTIFY:
        return Identity(name="simulated", simulated=True).reply_to(message)
    from hyperderm_simulation import runtime

    return runtime.client_app(message, context)


def _is_simulated() -> bool:
    """Only Flower's simulation runs a ClientApp inside Ray, and no config can claim that."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def _print_the_log() -> None:
    """`flwr run` shows what the ServerApp prints, and a SuperNode what its ClientApp does."""
    if not log.handlers:
        printer = logging.StreamHandler()
        printer.setLevel(logging.INFO)
        log.addHandler(printer)
        log.setLevel(logging.INFO)
