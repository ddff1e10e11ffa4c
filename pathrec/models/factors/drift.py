"""Drift: how a user's or an item's ratings near a time differ from what the factors expect of them.

The factors are sampled without it. Sampled together, a sitting's bias takes up part of its items' biases, and answers
for any other time get worse.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
from pydantic import AfterValidator, NonNegativeFloat

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges
from pathrec.models.erasure import Erasure
from pathrec.models.training import State

End = Literal["user", "item"]
Weights = Mapping[str, float]  # by the name of a window

_DAMPING = 6  # as many ratings without any drift are added to each window
_PRIOR = 0.5  # the standard deviation of a weight
_FOLDS = 5
_DAY = 86_400


class Window(NamedTuple):
    """A node's ratings within this many seconds of a time, or else this many on each side of it, in whole moments."""

    end: End
    seconds: int = 0
    ratings: int = 0


WINDOWS = {
    "user_10s": Window("user", 10),
    "user_1m": Window("user", 60),
    "user_10m": Window("user", 600),
    "user_1h": Window("user", 3600),
    "user_1d": Window("user", _DAY),
    "user_30d": Window("user", 30 * _DAY),
    **{f"user_{count}": Window("user", ratings=count) for count in (4, 16, 64)},
    "item_30d": Window("item", 30 * _DAY),
    "item_365d": Window("item", 365 * _DAY),
    **{f"item_{count}": Window("item", ratings=count) for count in (16, 64)},
}


def _known(name: str) -> str:
    if name not in WINDOWS:
        raise ValueError(f"there is no window {name!r}. Choose from: {', '.join(WINDOWS)}")
    return name


DriftWeights = dict[Literal["now", "at_time"], dict[Annotated[str, AfterValidator(_known)], NonNegativeFloat]]


class _Timelines:
    """Each node's residuals in time order. A key is node + time * 1j, which numpy orders by node and then by time."""

    def __init__(self, nodes: Array, times: Array, residuals: Array) -> None:
        keys = nodes + 1j * times
        order = np.argsort(keys)
        self._keys, self._sums = keys[order], np.r_[0, residuals[order].cumsum(dtype=float)]

    def means(self, window: Window, nodes: Array, times: Array) -> Array:
        keys, asked = self._keys, nodes + 1j * times
        start = keys.searchsorted(asked - 1j * window.seconds)
        stop = keys.searchsorted(asked + 1j * window.seconds, "right")
        if window.ratings:
            start = np.maximum(start - window.ratings, keys.searchsorted(nodes - 0.5))
            stop = np.minimum(stop + window.ratings, keys.searchsorted(nodes + 0.5))
            held = start < stop
            start[held] = keys.searchsorted(keys[start[held]])
            stop[held] = keys.searchsorted(keys[stop[held] - 1], "right")
        return (self._sums[stop] - self._sums[start]) / (stop - start + _DAMPING)


class Residuals:
    """What the factors leave of the ratings that have a time, as the weights of `rows`."""

    def __init__(self, rows: Edges) -> None:
        self._rows, self.now = rows, float(np.max(np.asarray(rows.time)) if len(rows) else 0)

    @cached_property
    def _users(self) -> _Timelines:
        return _Timelines(self._rows.source, np.asarray(self._rows.time), np.asarray(self._rows.weight))

    @cached_property
    def _items(self) -> _Timelines:
        return _Timelines(self._rows.target, np.asarray(self._rows.time), np.asarray(self._rows.weight))

    def means(self, name: str, nodes: Array, times: Array | None = None) -> Array:
        """In one window of each node. Without times, in the one that ends now."""
        window = WINDOWS[name]
        timelines = self._users if window.end == "user" else self._items
        return timelines.means(window, nodes, np.full(len(nodes), self.now) if times is None else times)

    def drift(self, weights: Weights, end: End, nodes: Array, times: Array | None = None) -> Array:
        terms = (
            weight * self.means(name, nodes, times) for name, weight in weights.items() if WINDOWS[name].end == end
        )
        return sum(terms, np.zeros(len(nodes)))

    def chosen(self, names: Iterable[str], held_out: Edges) -> dict[str, float]:
        """The weights that predict the residuals `held_out`: at their times, or for now if they have none.

        The users' windows join, and then the items', each if other users' errors fall by more than a standard error.
        """
        targets, folds = np.asarray(held_out.weight), np.unique(held_out.source, return_inverse=True)[1]
        ends, names = {"user": held_out.source, "item": held_out.target}, list(names)
        kept, errors = dict[str, Array](), targets**2
        for end, nodes in ends.items():
            wider = kept | {one: self.means(one, nodes, held_out.time) for one in names if WINDOWS[one].end == end}
            if len(wider) == len(kept):
                continue
            design, tried = np.column_stack(list(wider.values())), np.empty_like(errors)
            for inside in (folds % _FOLDS == fold for fold in range(_FOLDS)):
                tried[inside] = (design[inside] @ _ridge(design[~inside], targets[~inside]) - targets[inside]) ** 2
            gains = np.bincount(folds, errors - tried)  # a user's rows are not independent
            if len(gains) >= _FOLDS and gains.mean() > gains.std() / np.sqrt(len(gains)):
                kept, errors = wider, tried
        weights = _ridge(np.column_stack(list(kept.values())), targets).round(3).tolist() if kept else []
        return {name: weight for name, weight in zip(kept, weights, strict=True) if weight}


