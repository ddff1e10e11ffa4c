"""A graph as algorithms and models see it: held in memory, read from Neo4j, or with edges hidden."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Schema


@dataclass(frozen=True)
class Changed:
    """The rows that some writes touched."""

    pairs: Mapping[str, tuple[Array, Array]]  # by relation: the two ends of each pair that was added, set or deleted
    nodes: Mapping[str, Array]  # by node type: those that are new, or whose values were set


class Graph(ABC):
    name: str
    schema: Schema
    server: str | None = None  # identifies the database that holds the graph
    position: int = 0  # in a loaded data set's change log. Grows with each of pathrec's writes
    link_prediction = False  # whether a job has named the target, so that the rules of link prediction hold

    @property
    @abstractmethod
    def version(self) -> str:
        """Hexadecimal text that changes whenever the content does."""

    @property
    def lineage(self) -> str:
        """Stays the same over records and appends, which move no row. Any other change starts another."""
        return self.fingerprint

    def changed_since(self, position: int) -> Changed | None:
        """What differs from the graph of this lineage at an earlier position, if that is known."""
        return None

    def read_tables(self) -> None:  # noqa: B027
        """Hold all nodes, properties and edges in memory, so that long work outlasts changes to the data set."""

    @cached_property
    def fingerprint(self) -> str:
        """The version, together with the order of rows. Whatever holds row numbers is valid for one fingerprint."""
        if self.in_id_order() is self:
            return self.version
        digest = hashlib.sha256(self.version.encode())
        _absorb(digest, *(self.nodes(name).id_order for name in self.schema.node_types))
        return digest.hexdigest()[:32]

    @abstractmethod
    def nodes(self, node_type: str) -> Nodes: ...

    @abstractmethod
    def properties(self, node_type: str) -> pd.DataFrame:
        """A row for each node and a nullable column (Int64, Float64, boolean, string) for each property."""

    @abstractmethod
    def edges(self, relation: str) -> Edges: ...

    @abstractmethod
    def feature(self, node_type: str, name: str) -> Array | Sparse:
        """Float32 vectors, all zero where a node lacks the modality; or a sparse neighbour graph."""

    def size(self, node_type: str) -> int:
        return len(self.nodes(node_type))

    def edge_count(self, relation: str) -> int:
        return len(self.edges(relation))

    def adjacency(self, relation: str, keep: Array | None = None) -> Sparse:
        """A 1 for each edge (each one that `keep` marks), both ways if the relation is symmetric."""
        kind, edges = self.schema.relations[relation], self.edges(relation)
        source, target = (edges.source, edges.target) if keep is None else (edges.source[keep], edges.target[keep])
        if kind.symmetric:
            apart = source != target
            source, target = np.r_[source, target[apart]], np.r_[target, source[apart]]
        shape = (self.size(kind.source), self.size(kind.target))
        return sp.csr_array((np.ones(len(source), np.int64), (source, target)), shape=shape)

    def in_id_order(self) -> "Graph":
        """This graph with the rows that a first load of all its data would give."""
        tables = {name: self.nodes(name) for name in self.schema.node_types}
        return self.reordered({name: nodes.id_order for name, nodes in tables.items() if not nodes.in_id_order})

    def reordered(self, orders: Mapping[str, Array]) -> "Graph":
        """This graph with the rows of some node types in another order."""
        moved = {name: order for name, order in orders.items() if (np.diff(order) < 0).any()}
        return _Reordered(self, moved) if moved else self

    def targeting(self, relation: str | None) -> "Graph":
        """This graph with one relation to predict, in place of the manifest's interactions. None keeps those."""
        if relation is None:
            return self
        view = View(self, {})
        view.schema = replace(view.schema, interactions={self.schema.relation(relation).name: 1.0})
        view.link_prediction = True
        return view

    def showing(self, visible: Mapping[str, Edges]) -> "View":
        """This graph with only these edges of the named relations. Their weights may differ from the stored."""
        return View(self, visible)


