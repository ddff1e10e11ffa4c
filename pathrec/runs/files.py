"""Writing and reading the files of a run's folder."""

import json
import logging
import os
import shutil
import tomllib
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError, NotFoundError, check_format
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.nodes import Nodes
from pathrec.runs.erase import other_nodes
from pathrec.runs.record import FORMAT, RunRecord
from pathrec.runs.shaping import Neighbours
from pathrec.runs.storage import (
    RECORD,
    clear_work,
    present,
    read_state,
    saving,
    swap_in,
    work_folder,
    write_state,
)

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

_NODES, _JOB = "nodes.json", "job.toml"
_TRAINED = "trained"  # in a refreshed run's folder: the run as training left it
_DATA = _NODES, "model.npz", "data.npz", "tested.npz"


def _nodes_json(nodes: Nodes) -> dict[str, Any]:
    named = (nodes.names != nodes.ids).any()
    return {"type": nodes.type, "ids": nodes.ids.tolist(), "names": nodes.names.tolist() if named else None}


def _nodes(stored: dict[str, Any]) -> Nodes:
    ids: Array = np.array(stored["ids"], object)
    return Nodes(stored["type"], ids, np.array(stored["names"], object) if stored["names"] else ids)


def save_run(run: "Run") -> None:
    """Call while `changing_runs`."""
    folder = run.folder
    draft = work_folder(folder) / f"new-{run.info.id}"
    with saving(folder):
        draft.mkdir(mode=0o700)
        _write(draft, run)
        (draft / _JOB).write_text(run.info.job.to_toml(), "utf-8")
        if present(folder):
            log.info("Replacing the earlier run %r.", folder.name)
        swap_in(draft, folder)


def rewrite_run(run: "Run") -> None:
    """Replace a run's data in one step, and keep its other files. Call while `changing_runs`."""
    with _replacing(run) as draft:
        if run.trained is not None:
            _write(draft / _TRAINED, run.trained)


def save_refreshed(run: "Run") -> None:
    """As `rewrite_run`, but the files that training left move along unread."""
    with _replacing(run) as draft:
        source = run.folder / _TRAINED if (run.folder / _TRAINED).exists() else run.folder
        (draft / _TRAINED).mkdir(exist_ok=True)
        for name in (name for name in (RECORD, *_DATA) if (source / name).exists()):
            try:
                os.link(source / name, draft / _TRAINED / name)
            except OSError:  # a file system without hard links
                shutil.copyfile(source / name, draft / _TRAINED / name)


@contextmanager
def _replacing(run: "Run") -> Iterator[Path]:
    folder, work = run.folder, work_folder(run.folder)
    # A training under this name keeps its files there. A folder is what a killed save has left.
    others = [entry.name for entry in work.glob("*") if entry.is_file()]
    with saving(folder):
        clear_work(folder, keep=others)
        try:
            shutil.copytree(folder, work / "new", ignore=shutil.ignore_patterns(RECORD, *_DATA))
            _write(work / "new", replace(run, info=replace(run.info, id=uuid.uuid4().hex)))
            yield work / "new"
            swap_in(work / "new", folder)
        finally:
            clear_work(folder, keep=others)


def _write(folder: Path, run: "Run") -> None:
    properties = {
        name: {"type": str(column.dtype), "values": column.astype(object).where(column.notna(), None).tolist()}
        for name, column in run.properties.items()
    }
    nodes = {"users": _nodes_json(run.users), "items": _nodes_json(run.items), "strangers": run.unknown_ids}
    others = other_nodes(run)
    nodes["neighbours"] = {name: others.index(one.nodes) for name, one in run.neighbours.items() if one.nodes}
    properties_and_others = {"properties": properties, "others": list(map(_nodes_json, others))}
    (folder / _NODES).write_text(json.dumps(nodes | properties_and_others))
    write_state(folder / "model.npz", run.state)
    items = {"neighbours": [(name, one.matrix) for name, one in run.neighbours.items()], "added": run.added}
    write_state(folder / "data.npz", {"seen": run.seen, "histories": vars(run.histories), "test": run.test, **items})
    if run.tested is not None:
        write_state(folder / "tested.npz", run.tested)
    (folder / RECORD).write_text(json.dumps(replace(run.info, format=FORMAT).to_json(), indent=1))


DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


class DamagedRun(InputError):
    """Its files cannot be read."""


def _damaged(folder: Path, error: Exception) -> DamagedRun:
    cause = str(error).partition("\n")[0]
    return DamagedRun(f"The run in {folder} is damaged ({type(error).__name__}: {cause}). Train it again.")


def read_record(folder: Path) -> RunRecord:
    while place := present(folder):
        try:
            stored = json.loads((place / RECORD).read_text())
            check_format(stored["format"], FORMAT, f"The run in {folder}")
            return RunRecord.from_json(stored)
        except FileNotFoundError:
            continue
        except InputError:
            raise
        except DAMAGE as error:
            raise _damaged(folder, error) from error
    raise NotFoundError(f"The run in {folder} has been removed.")


def read_run(folder: Path, with_model: bool, with_tested: bool, trained: bool = False) -> dict[str, Any]:
    """The fields of a `Run`, all from one version of it; with `trained`, from before any refresh."""
    failed = None
    while True:
        record = read_record(folder)
        try:
            place, info = present(folder) or folder, record
            if trained and record.refreshed:
                place /= _TRAINED
                info = RunRecord.from_json(json.loads((place / RECORD).read_text()))
            found = _read(place, with_model, with_tested)
        except DAMAGE as error:
            # Files move while a run is replaced. Only the same run failing twice is damage.
            if record.id == failed:
                raise _damaged(folder, error) from error
            failed = record.id
            continue
        if read_record(folder).id == record.id:
            return {"info": info, **found}


def _read(folder: Path, with_model: bool, with_tested: bool) -> dict[str, Any]:
    nodes, data = json.loads((folder / _NODES).read_text()), read_state(folder / "data.npz")
    users, items = _nodes(nodes["users"]), _nodes(nodes["items"])
    if data["seen"].shape != (len(users), len(items)):
        raise ValueError("its files are from different runs")
    columns = {name: pd.array(kept["values"], dtype=kept["type"]) for name, kept in nodes["properties"].items()}
    named = {name: _nodes(nodes["others"][at]) for name, at in nodes.get("neighbours", {}).items()}
    return {
        "users": users,
        "items": items,
        "properties": pd.DataFrame(columns, index=range(len(items))),
        "neighbours": {name: Neighbours(matrix, named.get(name)) for name, matrix in data.get("neighbours", ())},
        "added": data.get("added"),
        "unknown_ids": nodes["strangers"],
        "histories": Histories(**data["histories"]) if "histories" in data else _format_1_histories(data),
        "seen": data["seen"],
        "state": read_state(folder / "model.npz") if with_model else {},
        "test": data["test"],
        "tested": read_state(folder / "tested.npz") if with_tested and (folder / "tested.npz").exists() else None,
    }


def _format_1_histories(data: dict[str, Any]) -> Histories:
    """It holds the merged rating and time of each seen pair, which then is one event."""
    pairs, values = data["seen"].tocoo(), data["values"]
    return Histories.ordered(pairs.shape[0], Edges(pairs.row, pairs.col, values.get("rating"), values.get("time")))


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
    """For a run's users, its items, and any others: their type, and the name of each id that it holds or held."""
    stored = json.loads((place / _NODES).read_text())
    ends = [(_nodes(stored[end]), stored["strangers"][end]) for end in ("users", "items")]
    ends += [(_nodes(others), []) for others in stored.get("others", ())]
    found = [(nodes.type, dict(zip([*nodes.ids, *more], [*nodes.names, *more], strict=True))) for nodes, more in ends]
    if not (place / _TRAINED).exists():
        return found
    earlier = read_names(place / _TRAINED)
    both = [(kind, then | now) for (kind, now), (_, then) in zip(found[:2], earlier, strict=False)]
    return both + found[2:] + earlier[2:]


def data_files(folder: Path) -> list[Path]:
    """Those that tell of single nodes."""
    return [file for place in (folder, folder / _TRAINED) for name in _DATA if (file := place / name).exists()]
