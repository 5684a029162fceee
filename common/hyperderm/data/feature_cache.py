"""What a frozen backbone made of each picture, kept beside the pictures and as privately."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from hyperderm.data.cache import cache_folder, open_database

_TABLES = "CREATE TABLE IF NOT EXISTS features (name TEXT PRIMARY KEY, row BLOB);"

Rows = dict[str, NDArray[np.float32]]


class FeatureCache:
    """Rows by the digest of a file, with the name of its blemish if it was given one."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, names: Sequence[str]) -> Rows:
        query = f"SELECT name, row FROM features WHERE name IN ({','.join('?' * len(names))})"
        found = self._database.execute(query, names)
        return {name: np.frombuffer(row, np.float32) for name, row in found}

    def add(self, rows: Mapping[str, NDArray[np.float32]]) -> None:
        with self._database:
            packed = ((name, row.tobytes()) for name, row in rows.items())
            self._database.executemany("REPLACE INTO features VALUES (?, ?)", packed)


@contextmanager
def open_feature_cache(key: str) -> Iterator[FeatureCache]:
    """`key` stands for all that the features depend on, besides the file."""
    with open_database(cache_folder() / f"features-{key}" / "rows.sqlite", _TABLES) as database:
        yield FeatureCache(database)