@dataclass(eq=False, repr=False)
class MemoryGraph(Graph):
    name: str
    schema: Schema
    node_tables: Mapping[str, Nodes]
    edge_tables: Mapping[str, Edges]
    property_tables: Mapping[str, pd.DataFrame]  # of the node types that have properties
    feature_tables: Mapping[tuple[str, str], Array | Sparse]

    @classmethod
    def of(cls, graph: Graph, features: bool = True) -> "MemoryGraph":
        kinds = graph.schema.node_types
        return cls(
            graph.name,
            graph.schema,
            {name: graph.nodes(name) for name in kinds},
            {name: graph.edges(name) for name in graph.schema.relations},
            {name: graph.properties(name) for name in kinds},
            {(name, key): graph.feature(name, key) for name in kinds if features for key in kinds[name].features},
        )

    @cached_property
    def version(self) -> str:
        digest, graph = hashlib.sha256(json.dumps(self.schema.to_json()).encode()), self.in_id_order()
        for name, node_type in self.schema.node_types.items():
            nodes = graph.nodes(name)
            _absorb(digest, nodes.ids, nodes.names)
            for _, column in graph.properties(name).items():
                _absorb(digest, column.to_numpy(object, na_value=None))
            for feature in (graph.feature(name, modality) for modality in node_type.features):
                if isinstance(feature, np.ndarray):
                    _absorb(digest, feature)
                else:
                    _absorb(digest, feature.indptr, feature.indices, feature.data)
        for relation in self.schema.relations:
            _absorb_edges(digest, graph.edges(relation))
        return digest.hexdigest()[:32]

    def nodes(self, node_type: str) -> Nodes:
        return self.node_tables[node_type]

    def properties(self, node_type: str) -> pd.DataFrame:
        return self.property_tables.get(node_type, pd.DataFrame(index=range(self.size(node_type))))

    def edges(self, relation: str) -> Edges:
        return self.edge_tables[relation]

    def feature(self, node_type: str, name: str) -> Array | Sparse:
        return self.feature_tables[node_type, name]


class View(Graph):
    """A graph with edges held out. Levels and quantile bins come from the visible edges alone."""

    def __init__(self, base: Graph, visible: Mapping[str, Edges]) -> None:
        self.base: Graph = base.base if isinstance(base, View) else base
        self.visible: dict[str, Edges] = {**(base.visible if isinstance(base, View) else {}), **visible}
        self.name, self.link_prediction = base.name, base.link_prediction
        refitted = {name: base.schema.relations[name].fitted(edges.weight) for name, edges in visible.items()}
        self.schema = replace(base.schema, relations={**base.schema.relations, **refitted})

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256(self.base.version.encode())
        for name in sorted(self.visible):
            digest.update(name.encode())
            _absorb_edges(digest, self.visible[name])
        return digest.hexdigest()[:32]

    def nodes(self, node_type: str) -> Nodes:
        return self.base.nodes(node_type)

    def properties(self, node_type: str) -> pd.DataFrame:
        return self.base.properties(node_type)

    def edges(self, relation: str) -> Edges:
        return self.visible[relation] if relation in self.visible else self.base.edges(relation)

    def feature(self, node_type: str, name: str) -> Array | Sparse:
        return self.base.feature(node_type, name)


class _Reordered(Graph):
    def __init__(self, base: Graph, orders: Mapping[str, Array]) -> None:
        self.name, self.schema, self.server = base.name, base.schema, base.server
        self._base = base
        self._orders = {name: orders.get(name, np.arange(base.size(name))) for name in base.schema.node_types}
        self._nodes: dict[str, Nodes] = {}
        self._edges: dict[str, Edges] = {}

    @property
    def version(self) -> str:
        return self._base.version

    def nodes(self, node_type: str) -> Nodes:
        if node_type not in self._nodes:
            nodes, order = self._base.nodes(node_type), self._orders[node_type]
            self._nodes[node_type] = Nodes(node_type, nodes.ids[order], nodes.names[order])
        return self._nodes[node_type]

    def properties(self, node_type: str) -> pd.DataFrame:
        return self._base.properties(node_type).iloc[self._orders[node_type]].reset_index(drop=True)

    def edges(self, relation: str) -> Edges:
        if relation not in self._edges:
            kind = self.schema.relations[relation]
            rows = (np.argsort(self._orders[end]) for end in (kind.source, kind.target))
            self._edges[relation] = self._base.edges(relation).renumbered(*rows)
        return self._edges[relation]

    def feature(self, node_type: str, name: str) -> Array | Sparse:
        feature, order = self._base.feature(node_type, name), self._orders[node_type]
        return feature[order] if isinstance(feature, np.ndarray) else feature[order][:, order].sorted_indices()


def _absorb(digest: "hashlib._Hash", *arrays: Array | None) -> None:
    for array in arrays:
        if array is not None:
            digest.update(str(array.shape).encode())
            digest.update(json.dumps(array.tolist()).encode() if array.dtype == object else array.tobytes())


def _absorb_edges(digest: "hashlib._Hash", edges: Edges) -> None:
    _absorb(digest, edges.keys, edges.weight, edges.time, *edges.columns.values())
    if edges.events is not None:
        _absorb_edges(digest, edges.events)
