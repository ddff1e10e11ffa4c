"""A loaded data set's edges with their events, as pathrec stored them or as somebody's Cypher left them."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Relation, RepeatRule
from pathrec.store import casts
from pathrec.store.layout import edge_properties, events_property
from pathrec.store.quoting import quote
from pathrec.store.reading import Reader, RowsOf
from pathrec.store.values import edge_arrays, edges_of

# What pandas calls a list of each kind of value in our layout. NaN stands for a missing weight.
_TIDY = {"weight": ("floating", "integer", "mixed-integer-float"), "time": ("floating",), "text": ("string",)}


def read_edges(reader: Reader, relation: Relation, rows_of: RowsOf, sources: Nodes) -> tuple[Edges, bool]:
    """One edge for each pair, in order; and whether they are stored just as pathrec would store them."""
    names = [f"r.{quote(name)}" for name in edge_properties(relation)]
    lists = [f"r.{quote(events_property(name))}" for name in edge_properties(relation)] if relation.has_events else []
    listed = f"coalesce({', '.join(lists)}) IS NOT NULL" if lists else "false"
    kinds = ["weight"] * bool(relation.weight) + ["time"] * relation.timed + ["text"] * len(relation.columns)

    # `collect` drops nulls, which would misalign the lists.
    plain = [f"coalesce({name}, NaN)" for name in names]
    source, target, columns = reader.edge_lists(relation, rows_of, [*plain, *[listed] * bool(lists)])
    tidy = all(map(_is_tidy, columns, kinds))
    cast = list(map(_cast, names, kinds))
    if not tidy:
        source, target, columns = reader.edge_lists(relation, rows_of, [*cast, *[listed] * bool(lists)])
    rows = edges_of(source, target, columns, relation)
    if relation.symmetric:
        rows = _oriented(rows, sources)
        tidy &= np.array_equal(rows.source, source)
    with_events = columns[-1].astype(bool) if lists else np.zeros(len(rows), bool)

    events, owner = rows.take(np.empty(0, np.intp)), np.empty(0, np.intp)
    if with_events.any():
        # Read again with their own values, since a pair's edges cannot be told apart between two queries.
        values = [*cast, *(f"coalesce({stored}, [])" for stored in lists)]
        source, target, columns = reader.edge_lists(relation, rows_of, values, listed)
        merged = edges_of(source, target, columns, relation)
        merged = _oriented(merged, sources) if relation.symmetric else merged
        events, owner = _events(merged, columns[len(names) :], relation, kinds)
        tidy &= len(np.unique(owner)) == len(merged)
        rows = concatenate([merged, rows.take(~with_events)])

    order = np.argsort(rows.keys)
    if (np.diff(rows.keys[order]) == 0).any():
        return _merged(rows, events, owner, relation), False
    events = events.take(np.argsort(events.keys, kind="stable"))
    return replace(rows.take(order), events=events if len(events) else None), tidy


def _cast(value: str, kind: str) -> str:
    if kind == "text":
        return f"coalesce({casts.cast(value, 'str')}, '')"
    return f"coalesce({casts.finite(value)}, NaN)" if kind == "weight" else f"coalesce({casts.seconds(value)}, 0.0)"


def _is_tidy(values: Any, kind: str) -> bool:
    if pd.api.types.infer_dtype(values, skipna=False) not in (*_TIDY[kind], "empty"):
        return False
    numbers = np.asarray([] if kind == "text" else values, np.float64)
    return not (np.isinf(numbers).any() or (kind == "time" and np.isnan(numbers).any()))


def _oriented(edges: Edges, nodes: Nodes) -> Edges:
    source, target = nodes.oriented(edges.source, edges.target)
    return replace(edges, source=source, target=target)


def _rule(relation: Relation) -> RepeatRule:
    return "sum" if relation.repeats == "count" else relation.repeats  # stored edges hold counts already


def _events(edges: Edges, lists: list[Array], relation: Relation, kinds: list[str]) -> tuple[Edges, Array]:
    """The events, and the place of each one's edge. An edge whose values no longer follow from its events has none."""
    sizes = np.array([[len(held) if isinstance(held, list) else 0 for held in column] for column in lists], np.intp)
    whole = np.flatnonzero((sizes == sizes[0]).all(0) & (sizes[0] > 1))
    flat = [list(chain.from_iterable(column[whole])) for column in lists]
    if not all(map(_is_tidy, flat, kinds)):
        whole = whole[[all(map(_is_tidy, (column[at] for column in lists), kinds)) for at in whole]]
        flat = [list(chain.from_iterable(column[whole])) for column in lists]
    owner = np.repeat(whole, sizes[0, whole])
    events = edges_of(edges.source[owner], edges.target[owner], flat, relation)
    merged = replace(events, source=owner, target=owner).merged(_rule(relation))
    agree = np.ones(len(whole), bool)
    for kind, given, held in zip(kinds, *(edge_arrays(e, relation).values() for e in (merged, edges)), strict=True):
        agree &= np.isclose(given, held[whole], 1e-12, 0, True) if kind == "weight" else given == held[whole]
    kept = np.isin(owner, whole[agree])
    return events.take(kept), owner[kept]


def _merged(rows: Edges, events: Edges, owner: Array, relation: Relation) -> Edges:
    """Parallel edges as one, as `RelationBinding.weight_of` merges them."""
    if relation.repeats == "mean":  # each edge counts once, however many events it has
        alone = ~pd.Index(rows.keys).duplicated(keep=False)[owner]
        events, owner = events.take(alone), owner[alone]
    # Neo4j lists edges in no lasting order, so their values decide which is the last.
    values = [np.nan_to_num(held, nan=-np.inf) for held in (rows.weight, rows.time) if held is not None]
    rank = np.argsort(
        np.lexsort([*(pd.factorize(text, sort=True)[0] for text in rows.columns.values()), *values, rows.keys])
    )
    single = np.setdiff1d(np.arange(len(rows)), owner)
    order = np.argsort(rank[np.r_[single, owner]], kind="stable")
    return concatenate([rows.take(single), events]).take(order).merged(_rule(relation))
