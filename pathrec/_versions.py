"""The last known version of each stored data set, so that a run can notice a change with no database."""

import hashlib
from pathlib import Path

from pathrec._files import home, replacing

DROPPED = "dropped"


def _file(server: str | None, dataset: str) -> Path:
    """`server` is None for runs that do not name theirs."""
    key = dataset if server is None else f"{server}:{dataset}"
    return home() / "versions" / hashlib.sha256(key.encode()).hexdigest()[:32]


def noted_version(server: str | None, dataset: str) -> str | None:
    file = _file(server, dataset)
    return file.read_text() if file.exists() else None


def note_version(server: str | None, dataset: str, version: str) -> None:
    if noted_version(server, dataset) != version:
        file = _file(server, dataset)
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write_text(version)
