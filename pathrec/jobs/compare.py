"""Runs side by side on the same test rows, and a run beside itself without each path or modality."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pathrec import _charts
from pathrec._html import Html, pieces_html
from pathrec._progress import track
from pathrec._types import Array
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, choices
from pathrec.evaluation.metrics import Evaluation, headline
from pathrec.evaluation.significance import holm, paired_test
from pathrec.job import option_names
from pathrec.jobs.experiment import Experiment, job_split, working
from pathrec.runs.record import RunRecord
from pathrec.runs.run import Run, warn_if_stale
from pathrec.runs.storage import locate

Named = Run | str | os.PathLike[str]
ERRORS = ("rmse", "mae")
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
        items = "" if self.metric in ERRORS else f" Item columns hold {item_metric(self.metric)}."
        return (
            "Intervals are 95% ones. Differences are from the first row; p is a paired test's, with Holm's correction."
            f"\nCold means fewer than 5 training interactions.{items}"
        )

    def __repr__(self) -> str:
        return f"{self.readable().to_string(index=False, float_format='{:.4f}'.format)}\n{self.legend()}"

    def _repr_html_(self) -> str:
        return pieces_html([f"Comparison by {self.metric}", self._picture(), self.readable(), self.legend()])

    def _picture(self) -> Html:
        """The paired differences, each with its verdict."""
        (first, *others), sign = self.table.to_dict("records"), -1 if self.metric in ERRORS else 1
        key, rows = self.table.columns[0], []
        for row in others:
            side = "better" if sign * row["difference"] > 0 else "worse"
            label = f"{'without ' * (key == 'without')}{row[key]}: {side if row['p'] < 0.05 else 'within noise'}"
            rows.append((label, row["difference"], row["difference_low"], row["difference_high"]))
        origin = "the whole run" if key == "without" else first[key]
        return _charts.intervals(f"Difference in {self.metric} from {origin}; the dashes mark 0", rows, zero=True)


class _Row(NamedTuple):
    """One row: what names it, its results, and its cost."""

    labels: dict[str, Any]
    results: Evaluation
    user_ids: Array  # by row number
    item_ids: Array
    cost: dict[str, float]


def _run_row(run: Run, labels: dict[str, Any], cost: dict[str, float]) -> _Row:
    results = replace(run.info.evaluation, details=run.test["details"])
    return _Row(labels, results, run.all_ids("users"), run.all_ids("items"), cost)


def check_tested(name: str, record: RunRecord) -> None:
    if not record.metrics:
        raise InputError(f"The run {name!r} held out no test rows. Train it with another --split than none.")


def chosen_metric(record: RunRecord, metric: str | None) -> str:
    metric = (metric or headline(record.intervals) or "").lower()
    if metric not in record.intervals:
        raise InputError(f"These runs cannot be compared by {metric!r}. {choices(metric, record.intervals)}")
    return metric


def compare(*runs: Named | Iterable[Named], metric: str | None = None) -> Comparison:
    """Runs of one split side by side, each tested against the first. `metric` defaults to rmse, mrr or ndcg@10."""
    named = [with_results(run) for run in listed(runs)]
    if len(named) < 2:
        raise InputError("Name at least two runs to compare. For one run's results: pathrec evaluate RUN")
    first_name, first = named[0][0], named[0][1].info
    entries = []
    for name, run in named:
        record = run.info
        check_tested(name, record)
        if record.task != first.task:
            raise InputError(
                f"{first_name!r} {_TASKS[first.task]} and {name!r} {_TASKS[record.task]}, so they share no "
                "metric. For a rating model's lists: pathrec evaluate RUN -k 10"
            )
        if record.split.fingerprint != first.split.fingerprint:
            raise InputError(
                f"{first_name!r} and {name!r} were tested on different splits ({_why_apart(first, record)}). "
                "Train them on the same data with the same --target, --split, --seed, --min-rating, --core and "
                "--include-seen."
            )
        cost = {"seconds": record.seconds, "peak_mib": round(record.peak_memory / 2**20)}
        entries.append(_run_row(run, {"run": name, "model": record.model}, cost))
    return side_by_side(entries, chosen_metric(first, metric))


def listed(runs: Iterable[Named | Iterable[Named]]) -> list[Named]:
    return [run for given in runs for run in ([given] if isinstance(given, Run | str | os.PathLike) else given)]


def with_results(run: Named) -> tuple[str, Run]:
    if isinstance(run, Run):
        return run.name, run.current().as_trained()
    stored = Run.read(locate(run), with_model=False)
    warn_if_stale(stored.info)
    return os.fspath(run), stored.as_trained()


def _why_apart(first: RunRecord, second: RunRecord) -> str:
    keys = ["dataset", *option_names("rows")]
    apart = [
        f"{key} {a} against {b}" for key in keys if (a := getattr(first.job, key)) != (b := getattr(second.job, key))
    ]
    return "; ".join(apart) or "the data or the split's files changed between them"


def side_by_side(entries: Sequence[_Row], metric: str) -> Comparison:
    users, reference = _each(entries[0], metric)
    tests = [paired_test(_each(entry, metric)[1], reference, users, metric == "rmse") for entry in entries[1:]]
    paired = [(np.nan,) * 4, *((*test[:3], p) for test, p in zip(tests, holm([t.p for t in tests]), strict=True))]
    rows = [
        {
            **entry.labels,
            "metric": metric,
            "value": entry.results.metrics[metric],
            **dict(zip(["low", "high"], entry.results.intervals[metric], strict=True)),
            **dict(zip(["difference", "difference_low", "difference_high", "p"], test, strict=True)),
            **_cold_and_warm(entry.results.slices, metric),
            **entry.cost,
        }
        for entry, test in zip(entries, paired, strict=True)
    ]
    return Comparison(metric, pd.DataFrame(rows))


def _each(entry: _Row, metric: str) -> tuple[Array, Array]:
    """The users and values of the test's units, in the order of their ids: row numbers differ between data sets."""
    details = entry.results.details
    users = pd.factorize(entry.user_ids, sort=True)[0][details["user"]]
    if metric in details:
        order, values = np.argsort(users), details[metric]
    else:
        order = np.lexsort((pd.factorize(entry.item_ids, sort=True)[0][details["item"]], users))
        values = np.abs(details["predicted"] - details["rating"]) ** (2 if metric == "rmse" else 1)
    return users[order], values[order]


