"""One version of a data set in Neo4j. Its tables are read when first needed, and cached on disk for other processes."""

import hashlib
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._files import home, replacing
from pathrec._types import Array, Sparse
from pathrec.errors import ServerError
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Relation
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Commit, Connection
from pathrec.store.layout import Binding
from pathrec.store.reader import Reader, as_nodes, key_index, read_edges
from pathrec.store.values import edge_arrays, edges_of

CACHE_FORMAT = 1  # part of the folder's name: copies in another format are never opened, only made again
_DIGITS = 20
READINGS = 4  # tries at reading a graph that others are changing


def file_name(text: str) -> str:
    """Users' names may hold any character, and some disks ignore letter case."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGITS]


def dataset_folder(server: str, name: str) -> Path:
    return home() / "copies" / server / file_name(name)


def folders_by_address(name: str) -> list[Path]:
    """Where release 0.1 kept a data set's copies: under a server's address, which is shorter than its identity."""
    return [folder for folder in home().glob(f"copies/*/{file_name(name)}") if len(folder.parent.name) <= _DIGITS]


def agree(name: str, stamp: str, tables: Iterable[tuple[str, pd.DataFrame]]) -> bool:
    """Whether these tables equal whatever copies of them release 0.1 kept."""
    for key, table in tables:
        for root in folders_by_address(name):
            with suppress(OSError, ValueError):  # missing or damaged
                kept = pd.read_feather(root / f"1-{file_name(stamp)}" / f"{file_name(key)}.arrow")
                if not kept.astype(table.dtypes).equals(table):
                    return False
    return True


def lineage_folder(root: Path, lineage: str) -> Path:
    """The folder for one lineage of the data set at `root`. The others' folders go."""
    folder = root / f"{CACHE_FORMAT}-{file_name(lineage)}"
    for other in root.glob("*-*/"):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    return folder


def write_copy(path: Path, write: Callable[[Path], object]) -> None:
    with suppress(OSError):  # a full disk costs only another reading
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as draft:
            write(draft)


