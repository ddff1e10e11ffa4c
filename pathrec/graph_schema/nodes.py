"""The nodes of one type: users' own ids and names, and the row numbers that arrays use."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.names import Names, titled

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Nodes:
    """A node keeps its row when others are added, so the order of rows depends on how the data was loaded.

    What people see must not: ties and listings follow `id_order`.
    """

    type: str
    ids: Array  # of str
    names: Array  # of str; a node without a name has its id here

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _index(self) -> "pd.Index[str]":
        return pd.Index(self.ids, dtype=object)

    @cached_property
    def in_id_order(self) -> bool:
        return bool((self.ids[:-1] <= self.ids[1:]).all())

    @cached_property
    def id_order(self) -> Array:
        """The rows, with their ids in code-point order."""
        return np.arange(len(self)) if self.in_id_order else np.argsort(self.ids, kind="stable")

    @cached_property
    def id_rank(self) -> Array:
        """Each row's place in `id_order`."""
        return np.argsort(self.id_order, kind="stable")

    @cached_property
    def name_index(self) -> Names:
        """Its places are those of `id_order`."""
        return Names(self.names[self.id_order])

    @cached_property
    def by_number(self) -> dict[str, int]:
        """A row for each number that is a title, such as 300 for "300 (2007)", and so may be mistaken for an id."""
        named = self.id_order[(self.names != self.ids)[self.id_order]].tolist()
        titles = ((titled(self.names[row]), row) for row in named if self.names[row][:1].isdigit())
        return {title: row for title, row in titles if title.isdigit()}

    @cached_property
    def by_name(self) -> dict[str, list[int]]:
        """The rows of each folded name."""
        rows: dict[str, list[int]] = {}
        for row in self.id_order.tolist():
            rows.setdefault(self.names[row].casefold(), []).append(row)
        return rows

    def rows(self, ids: Iterable[object]) -> Array:
        """The row of each id, or UNKNOWN. The integer 42 asks for the id "42"."""
        return self._index.get_indexer(pd.Index([as_id(value) for value in ids], dtype=object))

    def oriented(self, one: Array, other: Array) -> tuple[Array, Array]:
        """Pairs of rows as a symmetric relation holds them: from the smaller id to the larger."""
        turn = self.id_rank[one] > self.id_rank[other]
        return np.where(turn, other, one), np.where(turn, one, other)


def as_id(value: object) -> str:
    """An id as text. A whole float is an integer that pandas widened."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def salted_hash(salt: str, id: str) -> str:
    """What a tombstone keeps in place of a forgotten id. Stored ones are compared with it, so it must not change."""
    return hashlib.sha256((salt + id).encode(errors="surrogatepass")).hexdigest()
