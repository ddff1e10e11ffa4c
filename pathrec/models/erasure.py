"""Blanking one node in a model's stored state. Every row keeps its number."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.schema import Schema


@dataclass(frozen=True, eq=False)
class Erasure:
    """The node to erase. The methods change their arguments in place."""

    schema: Schema
    type: str
    row: int
    size: int  # of its type, when the model was fitted

    @property
    def user(self) -> str:
        return self.schema.main.source

    @property
    def item(self) -> str:
        return self.schema.main.target

    def types_along(self, path: str) -> list[str]:
        return [stop.type for stop in parse_path(path, self.schema).chain.stops]

    def erase(self, values: Array | Sparse, *types: str | None) -> None:
        """`types` gives the node type of each leading axis. An axis may hold several copies of the nodes in turn."""
        for axis in (axis for axis, node_type in enumerate(types) if node_type == self.type):
            if isinstance(values, np.ndarray):
                np.moveaxis(values, axis, 0)[self.row :: self.size] = 0
                continue
            # Not by zeroing: among ratings a zero is an entry, and the indices alone are a history.
            kept = values.tocoo().coords[axis] % self.size != self.row
            values.indptr = np.r_[0, kept.cumsum()][values.indptr].astype(values.indptr.dtype)
            values.data, values.indices = values.data[kept], values.indices[kept]

    def erase_steps(self, steps: list[Sparse], types: list[str] | list[str | None]) -> None:
        for step, source, target in zip(steps, types, types[1:], strict=False):
            self.erase(step, source, target)

    def erase_biases(self, biases: dict[str, Any]) -> None:
        self.erase(biases["users"], self.user)
        self.erase(biases["items"], self.item)

    def erase_by_length(self, value: Any) -> None:
        """In a state of unknown layout: along each axis, list and dict that has an entry for every node."""
        if isinstance(value, np.ndarray) or sp.issparse(value):
            self.erase(value, *(self.type if length == self.size else None for length in value.shape))
        elif isinstance(value, dict | list):
            entries = value if isinstance(value, dict) else dict(enumerate(value))
            own: Any = str(self.row) if isinstance(value, dict) else self.row
            if len(value) == self.size and own in entries:
                ragged = len({len(entry) for entry in entries.values() if isinstance(entry, list)}) > 1
                value[own] = [] if ragged else _blank(value[own])
            for entry in entries.values():
                self.erase_by_length(entry)


def _blank(value: Any) -> Any:
    if isinstance(value, list):
        return [_blank(entry) for entry in value]
    if isinstance(value, np.ndarray):
        # A vector of floats must keep its length; a list of row numbers would tell by its length.
        return np.zeros_like(value) if value.dtype.kind in "fb" or not value.ndim else value[:0]
    return sp.csr_array(value.shape, dtype=value.dtype) if sp.issparse(value) else type(value)()
