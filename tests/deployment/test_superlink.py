"""Flower's SuperLink behind our middleware, spoken to over TLS on loopback."""

import http.client
import shutil
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from threading import Event, Thread

import httpx
import numpy as np
import pytest
from flwr.app import Message
from flwr.proto.control_pb2 import RegisterNodeRequest
from flwr.proto.message_pb2 import PushObjectResponse

from deployment.harness import LARGE, ask, content, wait_for
from hyperderm.deployment import handshake
from hyperderm.deployment.keys import make_key
from hyperderm.deployment.kit import Address
from hyperderm.errors import InputError, RunError
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import from_content
from hyperderm_client.deployment.flower.fleet import Fleet
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.supernode import SuperNode, check_connection
from hyperderm_server.deployment.flower.grid import FleetGrid
from hyperderm_server.deployment.flower.middleware import MAX_REQUEST_BYTES
from hyperderm_server.deployment.flower.superlink import SuperLink
from hyperderm_server.deployment.provisioning.certificates import issue_certificate
from hyperderm_server.deployment.provisioning.enrolment import (
    provision,
    renew,
    revoke_site,
    site_folder,
)


def https(site):
    context = ssl.create_default_context(cadata=site.authority)
    return closing(http.client.HTTPSConnection("localhost", site.address.port, context=context))


def post(site, path, body=b"", **headers):
    with https(site) as connection:
        connection.request("POST", path, body, {"content-type": "application/protobuf"} | headers)
        return connection.getresponse().status


def test_a_site_is_named_by_its_key(kit, site):
    shutil.copy(site_folder(kit, "b") / "site.key", site.folder)
    assert check_connection(site) == "b"


def test_an_unregistered_key_is_refused(site, superlink, tmp_path):
    shutil.copy(make_key(tmp_path / "stranger").with_name("site.key"), site.folder)
    with pytest.raises(InputError, match="not enrolled"):
        SuperNode(site, tmp_path / "health").serve(pytest.fail)
    assert not superlink.state.nodes


def test_a_revoked_key_is_cut_off_and_told(kit, site, fleet, superlink):
    revoke_site(kit, "a")
    superlink.state.disconnect_revoked(kit.allow_list)
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        fleet.receive()
    with pytest.raises(InputError, match="revoked"):
        check_connection(site)


def test_plain_http_is_refused(site):
    plain = closing(http.client.HTTPConnection("localhost", site.address.port))
    with plain as connection, pytest.raises((ConnectionError, http.client.BadStatusLine)):  # noqa: PT012
        connection.request("POST", "/v1/fleet/activate-node", b"")
        connection.getresponse()


@pytest.mark.parametrize(
    "path",
    [
        "/v1/control/register-node",
        "/v1/control/start-run",
        "/v1/fleet/../control/register-node",
        "/v1/runtime/acquire-task",
        "/v1/fleet/register-node",
        "/v1/fleet/get-fab",
        "/docs",
    ],
)
def test_the_sites_port_serves_only_the_fleet_api(kit, site, superlink, path):
    key = kit.allow_list.sites["a"].encode()
    assert post(site, path, RegisterNodeRequest(public_key=key).SerializeToString()) == 404
    assert not superlink.state.nodes


def test_a_request_must_be_signed_and_of_limited_size(site):
    route = "/v1/fleet/push-object"
    assert post(site, route) == 401
    assert post(site, route, **{"content-length": str(MAX_REQUEST_BYTES + 1)}) == 413
    assert post(site, route, b"0\r\n\r\n", **{"transfer-encoding": "chunked"}) == 411


def test_a_wrong_host_name_is_named(site):
    Address(host="127.0.0.1", port=site.address.port).write(site.address_file)
    with pytest.raises(InputError, match=r"not for the host name 127\.0\.0\.1"):
        check_connection(site)


def test_an_expired_certificate_is_named_and_renews_without_enrolling(kit, site, superlink):
    issue_certificate(kit, "localhost", days=-0.5)
    superlink.load_certificate()
    with pytest.raises(InputError, match="certificate has expired"):
        check_connection(site)
    renew(kit)
    superlink.load_certificate()
    assert check_connection(site) == "a"


def test_a_kit_of_another_federation_is_named(site, tmp_path):
    other = provision(tmp_path / "other", "localhost", site.address.port, ["a"])
    with pytest.raises(InputError, match="another federation"):
        check_connection(SiteKit.open(site_folder(other, "a")))


def test_a_mismatched_version_is_named(site, monkeypatch):
    def older_fleet(kit):
        with monkeypatch.context() as patch:
            patch.setattr(handshake, "VERSION", "0.0.1")
            return Fleet(kit)

    monkeypatch.setattr("hyperderm_client.deployment.supernode.Fleet", older_fleet)
    with pytest.raises(InputError, match=f"server runs hyperderm version {handshake.VERSION}"):
        check_connection(site)


