"""A Neo4j database and the data sets in it."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from pathrec._folders import home
from pathrec._versions import DROPPED, note_version
from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.dataset import Dataset
from pathrec.api.dataset_base import Engines
from pathrec.errors import NotFoundError, choices
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.store import catalogue, loading
from pathrec.store.address import Address, configured_address
from pathrec.store.connection import Connection
from pathrec.store.copies import file_name
from pathrec.store.graph import StoredGraph
from pathrec.store.layout import bind
from pathrec.store.local.server import LocalServer
from pathrec.store.path_counter import CypherCounter


def connect(
    uri: str | None = None,
    *,
    username: str | None = None,
    password: str | None = None,
    database: str | None = None,
) -> "Database":
    """Use the server that the arguments or the NEO4J_* variables name, or else pathrec's own.

    Nothing is started or opened until it is needed.
    """
    return Database(configured_address(uri, username, password, database))


class Database:
    """Made by `connect`. Closing it closes its connections, and leaves the server running."""

    def __init__(self, address: Address | None) -> None:
        self._connection = Connection((lambda: address) if address else LocalServer(home() / "neo4j").start)
        server = file_name(f"{address.uri} {address.database or 'neo4j'}") if address else "local"
        self._copies = home() / "copies" / server
        self._opened: dict[str, tuple[StoredGraph, Engines]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def load(
        self,
        source: str | Path | Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        preset: str | None = None,
        frames: Mapping[str, pd.DataFrame] | None = None,
        append: bool = False,
        skip_bad_rows: bool = False,
        **options: Any,
    ) -> Dataset:
        """Read a manifest's files and replace the data set with them in one step, or add them to it."""
        from pathrec.loaders.build import read_graph

        graph, report = read_graph(
            source, name=name, preset=preset, frames=frames, skip_bad_rows=skip_bad_rows, **options
        )
        dataset = self._write(graph, getattr(report, "given_letters", ()))
        dataset.report = report
        return dataset

    def dataset(self, name: str) -> Dataset:
        """Open a data set. It follows later changes."""
        self._engines(name)
        return Dataset(lambda: self._engines(name))

    def drop(self, name: str) -> None:
        """Delete a data set. Runs that were trained on it stay."""
        loading.drop(self._connection, name)
        self._opened.pop(name, None)
        shutil.rmtree(self._copies / file_name(name), ignore_errors=True)
        note_version(name, DROPPED)

    def _write(self, graph: MemoryGraph, given_letters: Collection[str] | None = None) -> Dataset:
        loading.check_storable(graph)
        given = graph.schema.node_types if given_letters is None else given_letters
        entry = loading.store(self._connection, graph, given)
        stored = self._stored(graph.name)
        if stored.entry.stamp == entry.stamp:
            stored.keep(graph)
        return self.dataset(graph.name)

    def _stored(self, name: str) -> StoredGraph:
        return self._open(name)[0]

    def _engines(self, name: str) -> Engines:
        return self._open(name)[1]

    def _open(self, name: str) -> tuple[StoredGraph, Engines]:
        """The data set as it is now: the same objects for as long as it does not change."""
        opened = self._opened.get(name)
        known = opened[0].entry if opened else None
        entry = catalogue.find(self._connection, name, known)
        if entry is None:
            names = sorted(catalogue.names(self._connection))
            raise NotFoundError(f"There is no data set {name!r}. {choices(name, names)}")
        if opened is None or entry is not known:
            graph = StoredGraph(self._connection, entry, bind(name, entry.schema), self._copies / file_name(name))
            counted = PathCounts(graph, CypherCounter(graph), graph.folder / "cypher")
            opened = self._opened[name] = graph, {"cypher": counted, "matrix": PathCounts(graph)}
            note_version(name, graph.version)
        return opened
