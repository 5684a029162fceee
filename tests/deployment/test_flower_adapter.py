"""What a new release of Flower could change without a word."""

import socket
from importlib.metadata import version
from tomllib import loads

import pytest
from flwr.common.constant import ErrorCode
from flwr.superlink import main
from flwr.superlink.routers.fleet import node_auth

from hyperderm.errors import RunError
from hyperderm.wire.faults import Fault
from hyperderm_server.aggregation.link import FLOWER_FAULTS
from hyperderm_server.deployment.flower import superlink as ours
from hyperderm_server.deployment.jobs.control import Control
from hyperderm_server.deployment.service import serve
from support import CHECKOUT


def without_the_middleware(patch):
    rest = [each for each in main._get_middleware() if each.cls is not node_auth.NodeAuthMiddleware]
    patch.setattr(main, "_get_middleware", lambda: rest)


def with_any_signature(patch):
    patch.setattr(node_auth, "verify_signature", lambda *_: True)


def with_no_limit_on_age(patch):
    patch.setattr(node_auth, "TIMESTAMP_TOLERANCE", float("inf"))


def with_one_route_forgotten(patch):
    check = node_auth.authenticate_node
    patch.setattr(node_auth, "authenticate_node", lambda r: "push-object" in r.url.path or check(r))


def with_any_node_id(patch):
    class Anything:
        def __ne__(self, _):
            return False

        def get_node_id_by_public_key(self, _):
            return self

    patch.setattr(node_auth, "get_linkstate", lambda _: Anything())


def without_our_allow_list(patch):
    def built_early():
        app = main.create_app()
        app.middleware_stack = app.build_middleware_stack()
        return app

    patch.setattr(ours, "create_app", built_early)


@pytest.mark.parametrize(
    ("release", "told"),
    [
        (without_the_middleware, "activate-node did not refuse an unsigned request"),
        (with_any_signature, "did not refuse a false signature"),
        (with_no_limit_on_age, "did not refuse yesterday's signature"),
        (with_one_route_forgotten, "push-object did not refuse an unsigned request"),
        (with_any_node_id, "did not refuse another key's signature"),
        (without_our_allow_list, "a key that is not enrolled"),
    ],
)
def test_the_server_does_not_start_without_node_authentication(kit, monkeypatch, release, told):
    release(monkeypatch)
    monkeypatch.setattr(ours.SuperLink, "start", lambda _: pytest.fail("it started"))
    with pytest.raises(RunError, match=told):
        serve(Control(kit))
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", kit.address.port))


def test_flower_is_pinned_to_the_version_that_is_tested():
    project = loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["ray"]]
    assert {each.partition("==")[2] for each in wanted if "flwr" in each} == {version("flwr")}


def test_flowers_error_codes_mean_what_we_take_them_for():
    assert FLOWER_FAULTS == {
        ErrorCode.NODE_UNAVAILABLE: Fault.OFFLINE,
        ErrorCode.MESSAGE_UNAVAILABLE: Fault.LATE,
        ErrorCode.REPLY_MESSAGE_UNAVAILABLE: Fault.LATE,
    }
