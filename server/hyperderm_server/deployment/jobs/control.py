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

from hyperderm.deployment.kit import JsonFile
from hyperderm.errors import InputError, RunError
from hyperderm_server.deployment.provisioning.kit import ServerKit

# A server takes its lock within a second or two of being started.
_STARTING_S = 10
# The server looks for a stop whenever it talks to the sites, but not during a warm start.
_STOPPING_S = 120

Stored = TypeVar("Stored", bound=JsonFile)


class Submission(JsonFile, frozen=True):
    """A run that the server is to take to its end."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    run: Path
    wait_s: float
    """How long to wait for sites that are offline."""
    stop: bool = False


class OnlineSites(JsonFile, frozen=True):
    online: tuple[str, ...] = ()


class Control:
    def __init__(self, kit: ServerKit) -> None:
        self.kit = kit
        self._folder = kit.folder / "control"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._submission_file = self._folder / "order.json"
        self._online_file = self._folder / "online.json"

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Be this kit's one server. The operating system frees the lock if the process dies."""
        try:
            held = self._lock("server").acquire(timeout=1)
        except Timeout:
            raise InputError(f"a server already runs with {self.kit.folder}") from None
        with held:
            self.announce(OnlineSites())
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

    def announce(self, sites: OnlineSites) -> None:
        sites.write(self._online_file)

    def online(self) -> tuple[str, ...]:
        return (_read(OnlineSites, self._online_file) or OnlineSites()).online

    def submission(self) -> Submission | None:
        return _read(Submission, self._submission_file)

    def check_idle(self) -> None:
        if submission := self.submission():
            raise InputError(
                f"the server is busy with {submission.run}; "
                f"wait, or run `hyperderm stop {self.kit.folder}`"
            )

    @contextmanager
    def posting(self, submission: Submission) -> Iterator[None]:
        """Hand over a submission when the block ends. A busy server refuses it before the block."""
        with self._lock("order"):
            self.check_idle()
            yield
            submission.write(self._submission_file)

    def post(self, submission: Submission) -> None:
        with self.posting(submission):
            pass

    def stop(self) -> Submission | None:
        """End the current run, if there is one. It can be resumed."""
        with self._lock("order"):
            if not (submission := self.submission()):
                return None
            submission.model_copy(update={"stop": True}).write(self._submission_file)
        self.wait_until_done(submission)
        return submission

    def wait_until_done(self, submission: Submission) -> None:
        if not _within(
            _STOPPING_S, lambda: not (self.is_pending(submission) and self.server_runs())
        ):
            raise RunError(f"the server has not let go of {submission.run}; restart it")
        if self.is_pending(submission):  # No server is left to do so.
            self.conclude()

    def conclude(self) -> None:
        with self._lock("order"):
            self._submission_file.unlink(missing_ok=True)

    def is_pending(self, submission: Submission) -> bool:
        return (current := self.submission()) is not None and current.id == submission.id

    def _lock(self, name: str) -> FileLock:
        return FileLock(self._folder / f"{name}.lock")


def _read(kind: type[Stored], path: Path) -> Stored | None:
    with suppress(FileNotFoundError):
        return kind.read(path)
    return None


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return holds
