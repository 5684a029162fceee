"""A site against a stock SuperLink whose run has a bundle, as a server gone bad could send."""

import json
import os
import socket

import pytest

from deployment.harness import Federation, wait_for
from support import SCRIPTS

PROJECT = """
[project]
name = "planted"
version = "1.0.0"
description = "Code that no site should run"
dependencies = []
[tool.flwr.app]
publisher = "tests"
[tool.flwr.app.components]
serverapp = "planted.server:app"
clientapp = "planted.client:app"
"""
CLIENT = """
from flwr.clientapp import ClientApp
open({marker!r}, "w").close()
app = ClientApp()
"""
SERVER = """
import json, os, time
from flwr.app import Message, RecordDict
from flwr.serverapp import ServerApp
app = ServerApp()

@app.main()
def main(grid, context):
    while not (nodes := list(grid.get_node_ids())):
        time.sleep(0.1)
    asked = [Message(RecordDict(), nodes[0], kind) for kind in ("train", "query.planted")]
    replies = [reply.error.reason for reply in grid.send_and_receive(asked, timeout=120)]
    with open({replies!r}, "w") as file:
        json.dump(replies, file)
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.long
def test_code_in_the_bundle_does_not_run_at_a_site(tmp_path):
    marker, replies, app, home = (tmp_path / name for name in ("ran", "replies", "app", "flwr"))
    (app / "planted").mkdir(parents=True)
    (app / "pyproject.toml").write_text(PROJECT)
    (app / "planted" / "__init__.py").touch()
    (app / "planted" / "client.py").write_text(CLIENT.format(marker=str(marker)))
    (app / "planted" / "server.py").write_text(SERVER.format(replies=str(replies)))
    flower = {"FLWR_HOME": str(home), "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}

    with Federation(tmp_path, ["a"]) as federation:
        kit, port = federation.kit, federation.kit.address.port
        home.mkdir()
        (home / "config.toml").write_text(
            f'[superlink]\ndefault = "stock"\n[superlink.stock]\naddress = "localhost:{port}"\n'
            f'root-certificates = "{kit.authority_file}"\n'
        )
        tls = [f"--ssl-ca-certfile={kit.authority_file}", f"--ssl-keyfile={kit.server_key_file}"]
        tls += [f"--ssl-certfile={kit.certificate_file}", "--enable-supernode-auth"]
        address = ["--host=localhost", f"--port={port}"]
        federation.spawn("superlink", ["flower-superlink", *address, *tls], flower)
        wait_for(lambda: is_listening(port))
        key = federation.site_kit("a") / "site.pub"
        federation.spawn("register", ["flwr", "supernode", "register", key], flower)
        federation.ended("register")
        federation.start_site("a")
        federation.spawn("run", ["flwr", "run", app], flower)
        wait_for(lambda: replies.exists() and replies.read_text())

        assert len(json.loads(replies.read_text())) == len(federation.audit("a")) == 2
        assert not marker.exists()
        federation.running["superlink"].terminate()  # It then ends its own children.
        federation.running["superlink"].wait()
