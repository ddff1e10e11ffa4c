"""Accuracy of ranked lists and of predicted ratings, with intervals and slices by activity."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from pathrec._html import pieces_html
from pathrec._results import sliced_results
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges, among, pair_keys

DEFAULT_K = (10, 20)
Z_95 = 1.96  # standard errors, to each side
_BANDS = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100+": 100}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Test results. `intervals` are 95% ones; `slices` give the metrics by the user's and the item's activity."""

    model: str
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)
    slices: list[dict[str, Any]] = field(default_factory=list)
    tested: dict[str, int] = field(default_factory=dict)  # counts of rows, users, fallbacks and any repeats
    # Columns with an entry for each test user (lists) or test row (ratings): what a paired test needs.
    details: dict[str, Array] = field(default_factory=dict, compare=False)
    # Of the fit that was tested.
    settings: dict[str, Any] = field(default_factory=dict, compare=False)
    seconds: float = field(default=0.0, compare=False)

    def to_json(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.compare}

    def table(self) -> pd.DataFrame:
        """A row for each metric, with its interval and a column for each baseline."""
        rows = [
            {
                "metric": name,
                self.model: value,
                "95% interval": "{:.4f} to {:.4f}".format(*self.intervals[name]) if name in self.intervals else "",
                **{baseline: values.get(name, np.nan) for baseline, values in self.baselines.items()},
            }
            for name, value in self.metrics.items()
        ]
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        return self.table().to_string(index=False, float_format="{:.4f}".format) if self.metrics else "No test rows."

    def _repr_html_(self) -> str:
        return pieces_html([f"Test results of {self.model}", *sliced_results(self)])


def headline(metrics: Collection[str]) -> str | None:
    """The one among a run's metrics by which it is listed and compared."""
    return next((name for name in ("rmse", "mrr", "ndcg@10") if name in metrics), None)


def cutoffs(k: int | Sequence[int] | None) -> list[int]:
    ks = sorted({*np.atleast_1d(DEFAULT_K if k is None else k).tolist()})
    if not ks or not all(isinstance(value, int) and value > 0 for value in ks):
        raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
    if ks[-1] >= 2**31:
        raise InputError(f"k may be at most {2**31 - 1:,}, not {ks[-1]:,}. Any k above the number of items gives all.")
    return ks


@dataclass(frozen=True, eq=False)
class Activity:
    """How many training interactions each user and item has."""

    users: Array
    items: Array


def bands(by: str, counts: Array) -> Iterator[tuple[dict[str, Any], Array]]:
    band = np.searchsorted(list(_BANDS.values()), counts, side="right") - 1
    for number, label in enumerate(_BANDS):
        if (inside := band == number).any():
            yield {"by": by, "interactions": label, "count": int(inside.sum())}, inside


def interval(values: Array, users: Array) -> Array:
    """Of the mean. A user's rows are not independent, so the users are the sample."""
    mean, size = values.mean(), np.count_nonzero(np.bincount(users))
    variance = (np.bincount(users, values - mean) ** 2).sum() * size / max(size - 1, 1)
    return np.maximum(mean + np.array([-Z_95, Z_95]) * np.sqrt(variance) / len(values), 0)


def list_metrics(hits: Array, relevant: Array, k: int) -> dict[str, Array]:
    """Each user's metrics, from a row of hits down the list and the number of relevant items."""
    hits = hits[:, :k]
    found, best = hits.sum(axis=1), np.minimum(relevant, k)
    ranks = np.arange(1, max(hits.shape[1], best.max()) + 1)
    discounts = 1 / np.log2(ranks + 1)
    return {
        f"precision@{k}": found / k,
        f"recall@{k}": found / relevant,
        f"map@{k}": (hits * hits.cumsum(axis=1) / ranks[: hits.shape[1]]).sum(axis=1) / best,
        f"ndcg@{k}": (hits * discounts[: hits.shape[1]]).sum(axis=1) / discounts.cumsum()[best - 1],
        f"hit_rate@{k}": (found > 0).astype(float),
    }


def find_hits(users: Array, lists: Array, test: Edges) -> Array:
    """Which entries of the users' lists are test pairs. NO_ITEM makes a negative key, which is no pair's."""
    return among(pair_keys(users[:, None], lists).ravel(), test.keys).reshape(lists.shape)


def _of_part(part: str, users: Array, lists: Array, rows: Edges, k: int) -> dict[str, float]:
    """The same lists against a part of the test rows, for the users who have some of those."""
    relevant = np.bincount(rows.source, minlength=users.max() + 1)[users]
    if not (has := relevant > 0).any():
        return {}
    each = list_metrics(find_hits(users[has], lists[has], rows), relevant[has], k)
    return {f"{name}_{part}@{k}": float(each[f"{name}@{k}"].mean()) for name in ("recall", "ndcg")}


def measure_lists(
    users: Array,
    lists: Array,
    test: Edges,
    ks: Sequence[int],
    activity: Activity,
    catalogue: int,
    repeated: Array | None = None,
) -> Evaluation:
    """`users` are all those with a test row, and `lists` has a row of items for each. `repeated` masks `test`."""
    hits, relevant = find_hits(users, lists, test), np.bincount(test.source)[users]
    each: dict[str, Array] = {}
    metrics: dict[str, float] = {}
    for k in ks:
        at_k = list_metrics(hits, relevant, k)
        each |= at_k
        metrics |= {name: float(values.mean()) for name, values in at_k.items()}
        shown = lists[:, :k]
        metrics[f"coverage@{k}"] = min(np.count_nonzero(np.bincount(shown[shown >= 0])) / catalogue, 1.0)
        if repeated is not None:
            metrics |= _of_part("new", users, lists, test.take(~repeated), k)
            metrics |= _of_part("repeated", users, lists, test.take(repeated), k)
    slices = [
        band | {name: float(values[inside].mean()) for name, values in each.items()}
        for band, inside in bands("user", activity.users[users])
    ]
    found = {k: among(test.keys, pair_keys(users[:, None], lists[:, :k])[hits[:, :k]]) for k in ks}
    slices += [
        band | {f"recall@{k}": float(found[k][inside].mean()) for k in ks}
        for band, inside in bands("item", activity.items[test.target])
    ]
    intervals = {name: np.minimum(interval(values, users), 1).tolist() for name, values in each.items()}
    tested = {} if repeated is None else {"repeats": int(repeated.sum())}
    return Evaluation("", metrics, intervals, slices=slices, tested=tested, details={"user": users, **each})


def _errors(error: Array) -> dict[str, float]:
    return {"rmse": float(np.sqrt((error**2).mean())), "mae": float(np.abs(error).mean())}


def measure_ratings(test: Edges, predicted: Array, fallback: Array, activity: Activity) -> Evaluation:
    assert test.weight is not None
    error = predicted - test.weight
    intervals = {
        "rmse": np.sqrt(interval(error**2, test.source)).tolist(),
        "mae": interval(np.abs(error), test.source).tolist(),
    }
    slices = [
        band | _errors(error[inside])
        for by, counts in [("user", activity.users[test.source]), ("item", activity.items[test.target])]
        for band, inside in bands(by, counts)
    ]
    details = {"user": test.source, "item": test.target, "rating": test.weight}
    return Evaluation(
        "", _errors(error), intervals, slices=slices, details=details | {"predicted": predicted, "fallback": fallback}
    )
