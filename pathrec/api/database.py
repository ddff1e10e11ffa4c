"""A Neo4j database and the data sets in it.

Asking questions must start quickly, so the code that writes is imported only by the methods that do.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd

from pathrec._files import home
from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.database_forgetting import Forgetting
from pathrec.api.database_loading import Loading
from pathrec.api.database_publishing import Publishing
from pathrec.api.dataset import Dataset
from pathrec.api.dataset_base import Engines
from pathrec.api.server import local_server
from pathrec.errors import InputError
from pathrec.store import catalogue
from pathrec.store.address import Address, configured_address
from pathrec.store.cache import file_name
from pathrec.store.connection import Connection
from pathrec.store.indexes import warn_of_missing_indexes
from pathrec.store.layout import check_dataset_name
from pathrec.store.path_counter import CypherCounter
from pathrec.store.publications import publications
from pathrec.store.registry import DatasetRegistry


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


class Database(Loading, Forgetting, Publishing):
    """Made by `connect`. Closing it closes its connections, and leaves the server running."""

    def __init__(self, address: Address | None) -> None:
        self._connection = Connection((lambda: address) if address else local_server().start)
        server = file_name(f"{address.uri} {address.database or 'neo4j'}") if address else "local"
        self._registry = DatasetRegistry(self._connection, home(), server)
        self._counted: dict[str, Engines] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def dataset(self, name: str) -> Dataset:
        """Open a loaded or attached data set. It follows later changes."""
        self._engines(name)
        return Dataset(lambda: self._engines(name))

    def datasets(self) -> pd.DataFrame:
        """A row for each data set. An attached one has no counts here, since they would mean reading it."""
        rows: list[tuple[Any, ...]] = []
        for name in self._registry.names():
            if self._registry.attachment(name):
                rows.append((name, "attached", None, None, None))
            elif held := self._held(name):
                entry = held.entry
                rows.append((name, "loaded", sum(entry.sizes.values()), sum(entry.edge_counts.values()), entry.version))
        table = pd.DataFrame(rows, columns=["name", "kind", "nodes", "edges", "version"])
        return table.astype({"nodes": "Int64", "edges": "Int64"})

    def attach(
        self,
        name: str,
        *,
        labels: Sequence[str] = (),
        keys: Mapping[str, str] | None = None,
        names: Mapping[str, str] | None = None,
        letters: Mapping[str, str] | None = None,
        relations: Sequence[str] = (),
        ratings: Mapping[str, str] | None = None,
        weights: Mapping[str, str] | None = None,
        times: Mapping[str, str] | None = None,
        symmetric: Sequence[str] = (),
        interactions: str | None = None,
    ) -> Dataset:
        """Use the graph that is already in the database as a data set, in place. Nothing is written there.

        `keys`, `names` and `letters` are by label. `ratings`, `weights` (implicit feedback) and `times` give a
        property for a relation. Whatever is left open is guessed, and attaching again replaces the choices.
        """
        from pathrec.store.attached.choosing import Choices, choose
        from pathrec.store.attached.survey import Survey

        check_dataset_name(name)
        if catalogue.find(self._connection, name):
            raise InputError(f"{name!r} is a loaded data set. Attach under another name.")
        given = Choices(
            labels=labels,
            keys=keys or {},
            names=names or {},
            letters=letters or {},
            relations=relations,
            ratings=ratings or {},
            weights=weights or {},
            times=times or {},
            symmetric=symmetric,
            interactions=interactions,
        )
        earlier = self._registry.attachment(name)
        attachment = choose(name, Survey(self._connection, labels), given, earlier.schema if earlier else None)
        self._registry.attach(attachment)
        warn_of_missing_indexes(self._connection, attachment.binding.nodes.values())
        return self.dataset(name)

    def drop(self, name: str) -> None:
        """Delete a loaded data set with all that is published in it, or detach an attached one. Runs stay."""
        from pathrec.store.loading import drop

        if not self._going(name)["attached"]:
            drop(self._connection, name)
        self._registry.remove(name)
        self._counted.pop(name, None)

    def _going(self, name: str) -> dict[str, Any]:
        """What `drop` would delete."""
        from pathrec.store.sweeping import leftovers

        attached = self._registry.attachment(name) is not None
        published = [held.tag for held in publications(self._connection, name)]
        if attached or (not catalogue.find(self._connection, name) and name in leftovers(self._connection)):
            return {"attached": attached, "nodes": {}, "relations": {}, "published": published}
        entry = self._registry.open(name).entry
        return {"attached": False, "nodes": entry.sizes, "relations": entry.edge_counts, "published": published}

    def _engines(self, name: str) -> Engines:
        graph, engines = self._registry.open(name), self._counted.get(name)
        if engines is None or engines["cypher"].graph is not graph:
            cypher = PathCounts(graph, CypherCounter(graph), graph.folder / "cypher")
            engines = self._counted[name] = {"cypher": cypher, "matrix": PathCounts(graph)}
        return engines
