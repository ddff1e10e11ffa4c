"""A log of forgotten nodes, for those who hold a run in memory: a training, or an open `Run`.

Each takes a `mark` before it reads its data, and later erases what was forgotten `since`. No id is kept, only a
salted hash.
"""

import json
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pathrec._files import home, replacing
from pathrec.graph_schema.nodes import salted_hash


class Tombstone(NamedTuple):
    dataset: str
    server: str | None
    type: str
    salt: str
    digest: str

    @classmethod
    def of(cls, dataset: str, server: str | None, node_type: str, id: str) -> "Tombstone":
        salt = secrets.token_hex(16)
        return cls(dataset, server, node_type, salt, salted_hash(salt, id))

    def find(self, ids: Iterable[str]) -> str | None:
        return next((id for id in ids if salted_hash(self.salt, id) == self.digest), None)


def same_server(one: str | None, other: str | None) -> bool:
    """Runs of files, and those of release 0.1, name no server, and go by the data set's name alone."""
    return one is None or other is None or one == other


def _log() -> Path:
    return home() / "runs" / ".tombstones"


def mark() -> int:
    try:
        return _log().stat().st_size
    except OSError:  # no log yet, or a run from elsewhere that is opened with no usable home
        return 0


def since(start: int, dataset: str, server: str | None) -> list[Tombstone]:
    if (end := mark()) in (0, start):
        return []
    # A shorter log is a new one.
    found = [Tombstone(*json.loads(line)) for line in _log().read_bytes()[start if start < end else 0 :].splitlines()]
    return [one for one in found if one.dataset == dataset and same_server(one.server, server)]


def add(tombstone: Tombstone) -> None:
    """Call while `changing_runs`."""
    earlier = _log().read_bytes() if mark() else b""
    with replacing(_log()) as draft:
        draft.write_bytes(earlier + json.dumps(tombstone).encode() + b"\n")
