"""The compiled loops of `direct`. A graph is its CSR arrays: starts, columns and values."""

import numpy as np
from numba import njit

from pathrec._types import Array
from pathrec.algorithms._row_vectors import load, prefetch, store

_AHEAD = 8
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


@_compiled
def gather(graph: tuple[Array, Array, Array], nodes: Array, table: Array, out: Array) -> None:
    """`out += graph[nodes] @ table`, on matrices from `rows`."""
    starts, columns, values = graph
    for at, node in enumerate(nodes):
        total = load(out, at)
        for entry in range(starts[node], starts[node + 1]):
            prefetch(table, columns[min(entry + _AHEAD, len(columns) - 1)])
            total = total + values[entry] * load(table, columns[entry])
        store(out, at, total)


@_compiled
def scatter(graph: tuple[Array, Array, Array], nodes: Array, gradients: Array, out: Array) -> None:
    """`out += graph[nodes].T @ gradients`, on matrices from `rows`."""
    starts, columns, values = graph
    for at, node in enumerate(nodes):
        gradient = load(gradients, at)
        for entry in range(starts[node], starts[node + 1]):
            prefetch(out, columns[min(entry + _AHEAD, len(columns) - 1)])
            store(out, columns[entry], load(out, columns[entry]) + values[entry] * gradient)


@_compiled
def bpr(vectors: Array, triples: Array, weights: Array, margins: Array, l2: float) -> tuple[float, Array]:
    """The loss and its gradient. The rows of `triples` place the users, the better and the worse items in `vectors`."""
    loss, decay, gradients = 0.0, np.float32(l2 / len(weights)), np.zeros_like(vectors)
    for at in range(len(weights)):
        user, better, worse = vectors[triples[0, at]], vectors[triples[1, at]], vectors[triples[2, at]]
        margin, square = np.float32(margins[at]), np.float32(0)
        for d in range(len(user)):
            margin += user[d] * (worse[d] - better[d])
            square += user[d] * user[d] + better[d] * better[d] + worse[d] * worse[d]
        loss += weights[at] * (max(margin, 0) + np.log1p(np.exp(-abs(margin)))) + decay / 2 * square
        push = np.float32(weights[at] / (1 + np.exp(-margin)))
        of_user, of_better, of_worse = gradients[triples[0, at]], gradients[triples[1, at]], gradients[triples[2, at]]
        for d in range(len(user)):
            of_user[d] += decay * user[d] + push * (worse[d] - better[d])
        for d in range(len(user)):
            of_better[d] += decay * better[d] - push * user[d]
        for d in range(len(user)):
            of_worse[d] += decay * worse[d] + push * user[d]
    return loss, gradients


@njit(inline="always")
def _inverse_length(row: Array) -> np.float32:
    square = np.float32(0)
    for d in range(len(row)):
        square += row[d] * row[d]
    return np.float32(0) if square < 1e-24 else np.float32(1) / np.sqrt(square)


@_compiled
def add_units(vectors: Array, alike: Array) -> None:
    for at in range(len(alike)):
        vector, row = vectors[at], alike[at]
        inverse = _inverse_length(row)
        for d in range(len(row)):
            vector[d] += inverse * row[d]


@_compiled
def units_backward(gradients: Array, alike: Array) -> None:
    """Replace `alike` by its gradient, given that of the sums from `add_units`."""
    for at in range(len(alike)):
        gradient, row = gradients[at], alike[at]
        inverse, along = _inverse_length(row), np.float32(0)
        for d in range(len(row)):
            along += gradient[d] * row[d]
        for d in range(len(row)):
            row[d] = inverse * (gradient[d] - (inverse * along) * (inverse * row[d]))
