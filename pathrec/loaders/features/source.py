"""One `features.NAME = {...}` entry of a manifest, its files, and the nodes that their rows belong to."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
import pydantic

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.loaders.sources import expanded, read_table
from pathrec.loaders.specs import Columns, Dialect, OneColumn
from pathrec.loaders.table import Column, Layout, Table

log = logging.getLogger(__name__)

Form = Literal["npy", "parquet", "graph", "text", "images"]

_DIALECT = set(Dialect.model_fields)
_KEYS: dict[Form, set[str]] = {
    "npy": {"file", "encoder", "ids", "id", "unlisted", *_DIALECT},
    "parquet": {"file", "encoder", "id", "vector", "unlisted"},
    "graph": {"graph", "id", "neighbour", "weight", "unlisted", *_DIALECT},
    "text": {"text", "encoder", "file", "id", "unlisted", *_DIALECT},
    "images": {"images", "image", "encoder", "unlisted"},
}


class FeatureSource(Dialect):
    """Where a modality comes from. Which of the five forms it is follows from the keys given."""

    file: str | None = None
    ids: str | None = None
    id: OneColumn | None = None
    vector: str | None = None
    graph: str | None = None
    neighbour: OneColumn | None = None
    weight: OneColumn | None = None
    text: Columns = ()
    images: str | None = None
    image: OneColumn | None = None
    encoder: str | None = None
    unlisted: Literal["error", "skip"] = "skip"

    @property
    def form(self) -> Form:
        if self.graph is not None:
            return "graph"
        if self.text:
            return "text"
        if self.images is not None or self.image is not None:
            return "images"
        ending = (self.file or "").lower().rpartition(".")[2]
        if ending in ("npy", "parquet"):
            return "npy" if ending == "npy" else "parquet"
        raise ValueError("a feature needs `file` (.npy or .parquet), `graph`, `text`, `images` or `image`")

    @property
    def columns(self) -> list[Column]:
        """The columns of the node type's own file that this feature reads."""
        if self.image is not None:
            return [self.image]
        return list(self.text) if self.file is None else []

    @pydantic.model_validator(mode="after")
    def _one_form(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True))
        allowed = {"text", "encoder"} if self.form == "text" and self.file is None else _KEYS[self.form]
        if stray := sorted(given - allowed):
            raise ValueError(f"`{stray[0]}` does not go with this form, which takes {', '.join(sorted(allowed))}")
        if self.form == "text" and self.file is not None and self.id is None:
            raise ValueError("text from a file of its own needs `id`, the column that names the node")
        return self


def some(names: Sequence[object] | Array) -> str:
    """The first few of a list, for a message. A long one keeps its end, where a path has the file's name."""
    shown = ", ".join(repr(text if len(text) <= 80 else f"...{text[-77:]}") for text in map(str, names[:5]))
    return shown + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


@dataclass(frozen=True, eq=False)
class FeatureInput:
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
        dialect = self.source.model_dump(include=_DIALECT, exclude_none=True)
        layout = Layout(names, len(columns), **{"header": True if names else header, **dialect})
        return read_table(self.path(file), layout).unbroken()

    def rows(self, listed: Array, file: object, once: bool = True) -> Array:
        """The node of each id that a file lists, or UNKNOWN."""
        index = pd.Index(listed, dtype=object)
        if once and index.has_duplicates:
            raise self.error(f"{file} lists {some(index[index.duplicated()].unique())} more than once. Keep one each.")
        rows = pd.Index(self.ids, dtype=object).get_indexer(index)
        unknown_ids = index[rows == UNKNOWN].unique()
        if np.all(rows == UNKNOWN) and len(self.ids):
            raise self.error(
                f"none of the ids in {file} is a node's. It has {some(unknown_ids) or 'none'}; the nodes are "
                f"{some(self.ids)}. Ids are compared as text."
            )
        if len(unknown_ids):
            problem = f"{file} has ids that no node has: {some(unknown_ids)}."
            if self.source.unlisted == "error":
                raise self.error(f'{problem} Add them to the nodes\' file, or set unlisted = "skip".')
            self.warn(f"{problem} They are skipped; to recommend them, list them in the nodes' file.")
        return rows
