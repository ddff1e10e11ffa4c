"""What reading files needs to know of the data set that they go into."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.schema import Schema


class Stored(Protocol):
    """The data set that rows are appended to."""

    @property
    def schema(self) -> Schema: ...

    @property
    def digests(self) -> Mapping[str, Sequence[str]]:
        """For each relation, those of the files that it holds."""

    def holds(self, node_type: str, ids: pd.Index) -> Array:
        """Which of these ids are stored nodes."""

    def bands(self, relation: str, node_type: str) -> list[str]:
        """The ids at one end of a relation, oldest first."""


class Forgotten(Protocol):
    """The nodes that were forgotten, and whose rows are left out."""

    def marks(self, node_type: str, ids: Collection[str]) -> Array:
        """Which of these ids stay out."""

    def readmits(self, node_type: str, ids: Collection[str]) -> Array:
        """Which of these ids were forgotten, and come back with this load."""
