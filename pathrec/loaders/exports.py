"""A graph as a dump (Parquet files and their manifest, which load back equal), for RecBole, and for networkx."""

import logging
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from pathrec._types import Array
from pathrec.errors import InputError, PathrecError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import NodeType, Relation
from pathrec.loaders import limits
from pathrec.loaders.manifest import MANIFEST, VERSION
from pathrec.loaders.manifest_text import Section, manifest_text
from pathrec.loaders.text import Budget

if TYPE_CHECKING:
    import networkx as nx


log = logging.getLogger(__name__)

Node = tuple[str, str]  # type and id


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """To fill, so that it appears whole or not at all, and to its owner alone."""
    final = path.resolve()
    draft = final.with_name(f".{uuid.uuid4().hex[:12]}-{final.name}")
    try:
        if final.exists() and (not final.is_dir() or any(final.iterdir())):
            raise InputError(f"{path} exists and is not an empty folder. Name a new one.")
        draft.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Name another folder.") from None
    try:
        yield draft
        if final.exists():
            final.rmdir()
        draft.rename(final)
    except OSError as error:
        raise PathrecError(f"Cannot write {path}: {error.strerror or error}. Nothing was left there.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


class _Files:
    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0

    def write(self, name: str, columns: dict[str, Any], copies: Array | None = None) -> str:
        """`copies` says how often to list each row."""
        # The number keeps apart names that differ only in letter case or punctuation.
        self._count += 1
        file = f"{self._count:02}-{re.sub('[^A-Za-z0-9_]+', '-', name)[:100]}.parquet"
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
    if rows.time is not None:
        section.keys.update({"position": time} if relation.positions else {"time": time, "time_format": "seconds"})
        section.set("empty_time", "keep" if np.isnan(rows.time).any() else None)
    return section


def write_recbole(graph: Graph, folder: Path, stem: str) -> None:
    """The evaluated relation is .inter, ties among its users are .net, and most others are the knowledge graph."""
    main = graph.schema.main
    edges = graph.edges(main.name)
    users, items = graph.nodes(main.source).ids, graph.nodes(main.target).ids
    files: dict[str, dict[str, Any]] = {
        "inter": {
            "user_id:token": users[edges.source],
            "item_id:token": items[edges.target],
            "rating:float": edges.weight,
            "timestamp:float": edges.time,
        },
        "user": _attributes(graph, main.source, "user_id"),
        "item": _attributes(graph, main.target, "item_id"),
    }
    ties, triples = [], []
    for name, relation in graph.schema.relations.items():
        if name == main.name:
            continue
        ends = (relation.source, relation.target)
        links = graph.adjacency(name).tocoo()
        heads, tails = graph.nodes(ends[0]).ids[links.row], graph.nodes(ends[1]).ids[links.col]
        if ends == (main.source, main.source):
            ties.append(np.c_[heads, tails])
        elif main.source in ends and main.target in ends:
            log.warning(f"{name} is left out: RecBole has one relation between users and items.")
        else:
            triples.append(np.c_[f"{ends[0]}:" + heads, np.full(len(heads), name), f"{ends[1]}:" + tails])
    if ties:
        files["net"] = _named(ties, "source_id", "target_id")
    if triples:
        files["kg"] = _named(triples, "head_id", "relation_id", "tail_id")
        files["link"] = {"item_id:token": items, "entity_id:token": f"{main.target}:" + items}
    for ending, columns in files.items():
        table = pd.DataFrame({name: values for name, values in columns.items() if values is not None})
        table.to_csv(folder / f"{stem}.{ending}", sep="\t", index=False, lineterminator="\n")


def _named(parts: list[Array], *names: str) -> dict[str, Array]:
    return {f"{name}:token": column for name, column in zip(names, np.concatenate(parts).T, strict=True)}


def _attributes(graph: Graph, node_type: str, key: str) -> dict[str, Any]:
    nodes = graph.nodes(node_type)
    if untidy := next((id for id in nodes.ids if "\t" in id or "\n" in id or "\r" in id), None):
        raise InputError(f"RecBole's files cannot hold the {node_type} id {untidy!r}. Dump to Parquet instead.")
    columns: dict[str, Any] = {f"{key}:token": nodes.ids}
    if (nodes.names != nodes.ids).any():
        columns["name:token_seq"] = [" ".join(name.split()) for name in nodes.names]
    for name, kind in graph.schema.node_types[node_type].properties.items():
        values = graph.properties(node_type)[name]
        field = name.replace(":", "_") + "_" * (name in (key, "name"))
        columns[f"{field}:{'token' if kind == 'str' else 'float'}"] = (
            values.astype("Int64") if kind == "bool" else values
        )
    return columns


def to_networkx(graph: Graph) -> "nx.MultiDiGraph[Node]":
    import networkx as nx  # slow to import

    result: nx.MultiDiGraph[Node] = nx.MultiDiGraph(name=graph.name)
    keys = {name: [(name, id) for id in graph.nodes(name).ids] for name in graph.schema.node_types}
    for name, nodes in keys.items():
        table = graph.properties(name)
        records = table.to_dict("records") if len(table.columns) else [{}] * len(nodes)
        for node, title, record in zip(nodes, graph.nodes(name).names, records, strict=True):
            present = {key: value for key, value in record.items() if pd.notna(value)}
            result.add_nodes_from([(node, {"type": name, "name": title, **present})])
    for name, relation in graph.schema.relations.items():
        edges = graph.edges(name)
        arrays = {**edges.columns, "weight": edges.weight, "time": edges.time}
        values = {key: array.tolist() for key, array in arrays.items() if array is not None}
        for at, (source, target) in enumerate(zip(edges.source.tolist(), edges.target.tolist(), strict=True)):
            ends = keys[relation.source][source], keys[relation.target][target]
            data = {key: column[at] for key, column in values.items()}
            both = [ends, ends[::-1]] if relation.symmetric else [ends]
            result.add_edges_from((one, other, name, data) for one, other in both)
    return result
