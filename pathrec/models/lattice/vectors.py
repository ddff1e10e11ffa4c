"""Trained vectors, and those that new items and new users get from them."""

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.errors import InputError
from pathrec.models.lattice.interactions import balanced
from pathrec.models.training import State

FORMAT = 1
_RIDGE = 0.01
_ITERATIONS = 20


def check_format(state: State) -> None:
    if state["format"] > FORMAT:
        raise InputError("This model was saved by a newer version. Upgrade pathrec to open it.")


def scores(state: State, users: Array) -> Array:
    return state["users"][users] @ state["items"].T


def borrow_for_cold(state: State, warm: Array, unit: bool) -> None:
    """Give each item without interactions the weighted mean vector and popularity of its neighbours that have some."""
    graph: Sparse = sum(state[f"graph_{number}"] for number in range(len(state["names"])))
    totals = graph @ warm.astype(np.float32)
    cold = np.flatnonzero(~warm & (totals > 0))
    shares = graph[cold].multiply(warm).multiply(1 / totals[cold, None]).tocsr()
    means = shares @ state["items"]
    # A mean of unit vectors is short, and would lose to every other item.
    lengths = np.linalg.norm(means[:, :-1], axis=1).clip(1e-12) if unit else np.ones(len(cold))
    means[:, :-1] /= lengths[:, None]
    state["items"][cold], state["reach"][cold], state["borrows"][cold] = means, 1 / (totals[cold] * lengths), True


def history_vectors(seen: Sparse, users: Array) -> Array:
    """Item vectors whose balanced sums over the histories come closest to the users' own vectors.

    This serves any backbone, and needs no torch. It is ridge regression by conjugate gradients.
    """
    edges = balanced(seen)
    residual = edges.T @ users
    found, direction, error = np.zeros_like(residual), residual.copy(), np.vdot(residual, residual)
    for _ in range(_ITERATIONS):
        if error < 1e-20:
            break
        image = edges.T @ (edges @ direction) + _RIDGE * direction
        step = error / np.vdot(direction, image)
        found += step * direction
        residual -= step * image
        error, before = np.vdot(residual, residual), error
        direction = residual + error / before * direction
    return found
