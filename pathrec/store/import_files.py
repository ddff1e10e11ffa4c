"""A data set as CSV files for Neo4j's bulk importer, with the very values that a transactional load stores."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pathrec._progress import Advance
from pathrec._types import Array
from pathrec.graph_schema.graph import Graph
from pathrec.store.catalogue import CATALOGUE, Entry
from pathrec.store.layout import bind
from pathrec.store.local.importer import UnfitError
from pathrec.store.values import edge_values, node_values
from pathrec.store.writer import node_batches

_ROWS = 250_000  # of a file
_BETWEEN = "\x1e"  # the entries of a list
_TYPES = {pa.int64(): "long", pa.float64(): "double", pa.bool_(): "boolean", pa.string(): "string", pa.int8(): "byte"}
# In a header, brackets hold options, and nothing escapes them.
_UNFIT_NAME = re.compile(r"[(){}\x00-\x1f]")


def write_import_files(
    folder: Path, graph: Graph, keys: Mapping[str, Array], entry: Entry, advance: Advance
) -> list[str]:
    """Returns the importer's arguments. Nodes get Neo4j's own numbers here, so that it need look up no ids."""
    files, first, count = _Files(folder), {}, 0
    for name, nodes in bind(graph.name, graph.schema).nodes.items():
        first[name], count = count, count + graph.size(name)
        numbers = np.arange(first[name], count)
        for rows in node_batches(graph, name):
            own = {":ID": numbers[rows], ":LABEL": _joined(pa.array([[nodes.label, name]]))[0]}
            advance(files.add("nodes", own, node_values(graph, name, nodes, keys[name], rows)))
    described = {"name": [entry.name], "description": [entry.dumps()], "stamp": [entry.stamp]}
    files.add("nodes", {":ID": np.array([count]), ":LABEL": pa.scalar(CATALOGUE)}, described)
    for name, relation in graph.schema.relations.items():
        edges = graph.edges(name)
        for start in range(0, len(edges), _ROWS):
            which = np.arange(start, min(start + _ROWS, len(edges)))
            own = {
                ":START_ID": edges.source[which].astype(np.int64) + first[relation.source],
                ":END_ID": edges.target[which].astype(np.int64) + first[relation.target],
                ":TYPE": pa.scalar(name),
            }
            advance(files.add("relationships", own, edge_values(edges, relation, which)))
    options = ["--id-type=actual", "--normalize-types=false", f"--array-delimiter=U+{ord(_BETWEEN):04X}"]
    return [*options, f"--multiline-fields={str(files.multiline).lower()}", *files.arguments]


class _Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.arguments: list[str] = []
        self.multiline = False  # allowing for it slows the importer down

    def add(self, kind: str, own: Mapping[str, Any], properties: Mapping[str, list[Any]]) -> int:
        """`own` are the importer's columns, of which a scalar holds for every row. Returns the number of rows."""
        rows = len(next(iter(own.values())))
        columns = {key: pa.repeat(cell, rows) if isinstance(cell, pa.Scalar) else cell for key, cell in own.items()}
        for name, values in properties.items():
            if _UNFIT_NAME.search(name):
                raise UnfitError(f"it cannot read the name {name[:60]!r}")
            if (column := pa.array(values)).null_count < rows:
                type, cells = _cells(column)
                columns[f"{name}:{type}"] = cells
        table, file = pa.table(columns), f"{len(self.arguments)}.csv"
        texts = (column for column in table.columns if column.type == pa.string())
        self.multiline |= any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in texts)
        with (self._folder / file).open("wb") as opened:
            csv.write_csv(table, opened)
        self.arguments.append(f"--{kind}={file}")
        return rows


def _cells(column: Any) -> tuple[str, Any]:
    """The importer's name for a column's type, and the values as it reads them."""
    if column.type == pa.binary():
        _, offsets, content = column.buffers()
        ends = pa.array(np.frombuffer(offsets, np.int32, len(column) + 1))
        column = pa.ListArray.from_arrays(ends, np.frombuffer(content, np.int8), mask=column.is_null())
    if pa.types.is_list(column.type):
        type, entries = _cells(column.values)
        return f"{type}[]", _joined(
            pa.ListArray.from_arrays(column.offsets, entries.cast(pa.string()), mask=column.is_null())
        )
    if column.type not in _TYPES:
        raise UnfitError(f"it cannot read values of the type {column.type}")
    if column.type == pa.float64() and not pc.all(pc.is_finite(column)).as_py():
        text = pc.replace_substring(column.cast(pa.string()), "inf", "Infinity")
        return "double", pc.if_else(pc.is_nan(column), "NaN", text)
    return _TYPES[column.type], column


def _joined(lists: Any) -> Any:
    if pc.any(pc.match_substring(lists.values, _BETWEEN)).as_py():
        raise UnfitError(f"it cannot read {_BETWEEN!r} in a label or in an event's text")
    return pc.binary_join(lists, _BETWEEN)
