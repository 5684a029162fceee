"""Messages and progress, as log records: the library never prints."""

import logging
from typing import NamedTuple

log = logging.getLogger("hyperderm")


class Progress(NamedTuple):
    stage: str
    done: int
    total: int


def advance(stage: str, done: int, total: int) -> None:
    """Say how far a stage has come. The command line draws this as a bar with the time left."""
    log.debug("%s %d/%d", stage, done, total, extra={"progress": Progress(stage, done, total)})
