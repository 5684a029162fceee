"""A real site's baseline: the run's recipe on that site's images alone, as `train` would run it."""

import atexit
import subprocess
import sys
import threading
from pathlib import Path


def train_in_background(folder: Path, *, outlive: bool = False) -> None:
    """`folder` is the site's for a finished run.

    In a process of its own it can take hours, or crash, and the site still answers the server.
    It must `outlive` a caller that is started anew for each message.
    """
    with (folder / "alone.log").open("a") as output:
        command = [sys.executable, "-P", "-m", __name__, str(folder)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    threading.Thread(target=process.wait, daemon=True).start()
    if not outlive:
        atexit.register(process.terminate)
