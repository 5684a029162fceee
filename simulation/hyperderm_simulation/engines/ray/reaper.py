"""Run a command, then end every process that it started, daemons included.

It also does so as soon as its own input closes, which is how it learns that its parent has gone.
"""

import ctypes
import select
import subprocess
import sys
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Descendants whose parent has ended stay this process's."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def main(command: list[str]) -> None:
    adopt_orphans()
    reaper, seen = psutil.Process(), set[psutil.Process]()
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    while child.poll() is None and not select.select([sys.stdin], [], [], 0.5)[0]:
        seen.update(reaper.children(recursive=True))
    while living := seen.union(reaper.children(recursive=True)):
        for process in living:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        seen.clear()
        psutil.wait_procs(living, timeout=1)


if __name__ == "__main__":
    main(sys.argv[1:])
