"""Reading a graph out of Neo4j, as lists rather than a record for each node or edge.

A loaded data set's edges come with their events, as pathrec stored them or as somebody's Cypher left them.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.nodes import UNKNOWN, Nodes, as_id
from pathrec.graph_schema.schema import Feature, PropertyType, Relation
from pathrec.store import cypher
from pathrec.store.address import TooLargeError
from pathrec.store.connection import Row, Runner
from pathrec.store.cypher import quote
from pathrec.store.layout import (
    KEY,
    MAX_KEY,
    Binding,
    NodeBinding,
    edge_properties,
    events_property,
    feature_property,
    is_key,
)
from pathrec.store.values import NEIGHBOUR, Events, edge_arrays, edges_of, merged

Keys = Mapping[str, Array]  # by node type, the key of each row
DTYPES = {"int": "Int64", "float": "Float64", "bool": "boolean", "str": "string"}
_NODES_AT_ONCE = 200_000
_FLOATS_AT_ONCE = 4_000_000
_NODES_IN_A_RECORD = 1_000
# What pandas calls a list of each kind of value in our layout. NaN stands for a missing weight.
_TIDY = {"weight": ("floating", "integer", "mixed-integer-float"), "time": ("floating",), "text": ("string",)}
_MISSING = {"time": "Infinity"}  # untidy, while NaN is a time that was kept empty


@dataclass(frozen=True)
class Reader:
    """Reads all of a graph or, inside a transaction, some nodes and pairs."""

    run: Runner
    binding: Binding
    ids: Mapping[str, list[str]] | None = None  # by node type
    pairs: Mapping[str, list[tuple[str, str]]] | None = None  # by relation

    def nodes(self, node_type: str) -> pd.DataFrame:
        """The key, id, name and number of each node, by id. The number is its KEY, or MAX_KEY if that is unfit."""
        nodes = self.binding.nodes[node_type]
        name = cypher.cast(f"n.{quote(nodes.name)}", "str") if nodes.name else "null"
        rows = [
            (key, as_id(id), as_id(id) if name is None else name, number if is_key(number) else MAX_KEY)
            for key, id, name, number in self.node_rows(node_type, [nodes.id_of("n"), name, f"n.{KEY}"])
        ]
        table = pd.DataFrame(sorted(rows, key=itemgetter(1, 3)), columns=["key", "id", "name", "number"])
        if nodes.edited:
            table = table.drop_duplicates("id", ignore_index=True)
            table.loc[table["number"].duplicated(), "number"] = MAX_KEY
        return table

    def element_ids(self, node_type: str) -> "pd.Series[Any]":
        """Each node's element id, by its id."""
        rows = self.node_rows(node_type, [self.binding.nodes[node_type].id_of("n"), "elementId(n)"])
        return pd.Series({as_id(id): element_id for _, id, element_id in rows}, dtype=object)

    def properties(self, node_type: str, kinds: Mapping[str, PropertyType], keys: Array) -> pd.DataFrame:
        values = [self.binding.nodes[node_type].value_of("n", name, kind) for name, kind in kinds.items()]
        by_key = _by_key(self.node_rows(node_type, values)) if kinds else {}
        rows = [by_key.get(key) or [None] * len(kinds) for key in keys.tolist()]
        columns = {
            name: pd.array([row[at] for row in rows], DTYPES[kind]) for at, (name, kind) in enumerate(kinds.items())
        }
        return pd.DataFrame(columns, index=range(len(keys)))

    def feature(self, node_type: str, name: str, kind: Feature, keys: Array) -> Array | Sparse:
        by_key = _by_key(self._packed(node_type, name, kind))
        found = [by_key.get(key) or (None, b"") for key in keys.tolist()]
        rows = [packed or bytes(4 * kind.width if kind.kind == "vectors" else 0) for _, packed in found]
        if kind.kind == "vectors":
            return np.frombuffer(bytearray().join(rows), "<f4").reshape(len(keys), kind.width)
        pairs = np.frombuffer(b"".join(rows), NEIGHBOUR)
        source = np.repeat(np.arange(len(keys)), [len(row) // NEIGHBOUR.itemsize for row in rows])
        row_of = pd.Series({number: row for row, (number, _) in enumerate(found) if number is not None}, dtype=int)
        target = row_of.reindex(pairs["key"], fill_value=UNKNOWN).to_numpy()
        kept = target != UNKNOWN  # a neighbour may have been forgotten since
        return sp.csr_array((pairs["weight"][kept], (source[kept], target[kept])), shape=(len(keys), len(keys)))

    def feature_crcs(self, node_type: str, name: str, kind: Feature, keys: Array) -> list[int]:
        """The CRC of each row's stored bytes, which is 0 for none."""
        by_key = _by_key([key, zlib.crc32(packed)] for key, _, packed in self._packed(node_type, name, kind))
        return [by_key.get(key, [0])[0] for key in keys.tolist()]

    def edge_lists(
        self, relation: Relation, keys: Keys, values: list[str], condition: str = "true"
    ) -> tuple[Array, Array, list[Array]]:
        """Source rows, target rows and the values of expressions on `r`, which must not be null, for each edge."""
        start, end = self.binding.nodes[relation.source], self.binding.nodes[relation.target]
        edge = f"-[r:{quote(self.binding.relations[relation.name].type)}]->"
        collected = [end.key_of("b"), *values]
        lists = ", ".join(f"collect({value}) AS c{at}" for at, value in enumerate(collected))
        if self.pairs is None:
            query = (
                f"CALL (a) {{ MATCH (a){edge}{end.pattern('b')} WHERE {condition} AND {collected[0]} IS NOT NULL "
                f"RETURN {lists} }} WITH * WHERE size(c0) > 0 "
                f"RETURN {start.key_of('a')}, {', '.join(f'c{at}' for at in range(len(collected)))}"
            )
            records = list(self._paged(start, "a", query, _NODES_AT_ONCE))
        else:
            records = self.run(
                f"{pair_ends(self.binding, relation)} CALL (a, b) {{ MATCH (a){edge}(b) WHERE {condition} RETURN r }} "
                f"RETURN {start.key_of('a')}, {lists}",
                pairs=self.pairs[relation.name],
            )
        sizes = np.array([len(record[1]) for record in records], np.int64)
        ends, *columns = (
            np.fromiter(chain.from_iterable(record[at + 1] for record in records), object, sizes.sum())
            for at in range(len(collected))
        )
        starts: Any = [record[0] for record in records]
        source = np.repeat(key_index(keys[relation.source]).get_indexer(starts), sizes)
        target = key_index(keys[relation.target]).get_indexer(ends.tolist())
        known = (source != UNKNOWN) & (target != UNKNOWN)
        return source[known], target[known], [column[known] for column in columns]

    def node_rows(self, node_type: str, values: list[str], most: int = _NODES_AT_ONCE) -> Iterator[list[Any]]:
        """Each node's key, and the values of expressions on `n`."""
        nodes = self.binding.nodes[node_type]
        query = (
            f"WITH collect([{', '.join([nodes.key_of('n'), *values])}]) AS rows "
            f"UNWIND range(0, size(rows) - 1, {_NODES_IN_A_RECORD}) AS i RETURN rows[i..i + {_NODES_IN_A_RECORD}]"
        )
        if self.ids is None:
            records = self._paged(nodes, "n", query, most)
        else:
            ids, match = self.ids[node_type], f"UNWIND $ids AS id MATCH {nodes.pattern('n')} WHERE n.id = id {query}"
            records = chain.from_iterable(self.run(match, ids=ids[at : at + most]) for at in range(0, len(ids), most))
        return chain.from_iterable(rows for (rows,) in records)

    def _packed(self, node_type: str, name: str, kind: Feature) -> Iterator[list[Any]]:
        """Each node's key, number and bytes. What is no such feature counts as missing."""
        values = [cypher.cast(f"n.{KEY}", "int"), f"n.{quote(feature_property(name))}"]
        for key, number, packed in self.node_rows(node_type, values, _FLOATS_AT_ONCE // max(kind.width, 200) + 1):
            size = len(packed) if isinstance(packed, bytes) else -1
            fits = size == 4 * kind.width if kind.kind == "vectors" else size % NEIGHBOUR.itemsize == 0
            yield [key, number, packed if fits else b""]

    def _paged(self, nodes: NodeBinding, variable: str, query: str, most: int) -> Iterator[Row]:
        """The records of a query on each node. A node's page follows from its id, so others' commits move none."""
        match = f"MATCH {nodes.pattern(variable)}"
        [(count,)] = self.run(f"{match} RETURN count(*)")
        parts = count // most + 1
        left = [(part, parts) for part in range(parts)]
        while left:
            part, parts = left.pop()
            some = f" WHERE id({variable}) % $parts = $part" if parts > 1 else ""
            try:
                yield from self.run(f"{match}{some} WITH {variable} {query}", part=part, parts=parts)
            except TooLargeError:
                if parts > _NODES_IN_A_RECORD * count:  # one node is too much
                    raise
                left += [(part, 2 * parts), (part + parts, 2 * parts)]


def as_nodes(node_type: str, table: pd.DataFrame) -> Nodes:
    return Nodes(node_type, table["id"].to_numpy(object), table["name"].to_numpy(object))


def key_index(keys: Array) -> "pd.Index[Any]":
    return pd.Index(keys, dtype=None if keys.dtype.kind in "if" else object)


def pair_ends(binding: Binding, relation: Relation, pairs: str = "$pairs") -> str:
    """Finds `a` and `b` for each pair of ids."""
    start, end = binding.nodes[relation.source], binding.nodes[relation.target]
    return (
        f"UNWIND {pairs} AS pair CALL (pair) {{ MATCH {start.pattern('a')} WHERE a.id = pair[0] RETURN a }} "
        f"CALL (pair) {{ MATCH {end.pattern('b')} WHERE b.id = pair[1] RETURN b }}"
    )


def _by_key(rows: Iterator[list[Any]]) -> dict[Any, list[Any]]:
    """Of nodes that share a key, the first counts."""
    return {key: values for key, *values in reversed(list(rows))}


def read_edges(reader: Reader, relation: Relation, keys: Keys, sources: Nodes) -> tuple[Edges, bool]:
    """One edge for each pair, in order; and whether they are stored just as pathrec would store them."""
    names = [f"r.{quote(name)}" for name in edge_properties(relation)]
    lists = [f"r.{quote(events_property(name))}" for name in edge_properties(relation)] if relation.has_events else []
    listed = f"coalesce({', '.join(lists)}) IS NOT NULL" if lists else "false"
    kinds = _kinds(relation)

    # `collect` drops nulls, which would misalign the lists.
    plain = [f"coalesce({name}, {_MISSING.get(kind, 'NaN')})" for name, kind in zip(names, kinds, strict=True)]
    source, target, columns = reader.edge_lists(relation, keys, [*plain, *[listed] * bool(lists)])
    tidy = all(map(_is_tidy, columns, kinds))
    cast = list(map(_cast, names, kinds))
    if not tidy:
        source, target, columns = reader.edge_lists(relation, keys, [*cast, *[listed] * bool(lists)])
    rows = edges_of(source, target, columns, relation)
    if relation.symmetric:
        rows = _oriented(rows, sources)
        tidy &= np.array_equal(rows.source, source)
    with_events = columns[-1].astype(bool) if lists else np.zeros(len(rows), bool)

    events, owner = rows.take(np.empty(0, np.intp)), np.empty(0, np.intp)
    if with_events.any():
        # Read again with their own values, since a pair's edges cannot be told apart between two queries.
        values = [*cast, *(f"coalesce({stored}, [])" for stored in lists)]
        source, target, columns = reader.edge_lists(relation, keys, values, listed)
        again = edges_of(source, target, columns, relation)
        again = _oriented(again, sources) if relation.symmetric else again
        wanted = np.isin(again.keys, rows.keys[with_events])  # the others got their events between the two queries
        again = again.take(wanted)
        events, owner = _events(again, [column[wanted] for column in columns[len(names) :]], relation, kinds)
        tidy &= len(np.unique(owner)) == len(again)
        rows = concatenate([again, rows.take(~with_events)])

    order = np.argsort(rows.keys)
    if (np.diff(rows.keys[order]) == 0).any():
        return _merged(rows, events, owner, relation), False
    events = events.take(np.argsort(events.keys, kind="stable"))
    return replace(rows.take(order), events=events if len(events) else None), tidy


def stored_events(stored: Mapping[str, Any], names: list[str]) -> Events:
    """From an edge's properties, given the `edge_properties` of its relation."""
    if names and isinstance(stored.get(events_property(names[0])), list):
        return list(map(list, zip(*(stored.get(events_property(name), ()) for name in names), strict=False)))
    return [[stored.get(name) for name in names]]


def tidy_events(edges: list[Mapping[str, Any]], relation: Relation) -> list[Events] | None:
    """The events of edges with these properties, if all are stored just as pathrec would store them."""
    names, kinds = edge_properties(relation), _kinds(relation)
    columns = [
        [stored.get(name, np.nan if kind == "weight" else None) for stored in edges]
        for name, kind in zip(names, kinds, strict=True)
    ]
    if not all(map(_is_tidy, columns, kinds)):
        return None
    keys = list(map(events_property, names if relation.has_events else ()))
    if listed := [at for at, stored in enumerate(edges) if any(key in stored for key in keys)]:
        places = np.array(listed)
        rows = edges_of(places, places, [[column[at] for at in listed] for column in columns], relation)
        lists = [np.fromiter((edges[at].get(key) for at in listed), object) for key in keys]
        if len(set(_events(rows, lists, relation, kinds)[1].tolist())) < len(listed):
            return None
    return [stored_events(stored, names) for stored in edges]


def _kinds(relation: Relation) -> list[str]:
    return ["weight"] * bool(relation.weight) + ["time"] * relation.timed + ["text"] * len(relation.columns)


def _cast(value: str, kind: str) -> str:
    if kind == "text":
        return f"coalesce({cypher.cast(value, 'str')}, '')"
    if kind == "weight":
        return f"coalesce({cypher.finite(value)}, NaN)"
    return f"CASE WHEN {value} <> {value} THEN NaN ELSE coalesce({cypher.seconds(value)}, 0.0) END"


def _is_tidy(values: Any, kind: str) -> bool:
    if pd.api.types.infer_dtype(values, skipna=False) not in (*_TIDY[kind], "empty"):
        return False
    return kind == "text" or not np.isinf(np.asarray(values, np.float64)).any()


def _oriented(edges: Edges, nodes: Nodes) -> Edges:
    source, target = nodes.oriented(edges.source, edges.target)
    return replace(edges, source=source, target=target)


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
    made = merged(replace(events, source=owner, target=owner), relation)
    agree = np.ones(len(whole), bool)
    for kind, given, held in zip(kinds, *(edge_arrays(e, relation).values() for e in (made, edges)), strict=True):
        close = 1e-12 if kind == "weight" else 0
        agree &= given == held[whole] if kind == "text" else np.isclose(given, held[whole], close, 0, True)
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
    return merged(concatenate([rows.take(single), events]).take(order), relation)