def _kept_table(path: Path, read: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    with suppress(OSError, ValueError):  # missing or damaged
        return pd.read_feather(path)
    table = read()
    write_copy(path, table.to_feather)
    return table


class ChangedError(ServerError):
    """The data set changed while it was being read."""


class StoredGraph(Graph):
    server: str
    commit: Commit | None = None  # the last at which this was known to be current

    def __init__(self, connection: Connection, entry: Entry, binding: Binding, server: str) -> None:
        self.connection = connection
        self.entry = entry
        self.binding = binding
        self.server = server
        self.name = entry.name
        self.schema = entry.schema
        self.position = entry.position
        self.folder = lineage_folder(dataset_folder(server, entry.name), entry.lineage)
        self.reader = Reader(connection.read, binding)
        self._held: dict[tuple[str, ...], Any] = {}

    @property
    def version(self) -> str:
        return self.entry.version

    @property
    def lineage(self) -> str:
        return self.entry.lineage

    @abstractmethod
    def refreshed(self) -> "StoredGraph | None":
        """This object while it is current, and else the data set as it is now, if there still is one."""

    def is_current(self) -> bool:
        """Whether nothing was committed since this was last found current. Then Cypher sees just this version."""
        return self.connection.last_commit() == self.commit

    def check_unchanged(self, part: Callable[[Entry], object] = attrgetter("stamp")) -> None:
        """Call after reading and before using what was read: then no answer mixes two versions."""
        if (now := self.refreshed()) is None or part(now.entry) != part(self.entry):
            raise ChangedError(f"The data set {self.name!r} changed while it was being read. Try again.")

    def size(self, node_type: str) -> int:
        return self.entry.sizes[node_type]

    def edge_count(self, relation: str) -> int:
        return self.entry.edge_counts[relation]

    def nodes(self, node_type: str) -> Nodes:
        return self._node_table(node_type)[0]

    def keys(self, node_type: str) -> Array:
        """The value of each row's `NodeBinding.key`."""
        return self._node_table(node_type)[1].to_numpy()

    def rows_of(self, node_type: str, keys: Any) -> Array:
        """The row of each key, or UNKNOWN."""
        return self._node_table(node_type)[1].get_indexer(keys).astype(np.int32)

    def properties(self, node_type: str) -> pd.DataFrame:
        kinds = self.schema.node_types[node_type].properties
        if not kinds:
            return pd.DataFrame(index=range(self.size(node_type)))
        return self._table(
            ("properties", node_type), lambda: self.reader.properties(node_type, kinds, self.keys(node_type))
        )

    def edges(self, relation: str) -> Edges:
        kind = self.schema.relations[relation]

        def read() -> pd.DataFrame:
            keys = {end: self.keys(end) for end in (kind.source, kind.target)}
            return _edge_table(read_edges(self.reader, kind, keys, self.nodes(kind.source))[0], kind)

        return self._table(("edges", relation), read)

    def feature(self, node_type: str, name: str) -> Array | Sparse:
        if ("feature", node_type, name) not in self._held:
            kind = self.schema.node_types[node_type].features[name]
            found = self.reader.feature(node_type, name, kind, self.keys(node_type))
            self.check_unchanged(features_version)
            self._held["feature", node_type, name] = found
        return self._held["feature", node_type, name]

    def read_tables(self) -> None:
        self.in_memory()

    def in_memory(self) -> MemoryGraph:
        """All the tables, and those features that have been read."""
        features = {(key[1], key[2]): held for key, held in list(self._held.items()) if key[0] == "feature"}
        return replace(MemoryGraph.of(self, features=False), feature_tables=features)

    def read_copies(self) -> bool:
        """Whether all the tables could be had without the database."""
        try:
            for key in self._table_keys():
                if key not in self._held:
                    self._held[key] = self._shaped(key, pd.read_feather(self._file(repr(key))))
        except (OSError, ValueError):  # missing or damaged
            return False
        return True

    def hold(self, graph: Graph, keys: Mapping[str, Array]) -> None:
        """Take the tables of this version, whose rows are in their order."""
        for name in self.schema.node_types:
            self._held["nodes", name] = graph.nodes(name), key_index(keys[name])
            self._held["properties", name] = graph.properties(name)
        self._held |= {("edges", name): graph.edges(name) for name in self.schema.relations}
        if isinstance(graph, MemoryGraph):
            self._held |= {("feature", *key): held for key, held in graph.feature_tables.items()}

    def keep(self, graph: Graph, keys: Mapping[str, Array], numbers: Mapping[str, Array]) -> None:
        """Hold this version and copy it to disk. It is in id order, with the keys and numbers that `Reader` gives."""
        orders = {name: self._row_order(name, held) for name, held in numbers.items()}
        self.hold(graph.reordered(orders), {name: keys[name][orders[name]] for name in orders})
        self.write_copies()

    def write_copies(self) -> None:
        """They take the place of those of the lineage's other versions."""
        files = set()
        for key, table in tables_of(self, {name: self.keys(name) for name in self.schema.node_types}):
            files.add(self._file(key))
            _kept_table(self._file(key), partial(table.copy, deep=False))
        for file in set(self.folder.glob("[!.]*.arrow")) - files:
            file.unlink(missing_ok=True)

    def _row_order(self, node_type: str, numbers: Array) -> Array:
        """From the nodes' numbers in id order, which node takes each row."""
        return np.argsort(np.maximum(numbers, self.entry.sorted_keys.get(node_type, 0) - 1), kind="stable")

    def _node_table(self, node_type: str) -> tuple[Nodes, "pd.Index[Any]"]:
        def read() -> pd.DataFrame:
            table = self.reader.nodes(node_type)
            order = self._row_order(node_type, table.pop("number").to_numpy("int64"))
            return table.iloc[order].reset_index(drop=True)

        return self._table(("nodes", node_type), read)

    def _table_keys(self) -> list[tuple[str, str]]:
        kinds = self.schema.node_types
        return [
            *(("nodes", name) for name in kinds),
            *(("properties", name) for name in kinds if kinds[name].properties),
            *(("edges", name) for name in self.schema.relations),
        ]

    def _file(self, key: str) -> Path:
        return self.folder / f"{file_name(key + self.entry.stamp if self.entry.origin else key)}.arrow"

    def _shaped(self, key: tuple[str, str], table: pd.DataFrame) -> Any:
        what, name = key
        if what == "nodes":
            return as_nodes(name, table), key_index(table["key"].to_numpy())
        return _table_edges(table, self.schema.relations[name]) if what == "edges" else table

    def _table(self, key: tuple[str, str], read: Callable[[], pd.DataFrame]) -> Any:
        def checked() -> pd.DataFrame:
            try:
                table = read()
            except (TypeError, ValueError, pd.errors.InvalidIndexError):
                self.check_unchanged()  # an edit since the last check may have left keys or values of any kind
                raise
            self.check_unchanged()
            return table

        if key not in self._held:
            self._held[key] = self._shaped(key, _kept_table(self._file(repr(key)), checked))
        return self._held[key]


def features_version(entry: Entry) -> tuple[str, int]:
    """While this stays the same, no node's features change."""
    return entry.lineage, entry.features_set


def tables_of(graph: Graph, keys: Mapping[str, Array]) -> Iterator[tuple[str, pd.DataFrame]]:
    """A graph's tables as they are kept, each with its name."""
    for name, kind in graph.schema.node_types.items():
        nodes = graph.nodes(name)
        yield repr(("nodes", name)), pd.DataFrame({"key": keys[name], "id": nodes.ids, "name": nodes.names})
        if kind.properties:
            yield repr(("properties", name)), graph.properties(name)
    for name, relation in graph.schema.relations.items():
        yield repr(("edges", name)), _edge_table(graph.edges(name), relation)


def _edge_table(edges: Edges, relation: Relation) -> pd.DataFrame:
    """The edges, then their events."""
    rows = edges if edges.events is None else concatenate([edges, edges.events])
    arrays = [np.arange(len(rows)) >= len(edges), rows.source, rows.target, *edge_arrays(rows, relation).values()]
    return pd.DataFrame({str(at): values for at, values in enumerate(arrays)}, copy=False)


def _table_edges(table: pd.DataFrame, relation: Relation) -> Edges:
    is_event, source, target, *values = (table[column].to_numpy(copy=True) for column in table)
    rows = edges_of(source, target, values, relation)
    return replace(rows.take(~is_event), events=rows.take(is_event)) if is_event.any() else rows
