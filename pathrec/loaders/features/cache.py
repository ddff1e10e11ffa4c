"""Encoded vectors by the hash of their content, so that an interrupted or repeated load encodes only the rest."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Self

import numpy as np

from pathrec import _files
from pathrec._types import Array

FORMAT = 1


class VectorCache:
    """One file for each encoder. A damaged file or a full disk only costs time."""

    def __init__(self, encoder: str) -> None:
        self._file = _files.downloads() / "encoded" / f"{FORMAT}-{encoder}.sqlite"

    def __enter__(self) -> Self:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._file, timeout=30)
        except (OSError, sqlite3.Error):
            self._database = sqlite3.connect(":memory:")
        with suppress(sqlite3.Error):
            self._database.execute("CREATE TABLE IF NOT EXISTS vectors (content BLOB PRIMARY KEY, vector BLOB)")
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def read(self, keys: Iterable[bytes]) -> dict[bytes, Array]:
        found = {}
        with suppress(sqlite3.Error):
            for key in keys:
                for (vector,) in self._database.execute("SELECT vector FROM vectors WHERE content = ?", (key,)):
                    found[key] = np.frombuffer(vector, "<f4")
        return found

    def write(self, vectors: Mapping[bytes, Array]) -> None:
        rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
        with suppress(sqlite3.Error), self._database:
            self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
