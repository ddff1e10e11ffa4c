"""Tombstones: salted hashes of the ids of forgotten nodes, so that an old export does not bring them back.

They are on a node of their own, which outlives its data set: a restore often starts with a drop.
"""

import hashlib
import secrets
from collections.abc import Collection
from functools import cached_property

import numpy as np

from pathrec._types import Array
from pathrec.errors import ServerError
from pathrec.graph_schema.graph import Graph
from pathrec.store.connection import Connection, Run
from pathrec.store.layout import RESERVED

_NODE = f"(kept:{RESERVED}Forgotten {{dataset: $name}})"


class Tombstones:
    """Those of one data set, as they were when first needed. Ids in `readmit` may come back."""

    def __init__(self, connection: Connection, name: str, readmit: Collection[str] = ()) -> None:
        self._connection = connection
        self._name = name
        self._readmit = set(readmit)

    @property
    def count(self) -> int:
        return len(self._stored[1])

    def marks(self, node_type: str, ids: Collection[str]) -> Array:
        """Which of these ids stay out."""
        if not self.count:
            return np.zeros(len(ids), bool)
        return np.array([self._has(node_type, id) and id not in self._readmit for id in ids], bool)

    def readmits(self, node_type: str, ids: Collection[str]) -> Array:
        """Which of these ids were forgotten, and may come back."""
        if not self._readmit:
            return np.zeros(len(ids), bool)
        return np.array([id in self._readmit and self._has(node_type, id) for id in ids], bool)

    def check_unchanged(self) -> None:
        """Call under the lease, if rows were left out before it was taken."""
        if Tombstones(self._connection, self._name)._stored[1] - self._stored[1]:
            raise ServerError(f"A node of {self._name!r} was forgotten while the files were being read. Load again.")

    def add(self, run: Run, node_type: str, id: str) -> None:
        run(
            f"MERGE {_NODE} SET kept.salt = $salt, "
            "kept.hashes = [other IN coalesce(kept.hashes, []) WHERE other <> $hash] + $hash",
            name=self._name,
            salt=self._stored[0],
            hash=self._hash(node_type, id),
        )

    def lift(self, run: Run, graph: Graph) -> None:
        """Remove the tombstones of the graph's nodes that are readmitted."""
        back = [
            self._hash(name, id)
            for name in graph.schema.node_types
            for id in graph.nodes(name).ids[self.readmits(name, graph.nodes(name).ids)]
        ]
        if back:
            run(
                f"MATCH {_NODE} SET kept.hashes = [hash IN kept.hashes WHERE NOT hash IN $back] "
                "WITH kept WHERE kept.hashes = [] DELETE kept",
                name=self._name,
                back=back,
            )

    @cached_property
    def _stored(self) -> tuple[str, set[str]]:
        rows = self._connection.read(f"MATCH {_NODE} RETURN kept.salt, kept.hashes", name=self._name)
        return (rows[0][0], set(rows[0][1])) if rows else (secrets.token_hex(16), set())

    def _has(self, node_type: str, id: str) -> bool:
        return self._hash(node_type, id) in self._stored[1]

    def _hash(self, node_type: str, id: str) -> str:
        return hashlib.sha256(f"{self._stored[0]}:{node_type}:{id}".encode(errors="replace")).hexdigest()[:32]
