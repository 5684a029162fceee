"""Who may use the app: its own page, opened by the account that started it."""

import os
import re
import secrets
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A website can point its own name at this machine, but cannot make the browser say one of these.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
        "style-src 'unsafe-inline'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",  # or the browser could keep pictures on disk
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guarded(app: ASGIApp, key: str) -> ASGIApp:
    """A refused request's body is never read."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(HTTPConnection(scope), key)
        answer = PlainTextResponse(refusal, 403) if refusal else app
        await answer(scope, receive, send_with_headers)

    return guard


def _refusal(request: HTTPConnection, key: str) -> str | None:
    headers, scope = request.headers, request.scope
    host = headers.get("host", "")
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if (
        not _OWN_HOST.fullmatch(host)
        or headers.get("origin", f"http://{host}") != f"http://{host}"
        or (is_foreign and headers.get("sec-fetch-dest") != "document")  # a link may lead here
    ):
        return "This app answers only its own page."
    given = scope["path"].removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(given.encode(), key.encode()):
        return "Open the whole address that `hyperderm app` printed. It is new at each start."
    if _owners(scope["client"][1], scope["server"][1]) - {os.geteuid(), 0}:
        return "This app answers only the account that started it."
    return None


def _owners(client_port: int, server_port: int) -> set[int]:
    """The account at the other end, where the system lists it, as Linux does.

    The key alone can leak: a browser that is started with the address shows it in `ps`.
    """
    ends = f":{client_port:04X}", f":{server_port:04X}"
    tables = Path("/proc/net").glob("tcp*")
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    return {int(row[7]) for row in rows if (row[1][-5:], row[2][-5:]) == ends}
