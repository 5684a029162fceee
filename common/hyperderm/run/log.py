"""A run's messages and progress in its folder, so that another process can show them."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hyperderm.errors import InputError, RunError
from hyperderm.progress import Progress, advance, log
from hyperderm.run.folder import RunFolder


class _Recorder(logging.Handler):
    def __init__(self, run: RunFolder) -> None:
        super().__init__()
        self._path = run.log

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        self.write(level=record.levelno, message=record.getMessage(), progress=progress)

    def write(self, **entry: object) -> None:
        # A full disk is reported by the checkpoint, which matters more than the log.
        with suppress(OSError), self._path.open("a") as file:
            print(json.dumps({"unix_time": time.time(), **entry}), file=file)


@contextmanager
def recording(run: RunFolder) -> Iterator[None]:
    """Copy the log to the run's folder, with the failure that ends the block, if any."""
    recorder, level = _Recorder(run), log.level
    log.addHandler(recorder)
    log.setLevel(logging.DEBUG)
    try:
        yield
    except Exception as error:
        recorder.write(failure=str(error) or repr(error), input=isinstance(error, InputError))
        raise
    finally:
        log.removeHandler(recorder)
        log.setLevel(level)


def log_position(run: RunFolder) -> int:
    """Where to relay from, to skip what earlier attempts logged."""
    return run.log.stat().st_size if run.log.exists() else 0


def relay(run: RunFolder, is_running: Callable[[], bool], position: int = 0) -> None:
    """Repeat what a server in another process logs, until it ends. Raise its failure, if any."""
    failure = None
    while True:
        was_running = not run.is_finished() and is_running()
        for line in _new_lines(run, position):
            position += len(line) + 1
            with suppress(json.JSONDecodeError):  # a killed server may have left half a line
                failure = _repeat(line)  # a real federation may try again after one
        if not was_running:
            break
        time.sleep(0.2)
    if not run.is_finished():
        cure = f"go on with: hyperderm resume {run.path}"
        raise failure or RunError(f"the server ended early; {cure}")


def _new_lines(run: RunFolder, position: int) -> list[bytes]:
    if not run.log.exists():
        return []
    with run.log.open("rb") as file:
        file.seek(position)
        return file.read().split(b"\n")[:-1]


def _repeat(line: bytes) -> Exception | None:
    """Log an entry again, or return the failure that it records."""
    entry = json.loads(line)
    if "failure" in entry:
        return (InputError if entry["input"] else RunError)(entry["failure"])
    if entry["progress"]:
        advance(*Progress(*entry["progress"]))
    else:
        log.log(entry["level"], "%s", entry["message"])
    return None
