"""Compiled loops over dense blocks with a row for each item and a column for each user."""

import numpy as np

from pathrec._compiled import compiled
from pathrec._types import Array


@compiled(fastmath=True)
def push(values: Array, starts: Array, ends: Array, weights: Array, out: Array) -> None:
    """Add the sparse matrix's transpose times `values` to `out`. Most rows of a walk's first steps are zero."""
    width = values.shape[1]
    flat = out.reshape(-1)
    for row in range(len(values)):
        here, reached = values[row], np.float32(0)
        for column in range(width):
            reached += here[column]
        if reached == 0:
            continue
        if width == 1:
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                flat[ends[at]] += weights[at] * reached
            continue
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            end, weight = ends[at], weights[at]
            for column in range(width):
                out[end, column] += weight * here[column]


@compiled(fastmath=True, error_model="numpy")
def add_curves(values: Array, weights: Array, knees: Array, total: Array) -> None:
    """Of flat arrays. The first weight is that of the values themselves, and each other one has a knee."""
    for at in range(len(values)):
        total[at] += weights[0] * values[at]
    for curve in range(len(knees)):
        weight, knee = weights[curve + 1], knees[curve]
        if weight:
            for at in range(len(values)):
                total[at] += weight * values[at] / (values[at] + knee)
