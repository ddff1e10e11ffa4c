"""Where a graph's nodes and edges are in Neo4j: all that a query needs to know of the layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pathrec.graph_schema.schema import PropertyType, Relation
from pathrec.store import casts
from pathrec.store.quoting import quote

# A loaded node's number in its type, which is never given out again. Rows follow it.
KEY = "_ix"
MAX_KEY = 2**30


def is_key(value: Any) -> bool:
    return type(value) is int and 0 <= value < MAX_KEY


@dataclass(frozen=True)
class NodeBinding:
    label: str  # matches exactly this data set's nodes of the type, and has an index on `id`
    id: str  # the property that holds the user's id
    name: str | None  # the property that holds the name
    key: str  # the property by which queries return nodes: a small integer in our own graphs, else `id`
    properties: Mapping[str, str] = field(default_factory=dict)  # from the schema's name to the stored one
    foreign: bool = False  # attached: loaded data sets' nodes may have the label too, and do not count
    edited: bool = False  # loaded, and someone left a key or a value unfit. The key is then the id, as text
    midway: Sequence[str] = ()  # in an unfinished switch: the labels that the nodes have meanwhile

    def pattern(self, variable: str) -> str:
        """These nodes. One without an id is none of them."""
        labels = "|".join(quote(label) for label in self.midway or [self.label])
        tests = [f"{self.key_of(variable)} IS NOT NULL"] if self.key == self.id else []
        tests += [f"{variable}.{KEY} IS NULL"] if self.foreign else []
        return f"({variable}:{labels}{' WHERE ' if tests else ''}{' AND '.join(tests)})"

    def id_of(self, variable: str) -> str:
        stored = f"{variable}.{quote(self.id)}"
        return casts.cast(stored, "str") if self.edited else stored

    def key_of(self, variable: str) -> str:
        return self.id_of(variable) if self.key == self.id else f"{variable}.{quote(self.key)}"

    def value_of(self, variable: str, name: str, kind: PropertyType) -> str:
        """A property, by the schema's name for it."""
        stored = f"{variable}.{quote(self.properties[name])}"
        return casts.cast(stored, kind) if self.key == self.id else stored


@dataclass(frozen=True)
class RelationBinding:
    type: str
    weight: str | None
    time: str | None
    # Attached or edited: edges of this type may lead to other nodes, and hold values of any type.
    foreign: bool = False
    parallel: bool = False  # a pair may be joined twice. Such edges count once, merged by the relation's rule

    def weight_of(self, variable: str, relation: Relation) -> str:
        """An edge's weight. If `parallel`, an aggregate over the edges of a pair."""
        stored = f"{variable}.{quote(self.weight or '')}"
        weight = casts.finite(stored) if self.foreign else stored
        if not self.parallel:
            return weight
        if relation.repeats == "latest":
            # Of edges that are equally late, the heaviest.
            time = casts.seconds(f"{variable}.{quote(self.time)}") if self.time else "0"
            return f"max([coalesce({time}, 0), coalesce({weight}, -Infinity), {weight}])[2]"
        if relation.repeats == "mean":
            return f"avg({weight})"
        return f"CASE WHEN count({weight}) > 0 THEN sum({weight}) END"


@dataclass(frozen=True)
class Binding:
    nodes: Mapping[str, NodeBinding]
    relations: Mapping[str, RelationBinding]
    twins: bool = False  # some nodes share an id. They count as one node, which a walk in Cypher cannot do

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Binding":
        return cls(
            {name: NodeBinding(**nodes) for name, nodes in stored["nodes"].items()},
            {name: RelationBinding(**relation) for name, relation in stored["relations"].items()},
            stored.get("twins", False),
        )
