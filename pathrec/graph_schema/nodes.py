"""The nodes of one type: users' own ids and names, and the row numbers that arrays use."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pathrec._types import Array

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Nodes:
    """Rows follow the ids in code-point order, so the same data has the same rows however it was loaded."""

    type: str
    ids: Array  # of str, sorted
    names: Array  # of str; a node without a name has its id here

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _index(self) -> "pd.Index[str]":
        return pd.Index(self.ids, dtype=object)

    @cached_property
    def folded_names(self) -> list[str]:
        return [name.casefold() for name in self.names]

    @cached_property
    def by_name(self) -> dict[str, list[int]]:
        """The rows of each folded name."""
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.folded_names):
            rows.setdefault(name, []).append(row)
        return rows

    def rows(self, ids: Iterable[object]) -> Array:
        """The row of each id, or UNKNOWN. The integer 42 asks for the id "42"."""
        return self._index.get_indexer(pd.Index([as_id(value) for value in ids], dtype=object))


def as_id(value: object) -> str:
    """An id as text. A whole float is an integer that pandas widened."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)