def item_metric(metric: str) -> str:
    """Of the list metrics, only recall can be told by item."""
    return f"recall@{metric.partition('@')[2]}" if "@" in metric else metric


def _cold_and_warm(slices: list[dict[str, Any]], metric: str) -> dict[str, float]:
    power, merged = 2 if metric == "rmse" else 1, {}
    for by, key in [("user", metric), ("item", item_metric(metric))]:
        for label, cold in [("cold", True), ("warm", False)]:
            bands = [band for band in slices if band["by"] == by and (band["interactions"] in _COLD_BANDS) == cold]
            total, count = sum(band[key] ** power * band["count"] for band in bands), sum(b["count"] for b in bands)
            merged[f"{label}_{by}s"] = (total / count) ** (1 / power) if count else np.nan
    return merged


_LISTS = ("paths", "features")


def ablate(counts: PathCounts, run: Run, metric: str | None, scheduler: str | None) -> Comparison:
    run = run.as_trained()
    record = run.info
    name, job = record.run, record.job
    check_tested(name, record)
    metric = chosen_metric(record, metric)
    used = {key: record.settings[key] for key in _LISTS if record.settings.get(key) is not None}
    if not any(used.values()):
        see = f" For what its parts add: pathrec runs show {name}" if record.summary else ""
        raise InputError(f"The settings of {name!r} name no meta path and no feature, so none can be left out.{see}")
    if counts.graph.version != record.data.version:
        raise InputError(f"The run {name!r} was trained on other data than {counts.graph.name} holds. Train it again.")
    split = job_split(counts.graph, job, record.task)
    if split.fingerprint != record.split.fingerprint:
        raise InputError(f"The split's files have changed since the run {name!r} was trained. Train it again.")

    variants = [
        (counts.path(entry).short if key == "paths" else entry, used | _without(key, at, used[key], job.settings))
        for key in used
        for at, entry in enumerate(used[key])
    ]
    entries = [_run_row(run, {"without": "(nothing)"}, {"seconds": record.fit_seconds})]
    with working(job, scheduler) as blocks, track("Training without each", len(variants)) as advance:
        found = Experiment(counts, job, type(run.scorer.model), split).each(
            blocks, _test_variant, [settings for _, settings in variants]
        )
        for (label, _), result in zip(variants, found, strict=True):
            entries.append(
                _Row({"without": label}, result, split.user_ids, split.item_ids, {"seconds": result.seconds})
            )
            advance(1)
    return side_by_side(entries, metric)


def _without(key: str, at: int, entries: list[str], given: dict[str, Any]) -> dict[str, Any]:
    """The list without one entry, and so too the given settings that have a value for each, like path_confidences."""
    beside = {
        name: values
        for name, values in given.items()
        if name.startswith(f"{key[:-1]}_") and isinstance(values, list) and len(values) == len(entries)
    }
    return {name: values[:at] + values[at + 1 :] for name, values in {key: entries, **beside}.items()}


def _test_variant(experiment: Experiment, settings: dict[str, Any]) -> Evaluation:
    assert experiment.split is not None
    lists = {key: settings[key] for key in _LISTS if key in settings}
    alone = InputError(f"{experiment.job.model} cannot do without its only path or feature. Train it with two or more.")
    try:
        result = experiment.fit_and_test(settings, experiment.split)
    except InputError as error:
        raise error if any(lists.values()) else alone from None
    # Left with none, a model may choose its own.
    if any(len(result.settings[key]) != len(entries) for key, entries in lists.items()):
        raise alone
    return result
