"""What questions along meta paths return, where that is more than a table."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._files import replacing
from pathrec._html import pieces_html
from pathrec._row_files import check_destination
from pathrec._types import Array, Sparse
from pathrec.graph_schema.lookup import labelled

MATRIX_FORMAT = 1
_ATOMIC_SHOWN = 5
_BOX = "border:1px solid;border-radius:1em;padding:.15em .7em"


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    """A scipy CSR array with the id of each row and column."""

    matrix: Sparse
    row_ids: Array
    column_ids: Array

    def save(self, file: str | os.PathLike[str]) -> None:
        """`scipy.sparse.load_npz` reads the matrix back, and `numpy.load` the arrays row_ids and column_ids."""
        check_destination(Path(file), (".npz",))
        matrix = self.matrix
        with replacing(Path(file)) as draft, draft.open("wb") as out:
            np.savez(
                out,
                format=b"csr",
                _is_array=True,
                shape=matrix.shape,
                data=matrix.data,
                indices=matrix.indices,
                indptr=matrix.indptr,
                row_ids=self.row_ids.astype(str),
                column_ids=self.column_ids.astype(str),
                pathrec_format=MATRIX_FORMAT,
            )


@dataclass(frozen=True, repr=False)
class PathInfo:
    """A checked meta path."""

    path: str
    long: str  # names every type and relation
    reading: str
    types: list[str]
    relations: list[str]
    atomic: list[str]
    measures: list[str]  # those that this path can take
    stops: list[dict[str, Any]]  # type, where
    steps: list[dict[str, Any]]  # relation, direction, selector: what stands in its brackets
    conditions: str | None

    def __repr__(self) -> str:
        return "\n".join([f"{self.path}: {self.reading}", *(f"  {key}: {text}" for key, text in self._facts().items())])

    def _repr_html_(self) -> str:
        boxes = [f'<span style="{_BOX}">{escape(name)}</span>' for name in self.types]
        joints = [f"<small> &mdash; {escape(name)} &mdash; </small>" for name in self.relations]
        chain = "".join(box + joint for box, joint in zip(boxes, [*joints, ""], strict=True))
        listed = "<br>".join(f"{key}: <code>{escape(text)}</code>" for key, text in self._facts().items())
        heading = f"<b><code>{escape(self.path)}</code></b>: {escape(self.reading)}"
        return f"<div><p>{heading}</p><p>{chain}</p><p>{listed}</p></div>"

    def _facts(self) -> dict[str, str]:
        shown = ", ".join(self.atomic[:_ATOMIC_SHOWN]) + (", ..." if len(self.atomic) > _ATOMIC_SHOWN else "")
        atomic = f"{len(self.atomic):,} ({shown})"
        return {"long form": self.long, "atomic paths": atomic, "measures": ", ".join(self.measures)}


class _Tables(ABC):
    """A result that reads as a heading over tables, in a terminal and in a notebook."""

    @abstractmethod
    def pieces(self) -> list[str | pd.DataFrame]:
        """The heading, then paragraphs and tables."""

    def __repr__(self) -> str:
        return "\n\n".join(p if isinstance(p, str) else p.to_string(index=False) for p in self.pieces())

    def _repr_html_(self) -> str:
        return pieces_html(self.pieces())


@dataclass(frozen=True, eq=False, repr=False)
class Why(_Tables):
    """Why two nodes are alike along a path."""

    path: str
    reading: str
    measure: str
    node: str
    node_name: str
    other: str
    other_name: str
    score: float
    atomic: pd.DataFrame  # path, count: the instances of each atomic path
    through: pd.DataFrame  # type, id, name, count: the nodes in the middle that most instances pass

    def pieces(self) -> list[str | pd.DataFrame]:
        pair = f"{labelled(self.node, self.node_name)} and {labelled(self.other, self.other_name)}"
        heading = f"{self.measure} of {pair}: {_spelled(self.score)}\nalong {self.path} ({self.reading})"
        if not len(self.through):
            return [heading, self.atomic]
        return [heading, self.atomic, "Most instances pass through:", self.through]


@dataclass(frozen=True, eq=False, repr=False)
class Joining(_Tables):
    """The paths that join two nodes, best first."""

    node: dict[str, str]  # type, id, name
    other: dict[str, str]
    paths: pd.DataFrame  # path, count, pcrw, lift, reading

    def pieces(self) -> list[str | pd.DataFrame]:
        pair = " and ".join(f"{end['type']} {labelled(end['id'], end['name'])}" for end in (self.node, self.other))
        if not len(self.paths):
            return [f"No path of this length joins {pair}. Longer ones may."]
        return [f"Paths that join {pair}, the most distinctive first:", self.paths]


@dataclass(frozen=True, eq=False, repr=False)
class FromExamples(_Tables):
    """The paths that join some examples, and more like them."""

    paths: pd.DataFrame  # path, weight
    more: pd.DataFrame  # id, name, score; for pairs also other and other_name

    def pieces(self) -> list[str | pd.DataFrame]:
        if not len(self.paths):
            return ["No path tells these examples from others. Give more of them, or allow longer paths."]
        return ["Paths that join the examples:", self.paths, "More like them:", self.more]


@dataclass(frozen=True, eq=False, repr=False)
class Subgraph(_Tables):
    """Walks between two nodes. A node is listed once for each stop of the path at which a walk passes it."""

    path: str
    nodes: pd.DataFrame  # stop, type, id, name
    edges: pd.DataFrame  # step, source, target, relation, direction, value: from stop `step` to the next
    shown: float  # walks; a whole number, unless the path fades
    count: float  # of all the walks between the two

    def pieces(self) -> list[str | pd.DataFrame]:
        shown, count = _spelled(self.shown), _spelled(self.count)
        heading = f"{shown} of {count} instances of {self.path}, on {len(self.nodes):,} nodes"
        return [heading, self.edges] if self.shown else [heading]


def _spelled(number: float) -> str:
    return f"{number:,.0f}" if number >= 1000 else f"{number:.4g}"
