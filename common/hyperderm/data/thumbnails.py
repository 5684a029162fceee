"""A small grey picture of every file that was ever decoded, whatever the frame, to find twins."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from hyperderm.data.cache import VERSION, Decoded, cache_folder, open_database
from hyperderm.data.images import Pixels
from hyperderm.data.sample import Frame

SIDE = 96
THUMBNAIL = Frame(SIDE, SIDE, "stretch")

_TABLE = "CREATE TABLE IF NOT EXISTS thumbnails (digest TEXT PRIMARY KEY, pixels BLOB)"


def thumbnail_folder() -> Path:
    return cache_folder() / f"thumbnails-v{VERSION}"


def in_grey(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).convert("L"))


class Thumbnails:
    """By the digests of their files. Get them from `open_thumbnails`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def known(self, digests: Iterable[str]) -> set[str]:
        query = "SELECT digest FROM thumbnails WHERE digest IN (SELECT value FROM json_each(?))"
        return {digest for (digest,) in self._database.execute(query, [json.dumps(list(digests))])}

    def add(self, batch: Sequence[Decoded]) -> None:
        rows = [(item.content.digest, item.thumbnail.tobytes()) for item in batch]
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO thumbnails VALUES (?, ?)", rows)

    def take(self, digests: Iterable[str]) -> Pixels:
        """N x SIDE x SIDE."""
        query = "SELECT pixels FROM thumbnails WHERE digest=?"
        found = b"".join(self._database.execute(query, [each]).fetchone()[0] for each in digests)
        return np.frombuffer(found, np.uint8).reshape(-1, SIDE, SIDE)


@contextmanager
def open_thumbnails() -> Iterator[Thumbnails]:
    with open_database(thumbnail_folder() / "grey.sqlite", _TABLE) as database:
        yield Thumbnails(database)
