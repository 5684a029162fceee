"""How the coordinator's commands and the running server talk: files inside the server's kit.

Only the kit's owner can reach them, no port is involved, and a submitted run is still there
when the server or the whole machine has restarted.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import Field

from hyperderm.deployment.kit import Record
from hyperderm.errors import InputError
from hyperderm_server.deployment.kit import ServerKit

Kept = TypeVar("Kept", bound=Record)


class Job(Record, frozen=True):
    """A run that the server is to take to its end."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    run: Path
    wait_s: float
    """How long to wait for sites that are offline."""
    stop: bool = False


class Outcome(Record, frozen=True):
    kind: Literal["finished", "failed", "refused"]
    message: str = ""


class Presence(Record, frozen=True):
    online: tuple[str, ...] = ()


class Control:
    def __init__(self, kit: ServerKit) -> None:
        self._kit = kit
        self._folder = kit.folder / "control"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._job_file = self._folder / "job.json"
        self._presence_file = self._folder / "online.json"

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Be this kit's one server. The operating system frees the lock if the process dies."""
        try:
            held = self._lock("server").acquire(timeout=1)
        except Timeout:
            raise InputError(f"a server already runs with {self._kit.folder}") from None
        with held:
            self.announce(Presence())
            yield

    def server_runs(self) -> bool:
        # Without the outer lock, two commands that ask at once would take each other for it.
        with self._lock("probe"), suppress(Timeout), self._lock("server").acquire(timeout=0):
            return False
        return True

    def announce(self, presence: Presence) -> None:
        presence.write(self._presence_file)

    def online(self) -> tuple[str, ...]:
        return (_read(Presence, self._presence_file) or Presence()).online

    def job(self) -> Job | None:
        return _read(Job, self._job_file)

    def check_idle(self) -> None:
        if job := self.job():
            raise InputError(
                f"the server is busy with {job.run}; "
                f"wait, or run `hyperderm stop {self._kit.folder}`"
            )

    def post(self, job: Job) -> None:
        with self._lock("job"):
            self.check_idle()
            job.write(self._job_file)

    def ask_to_stop(self) -> Job | None:
        with self._lock("job"):
            if job := self.job():
                job.model_copy(update={"stop": True}).write(self._job_file)
            return job

    def conclude(self, job: Job, outcome: Outcome) -> None:
        with self._lock("job"):
            try:
                outcome.write(self._outcome_file(job))
            finally:  # Even on a full disk, or the server would start the job over and over.
                self._job_file.unlink(missing_ok=True)

    def is_pending(self, job: Job) -> bool:
        return (current := self.job()) is not None and current.id == job.id

    def outcome(self, job: Job) -> Outcome:
        unrecorded = Outcome(kind="failed", message="the run ended; the server's log says why")
        return _read(Outcome, self._outcome_file(job)) or unrecorded

    def _outcome_file(self, job: Job) -> Path:
        return self._folder / f"outcome-{job.id}.json"

    def _lock(self, name: str) -> FileLock:
        return FileLock(self._folder / f"{name}.lock")


def _read(kind: type[Kept], path: Path) -> Kept | None:
    with suppress(FileNotFoundError):
        return kind.read(path)
    return None
