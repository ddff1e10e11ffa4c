"""A graph as Parquet files with their manifest, which loads back equal."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from pathrec._types import Array
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import NodeType, Relation
from pathrec.loaders import limits
from pathrec.loaders.manifest import VERSION
from pathrec.loaders.text import Budget
from pathrec.loaders.toml_text import Section, manifest_text

MANIFEST = "manifest.toml"


class _Files:
    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0

    def write(self, name: str, columns: dict[str, Any], copies: Array | None = None) -> str:
        """`copies` says how often to list each row."""
        # The number keeps apart names that differ only in letter case or punctuation.
        self._count += 1
        file = f"{self._count:02}-{re.sub('[^A-Za-z0-9_]+', '-', name)}.parquet"
        table, path = pa.table(columns), self._folder / file
        least = Budget.least_size(4 * table.nbytes + 2 * limits.CELL_BYTES * table.num_rows * table.num_columns)
        if copies is not None:
            table = table.take(np.repeat(np.arange(len(table)), copies))
        pq.write_table(table, path, compression="zstd")
        if path.stat().st_size < least:  # a load would take it for a decompression bomb
            pq.write_table(table.replace_schema_metadata({"padding": " " * least}), path, compression="zstd")
        return file


def write_parquet(graph: Graph, folder: Path) -> None:
    files, schema = _Files(folder), graph.schema
    top = Section({"version": VERSION, "name": graph.name, "interactions": dict(schema.interactions)})
    nodes = {name: _node_section(graph, node_type, files) for name, node_type in schema.node_types.items()}
    relations = [_relation_section(graph, relation, files) for relation in schema.relations.values()]
    (folder / MANIFEST).write_text(manifest_text(top, nodes, relations), encoding="utf-8")


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


def _ids(graph: Graph, node_type: str, rows: Array | None = None) -> Any:
    ids = pa.array(graph.nodes(node_type).ids, pa.large_string())
    return ids if rows is None else ids.take(rows)


def _node_section(graph: Graph, node_type: NodeType, files: _Files) -> Section:
    name = node_type.name
    key, title = (_unused(column, node_type.properties) for column in ("id", "name"))
    columns = {key: _ids(graph, name), title: pa.array(graph.nodes(name).names, pa.large_string())}
    columns |= {column: pa.array(graph.properties(name)[column]) for column in node_type.properties}
    file = files.write(name, columns)
    features: dict[str, dict[str, Any]] = {}
    for modality, feature in node_type.features.items():
        values = graph.feature(name, modality)
        if feature.kind == "graph":
            links = sparse.coo_array(values)
            ends = {"id": _ids(graph, name, links.row), "neighbour": _ids(graph, name, links.col)}
            written = files.write(f"{name}-{modality}", {**ends, "weight": links.data.astype(np.float64)})
            features[modality] = {"graph": written, "id": "id", "neighbour": "neighbour", "weight": "weight"}
        else:
            vectors = pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), feature.width)
            written = files.write(f"{name}-{modality}", {"id": columns[key], "vector": vectors})
            features[modality] = {"file": written, "id": "id", "vector": "vector", "encoder": feature.encoder}
    keys = {"letter": node_type.letter, "file": file, "id": key, "name": title}
    return Section({**keys, "properties": dict(node_type.properties), "features": features})


def _relation_section(graph: Graph, relation: Relation, files: _Files) -> Section:
    """One row for each event, so that loading merges them as before."""
    rows = graph.edges(relation.name).unmerged()
    counted = relation.repeats == "count"
    copies = rows.weight.astype(np.int64) if counted and rows.weight is not None else None
    weight = None if counted else relation.weight
    source, target, time = (_unused(name, [weight, *relation.columns]) for name in ("from", "to", "time"))
    columns = {source: _ids(graph, relation.source, rows.source), target: _ids(graph, relation.target, rows.target)}
    numbers = {
        name: values for name, values in ((weight, rows.weight), (time, rows.time)) if name and values is not None
    }
    columns |= numbers | {name: pa.array(rows.columns[name], pa.large_string()) for name in relation.columns}
    section = Section(
        {
            "type": relation.name,
            "file": files.write(relation.name, columns, copies),
            "from": {"node": relation.source, "column": source},
            "to": {"node": relation.target, "column": target},
            "symmetric": relation.symmetric or None,
            "weight": weight,
            "empty_weight": "keep" if rows.weight is not None and np.isnan(rows.weight).any() else None,
            "feedback": relation.feedback,
            "bins": relation.quantiles or relation.bins,
            "repeats": relation.repeats,
            "columns": list(relation.columns),
        }
    )
    if relation.timed:
        section.keys.update(time=time, time_format="seconds")
    return section
