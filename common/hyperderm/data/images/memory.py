"""One allowance of memory for decoding, shared by all the threads of a process."""

import mmap
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from hyperderm.errors import UnreadableImage
from hyperderm.system.allocator import drop_library_pages, release_memory

Outcome = TypeVar("Outcome")

MAX_PIXELS = 200_000_000
TOO_MANY_PIXELS = f"larger than {MAX_PIXELS // 10**6} megapixels"
ALLOWANCE = 480_000_000
"""Bytes. With PyTorch and a model beside it, a command stays under 1 GB."""

_SHARED = 360_000_000  # by pictures that decode side by side; a larger one waits to be alone
_SMALL = 16_000_000
_LARGE_AT_ONCE = 4
_making_queue = threading.Lock()


def require_few_enough(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage(TOO_MANY_PIXELS)


def within_allowance(need: int, work: Callable[[], Outcome]) -> Outcome:
    """Do `work`, which takes about `need` bytes, once that many are free."""
    if need > ALLOWANCE:
        raise UnreadableImage(
            f"too large to decode in {ALLOWANCE // 10**6} MB; save it smaller, or as a plain JPEG"
        )
    if need < _SMALL:
        return work()
    with _making_queue:
        queue = _queue_of(os.getpid())
    return queue.run(need, work)


class _Queue:
    """Large pictures have threads of their own, as each thread keeps some of what it frees."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_LARGE_AT_ONCE)
        self._in_use = 0
        release_memory()
        drop_library_pages()
        self._turn, self._freed = threading.Lock(), threading.Condition()

    def run(self, need: int, work: Callable[[], Outcome]) -> Outcome:
        with self._turn, self._freed:  # in turn, or smaller pictures would overtake for ever
            self._freed.wait_for(lambda: not self._in_use or self._in_use + need <= _SHARED)
            self._in_use += need
        try:
            if need > _SHARED:
                drop_library_pages()
            # Some decoders abort or blame the file when they get no memory, so ask first.
            mmap.mmap(-1, need).close()
            return self._pool.submit(work).result()
        finally:
            release_memory()
            with self._freed:
                self._in_use -= need
                self._freed.notify()


@cache
def _queue_of(process: int) -> _Queue:
    """A forked process has none of its parent's threads."""
    return _Queue()
