"""A run on disk: all that it needs to answer with no database."""

import json
import logging
import shutil
import tomllib
import uuid
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array, Sparse
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.nodes import Nodes
from pathrec.jobs.formats import check_format, read_state, write_state
from pathrec.jobs.job import Job
from pathrec.jobs.run_places import RECORD, clear_work, present, saving, swap_in, work_folder

log = logging.getLogger(__name__)

FORMAT = 1
_NODES, _JOB = "nodes.json", "job.toml"
_DATA = _NODES, "model.npz", "data.npz", "tested.npz"


@dataclass(frozen=True, eq=False)
class Contents:
    record: dict[str, Any]
    users: Nodes
    items: Nodes
    properties: pd.DataFrame  # of the items
    # The test rows' ids that the data set lacks: their rows follow the last user's and the last item's.
    strangers: dict[str, list[str]]
    seen: Sparse  # every interaction that the data set held
    values: dict[str, Array]  # "rating" and "time" of each entry of `seen`, where the data has them
    model: dict[str, Any]  # the scorer's state
    # The test rows and their detailed results; and the training pairs, candidates and baselines, to test again.
    test: dict[str, Any]
    # Of a refitted run: the fit that was tested, as `Fitted.state`. It is read only on request.
    tested: dict[str, Any] | None = None

    @property
    def one_type(self) -> bool:
        """Whether users and items are the same nodes, as among friends."""
        return self.users.type == self.items.type


def _nodes_json(nodes: Nodes) -> dict[str, Any]:
    named = (nodes.names != nodes.ids).any()
    return {"type": nodes.type, "ids": nodes.ids.tolist(), "names": nodes.names.tolist() if named else None}


def _nodes(stored: dict[str, Any]) -> Nodes:
    ids: Array = np.array(stored["ids"], object)
    return Nodes(stored["type"], ids, np.array(stored["names"], object) if stored["names"] else ids)


def save_run(folder: Path, run: Contents) -> None:
    """Call while `changing_runs`."""
    draft = work_folder(folder) / f"new-{run.record['id']}"
    with saving(folder):
        draft.mkdir(mode=0o700)
        _write(draft, run)
        (draft / _JOB).write_text(Job(**run.record["job"]).to_toml(), "utf-8")
        if present(folder):
            log.info("Replacing the earlier run %r.", folder.name)
        swap_in(draft, folder)


def rewrite_run(folder: Path, run: Contents) -> None:
    """Replace a run's data in one step, and keep its other files. Call while `changing_runs`."""
    work, run = work_folder(folder), replace(run, record=run.record | {"id": uuid.uuid4().hex})
    others = [entry.name for entry in work.glob("*")]
    with saving(folder):
        try:
            shutil.copytree(folder, work / "new", ignore=shutil.ignore_patterns(RECORD, *_DATA))
            _write(work / "new", run)
            swap_in(work / "new", folder)
        finally:
            clear_work(folder, keep=others)


def _write(folder: Path, run: Contents) -> None:
    properties = {
        name: {"type": str(column.dtype), "values": column.astype(object).where(column.notna(), None).tolist()}
        for name, column in run.properties.items()
    }
    nodes = {"users": _nodes_json(run.users), "items": _nodes_json(run.items), "strangers": run.strangers}
    (folder / _NODES).write_text(json.dumps({**nodes, "properties": properties}))
    write_state(folder / "model.npz", run.model)
    write_state(folder / "data.npz", {"seen": run.seen, "values": run.values, "test": run.test})
    if run.tested is not None:
        write_state(folder / "tested.npz", run.tested)
    (folder / RECORD).write_text(json.dumps(run.record, indent=1))


def new_record(**entries: Any) -> dict[str, Any]:
    """The record as it will be read back. Its id tells a reader that the folder was replaced between two files."""
    return json.loads(json.dumps({"format": FORMAT, "id": uuid.uuid4().hex, **entries}, default=np.generic.item))


DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


class DamagedRun(InputError):
    """Its files cannot be read."""


def _damaged(folder: Path, error: Exception) -> DamagedRun:
    return DamagedRun(f"The run in {folder} is damaged ({type(error).__name__}: {error}). Train it again.")


def read_record(folder: Path) -> dict[str, Any]:
    while place := present(folder):
        try:
            record = json.loads((place / RECORD).read_text())
            found = record["format"]
        except FileNotFoundError:
            continue
        except DAMAGE as error:
            raise _damaged(folder, error) from error
        check_format(found, FORMAT, f"The run in {folder}")
        return record
    raise NotFoundError(f"The run in {folder} has been removed.")


def read_run(folder: Path, with_model: bool = True, with_tested: bool = False) -> Contents:
    failed = None
    while True:
        record = read_record(folder)
        try:
            run = _read(present(folder) or folder, record, with_model, with_tested)
        except DAMAGE as error:
            # Files move while a run is replaced. Only the same run failing twice is damage.
            if record == failed:
                raise _damaged(folder, error) from error
            failed = record
            continue
        if read_record(folder)["id"] == record["id"]:
            return run


def _read(folder: Path, record: dict[str, Any], with_model: bool, with_tested: bool) -> Contents:
    nodes = json.loads((folder / _NODES).read_text())
    users, items = _nodes(nodes["users"]), _nodes(nodes["items"])
    columns = {name: pd.array(kept["values"], dtype=kept["type"]) for name, kept in nodes["properties"].items()}
    properties = pd.DataFrame(columns, index=range(len(items)))
    model, data = read_state(folder / "model.npz") if with_model else {}, read_state(folder / "data.npz")
    if data["seen"].shape != (len(users), len(items)):
        raise ValueError("its files are from different runs")
    tested = read_state(folder / "tested.npz") if with_tested and (folder / "tested.npz").exists() else None
    return Contents(record, users, items, properties, nodes["strangers"], model=model, tested=tested, **data)


def origin(place: Path) -> tuple[str, str | None]:
    """A run's data set and server. Beside a damaged record, its job file still tells the first."""
    try:
        record = json.loads((place / RECORD).read_text())
        return record["dataset"], record["data"].get("server")
    except DAMAGE as error:
        with suppress(*DAMAGE):
            return tomllib.loads((place / _JOB).read_text("utf-8"))["dataset"], None
        raise _damaged(place, error) from error


def read_names(place: Path) -> list[tuple[str, dict[str, str]]]:
    """For a run's users, and then its items: their type, and the name of each id."""
    stored = json.loads((place / _NODES).read_text())
    ends = [(_nodes(stored[end]), stored["strangers"][end]) for end in ("users", "items")]
    return [(nodes.type, dict(zip([*nodes.ids, *more], [*nodes.names, *more], strict=True))) for nodes, more in ends]


def data_files(folder: Path) -> list[Path]:
    """Those that tell of single nodes."""
    return [folder / name for name in _DATA if (folder / name).exists()]
