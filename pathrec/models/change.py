"""How the present graph's users and items stand to those that a model holds: what `Model.refresh` is told."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse

ABSENT = -1


@dataclass(frozen=True, eq=False)
class Rows:
    """The users, or the items. The arrays have an entry for each present row."""

    before: Array  # its row in the trained model; ABSENT for a newcomer
    changed: Array  # whether its interactions differ from those that the model was trained on. True of newcomers
    size_before: int
    idle: Array | bool = False  # whether training knew it, but had no interaction of it

    def __len__(self) -> int:
        return len(self.before)

    @cached_property
    def new(self) -> Array:
        return self.before == ABSENT

    @cached_property
    def learned(self) -> Array:
        """Those that training had interactions of."""
        return ~(self.new | self.idle)

    @cached_property
    def after(self) -> Array:
        """The reverse of `before`: the present row of each earlier one; ABSENT for a node that is gone."""
        after = np.full(self.size_before, ABSENT)
        after[self.before[~self.new]] = np.flatnonzero(~self.new)
        return after

    def carried(self, values: Array, fill: Any = 0) -> Array:
        """A copy of `values`, which has an entry for each earlier row, with one for each present row."""
        carried = np.empty((len(self), *values.shape[1:]), values.dtype)
        carried[self.new], carried[~self.new] = fill, values[self.before[~self.new]]
        return carried


def carried(matrix: Sparse, rows: Rows | None = None, columns: Rows | None = None) -> Sparse:
    """`Rows.carried` for a sparse matrix, along either axis or both. Newcomers have no entries."""
    entries = matrix.tocoo()
    axes = list(zip((rows, columns), entries.coords, matrix.shape, strict=True))
    row, column = (at if axis is None else axis.after.astype(at.dtype)[at] for axis, at, _ in axes)
    stays = (row != ABSENT) & (column != ABSENT)
    shape = [size if axis is None else len(axis) for axis, _, size in axes]
    return sp.csr_array((entries.data[stays], (row[stays], column[stays])), shape=shape)


class Change(NamedTuple):
    """Nodes of other types may have come, gone and moved too, so what a model holds of those is read anew."""

    users: Rows
    items: Rows
