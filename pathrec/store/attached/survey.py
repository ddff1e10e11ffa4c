"""What somebody's own graph holds: its labels, what joins them, and their properties."""

from collections import Counter
from dataclasses import dataclass

from pathrec.graph_schema.schema import PropertyType
from pathrec.store import catalogue
from pathrec.store.connection import Connection
from pathrec.store.layout import RESERVED
from pathrec.store.quoting import quote

Labels = frozenset[str]
_KINDS: dict[frozenset[str], PropertyType] = {
    frozenset({"INTEGER"}): "int",
    frozenset({"FLOAT"}): "float",
    frozenset({"INTEGER", "FLOAT"}): "float",
    frozenset({"BOOLEAN"}): "bool",
    frozenset({"STRING"}): "str",
}


@dataclass(frozen=True)
class Property:
    count: int  # of the nodes or edges that have it
    types: frozenset[str]  # as Cypher names them

    @property
    def kind(self) -> PropertyType | None:
        return _KINDS.get(self.types)


class Survey:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ours = (RESERVED, *(f"{name}:" for name in catalogue.names(connection)))
        self.sizes: Counter[str] = Counter()
        self.labelled = 0
        for labels, count in connection.read("MATCH (n) RETURN labels(n), count(*)"):
            self.sizes.update(dict.fromkeys(self._theirs(labels), count))
            self.labelled += count if self._theirs(labels) else 0
        # For each relationship type, the number of edges between each two sets of labels.
        self.joins: dict[str, Counter[tuple[Labels, Labels]]] = {}
        for kind, start, end, count in connection.read(
            "MATCH (a)-[r]->(b) RETURN type(r), labels(a), labels(b), count(*)"
        ):
            if self._theirs(start) and self._theirs(end):
                self.joins.setdefault(kind, Counter())[self._theirs(start), self._theirs(end)] += count

    def node_properties(self, label: str) -> dict[str, Property]:
        return self._properties(f"(x:{quote(label)})")

    def edge_properties(self, source: str, kind: str, target: str) -> dict[str, Property]:
        return self._properties(f"(:{quote(source)})-[x:{quote(kind)}]->(:{quote(target)})")

    def distinct(self, label: str, key: str) -> int:
        return self._connection.read(f"MATCH (n:{quote(label)}) RETURN count(DISTINCT n.{quote(key)})")[0][0]

    def _theirs(self, labels: list[str]) -> Labels:
        return frozenset(label for label in labels if not label.startswith(self._ours))

    def _properties(self, pattern: str) -> dict[str, Property]:
        rows = self._connection.read(
            f"MATCH {pattern} UNWIND keys(x) AS key "
            "RETURN key, count(*), collect(DISTINCT valueType(x[key])) ORDER BY key"
        )
        return {
            key: Property(count, frozenset(name.removesuffix(" NOT NULL") for name in types))
            for key, count, types in rows
        }
