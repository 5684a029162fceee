"""Time a round with no training in it: hyperderm's, masked, against stock Flower's, unmasked.

    python benchmarks/deployment_round.py

Each side runs a server and four sites as processes on loopback, one side after the other, with the
same model. hyperderm's round has TLS, node authentication, masking, validation and a checkpoint.
Stock Flower's has none of them: its ClientApp returns the state dict without importing PyTorch.
This file is also the stock side's app.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

import safetensors.numpy

import hyperderm_server  # noqa: F401  (turns Flower's telemetry off before Flower is imported)
from hyperderm.deployment.kit import Address, Kit

# isort: split
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

SITES = ("a", "b", "c", "d")
PATIENCE_S = 3600
STOCK_PROJECT = """
[project]
name = "stock"
version = "1.0.0"
description = "Plain FedAvg with no training"
dependencies = []
[tool.flwr.app]
publisher = "hyperderm"
[tool.flwr.app.components]
serverapp = "stock:server"
clientapp = "stock:client"
[tool.flwr.app.config]
model = '{model}'
out = '{out}'
rounds = {rounds}
"""

client = ClientApp()
server = ServerApp()


@client.train()
def return_the_weights(message: Message, context: Context) -> Message:
    """Slightly changed, as after training: Flower would not send an array that it already has."""
    nudge = (1 + context.node_id % 997) * 1e-6
    arrays = {name: each.numpy() for name, each in message.content.array_records["arrays"].items()}
    for array in arrays.values():
        array += array.dtype.type(nudge)
    changed = ArrayRecord({name: Array(array) for name, array in arrays.items()})
    content = RecordDict({"arrays": changed, "metrics": MetricRecord({"num-examples": 1})})
    return Message(content, reply_to=message)


@server.main()
def average(grid: Grid, context: Context) -> None:
    config, ends = context.run_config, []
    state = safetensors.numpy.load_file(str(config["model"]))
    while len(list(grid.get_node_ids())) < len(SITES):
        time.sleep(0.1)
    result = FedAvg(fraction_evaluate=0).start(
        grid,
        ArrayRecord({name: Array(array) for name, array in state.items()}),
        int(config["rounds"]),
        evaluate_fn=lambda _round, _arrays: ends.append(time.time()),
    )
    assert len(result.train_metrics_clientapp) == config["rounds"], "a round had no replies"
    Path(str(config["out"])).write_text(json.dumps(ends))


def time_hyperderm(folder: Path, rounds: int, backbone: str) -> tuple[list[float], list[int]]:
    """Each round's seconds, and the bytes that one site put on the wire in it."""
    from relay import counting_relay  # not at the top: the stock app is this file alone

    kits, data, port = folder / "kits", folder / "data", _free_port()
    settings = [f"backbone={backbone}", "weights=random", "local_epochs=0", "warm_start=false"]
    with counting_relay(port) as (relay_port, sent), _processes(folder) as start:
        names = ",".join(SITES)
        address = ["--host", "localhost", "--port", port]
        _finish(start("hyperderm", "provision", kits, *address, "--sites", names))
        detour = Address(host="localhost", port=relay_port)
        detour.write(Kit(kits / "sites" / SITES[0]).address_file)
        _finish(start("hyperderm", "demo-data", data, "--sites", names))
        start("hyperderm", "server", kits / "server")
        for site in SITES:
            start("hyperderm", "client", kits / "sites" / site, data / site, "--set", "cores=1")
        options = ["--out", folder / "run", "--rounds", rounds, "--config", "finetune"]
        options += [f"--set={each}" for each in settings]
        _finish(start("hyperderm", "submit", kits / "server", *options))
    records = list(map(json.loads, (folder / "run" / "rounds.jsonl").read_text().splitlines()))
    assert all(record["sites"] == list(SITES) for record in records), "a site was left out"
    ends = [record["unix_time"] for record in records]
    return _gaps(ends), [sum(n for at, n in sent if a < at <= b) for a, b in pairwise(ends)]


def time_stock(folder: Path, rounds: int, model: Path) -> list[float]:
    app, out, port = folder / "app", folder / "ends.json", _free_port()
    app.mkdir()
    shutil.copy(__file__, app / "stock.py")
    (app / "pyproject.toml").write_text(STOCK_PROJECT.format(model=model, out=out, rounds=rounds))
    (folder / "config.toml").write_text(
        '[superlink]\ndefault = "stock"\n'
        f'[superlink.stock]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    )
    with _processes(folder) as start:
        start("flower-superlink", "--insecure", "--host=127.0.0.1", f"--port={port}")
        _wait_for(lambda: _is_listening(port))
        for _ in SITES:
            own = ["--host=127.0.0.1", f"--port={_free_port()}"]
            start("flower-supernode", "--insecure", f"--superlink=127.0.0.1:{port}", *own)
        _finish(start("flwr", "run", app, "--stream"))
    assert out.exists(), "the stock run failed"
    return _gaps(json.loads(out.read_text()))


@contextmanager
def _processes(folder: Path) -> Iterator[Callable[..., "subprocess.Popen[bytes]"]]:
    """Start installed commands, and end them with the block. Their output is shown on failure."""
    environment = os.environ | {
        "PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}",
        "FLWR_HOME": str(folder),
        "HYPERDERM_CACHE": str(folder / "cache"),
    }
    with ExitStack() as stack, (folder / "output.log").open("a+") as log:

        def start(*words: object) -> "subprocess.Popen[bytes]":
            command = list(map(str, words))
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        try:
            yield start
        except Exception:
            log.seek(0)
            print(log.read()[-5000:])
            raise


def _finish(process: "subprocess.Popen[bytes]") -> None:
    assert process.wait(PATIENCE_S) == 0, f"{process.args!r} failed"


def _wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the SuperLink did not start"
        time.sleep(0.1)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _gaps(times: list[float]) -> list[float]:
    return [round(later - earlier, 2) for earlier, later in pairwise(times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backbone", default="mobilenetv3_large_100.ra_in1k")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stock-rounds", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ours, uploads = time_hyperderm(folder, given.rounds, given.backbone)
        model = folder / "run" / "model.safetensors"
        arrays = len(safetensors.numpy.load_file(model))
        print(f"Model: {arrays} arrays, {model.stat().st_size / 1e6:.1f} MB; {len(SITES)} sites")
        print(f"hyperderm, masked: median {median(ours):.2f} s a round, of {ours}", flush=True)
        print(f"A site's upload on the wire: at most {max(uploads) / 1e6:.2f} MB a round")
        stock = time_stock(folder, given.stock_rounds, model)
    print(f"Stock Flower, unmasked: median {median(stock):.2f} s a round, of {stock}")
    print(f"Ratio: {median(stock) / median(ours):.1f}")


if __name__ == "__main__":
    main()
