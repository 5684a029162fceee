"""Watching real processes."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from support import command


def wait_until(condition, seconds=240):
    give_up = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.01)
    return outcome


def rounds_in(run):
    file = run / "rounds.jsonl"
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


@contextmanager
def running(*arguments, before=()):
    """The real command, as the leader of a process group, like one in a terminal."""
    process = psutil.Popen(
        [*before, *command(*arguments)], stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def all_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def unshared(*options, setup):
    """A prefix that runs a command in namespaces of its own, after `setup` has run in them."""
    prefix = ["unshare", *options, "sh", "-c", f'{setup} && exec "$@"', "_"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs Linux namespaces, so root, and iproute2")
    return prefix


def loopback_only():
    return unshared("--net", setup="ip link set lo up")
