"""Transfers that outlast every limit of time on their way, and transfers that break."""

import datetime
import socket
import socketserver
import threading
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from flwr.app import Message

from deployment.harness import LARGE, ask, content, wait_for
from hyperderm.deployment import handshake
from hyperderm.deployment.kit import Address
from hyperderm_client.deployment.flower.fleet import Fleet
from hyperderm_server.deployment.flower import middleware
from hyperderm_server.deployment.flower.superlink import SuperLink

ENCLOSED = 3 * 2**20


@pytest.fixture
def relay(site):
    """Leads the site's connections to the server, and calls `on_the_way` a megabyte into each."""
    port = site.address.port

    def pump(source, sink):
        passed = 0
        with suppress(OSError):
            while piece := source.recv(2**16):
                if passed < 2**20 <= (passed := passed + len(piece)):
                    relay.on_the_way()
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)

    def handle(client, *_):
        with socket.create_connection(("127.0.0.1", port)) as server:
            threading.Thread(target=pump, args=(server, client), daemon=True).start()
            pump(client, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        Address(host="localhost", port=relay.server_address[1]).write(site.address_file)
        yield relay
        relay.shutdown()


@pytest.mark.parametrize("size", [ENCLOSED, LARGE])
def test_an_upload_may_take_an_hour(relay, grid, fleet, monkeypatch, size):
    """Flower's clock jumps past its limits for an upload and for a signature."""

    class Later(datetime.datetime):
        @classmethod
        def now(cls, tz):
            return datetime.datetime.now(tz) + datetime.timedelta(hours=1)

    def note_arrival(note=middleware.note_arrival):
        note()
        arrived.append(sent[-1])

    def stall():
        # Buffers can take in a megabyte before the server has read the request's first line.
        wait_for(lambda: sent[-1] in arrived)
        clock = SimpleNamespace(datetime=Later, UTC=datetime.UTC)
        monkeypatch.setattr("flwr.supercore.date.datetime", clock)
        stalled.append(sent[-1])

    asked, sent, arrived, stalled = ask(grid, fleet), [], [], []
    reply = Message(content(size), reply_to=fleet.receive())
    relay.on_the_way = stall
    fleet._client.event_hooks["request"].append(sent.append)
    monkeypatch.setattr(middleware, "note_arrival", note_arrival)
    assert fleet.send(reply)
    assert next(grid.pull_messages(asked)).content == content(size)
    patience = stalled[0].extensions["timeout"]
    assert min(patience["write"], patience["read"]) * handshake.SLOWEST_BYTES_PER_S > 2**20


def test_the_server_keeps_a_connection_for_the_slowest_download(kit, monkeypatch):
    """Uvicorn counts a connection as idle from when it has queued the answer, and then cuts it."""
    given = []
    monkeypatch.setattr(uvicorn, "Server", given.append)
    SuperLink(kit)
    assert (
        given[0].timeout_keep_alive * handshake.SLOWEST_BYTES_PER_S
        > 0.99 * middleware.MAX_REQUEST_BYTES
    )


def test_a_piece_that_the_server_refuses_is_sent_again(grid, fleet, superlink, monkeypatch):
    asked = ask(grid, fleet)
    reply = Message(content(LARGE), reply_to=fleet.receive())
    with monkeypatch.context() as patch:
        patch.setattr(superlink.state, "store_object", lambda *_: False)
        assert not fleet.send(reply)
    assert fleet.send(reply)
    assert next(grid.pull_messages(asked)).content == content(LARGE)


def test_a_download_goes_on_where_it_broke(grid, fleet, monkeypatch):
    """The link is never up for more than one large piece."""
    pull, lock, large = Fleet.PullObject, threading.Lock(), []

    def flaky(self, request):
        with lock:
            response = pull(self, request)
            if len(response.object_content) > 2**19:
                if large:
                    raise httpx.ReadError("broken")
                large.append(request.object_id)
            return response

    monkeypatch.setattr(Fleet, "PullObject", flaky)
    ask(grid, fleet, LARGE)
    for _ in range(20):
        large.clear()
        with suppress(httpx.ReadError):
            assert fleet.receive().content == content(LARGE)
            return
    pytest.fail("the download starts from nothing each time")
