"""A data set at a glance: its schema with counts, as plain data or as HTML, and histograms."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pathrec._html import pieces_html
from pathrec._types import Array
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.scanner import spelled_number
from pathrec.graph_schema.schema import Relation
from pathrec.store.attached.graph import AttachedGraph
from pathrec.store.graph import StoredGraph

_LEVELS_SHOWN = 10
_BARS, _WIDE_BARS = 20, 6
_LONG_TAIL = 8  # times the lowest degree


def describe(graph: Graph) -> dict[str, Any]:
    """For a data set in Neo4j, this also says under which labels and properties it is there."""
    schema = graph.schema.to_json()
    for kind in schema["node_types"]:
        kind["count"] = graph.size(kind["name"])
        if isinstance(graph, StoredGraph):
            nodes = graph.binding.nodes[kind["name"]]
            kind |= {"label": nodes.label, "id_property": nodes.id, "name_property": nodes.name}
    for relation in schema["relations"]:
        relation["count"] = graph.edge_count(relation["name"])
        held = graph.schema.relations[relation["name"]]
        relation["selectors"] = [spelled_level(level, held) for level in held.levels]  # as a path writes them
        relation["baskets"] = held.has_baskets
        if isinstance(graph, StoredGraph):
            edges = graph.binding.relations[relation["name"]]
            relation |= {"type": edges.type, "weight_property": edges.weight, "time_property": edges.time}
    return {
        "dataset": graph.name,
        "version": graph.version,
        "attached": isinstance(graph, AttachedGraph),
        **schema,
        "interactions": dict(graph.schema.interactions),
    }


def dataset_html(graph: Graph) -> str:
    schema = graph.schema
    nodes = [
        (kind.name, kind.letter, f"{graph.size(kind.name):,}", ", ".join([*kind.properties, *kind.features]))
        for kind in schema.node_types.values()
    ]
    relations = [
        (kind.name, kind.source, kind.target, f"{graph.edge_count(kind.name):,}", _levels(kind.bins or kind.levels))
        for kind in schema.relations.values()
    ]
    return pieces_html(
        [
            f"Data set {graph.name}",
            pd.DataFrame(nodes, columns=["node type", "letter", "nodes", "properties and features"]),
            pd.DataFrame(relations, columns=["relation", "from", "to", "edges", "levels"]),
        ]
    )


def _levels(levels: Sequence[float]) -> str:
    spelled = list(map(spelled_number, levels))
    return ", ".join(spelled) if len(spelled) <= _LEVELS_SHOWN else f"{spelled[0]} to {spelled[-1]}"


def distributions(graph: Graph, relation: str) -> dict[str, Any]:
    kind = graph.schema.relation(relation)
    edges = graph.edges(relation)
    leaving = np.bincount(edges.source, minlength=graph.size(kind.source))
    if kind.symmetric:
        ends = [(kind.source, leaving + np.bincount(edges.target[edges.target != edges.source], None, len(leaving)))]
    else:
        ends = [(kind.source, leaving), (kind.target, np.bincount(edges.target, minlength=graph.size(kind.target)))]
    weights = np.empty(0) if edges.weight is None else edges.weight[~np.isnan(edges.weight)]
    return {
        "relation": relation,
        "degrees": [{"type": node_type, **_degrees(degrees)} for node_type, degrees in ends],
        "values": {**_summary(weights), "bars": _value_bars(kind, weights)} if len(weights) else None,
    }


def _summary(values: Array) -> dict[str, float]:
    values = values if len(values) else np.zeros(1)
    return {"mean": float(values.mean()), "median": float(np.median(values)), "max": float(values.max())}


def _degrees(degrees: Array) -> dict[str, Any]:
    """Under a long tail, each bar is twice as wide as the last: 0, 1, 2-3, 4-7 and so on. Else they are equal."""
    low, high = (int(degrees.min()), int(degrees.max())) if len(degrees) else (0, 0)
    if high > _BARS and high > _LONG_TAIL * low:
        starts = [2**bar // 2 for bar in range(low.bit_length(), high.bit_length() + 2)]
    else:
        width = 1 if high - low < _BARS else (high - low) // _WIDE_BARS + 1
        starts = list(range(low, high + width + 1, width))
    labels = [f"{start}" if end == start + 1 else f"{start}-{end - 1}" for start, end in pairwise(starts)]
    return {**_summary(degrees), "bars": _bars(labels, np.histogram(degrees, starts)[0])}


def _value_bars(relation: Relation, weights: Array) -> list[dict[str, Any]]:
    if 0 < len(relation.levels) <= _BARS:
        held, counts = np.unique(relation.level_of(weights), return_counts=True)
        return _bars([spelled_level(level, relation) for level in held.tolist()], counts)
    counts, edges = np.histogram(weights, _BARS)
    return _bars([f"{edge:.4g}" for edge in edges[:-1]], counts)


def _bars(labels: list[str], counts: Array) -> list[dict[str, Any]]:
    return [{"label": label, "count": count} for label, count in zip(labels, counts.tolist(), strict=True)]