def _ridge(design: Array, targets: Array) -> Array:
    """Weights that are not negative."""
    # Imported here: it is slow to load, and a saved model answers without it.
    from scipy.optimize import nnls

    width, noise = design.shape[1], np.sqrt(targets @ targets / max(len(targets), 1))
    return nnls(np.vstack([design, noise / _PRIOR * np.eye(width)]), np.r_[targets, np.zeros(width)])[0]


def _with_times(rows: Edges) -> Edges:
    return rows.take(~np.isnan(np.asarray(rows.time)))


def chosen_weights(left: Edges, held_out: Edges, positions: bool) -> DriftWeights:
    """From the residuals of the training ratings, and those of the validation rows."""
    # A position orders one user's ratings only.
    names = [name for name, window in WINDOWS.items() if not positions or (window.end == "user" and window.ratings)]
    residuals = Residuals(_with_times(left))
    found: DriftWeights = {"now": residuals.chosen(names, replace(held_out, time=None))}
    if held_out.time is not None:
        found["at_time"] = residuals.chosen(names, _with_times(held_out))
    return {when: weights for when, weights in found.items() if weights}


@dataclass(frozen=True, eq=False)
class Drift:
    """What drift adds to a score: for now, which is the time of the latest rating, or at another time."""

    users: Array
    items: Array
    weights: Weights  # for other times
    timed: Sequence[Sparse]  # the residuals and their times, if there are such weights

    @classmethod
    def none(cls, shape: tuple[int, int]) -> "Drift":
        return cls(np.zeros(shape[0], np.float32), np.zeros(shape[1], np.float32), {}, [])

    @classmethod
    def of(cls, weights: DriftWeights, left: Edges, shape: tuple[int, int]) -> "Drift":
        left, now, at_time = _with_times(left), weights.get("now", {}), weights.get("at_time", {})
        residuals, columns = Residuals(left), [np.asarray(left.weight, np.float32), left.time] if at_time else []
        return cls(
            residuals.drift(now, "user", np.arange(shape[0])).astype(np.float32),
            residuals.drift(now, "item", np.arange(shape[1])).astype(np.float32),
            at_time,
            [sp.csr_array((values, (left.source, left.target)), shape=shape) for values in columns],
        )

    def at(self, users: Array, items: Array, times: Array) -> Array:
        """A time of NaN is now."""
        drift, timed = self.users[users] + self.items[items], ~np.isnan(times)
        if self.weights:
            drift[timed] = self._residuals.drift(self.weights, "user", users[timed], times[timed])
            drift[timed] += self._residuals.drift(self.weights, "item", items[timed], times[timed])
        return drift

    @cached_property
    def _residuals(self) -> Residuals:
        left, times = (matrix.tocoo() for matrix in self.timed)
        return Residuals(Edges(left.row, left.col, left.data, times.data))

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def forget(self, node: Erasure) -> None:
        node.erase(self.users, node.user)
        node.erase(self.items, node.item)
        for matrix in self.timed:
            node.erase(matrix, node.user, node.item)
