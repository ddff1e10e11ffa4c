"""Accuracy of ranked lists and of predicted ratings, with intervals and slices by activity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.evaluation.hiding import among
from pathrec.graph_schema.edges import Edges, pair_keys

DEFAULT_K = (10, 20)
_Z = 1.96  # of a 95% interval
_BANDS = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100+": 100}


@dataclass(frozen=True)
class Measured:
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)
    slices: list[dict[str, Any]] = field(default_factory=list)
    # Columns with an entry for each test user (lists) or test row (ratings): what a paired test needs.
    details: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Activity:
    """How many training interactions each user and item has."""

    users: Array
    items: Array


def _bands(by: str, counts: Array) -> Iterator[tuple[dict[str, Any], Array]]:
    band = np.searchsorted(list(_BANDS.values()), counts, side="right") - 1
    for number, label in enumerate(_BANDS):
        if (inside := band == number).any():
            yield {"by": by, "interactions": label, "count": int(inside.sum())}, inside


def _interval(values: Array, users: Array) -> Array:
    """Of the mean. A user's rows are not independent, so the users are the sample."""
    mean, size = values.mean(), np.count_nonzero(np.bincount(users))
    variance = (np.bincount(users, values - mean) ** 2).sum() * size / max(size - 1, 1)
    return np.maximum(mean + np.array([-_Z, _Z]) * np.sqrt(variance) / len(values), 0)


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


def measure_lists(
    users: Array, lists: Array, test: Edges, ks: Sequence[int], activity: Activity, catalogue: int
) -> Measured:
    """`users` are all those with a test row, and `lists` has a row of items for each."""
    hits, relevant = find_hits(users, lists, test), np.bincount(test.source)[users]
    each: dict[str, Array] = {}
    metrics: dict[str, float] = {}
    for k in ks:
        at_k = list_metrics(hits, relevant, k)
        each |= at_k
        metrics |= {name: float(values.mean()) for name, values in at_k.items()}
        shown = lists[:, :k]
        metrics[f"coverage@{k}"] = min(np.count_nonzero(np.bincount(shown[shown >= 0])) / catalogue, 1.0)
    slices = [
        band | {name: float(values[inside].mean()) for name, values in each.items()}
        for band, inside in _bands("user", activity.users[users])
    ]
    found = {k: among(test.keys, pair_keys(users[:, None], lists[:, :k])[hits[:, :k]]) for k in ks}
    slices += [
        band | {f"recall@{k}": float(found[k][inside].mean()) for k in ks}
        for band, inside in _bands("item", activity.items[test.target])
    ]
    intervals = {name: np.minimum(_interval(values, users), 1).tolist() for name, values in each.items()}
    return Measured(metrics, intervals, slices, {"user": users, **each})


def _errors(error: Array) -> dict[str, float]:
    return {"rmse": float(np.sqrt((error**2).mean())), "mae": float(np.abs(error).mean())}


def measure_ratings(test: Edges, predicted: Array, fallback: Array, activity: Activity) -> Measured:
    assert test.weight is not None
    error = predicted - test.weight
    intervals = {
        "rmse": np.sqrt(_interval(error**2, test.source)).tolist(),
        "mae": _interval(np.abs(error), test.source).tolist(),
    }
    slices = [
        band | _errors(error[inside])
        for by, counts in [("user", activity.users[test.source]), ("item", activity.items[test.target])]
        for band, inside in _bands(by, counts)
    ]
    details = {"user": test.source, "item": test.target, "rating": test.weight}
    return Measured(_errors(error), intervals, slices, details | {"predicted": predicted, "fallback": fallback})
