"""Histograms of a relation's degrees and values."""

from itertools import pairwise
from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.api.dataset import Dataset
from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.schema import Relation

_BARS, _WIDE_BARS = 20, 6
_LONG_TAIL = 8  # times the lowest degree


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
