"""Runs side by side, on the same test rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.evaluation.paired import holm, paired_test
from pathrec.jobs.run_folder import Contents

_COLD_BANDS = ("0", "1-4")
_TASKS = {"rating": "predicts ratings", "ranking": "ranks items"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`table` has a row for each run. Differences are from the first row, and intervals are 95% ones."""

    metric: str
    table: pd.DataFrame

    def readable(self) -> pd.DataFrame:
        """The table with each interval beside its value."""
        rows = self.table

        def spans(value: str, low: str, high: str, sign: str) -> list[str]:
            form = f"{{:{sign}.4f}} ({{:{sign}.4f}} to {{:{sign}.4f}})"
            return ["" if pd.isna(row[0]) else form.format(*row) for row in rows[[value, low, high]].to_numpy()]

        shown = rows.assign(
            value=spans("value", "low", "high", ""),
            difference=spans("difference", "difference_low", "difference_high", "+"),
            p=["" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}" for p in rows["p"]],
            seconds=[f"{seconds:.1f}" for seconds in rows["seconds"]],
        )
        shown = shown.drop(columns=["metric", "low", "high", "difference_low", "difference_high"])
        return shown.dropna(axis=1, how="all").rename(columns={"value": self.metric})

    def legend(self) -> str:
        items = "" if self.metric in ("rmse", "mae") else f" Item columns hold {_item_metric(self.metric)}."
        return (
            "Intervals are 95% ones. Differences are from the first row; p is a paired test's, with Holm's correction."
            f"\nCold means fewer than 5 training interactions.{items}"
        )

    def __repr__(self) -> str:
        return f"{self.readable().to_string(index=False, float_format='{:.4f}'.format)}\n{self.legend()}"

    def _repr_html_(self) -> str:
        return self.readable().to_html(index=False, float_format="{:.4f}".format)


class Entry(NamedTuple):
    """One row: what names it, its results as a run records them, and its cost."""

    labels: dict[str, Any]
    results: dict[str, Any]
    details: dict[str, Array]
    user_ids: Array  # by row number
    item_ids: Array
    cost: dict[str, float]


def run_entry(run: Contents, labels: dict[str, Any], cost: dict[str, float]) -> Entry:
    users, items = (
        np.r_[nodes.ids, np.array(run.strangers[end], object)]
        for end, nodes in [("users", run.users), ("items", run.items)]
    )
    return Entry(labels, run.record, run.test["details"], users, items, cost)


def check_tested(name: str, record: dict[str, Any]) -> None:
    if not record["metrics"]:
        raise InputError(f"The run {name!r} held out no test rows. Train it with another --split than none.")


def chosen_metric(record: dict[str, Any], metric: str | None) -> str:
    metric = metric.lower() if metric else "rmse" if record["task"] == "rating" else "ndcg@10"
    if metric not in record["intervals"]:
        raise InputError(f"These runs cannot be compared by {metric!r}. {choices(metric, record['intervals'])}")
    return metric


def compare_runs(runs: Sequence[tuple[str | os.PathLike[str], Contents]], metric: str | None) -> Comparison:
    if len(runs) < 2:
        raise InputError("Name at least two runs to compare. For one run's results: pathrec evaluate RUN")
    first_name, first = str(runs[0][0]), runs[0][1].record
    entries = []
    for name, run in ((str(name), run) for name, run in runs):
        record = run.record
        check_tested(name, record)
        if record["task"] != first["task"]:
            raise InputError(
                f"{first_name!r} {_TASKS[first['task']]} and {name!r} {_TASKS[record['task']]}, so they share no "
                "metric. For a rating model's lists: pathrec evaluate RUN -k 10"
            )
        if record["split"]["fingerprint"] != first["split"]["fingerprint"]:
            raise InputError(
                f"{first_name!r} and {name!r} were tested on different splits ({_why_apart(first, record)}). "
                "Train them on the same data with the same --split, --seed, --min-rating and --core."
            )
        cost = {"seconds": record["seconds"], "peak_mib": round(record["peak_memory"] / 2**20)}
        entries.append(run_entry(run, {"run": name, "model": record["model"]}, cost))
    return side_by_side(entries, chosen_metric(first, metric))


def _why_apart(first: dict[str, Any], second: dict[str, Any]) -> str:
    keys = ["dataset", "split", "seed", "min_rating", "core"]
    apart = [f"{key} {a} against {b}" for key in keys if (a := first["job"][key]) != (b := second["job"][key])]
    return "; ".join(apart) or "the data or the split's files changed between them"


def side_by_side(entries: Sequence[Entry], metric: str) -> Comparison:
    users, reference = _each(entries[0], metric)
    tests = [paired_test(_each(entry, metric)[1], reference, users, metric == "rmse") for entry in entries[1:]]
    paired = [(np.nan,) * 4, *((*test[:3], p) for test, p in zip(tests, holm([t.p for t in tests]), strict=True))]
    rows = [
        {
            **entry.labels,
            "metric": metric,
            "value": entry.results["metrics"][metric],
            **dict(zip(["low", "high"], entry.results["intervals"][metric], strict=True)),
            **dict(zip(["difference", "difference_low", "difference_high", "p"], test, strict=True)),
            **_cold_and_warm(entry.results["slices"], metric),
            **entry.cost,
        }
        for entry, test in zip(entries, paired, strict=True)
    ]
    return Comparison(metric, pd.DataFrame(rows))


def _each(entry: Entry, metric: str) -> tuple[Array, Array]:
    """The users and values of the test's units, in the order of their ids: row numbers differ between data sets."""
    details = entry.details
    users = pd.factorize(entry.user_ids, sort=True)[0][details["user"]]
    if metric in details:
        order, values = np.argsort(users), details[metric]
    else:
        order = np.lexsort((pd.factorize(entry.item_ids, sort=True)[0][details["item"]], users))
        values = np.abs(details["predicted"] - details["rating"]) ** (2 if metric == "rmse" else 1)
    return users[order], values[order]


def _item_metric(metric: str) -> str:
    """Of the list metrics, only recall can be told by item."""
    return f"recall@{metric.partition('@')[2]}" if "@" in metric else metric


def _cold_and_warm(slices: list[dict[str, Any]], metric: str) -> dict[str, float]:
    power, merged = 2 if metric == "rmse" else 1, {}
    for by, key in [("user", metric), ("item", _item_metric(metric))]:
        for label, cold in [("cold", True), ("warm", False)]:
            bands = [band for band in slices if band["by"] == by and (band["interactions"] in _COLD_BANDS) == cold]
            total, count = sum(band[key] ** power * band["count"] for band in bands), sum(b["count"] for b in bands)
            merged[f"{label}_{by}s"] = (total / count) ** (1 / power) if count else np.nan
    return merged