def test_a_wrong_clock_is_named(site, monkeypatch):
    ahead = datetime.now(UTC) + timedelta(minutes=1)
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: ahead)
    with pytest.raises(InputError, match="clock"):
        check_connection(site)


def test_a_server_that_is_down_is_named(kit):
    with pytest.raises(RunError, match="cannot reach the server at localhost"):
        check_connection(SiteKit.open(site_folder(kit, "a")))


def test_a_port_in_use_is_named(kit, superlink):
    with pytest.raises(InputError, match="cannot listen on port"):
        SuperLink(kit)


def test_a_check_leaves_the_running_client_alone_and_a_second_client_replaces_it(
    site, fleet, superlink
):
    check_connection(site)
    assert superlink.state.online() == {"a": fleet.node.node_id}
    with Fleet(site, "second") as second:
        second.join()
    with pytest.raises(httpx.HTTPStatusError) as refused:
        fleet.join()
    assert refused.value.response.headers[handshake.REFUSAL_HEADER] == "replaced"
    assert superlink.state.online() == {"a": second.node.node_id}


@pytest.mark.parametrize("size", [10, LARGE])
def test_a_message_goes_both_ways_and_leaves_nothing_behind(grid, fleet, superlink, size):
    asked = ask(grid, fleet, size)
    request = fleet.receive()
    fleet.send(Message(request.content, reply_to=request))
    (reply,) = grid.pull_messages(asked)
    sent, returned = (from_content(each).arrays["noise"] for each in (content(size), reply.content))
    assert np.array_equal(sent, returned)
    state = superlink.state
    assert len(state.object_store) == state.num_message_ins() == state.num_message_res() == 0


def test_work_wakes_a_waiting_site(grid, fleet, monkeypatch):
    monkeypatch.setattr(handshake, "HOLD_S", 3600)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(fleet.receive)
        time.sleep(0.3)
        asked = ask(grid, fleet)
        assert [waiting.result().metadata.message_id] == asked


def test_a_request_lost_on_the_way_is_handed_out_again(grid, fleet):
    ask(grid, fleet)
    assert fleet.receive().metadata.message_id == fleet.receive().metadata.message_id


def test_a_half_uploaded_reply_blocks_nothing_and_can_be_finished(grid, fleet, monkeypatch):
    asked = ask(grid, fleet)
    reply = Message(content(LARGE), reply_to=fleet.receive())
    with monkeypatch.context() as patch:
        patch.setattr(fleet, "PushObject", lambda request: PushObjectResponse(stored=True))
        fleet.send(reply)
    assert not list(grid.pull_messages(asked))
    fleet.send(reply)
    assert next(grid.pull_messages(asked)).has_content()


@pytest.mark.parametrize("ended", ["request", "run"])
@pytest.mark.parametrize(
    ("call", "size"),
    [("PushMessages", 10), ("PushMessages", LARGE), ("PushObject", LARGE), ("PullObject", LARGE)],
)
def test_a_site_whose_request_is_withdrawn_goes_on_to_the_next(
    superlink, site, tmp_path, monkeypatch, size, ended, call
):
    """As when it is late or the run is stopped: while it downloads, computes or uploads."""
    grids, asked, original = [FleetGrid(superlink, lambda: None)], [], getattr(Fleet, call)

    def withdraw_first(fleet, request):
        if not asked:
            if ended == "run":
                grids[0].close()
                grids.append(FleetGrid(superlink, lambda: None))
            asked.extend(ask(grids[-1], fleet, 1))
        return original(fleet, request)

    def answer(request):
        if request.metadata.message_id in asked:
            raise SystemExit
        return Message(content(size + 1), reply_to=request)

    def serve():
        with suppress(SystemExit):
            SuperNode(site, tmp_path / "health").serve(answer)
        reached_the_next.set()

    reached_the_next = Event()
    monkeypatch.setattr(Fleet, call, withdraw_first)
    Thread(target=serve, daemon=True).start()
    grids[0].push_messages([Message(content(size), wait_for(superlink.state.online)["a"], "query")])
    assert reached_the_next.wait(600)


def test_what_a_restarted_site_was_asked_fails_at_once(grid, site, fleet):
    asked = ask(grid, fleet)
    with Fleet(site, "second") as restarted:
        restarted.join()
    assert next(grid.pull_messages(asked)).error.code == Fault.OFFLINE


def test_a_site_cannot_answer_for_another_or_write_to_it(kit, grid, fleet):
    with Fleet(SiteKit.open(site_folder(kit, "b")), "other") as other:
        other.join()
        asked = ask(grid, fleet)
        as_a = Message(content(10), reply_to=fleet.receive())
        as_the_server = Message(content(10), fleet.node.node_id, "query")
        for message in (as_a, as_the_server):
            with pytest.raises(httpx.HTTPStatusError, match="403"):
                other.send(message)
    assert not list(grid.pull_messages(asked))
