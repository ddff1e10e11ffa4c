"""What somebody's own graph holds: its labels, what joins them, and their properties."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from pathrec.graph_schema.schema import PropertyType
from pathrec.store import catalogue
from pathrec.store.connection import Connection
from pathrec.store.layout import PUBLISHED, RESERVED, node_pattern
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
    def __init__(self, connection: Connection, wanted: Collection[str]) -> None:
        """Loaded data sets are passed over, unless nothing else joins the wanted labels."""
        self._connection = connection
        self._ours = (RESERVED, *(f"{name}:" for name in catalogue.names(connection)))
        joins = [
            (kind, (self._theirs(start), self._theirs(end)), count, self._is_loaded(start))
            for kind, start, end, count in connection.read(
                "MATCH (a)-[r]->(b) RETURN type(r), labels(a), labels(b), count(*)"
            )
            if not kind.startswith(PUBLISHED) and self._theirs(start) and self._theirs(end)
        ]
        self.foreign = any(
            not loaded and (not wanted or all(end & set(wanted) for end in ends)) for _, ends, _, loaded in joins
        )
        # For each relationship type, the number of edges between each two sets of labels.
        self.joins: dict[str, Counter[tuple[Labels, Labels]]] = {}
        for kind, ends, count, loaded in joins:
            if not (loaded and self.foreign):
                self.joins.setdefault(kind, Counter())[ends] += count
        self.sizes: Counter[str] = Counter()
        for labels, count in connection.read(f"MATCH {self._nodes('n')} RETURN labels(n), count(*)"):
            self.sizes.update(dict.fromkeys(self._theirs(labels), count))

    def umbrellas(self) -> Labels:
        """Labels such as Entity, which every joined node has beside a label that says more."""
        ends = {end for counts in self.joins.values() for pair in counts for end in pair}
        shared = frozenset.intersection(*ends)
        return frozenset() if shared in ends else shared

    def node_properties(self, label: str) -> dict[str, Property]:
        return self._properties(self._nodes("x", label))

    def edge_properties(self, source: str, kind: str, target: str) -> dict[str, Property]:
        return self._properties(f"{self._nodes('a', source)}-[x:{quote(kind)}]->(:{quote(target)})")

    def distinct(self, label: str, key: str) -> int:
        return self._connection.read(f"MATCH {self._nodes('n', label)} RETURN count(DISTINCT n.{quote(key)})")[0][0]

    def _nodes(self, variable: str, label: str | None = None) -> str:
        return node_pattern(variable, label, self.foreign)

    def _theirs(self, labels: list[str]) -> Labels:
        return frozenset(label for label in labels if not label.startswith(self._ours))

    def _is_loaded(self, labels: list[str]) -> bool:
        return any(label.startswith(self._ours) for label in labels)

    def _properties(self, pattern: str) -> dict[str, Property]:
        rows = self._connection.read(
            f"MATCH {pattern} UNWIND keys(x) AS key "
            "RETURN key, count(*), collect(DISTINCT valueType(x[key])) ORDER BY key"
        )
        return {
            key: Property(count, frozenset(name.removesuffix(" NOT NULL") for name in types))
            for key, count, types in rows
        }
