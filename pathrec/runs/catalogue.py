"""Listing, describing and removing runs, finished or not."""

import os
import shutil
from dataclasses import asdict
from typing import Any

import pandas as pd

from pathrec.errors import InputError, NotFoundError, choices
from pathrec.evaluation.metrics import headline
from pathrec.runs.checkpoint import CHECKPOINT, is_live, read_attempt, run_lock
from pathrec.runs.files import read_record
from pathrec.runs.storage import (
    changing_runs,
    clear_work,
    is_name,
    locate,
    present,
    run_folder,
    run_names,
    work_folder,
)

_COLUMNS = ["run", "status", "dataset", "model", "split", "metric", "value", "seconds", "created", "data"]


def unfinished(name: str) -> dict[str, Any] | None:
    attempt = read_attempt(name) if is_name(name) else None
    if attempt is None:
        return None
    job = attempt["job"]
    return {
        "run": name,
        "status": "running" if is_live(name) else "dead",
        "dataset": job["dataset"],
        "model": job["model"],
        "split": {"spec": job["split"]},
        "created": attempt["started"],
        "checkpoint": (work_folder(run_folder(name)) / CHECKPOINT).exists(),
        "job": job,
    }


def describe_run(run: str | os.PathLike[str]) -> dict[str, Any]:
    """A run's record, with its status. An unfinished attempt to replace it stands under "attempt"."""
    attempt = unfinished(run) if isinstance(run, str) else None
    if attempt and not present(run_folder(attempt["run"])):
        return attempt
    folder = locate(run)
    record = read_record(folder)
    found = {"run": folder.name, "status": "done", "folder": str(folder), "attempt": attempt}
    return record.to_json() | found | {"data": asdict(record.data) | {"state": record.data_state}}


def _row(record: dict[str, Any]) -> dict[str, Any]:
    metrics = record.get("metrics", {})
    metric, data = headline(metrics), record.get("data", {}).get("state")
    split = "files" if record["split"]["spec"].startswith("files:") else record["split"]["spec"]
    return record | {"split": split, "metric": metric, "value": metrics.get(metric), "data": data}


def list_runs() -> pd.DataFrame:
    """A row for each run, whose status is done, running, dead or unreadable."""
    rows = []
    for name in run_names():
        try:
            record = describe_run(name)
        except NotFoundError:
            continue
        except InputError:
            rows.append({"run": name, "status": "unreadable"})
            continue
        rows += [_row(entry) for entry in (record, record.get("attempt")) if entry]
    return pd.DataFrame(rows, columns=_COLUMNS)


def remove_runs(*names: str) -> None:
    known = run_names()
    for name in names:
        if name not in known:
            raise NotFoundError(f"There is no run {name!r}. {choices(name, known)}")
        # Refuses a live run before any other is removed.
        with run_lock(name):
            pass
    for name in names:
        folder = run_folder(name)
        with run_lock(name), changing_runs():
            clear_work(folder)
            if folder.exists():
                # Moved away first, so that no reader meets half a run.
                folder.rename(work_folder(folder))
                shutil.rmtree(work_folder(folder))
