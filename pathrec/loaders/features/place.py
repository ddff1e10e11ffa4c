"""A feature being read: its files, and the nodes that their rows belong to."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.loaders.features.source import DIALECT, Column, FeatureSource
from pathrec.loaders.sources import expanded, read_table
from pathrec.loaders.table import Layout, Table

log = logging.getLogger(__name__)


def some(names: Sequence[object] | Array) -> str:
    """The first few of a list, for a message. A long one keeps its end, where a path has the file's name."""
    shown = ", ".join(repr(text if len(text) <= 80 else f"...{text[-77:]}") for text in map(str, names[:5]))
    return shown + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


@dataclass(frozen=True, eq=False)
class Place:
    name: str
    source: FeatureSource
    ids: Array
    folder: Path

    def path(self, name: str | None) -> Path:
        return self.folder / expanded(name or "")

    def error(self, problem: str) -> InputError:
        return InputError(f"Feature {self.name!r}: {problem}")

    def warn(self, problem: str) -> None:
        log.warning("Feature %r: %s", self.name, problem)

    def table(self, file: str | None, columns: Sequence[Column | None], header: bool | None = None) -> Table:
        """A table that has these columns."""
        names = tuple(column for column in columns if isinstance(column, str))
        dialect = self.source.model_dump(include=DIALECT, exclude_none=True)
        layout = Layout(names, len(columns), **{"header": True if names else header, **dialect})
        table = read_table(self.path(file), layout)
        if table.broken:
            raise self.error(f"{table.file}, line {table.broken[0].line}: {table.broken[0].reason}.")
        return table

    def rows(self, listed: Array, file: object, once: bool = True) -> Array:
        """The node of each id that a file lists, or UNKNOWN."""
        index = pd.Index(listed, dtype=object)
        if once and index.has_duplicates:
            raise self.error(f"{file} lists {some(index[index.duplicated()].unique())} more than once. Keep one each.")
        rows = pd.Index(self.ids, dtype=object).get_indexer(index)
        strangers = index[rows == UNKNOWN].unique()
        if np.all(rows == UNKNOWN) and len(self.ids):
            raise self.error(
                f"none of the ids in {file} is a node's. It has {some(strangers) or 'none'}; the nodes are "
                f"{some(self.ids)}. Ids are compared as text."
            )
        if len(strangers):
            problem = f"{file} has ids that no node has: {some(strangers)}."
            if self.source.unlisted == "error":
                raise self.error(f'{problem} Add them to the nodes\' file, or set unlisted = "skip".')
            self.warn(f"{problem} They are skipped; to recommend them, list them in the nodes' file.")
        return rows
