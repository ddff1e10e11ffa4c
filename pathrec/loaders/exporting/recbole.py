"""A graph as RecBole's atomic files."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph

log = logging.getLogger(__name__)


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
