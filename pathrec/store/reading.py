"""Reading a graph's nodes, edges and features out of Neo4j, as lists rather than a record for each."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.nodes import UNKNOWN, Nodes, as_id
from pathrec.graph_schema.schema import Feature, PropertyType, Relation
from pathrec.store import casts
from pathrec.store.batches import halving
from pathrec.store.binding import KEY, MAX_KEY, Binding, NodeBinding, is_key
from pathrec.store.connection import Row, Run
from pathrec.store.layout import feature_property
from pathrec.store.quoting import quote
from pathrec.store.values import NEIGHBOUR

RowsOf = Callable[[str, Any], Array]  # from a node type and keys to rows
_DTYPES = {"int": "Int64", "float": "Float64", "bool": "boolean", "str": "string"}
_NODES_AT_ONCE = 200_000
_FLOATS_AT_ONCE = 4_000_000
_NODES_IN_A_RECORD = 1_000


@dataclass(frozen=True)
class Reader:
    """Reads all of a graph or, inside a transaction, some nodes and pairs."""

    run: Run
    binding: Binding
    ids: Mapping[str, list[str]] | None = None  # by node type
    pairs: Mapping[str, list[tuple[str, str]]] | None = None  # by relation

    def nodes(self, node_type: str) -> pd.DataFrame:
        """The key, id, name and number of each node, by id. The number is its KEY, or MAX_KEY if that is unfit."""
        nodes = self.binding.nodes[node_type]
        name = casts.cast(f"n.{quote(nodes.name)}", "str") if nodes.name else "null"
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
            name: pd.array([row[at] for row in rows], _DTYPES[kind]) for at, (name, kind) in enumerate(kinds.items())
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
        self, relation: Relation, rows_of: RowsOf, values: list[str], condition: str = "true"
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
                f"{pair_ends(start, end)} CALL (a, b) {{ MATCH (a){edge}(b) WHERE {condition} RETURN r }} "
                f"RETURN {start.key_of('a')}, {lists}",
                pairs=self.pairs[relation.name],
            )
        sizes = np.array([len(record[1]) for record in records], np.int64)
        keys, *columns = (
            np.fromiter(chain.from_iterable(record[at + 1] for record in records), object, sizes.sum())
            for at in range(len(collected))
        )
        source = np.repeat(rows_of(relation.source, [record[0] for record in records]), sizes)
        target = rows_of(relation.target, keys.tolist())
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
        values = [casts.cast(f"n.{KEY}", "int"), f"n.{quote(feature_property(name))}"]
        for key, number, packed in self.node_rows(node_type, values, _FLOATS_AT_ONCE // max(kind.width, 200) + 1):
            size = len(packed) if isinstance(packed, bytes) else -1
            fits = size == 4 * kind.width if kind.kind == "vectors" else size % NEIGHBOUR.itemsize == 0
            yield [key, number, packed if fits else b""]

    def _paged(self, nodes: NodeBinding, variable: str, query: str, most: int) -> Iterator[Row]:
        """The records of a query on each node. The caller checks that no commit moved the pages meanwhile."""
        match = f"MATCH {nodes.pattern(variable)}"
        [(count,)] = self.run(f"{match} RETURN count(*)")
        paged = f"{match} WITH {variable} SKIP $skip LIMIT $limit {query}"
        pages = halving(lambda page: self.run(paged, skip=page.start, limit=len(page)), range(count), most)
        return chain.from_iterable(pages)


def as_nodes(node_type: str, table: pd.DataFrame) -> Nodes:
    return Nodes(node_type, table["id"].to_numpy(object), table["name"].to_numpy(object))


def pair_ends(start: NodeBinding, end: NodeBinding) -> str:
    """Finds `a` and `b` for each of the `$pairs` of ids."""
    return (
        f"UNWIND $pairs AS pair CALL (pair) {{ MATCH {start.pattern('a')} WHERE a.id = pair[0] RETURN a }} "
        f"CALL (pair) {{ MATCH {end.pattern('b')} WHERE b.id = pair[1] RETURN b }}"
    )


def _by_key(rows: Iterator[list[Any]]) -> dict[Any, list[Any]]:
    """Of nodes that share a key, the first counts."""
    return {key: values for key, *values in reversed(list(rows))}
