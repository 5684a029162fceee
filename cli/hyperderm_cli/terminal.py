"""The library's messages and progress, on standard error."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TextIO

from rich import box
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from hyperderm.progress import Progress, log

# Names from the user's files are text, never markup.
stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

_QUIET_S = 10  # between lines of progress, when standard error is a file or a pipe


class _Lossy:
    """A stream that drops what cannot be written."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def outlive_the_log() -> None:
    """A full disk or a closed pipe behind standard error must not end a site, a server or a run."""
    if sys.stderr:
        sys.stderr = _Lossy(sys.stderr)


class _Display(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(console=stderr, transient=True, redirect_stdout=False)
        self._first = self._last = Progress("", 0, 0)
        self._began = self._printed = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if progress := getattr(record, "progress", None):
            self._advance(progress)
        elif record.levelno >= logging.INFO:
            style = "yellow" if record.levelno >= logging.WARNING else None
            stderr.print(self.format(record), style=style)

    def clear(self) -> None:
        self._live.stop()

    def _advance(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.stage != self._last.stage or progress.done < self._last.done:
            self._first, self._began, self._printed = progress, now, now
        self._last, count = progress, f"{progress.done:,}/{progress.total:,}"
        if gained := progress.done - self._first.done:
            seconds = (now - self._began) / gained * (progress.total - progress.done)
            count += f", {timedelta(seconds=round(seconds))} left"

        if progress.done >= progress.total:
            self.clear()
        elif stderr.is_terminal:
            row = Table.grid(padding=(0, 1))
            bar = ProgressBar(progress.total, progress.done, width=30)
            detail = (bar, Text(count)) if progress.total > 1 else ()
            row.add_row(Spinner("dots"), Text(progress.stage), *detail)
            self._live.update(row)
            self._live.start()
        elif now - self._printed > _QUIET_S:
            stderr.print(f"{progress.stage}: {count}")
            self._printed = now


_display = _Display()


@contextmanager
def showing_progress() -> Iterator[None]:
    log.addHandler(_display)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        _display.clear()
        log.removeHandler(_display)


def figures_table(title: str, headings: Iterable[str], subject: str = "") -> Table:
    """Names, which may wrap, under `subject`; then figures, which never do."""
    table = Table(
        title=Text(title), box=box.SIMPLE_HEAD, title_justify="left", collapse_padding=True
    )
    table.add_column(subject, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def show(*renderables: object) -> None:
    """Print a command's result on standard output, with any progress bar out of the way."""
    _display.clear()
    stdout.print(*renderables)
