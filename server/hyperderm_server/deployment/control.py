"""How the coordinator's commands and the running server talk: files inside the server's kit.

Only the kit's owner can reach them, no port is involved, and a submitted run is still there
when the server or the whole machine has restarted.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import Field

from hyperderm.deployment.kit import Record
from hyperderm.errors import InputError, RunError
from hyperderm_server.deployment.kit import ServerKit

# A server takes its lock within a second or two of being started.
_STARTING_S = 10
# The server looks for a stop whenever it talks to the sites, but not during a warm start.
_STOPPING_S = 120

Kept = TypeVar("Kept", bound=Record)


class Order(Record, frozen=True):
    """A run that the server is to take to its end."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    run: Path
    wait_s: float
    """How long to wait for sites that are offline."""
    stop: bool = False


class Presence(Record, frozen=True):
    online: tuple[str, ...] = ()


class Control:
    def __init__(self, kit: ServerKit) -> None:
        self.kit = kit
        self._folder = kit.folder / "control"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._order_file = self._folder / "order.json"
        self._presence_file = self._folder / "online.json"

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Be this kit's one server. The operating system frees the lock if the process dies."""
        try:
            held = self._lock("server").acquire(timeout=1)
        except Timeout:
            raise InputError(f"a server already runs with {self.kit.folder}") from None
        with held:
            self.announce(Presence())
            yield

    def server_runs(self) -> bool:
        # Without the outer lock, two commands that ask at once would take each other for it.
        with self._lock("probe"), suppress(Timeout), self._lock("server").acquire(timeout=0):
            return False
        return True

    def wait_for_server(self, seconds: float) -> bool:
        return _within(seconds, self.server_runs)

    def require_server(self) -> None:
        if not self.wait_for_server(_STARTING_S):
            raise InputError(f"no server runs; start `hyperderm server {self.kit.folder}`")

    def announce(self, presence: Presence) -> None:
        presence.write(self._presence_file)

    def online(self) -> tuple[str, ...]:
        return (_read(Presence, self._presence_file) or Presence()).online

    def order(self) -> Order | None:
        return _read(Order, self._order_file)

    def check_idle(self) -> None:
        if order := self.order():
            raise InputError(
                f"the server is busy with {order.run}; "
                f"wait, or run `hyperderm stop {self.kit.folder}`"
            )

    @contextmanager
    def posting(self, order: Order) -> Iterator[None]:
        """Hand over an order when the block ends. A busy server refuses it before the block."""
        with self._lock("order"):
            self.check_idle()
            yield
            order.write(self._order_file)

    def post(self, order: Order) -> None:
        with self.posting(order):
            pass

    def stop(self) -> Order | None:
        """End the current run, if there is one. It can be resumed."""
        with self._lock("order"):
            if not (order := self.order()):
                return None
            order.model_copy(update={"stop": True}).write(self._order_file)
        self.wait_until_done(order)
        return order

    def wait_until_done(self, order: Order) -> None:
        if not _within(_STOPPING_S, lambda: not (self.is_pending(order) and self.server_runs())):
            raise RunError(f"the server has not let go of {order.run}; restart it")
        if self.is_pending(order):  # No server is left to do so.
            self.conclude()

    def conclude(self) -> None:
        with self._lock("order"):
            self._order_file.unlink(missing_ok=True)

    def is_pending(self, order: Order) -> bool:
        return (current := self.order()) is not None and current.id == order.id

    def _lock(self, name: str) -> FileLock:
        return FileLock(self._folder / f"{name}.lock")


def _read(kind: type[Kept], path: Path) -> Kept | None:
    with suppress(FileNotFoundError):
        return kind.read(path)
    return None


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return holds
