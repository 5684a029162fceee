"""The site's SuperNode: one long-lived process that dials out, answers and dials again.

It takes the place of the loop in `flower-supernode`, which runs the code that the server sends,
opens a local port, starts a process for each message and exits when the server restarts.
"""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
from flwr.app import Message

from hyperderm.errors import InputError, RunError
from hyperderm.progress import log
from hyperderm_client.deployment.connection_errors import Kind, explain
from hyperderm_client.deployment.flower.fleet import Fleet
from hyperderm_client.deployment.kit import SiteKit

HEARTBEAT_S = 3
RETRY_S = 1
_IDLE_S = 0.05  # Short, because the server holds a question for work until there is some.


def check_connection(kit: SiteKit) -> str:
    """The name that the server knows this kit's key by. A running client is not disturbed."""
    with Fleet(kit) as fleet:
        try:
            fleet.join()
        except httpx.HTTPError as error:
            kind, text = explain(error, kit.address)
            raise (RunError if kind is Kind.OUTAGE else InputError)(text) from None
        return fleet.name


class SuperNode:
    def __init__(self, kit: SiteKit, health_file: Path) -> None:
        """`health_file` is touched whenever the server hears this site, for health checks."""
        self._server = kit.address
        self._fleet = Fleet(kit, session=secrets.token_hex(16))
        self._health_file = health_file
        self._joined = False
        self._unsent: Message | None = None
        self._failure: str | None = None

    def serve(self, answer: Callable[[Message], Message]) -> None:
        """Answer the server's requests until it refuses this site or the process is stopped."""
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        try:
            while True:
                try:
                    self._step(answer)
                except httpx.HTTPError as error:
                    self._recover(error)
        finally:
            self._leave()

    def _step(self, answer: Callable[[Message], Message]) -> None:
        if not self._joined:
            self._fleet.join()
            self._joined, self._failure = True, None
            log.info("Connected to %s as site %s.", self._server, self._fleet.name)
        elif self._unsent:
            if self._fleet.send(self._unsent):
                self._unsent = None
            else:
                time.sleep(_IDLE_S)
        elif request := self._fleet.receive():
            self._unsent = answer(request)
        else:
            time.sleep(_IDLE_S)
        if self._failure:
            self._failure = None
            log.info("The server can be reached again.")

    def _recover(self, error: httpx.HTTPError) -> None:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        if self._joined and status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            # The run has ended (403), or the server no longer knows this node (401).
            self._unsent = None
            self._joined = status == httpx.codes.FORBIDDEN
            return
        kind, text = explain(error, self._server)
        # A site that has been connected waits for a lapsed certificate to be renewed.
        if kind is Kind.REFUSED or (kind is Kind.UNTRUSTED and not self._fleet.node.node_id):
            raise InputError(text) from None
        if text != self._failure:
            log.warning("Trying again: %s.", text)
        self._failure = text
        time.sleep(RETRY_S)

    def _send_heartbeats(self) -> None:
        while True:
            if self._joined:
                with suppress(httpx.HTTPError, OSError):  # The main loop meets the same failure.
                    self._fleet.send_heartbeat()
                    self._health_file.touch()
            time.sleep(HEARTBEAT_S)

    def _leave(self) -> None:
        """Say goodbye, so that a round need not wait for the heartbeat to lapse."""
        was_joined, self._joined = self._joined, False
        if was_joined and not self._failure:
            with suppress(httpx.HTTPError):
                self._fleet.leave()
        with suppress(OSError):
            self._health_file.unlink()
