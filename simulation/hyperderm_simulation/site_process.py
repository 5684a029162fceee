"""A long-lived process that runs the ClientApp for whichever site has a message."""

import logging
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from flwr.app import Error, Message

from hyperderm.progress import log
from hyperderm.wire.faults import Fault
from hyperderm_server.run_folder import RunFolder
from hyperderm_simulation import forking
from hyperderm_simulation.apps import client_app, context_for


class SiteProcess:
    """The parent's handle. A process that dies or overruns the deadline is replaced."""

    _starting = threading.Lock()

    def __init__(self, run_path: Path) -> None:
        self._run_path = run_path
        self._stopped = False
        self._start()

    def answer(self, message: Message, deadline_s: float) -> Message:
        if not self._process.is_alive():
            self._start()
        overrun = threading.Timer(deadline_s, self._process.kill)
        overrun.daemon = True
        overrun.start()
        try:
            self._connection.send(message)
            reply: Message = self._connection.recv()
        except (EOFError, OSError):
            self._process.join()
            overrun.join(0.1)
            fault = Fault.CRASHED if overrun.is_alive() else Fault.LATE
            return Message(Error(fault.value), reply_to=message)
        finally:
            overrun.cancel()
        return reply

    def stop(self) -> None:
        with self._starting:
            self._stopped = True
            self._process.kill()

    def wait(self) -> None:
        self._process.join()

    def _start(self) -> None:
        with self._starting:
            if not self._stopped:
                self._connection, theirs = multiprocessing.Pipe()
                self._process = forking.start(_serve, theirs, self._run_path, dict(os.environ))
                theirs.close()


def _serve(connection: Connection, run_path: Path, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(environment)  # the forking process may be older than the parent's values
    log.addHandler(logging.FileHandler(RunFolder(run_path).sites_log, delay=True))
    context = context_for(run_path)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(client_app(connection.recv(), context))


def _end_with_parent() -> None:
    """Even a parent killed with SIGKILL closes its end of the pipe that this waits on."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
