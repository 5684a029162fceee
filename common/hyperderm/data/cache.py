"""Decoded pictures on disk, shared by every command and process of one user.

Each frame has a file of pixels that only grows, and an SQLite index into it. Pixels reach the disk
before the index names them, and the index's write lock covers both. So a crash or a full disk
wastes at most one batch of space, and pixels that a running process has mapped never change.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from math import prod
from pathlib import Path
from typing import NamedTuple

import platformdirs

from hyperderm.data.images import Pixels
from hyperderm.data.sample import Frame
from hyperderm.errors import RunError

VERSION = 2
"""Goes up when the same file would decode to other pixels, or the index changes shape."""

_LOCK_WAIT_S = 300
_TABLES = """
CREATE TABLE IF NOT EXISTS pictures (slot INTEGER PRIMARY KEY, digest TEXT UNIQUE, look TEXT);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT) WITHOUT ROWID;
"""


class Content(NamedTuple):
    digest: str
    """A hash of the file's bytes."""
    look: str
    """A hash of its pixels, which copies share even if their metadata differs."""


class Decoded(NamedTuple):
    path: Path
    stamp: str
    content: Content
    pixels: Pixels
    thumbnail: Pixels


def cache_folder() -> Path:
    chosen = os.environ.get("HYPERDERM_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("hyperderm")


def stamp_of(status: os.stat_result) -> str:
    """Changes when the file does, even if its size and modification time are put back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Cache:
    """The pictures of one frame. Get one from `open_cache`."""

    def __init__(self, index: sqlite3.Connection, pixel_file: Path, frame: Frame) -> None:
        self._index = index
        self.pixel_file = pixel_file
        self._picture_bytes = prod(frame.shape)

    def content_of(self, path: Path, stamp: str) -> Content | None:
        """What the file held when it was decoded, if it has not changed since."""
        query = (
            "SELECT digest, look FROM files JOIN pictures USING (digest) WHERE path=? AND stamp=?"
        )
        found = self._index.execute(query, (os.fsencode(path), stamp)).fetchone()
        return Content(*found) if found else None

    def slot_of(self, digest: str) -> int | None:
        query = "SELECT slot FROM pictures WHERE digest=?"
        found = self._index.execute(query, (digest,)).fetchone()
        return found[0] if found else None

    def add(self, batch: Sequence[Decoded]) -> None:
        with self.transaction("IMMEDIATE"), self.pixel_file.open("r+b") as file:
            slot = self._slots_on_disk()
            file.seek(slot * self._picture_bytes)
            for path, stamp, content, pixels, _ in batch:
                row = (os.fsencode(path), stamp, content.digest)
                self._index.execute("REPLACE INTO files VALUES (?, ?, ?)", row)
                if self.slot_of(content.digest) is None:
                    self._index.execute("INSERT INTO pictures VALUES (?, ?, ?)", (slot, *content))
                    file.write(pixels.data)
                    slot += 1
            file.flush()
            os.fsync(file.fileno())

    def forget_lost_pixels(self) -> None:
        """Drop the pictures beyond the end of the pixel file, as after a cleaner removed it."""
        if self._slots_used() > self._slots_on_disk():
            with self.transaction("IMMEDIATE"):
                self._index.execute("DELETE FROM pictures WHERE slot>=?", (self._slots_on_disk(),))

    @contextmanager
    def transaction(self, kind: str = "DEFERRED") -> Iterator[None]:
        """One lock for many statements. `IMMEDIATE` keeps other writers out."""
        with self._index:
            self._index.execute(f"BEGIN {kind}")
            yield

    def _slots_used(self) -> int:
        query = "SELECT coalesce(max(slot) + 1, 0) FROM pictures"
        return int(self._index.execute(query).fetchone()[0])

    def _slots_on_disk(self) -> int:
        return self.pixel_file.stat().st_size // self._picture_bytes


@contextmanager
def open_cache(frame: Frame) -> Iterator[Cache]:
    folder = cache_folder() / f"pictures-v{VERSION}-{frame.height}x{frame.width}-{frame.fit}"
    with open_database(folder / "index.sqlite", _TABLES) as index:
        cache = Cache(index, _private_file(folder / "pixels.u8"), frame)
        cache.forget_lost_pixels()
        yield cache


@contextmanager
def open_database(file: Path, tables: str) -> Iterator[sqlite3.Connection]:
    """A database in a folder of the cache. While it is open, the disk's faults name that folder."""
    try:
        with closing(sqlite3.connect(_private_file(file), timeout=_LOCK_WAIT_S)) as database:
            database.executescript(tables)
            yield database
    except (OSError, sqlite3.Error) as error:
        raise RunError(
            f"Cannot use the image cache {file.parent}: "
            f"{getattr(error, 'strerror', None) or error}. "
            "Free some space, delete that folder, or set HYPERDERM_CACHE to another."
        ) from error


def _private_file(file: Path) -> Path:
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    if not file.exists():
        file.touch(mode=0o600)
    return file
