"""Flower's node authentication, and the proof at start-up that it is in force.

It hangs on private names. If a release renamed one, the SuperLink might let anyone in and say
nothing. So the server trusts no flag: it sends itself forged requests before it listens.
"""

import asyncio
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.constant import TIMESTAMP_HEADER
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.date import now
from flwr.supercore.primitives.asymmetric import public_key_to_bytes, sign_message
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES
from flwr.superlink.routers.fleet import node_auth
from starlette.types import ASGIApp

from hyperderm.deployment.handshake import REFUSAL_HEADER, Refusal
from hyperderm.errors import RunError
from hyperderm_server.deployment.flower.link_state import LinkState

_JOIN = "/v1/fleet/activate-node"
_PROBE = "(probe)"  # No site can have this name.

# Flower takes a signature for 5 minutes, and looks at it after the upload, which may take longer.
_arrival = ContextVar[datetime]("arrival")
vars(node_auth)["now"] = lambda: _arrival.get(now())


def note_arrival() -> None:
    """The signature of the request that is being served is judged as of this moment."""
    _arrival.set(now())


def require_authentication(app: ASGIApp, state: LinkState, routes: Iterable[str]) -> None:
    """Raise unless every route refuses whoever does not hold the key of the node it speaks for."""
    key = ec.generate_private_key(ec.SECP384R1())
    node_id = state.connect(_PROBE, _public(key).decode(), session="")
    try:
        if gap := asyncio.run(_first_gap(app, routes, key, node_id)):
            raise RunError(
                f"the server does not start, as node authentication is not in force: {gap}; "
                "install hyperderm again, with the version of flwr that it asks for"
            )
    finally:
        state.disconnect(_PROBE)


async def _first_gap(
    app: ASGIApp, routes: Iterable[str], key: ec.EllipticCurvePrivateKey, node_id: int
) -> str | None:
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    async with httpx.AsyncClient(transport=transport, trust_env=False) as client:

        async def post(route: str, headers: dict[str, str]) -> httpx.Response:
            headers = headers | {"content-type": "application/protobuf"}
            body = _request(route, _public(key), node_id)
            return await client.post(f"https://localhost{route}", content=body, headers=headers)

        forgeries = dict(_forgeries(key))
        for route in sorted(routes):
            for forgery, headers in forgeries.items():
                if (await post(route, headers)).status_code != httpx.codes.UNAUTHORIZED:
                    return f"{route} did not refuse {forgery}"
        # This also shows that the forgeries were refused for their signature, not for their form.
        genuine = await post(_JOIN, _signed(key, _public(key), now()))
        if genuine.headers.get(REFUSAL_HEADER) != Refusal.UNKNOWN_KEY:
            return "a key that is not enrolled was not refused as such"
    return None


def _forgeries(key: ec.EllipticCurvePrivateKey) -> Iterator[tuple[str, dict[str, str]]]:
    other = ec.generate_private_key(ec.SECP384R1())
    yield "an unsigned request", {}
    yield "a false signature", _signed(other, _public(key), now())
    yield "another key's signature", _signed(other, _public(other), now())
    yield "yesterday's signature", _signed(key, _public(key), now() - timedelta(days=1))


def _request(route: str, public_key: bytes, node_id: int) -> bytes:
    """A request that speaks for a node, in whichever field its route has for that."""
    kind = PROTOBUF_REQUEST_TYPES["POST", route]
    sender: dict[str, Any] = {
        "public_key": public_key,
        "node_id": node_id,
        "node": {"node_id": node_id},
    }
    fields = {name: sender[name] for name in sender.keys() & kind.DESCRIPTOR.fields_by_name}
    return bytes(kind(**fields).SerializeToString())


def _signed(key: ec.EllipticCurvePrivateKey, claimed: bytes, time: datetime) -> dict[str, str]:
    stamp = time.isoformat()
    return {
        FLEET_HTTP_PUBLIC_KEY_HEADER: b64encode(claimed).decode(),
        FLEET_HTTP_SIGNATURE_HEADER: b64encode(sign_message(key, stamp.encode())).decode(),
        TIMESTAMP_HEADER: stamp,
    }


def _public(key: ec.EllipticCurvePrivateKey) -> bytes:
    return public_key_to_bytes(key.public_key())
