"""What stands between the network and Flower's SuperLink.

Flower serves its control API, which has no authentication and runs any code, on the port that
sites use. Here that port gives out seven routes of the fleet API, and control has no port at all.
"""

import asyncio

from flwr.proto import fleet_pb2
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hyperderm.deployment import handshake
from hyperderm.deployment.handshake import Refusal
from hyperderm.progress import log
from hyperderm_server.deployment.flower.authentication import note_arrival
from hyperderm_server.deployment.flower.link_state import LinkState
from hyperderm_server.deployment.flower.notifier import Notifier
from hyperderm_server.deployment.provisioning.kit import ServerKit

# Flower cuts arrays into pieces of 5 MiB.
MAX_REQUEST_BYTES = 6 * 2**20
FLEET_ROUTES = frozenset(
    f"/v1/fleet/{route}"
    for route in (
        "activate-node",
        "deactivate-node",
        "send-node-heartbeat",
        "pull-messages",
        "pull-object",
        "push-messages",
        "push-object",
    )
)


class RouteFilter:
    """Before Flower reads a request: is it for the fleet API, and small enough?"""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        note_arrival()
        await (self._rejection(scope) or self._app)(scope, receive, send)

    @staticmethod
    def _rejection(scope: Scope) -> Response | None:
        if scope["path"] not in FLEET_ROUTES or scope["method"] != "POST":
            return _error(404, "This port serves only the fleet API.")
        headers = Headers(scope=scope)
        if "content-length" not in headers or "transfer-encoding" in headers:
            return _error(411, "A request must state its length.")
        if int(headers["content-length"]) > MAX_REQUEST_BYTES:
            return _error(413, f"A request may have {MAX_REQUEST_BYTES} bytes.")
        return None


class SiteAccess:
    """After Flower has checked that the sender holds the key which the request names."""

    def __init__(self, app: ASGIApp, kit: ServerKit, state: LinkState, notifier: Notifier) -> None:
        self._app, self._kit, self._state, self._notifier = app, kit, state, notifier

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match request := scope["state"]["protobuf_request"]:
            case fleet_pb2.ActivateNodeRequest():
                await self._admit(request.public_key.decode(), scope, receive, send)
                return
            case fleet_pb2.PushMessagesRequest() if not _is_own_reply(request):
                await _error(403, "A site may only reply, and as itself.")(scope, receive, send)
                return
            case fleet_pb2.PullMessagesRequest():
                await self._wait_for_work(request.node.node_id)
        await self._app(scope, receive, send)

    async def _admit(self, key: str, scope: Scope, receive: Receive, send: Send) -> None:
        headers, allow_list = Headers(scope=scope), self._kit.allow_list
        name, session = allow_list.name_of(key), headers.get(handshake.SESSION_HEADER)
        answer: ASGIApp
        if name is None:
            answer = _refusal(
                Refusal.REVOKED_KEY if key in allow_list.revoked else Refusal.UNKNOWN_KEY
            )
        elif headers.get(handshake.VERSION_HEADER) != handshake.VERSION:
            log.warning("Site %s was turned away: it runs another version of hyperderm", name)
            answer = _refusal(Refusal.OTHER_VERSION)
        elif session in self._state.replaced_sessions:
            answer = _refusal(Refusal.REPLACED)
        else:
            if session:
                self._state.connect(name, key, session)
            answer = _with_name(self._app if session else _without_activating, name)
        await answer(scope, receive, send)

    async def _wait_for_work(self, node_id: int) -> None:
        notified = self._notifier.listen()
        if not self._state.get_message_ins(node_id, limit=1):
            await asyncio.wait([notified], timeout=handshake.HOLD_S)
        notified.cancel()


def _is_own_reply(request: fleet_pb2.PushMessagesRequest) -> bool:
    """Flower would let one node write to another in the server's name."""
    if len(request.messages_list) != 1 or len(request.message_object_trees) != 1:
        return False
    sent = request.messages_list[0].metadata
    return (
        bool(sent.reply_to_message_id)
        and sent.src_node_id == request.node.node_id
        and sent.message_id == request.message_object_trees[0].object_id
    )


async def _without_activating(scope: Scope, receive: Receive, send: Send) -> None:
    """Answer a test of the connection, which must not disconnect the site's running client."""
    scope["state"]["protobuf_response"] = fleet_pb2.ActivateNodeResponse()
    await Response()(scope, receive, send)


def _with_name(app: ASGIApp, name: str) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_named(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[handshake.NAME_HEADER] = name
            await send(message)

        await app(scope, receive, send_named)

    return answer


def _refusal(reason: Refusal) -> Response:
    headers = {handshake.REFUSAL_HEADER: reason, handshake.VERSION_HEADER: handshake.VERSION}
    return JSONResponse({"detail": reason}, 403, headers)


def _error(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
