"""Histograms of a relation's degrees and values."""

from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.api.dataset import Dataset
from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.schema import Relation

_BARS = 20


def distributions(dataset: Dataset, relation: str) -> dict[str, Any]:
    """The degrees at each end of a relation (one end, if it is symmetric), and the spread of its values."""
    graph = dataset._graph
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
    """Degrees have long tails, so each bar is twice as wide as the last: 0, 1, 2-3, 4-7 and so on."""
    counts = np.bincount(np.frexp(degrees)[1])
    spans = [(2**bar // 2, 2**bar - 1) for bar in range(len(counts))]
    labels = [f"{low}" if low == high else f"{low}-{high}" for low, high in spans]
    first = int(np.argmax(np.r_[counts, 1] > 0))
    return {**_summary(degrees), "bars": _bars(labels[first:], counts[first:])}


def _value_bars(relation: Relation, weights: Array) -> list[dict[str, Any]]:
    if 0 < len(relation.levels) <= _BARS:
        held, counts = np.unique(relation.level_of(weights), return_counts=True)
        return _bars([spelled_level(level, relation) for level in held.tolist()], counts)
    counts, edges = np.histogram(weights, _BARS)
    return _bars([f"{edge:.4g}" for edge in edges[:-1]], counts)


def _bars(labels: list[str], counts: Array) -> list[dict[str, Any]]:
    return [{"label": label, "count": count} for label, count in zip(labels, counts.tolist(), strict=True)]
