"""Listing, describing and removing runs, finished or not."""

import os
import shutil
from typing import Any

import pandas as pd

from pathrec.errors import InputError, NotFoundError, choices
from pathrec.jobs.attempt import CHECKPOINT, holding, is_live, read_attempt
from pathrec.jobs.opening import data_state
from pathrec.jobs.run_folder import read_record
from pathrec.jobs.run_places import (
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


def describe(run: str | os.PathLike[str]) -> dict[str, Any]:
    """A run's record, with its status. An unfinished attempt to replace it stands under "attempt"."""
    attempt = unfinished(run) if isinstance(run, str) else None
    if attempt and not present(run_folder(attempt["run"])):
        return attempt
    folder = locate(run)
    record = read_record(folder)
    data = {**record["data"], "state": data_state(record)}
    return {**record, "run": folder.name, "status": "done", "folder": str(folder), "data": data, "attempt": attempt}


def _row(record: dict[str, Any]) -> dict[str, Any]:
    metrics = record.get("metrics", {})
    headline = next((key for key in ("rmse", "ndcg@10") if key in metrics), None)
    data = record.get("data", {}).get("state")
    split = "files" if record["split"]["spec"].startswith("files:") else record["split"]["spec"]
    return record | {"split": split, "metric": headline, "value": metrics.get(headline), "data": data}


def list_runs() -> pd.DataFrame:
    rows = []
    for name in run_names():
        try:
            record = describe(name)
        except NotFoundError:
            continue
        except InputError:
            rows.append({"run": name, "status": "unreadable"})
            continue
        rows += [_row(entry) for entry in (record, record.get("attempt")) if entry]
    return pd.DataFrame(rows, columns=_COLUMNS)


def trial_rows(record: dict[str, Any]) -> pd.DataFrame:
    if not (tuning := record["tuning"]):
        raise InputError(f"The run {record['run']!r} was not tuned, so it has no trials. See: pathrec tune --help")
    rows = [
        {
            "trial": trial["trial"],
            "state": "best" if trial["trial"] == tuning["best"] else trial["state"],
            tuning["metric"]: abs(trial["quality"]) if trial["state"] == "complete" else None,
            "seconds": trial["seconds"],
            **trial["settings"],
        }
        for trial in tuning["trials"]
    ]
    return pd.DataFrame(rows)


def remove_runs(names: list[str]) -> None:
    known = run_names()
    for name in names:
        if name not in known:
            raise NotFoundError(f"There is no run {name!r}. {choices(name, known)}")
        # Refuses a live run before any other is removed.
        with holding(name):
            pass
    for name in names:
        folder = run_folder(name)
        with holding(name), changing_runs():
            clear_work(folder)
            if folder.exists():
                # Moved away first, so that no reader meets half a run.
                folder.rename(work_folder(folder))
                shutil.rmtree(work_folder(folder))
