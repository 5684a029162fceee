"""A long-lived process that runs the ClientApp for whichever site has a message.

The pools of `concurrent.futures` and loky cannot end one task at its deadline, and one crash fails
all their tasks. No pool lets a process keep a broadcast's weights for the next site.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, Error, Message

from hyperderm import plugins
from hyperderm.progress import Progress, log
from hyperderm.run.folder import RunFolder
from hyperderm.wire.faults import Fault
from hyperderm_simulation.engines.local import forking
from hyperderm_simulation.runtime import client_app, context_for

_HUNG_UP = (EOFError, OSError, pickle.UnpicklingError)


class SiteProcess:
    """The parent's handle. A process that dies or overruns the deadline is replaced."""

    _starting = threading.Lock()
    _process: BaseProcess
    _held: object
    """The arrays that the process was last sent. The messages of a broadcast share theirs."""

    def __init__(self, run_path: Path, packed_plugins: bytes) -> None:
        self._run_path, self._plugins = run_path, packed_plugins
        self._stopped = False
        self._start()

    def answer(
        self, message: Message, deadline_s: float, on_progress: Callable[[Progress], None]
    ) -> Message:
        if not self._process.is_alive():
            self._start()
        overrun = threading.Timer(deadline_s, self._process.kill)
        overrun.daemon = True
        overrun.start()
        try:
            arrays = message.content.pop("arrays")
            _send(self._socket, (message, None if arrays is self._held else arrays))
            self._held = arrays
            while isinstance(reply := _receive(self._socket), Progress):
                on_progress(reply)
                _send(self._socket, None)
        except _HUNG_UP:
            self.wait()
            overrun.join(0.1)
            fault = Fault.CRASHED if overrun.is_alive() else Fault.LATE
            return Message(Error(fault.value), reply_to=message)
        finally:
            overrun.cancel()
        assert isinstance(reply, Message)
        return reply

    def stop(self) -> None:
        with self._starting:
            self._stopped = True
            self._process.kill()

    def wait(self) -> None:
        self._process.join()
        self._socket.close()

    def _start(self) -> None:
        with self._starting:
            if not self._stopped:
                self._socket, theirs = socket.socketpair()
                self._socket.settimeout(None)  # whatever default the caller's program has set
                self._held = None
                self._process = forking.start(
                    _serve, theirs, self._run_path, self._plugins, dict(os.environ)
                )
                theirs.close()


class _SitesLog(logging.FileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # on a full disk, the server should still hear why a site failed
            super().emit(record)


class _ProgressToParent(logging.Handler):
    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        if progress := getattr(record, "progress", None):
            _send(self._connection, progress)
            _receive(self._connection)  # so that the ends still take turns


def _serve(
    connection: socket.socket, run_path: Path, packed_plugins: bytes, environment: dict[str, str]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(environment)  # the forking process may be older than the parent's values
    errors = _SitesLog(RunFolder(run_path).sites_log, delay=True)
    errors.setLevel(logging.WARNING)
    log.addHandler(errors)
    log.addHandler(_ProgressToParent(connection))
    log.setLevel(logging.DEBUG)
    plugins.unpack(packed_plugins)
    connection.settimeout(None)
    context, held = context_for(run_path), ArrayRecord()
    with suppress(*_HUNG_UP):
        while True:
            message, arrays = _receive(connection)
            message.content["arrays"] = held = held if arrays is None else arrays
            _send(connection, client_app(message, context))


def _send(connection: socket.socket, value: object) -> None:
    """Streamed: multiprocessing's own pipes copy a large message several times over."""
    with connection.makefile("wb") as stream:
        pickle.dump(value, stream)


def _receive(connection: socket.socket) -> Any:
    with connection.makefile("rb") as stream:  # the ends take turns, so this cannot read too far
        return pickle.load(stream)


def _end_with_parent() -> None:
    """Even a parent killed with SIGKILL closes its end of the pipe that this waits on."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
