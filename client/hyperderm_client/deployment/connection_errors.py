"""Why a call to the server failed, in words that a site's operator can act on."""

import socket
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import NamedTuple

import httpx

from hyperderm.deployment import handshake
from hyperderm.deployment.handshake import Refusal
from hyperderm.deployment.kit import Address

# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _OTHER_HOST_NAME, _OTHER_IP_ADDRESS = 9, 10, 62, 64


class Kind(Enum):
    OUTAGE = auto()
    """It may pass by itself."""
    UNTRUSTED = auto()
    """A certificate or a clock is wrong. Someone must act, perhaps at the server."""
    REFUSED = auto()
    """The server will never take this process."""


class Failure(NamedTuple):
    kind: Kind
    text: str


def explain(error: httpx.HTTPError, server: Address) -> Failure:
    if isinstance(error, httpx.HTTPStatusError):
        return _from_response(error.response, server)
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Failure(Kind.UNTRUSTED, _certificate_failure(cause, server))
        if isinstance(cause, socket.gaierror):
            return Failure(
                Kind.OUTAGE,
                f"the host name {server.host} cannot be found; "
                "check address.json in the kit, and this machine's DNS",
            )
    return Failure(
        Kind.OUTAGE,
        f"cannot reach the server at {server} ({str(error) or 'no answer'}); "
        f"check that it runs and that firewalls let port {server.port} through",
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _certificate_failure(error: ssl.SSLCertVerificationError, server: Address) -> str:
    if error.verify_code in (_OTHER_HOST_NAME, _OTHER_IP_ADDRESS):
        return (
            f"the server's certificate is not for the host name {server.host}; correct "
            f"address.json in the kit, or have the coordinator run `hyperderm renew --host`"
        )
    if error.verify_code == _EXPIRED:
        return "the server's certificate has expired; have the coordinator run `hyperderm renew`"
    if error.verify_code == _NOT_YET_VALID:
        return "the server's certificate is not valid yet; set this machine's clock"
    return (
        f"the certificate at {server} is not signed by this kit's ca.crt; the kit is of another "
        "federation, or a firewall opens TLS and must exempt this address"
    )


def _from_response(response: httpx.Response, server: Address) -> Failure:
    if refusal := _refusal_text(response.headers):
        return Failure(Kind.REFUSED, refusal)
    if response.status_code == httpx.codes.UNAUTHORIZED and "date" in response.headers:
        # Joining is signed with the time, and nothing else in it can be wrong.
        lead = datetime.now(UTC) - parsedate_to_datetime(response.headers["date"])
        return Failure(
            Kind.UNTRUSTED,
            f"the server rejects this machine's clock, which differs from its own by "
            f"{lead.total_seconds():+.0f} s; set both clocks by NTP",
        )
    return Failure(
        Kind.OUTAGE,
        f"the server at {server} answered with status {response.status_code}; see its log",
    )


def _refusal_text(headers: httpx.Headers) -> str | None:
    theirs = headers.get(handshake.VERSION_HEADER, "")[:40]
    texts: dict[str, str] = {
        Refusal.UNKNOWN_KEY: "this site's key is not enrolled at the server; "
        "send site.pub to the coordinator, who runs `hyperderm add-site`",
        Refusal.REVOKED_KEY: "this site's key has been revoked; ask the coordinator for a new kit",
        Refusal.OTHER_VERSION: f"the server runs hyperderm version {theirs} and this site "
        f"{handshake.VERSION}; install the server's version",
        Refusal.REPLACED: "another client has joined with this site's key; run one for each kit",
    }
    return texts.get(headers.get(handshake.REFUSAL_HEADER, ""))
