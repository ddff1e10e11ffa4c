"""The last known version of each stored data set, so that a run can notice a change with no database."""

import hashlib
from pathlib import Path

from pathrec._atomic import replacing
from pathrec._folders import home

DROPPED = "dropped"


def _file(dataset: str) -> Path:
    return home() / "versions" / hashlib.sha256(dataset.encode()).hexdigest()[:32]


def noted_version(dataset: str) -> str | None:
    file = _file(dataset)
    return file.read_text() if file.exists() else None


def note_version(dataset: str, version: str) -> None:
    if noted_version(dataset) != version:
        _file(dataset).parent.mkdir(parents=True, exist_ok=True)
        with replacing(_file(dataset)) as draft:
            draft.write_text(version)
