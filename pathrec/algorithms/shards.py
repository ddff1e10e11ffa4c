"""Sharding: cutting what a map's blocks share by user, so that each worker of a cluster holds only its own users."""

import operator
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse

Shard = list[Any]  # one piece of everything that was cut
Calls = Mapping[int, Callable[[Shard], Any]]  # by the number of the shard

# Makes the calls where the shards lie, side by side, and gives their results in order.
on_shards: ContextVar[Callable[[Calls], list[Any]]] = ContextVar("on_shards")

_LEAST_BYTES = 2**20  # a smaller matrix is not worth a call to another worker


@runtime_checkable
class Shardable(Protocol):
    def sharded(self, sharder: "Sharder") -> dict[str, Any] | None:
        """Attributes that the workers get in place of this object's own. It must score with them as it does now.

        The other attributes travel as they are, and may be shardable in turn. None leaves the object whole.
        """


@dataclass(frozen=True)
class Pieces:
    """Stands for one piece in each shard."""

    place: int

    def each(self, work: Callable[[Any, Any], Any], arguments: Mapping[int, Any]) -> list[Any]:
        """`work(piece, argument)` in the shards that have an argument."""
        return on_shards.get()({at: partial(_on_piece, self.place, work, one) for at, one in arguments.items()})


def _on_piece(place: int, work: Callable[[Any, Any], Any], argument: Any, shard: Shard) -> Any:
    return work(shard[place], argument)


class Sharder:
    def __init__(self, count: int) -> None:
        self.shards: list[Shard] = [[] for _ in range(count)]
        self._cut: dict[tuple[int, int], tuple[Any, ShardedMatrix]] = {}

    def spans(self, sizes: Array) -> list[slice]:
        """A run of users for each shard, with about equal totals of their `sizes`."""
        totals, count = np.cumsum(sizes + 1), len(self.shards)
        cuts = np.searchsorted(totals, totals[-1:].sum() * np.arange(1, count) / count)
        return [slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(sizes)])]

    def pieces(self, pieces: list[Any]) -> Pieces:
        for shard, piece in zip(self.shards, pieces, strict=True):
            shard.append(piece)
        return Pieces(len(self.shards[0]) - 1)

    def matrix(self, matrix: Any, axis: int = 0) -> Any:
        """A `ShardedMatrix`, cut along the users' `axis`; or the matrix itself, if it is small."""
        sparse = sp.issparse(matrix)
        if matrix is None or (matrix.data if sparse else matrix).nbytes < _LEAST_BYTES:
            return matrix
        if (key := (id(matrix), axis)) not in self._cut:
            spans = self.spans(_entries(matrix, axis) if sparse else np.ones(matrix.shape[axis]))
            pieces = self.pieces([matrix[:, span] if axis else matrix[span] for span in spans])
            # With the matrix, so that its id is not given to another.
            self._cut[key] = matrix, ShardedMatrix(pieces, spans, axis, matrix.shape, matrix.indptr if sparse else None)
        return self._cut[key][1]


def _entries(matrix: Sparse, axis: int) -> Array:
    return np.bincount(matrix.indices, minlength=matrix.shape[1]) if axis else np.diff(matrix.indptr)


@dataclass(frozen=True, eq=False)
class ShardedMatrix:
    """Gives rows, and multiplies from the right, as the whole matrix does. Sums may differ by rounding."""

    pieces: Pieces
    spans: list[slice]
    axis: int
    shape: tuple[int, int]
    indptr: Array | None

    __array_ufunc__ = None  # so that numpy leaves `array @ self` to us

    def __getitem__(self, rows: Any) -> Array | Sparse:
        if isinstance(rows, tuple):
            return self[rows[0]][:, rows[1]]
        rows = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else np.asarray(rows)
        if self.axis:
            return _joined(self.pieces.each(operator.getitem, dict.fromkeys(range(len(self.spans)), rows)), 1)
        owners = np.searchsorted([span.stop for span in self.spans], rows, side="right")
        asked = {at: rows[owners == at] - self.spans[at].start for at in np.unique(owners).tolist() or [0]}
        return _joined(self.pieces.each(operator.getitem, asked), 0)[np.argsort(np.argsort(owners, kind="stable"))]

    def __rmatmul__(self, left: Any) -> Array | Sparse:
        parts = {at: left if self.axis else left[:, span] for at, span in enumerate(self.spans)}
        products = self.pieces.each(_product, parts)
        return _joined(products, 1) if self.axis else reduce(operator.add, products)


def _product(piece: Any, left: Any) -> Any:
    return left @ piece


def _joined(parts: list[Any], axis: int) -> Array | Sparse:
    if sp.issparse(parts[0]):
        return (sp.hstack if axis else sp.vstack)(parts, format="csr")
    return np.concatenate(parts, axis)
