"""Where a graph's nodes and edges are in Neo4j: a `Binding` for queries, and the names of a loaded data set.

A node has the manifest's label, for people, and `DATASET:Label`, which tells data sets apart. While a load
writes it, it has only the data set's draft label and an incoming one; once replaced, only the draft label.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pathrec.errors import InputError
from pathrec.graph_schema.schema import PropertyType, Relation, Schema
from pathrec.store import cypher
from pathrec.store.cypher import quote

# A loaded node's number in its type, which is never given out again. Rows follow it.
KEY = "_ix"
MAX_KEY = 2**30
RESERVED = "_Pathrec"
DRAFT = f"{RESERVED}Draft:"
ENTRY = f"(entry:{RESERVED}Dataset {{name: $name}})"  # a data set's node in the catalogue
LOCK_ENTRY = "SET entry.wait = 1 REMOVE entry.wait"  # any write takes a node's lock until the commit
FORGOTTEN, TOMBSTONE_PROPERTIES = f"{RESERVED}Forgotten", ("dataset", "salt", "hashes")
PUBLISHED = "PATHREC_"  # starts the type of every published edge
MAX_DATASET_NAME = 100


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
        return cypher.cast(stored, "str") if self.edited else stored

    def key_of(self, variable: str) -> str:
        return self.id_of(variable) if self.key == self.id else f"{variable}.{quote(self.key)}"

    def value_of(self, variable: str, name: str, kind: PropertyType) -> str:
        """A property, by the schema's name for it."""
        stored = f"{variable}.{quote(self.properties[name])}"
        return cypher.cast(stored, kind) if self.key == self.id else stored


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
        weight = cypher.finite(stored) if self.foreign else stored
        if not self.parallel:
            return weight
        if relation.repeats == "latest":
            # Of edges that are equally late, the heaviest.
            time = cypher.seconds(f"{variable}.{quote(self.time)}") if self.time else "0"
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


def draft_label(dataset: str) -> str:
    return DRAFT + dataset


def own_label(dataset: str, node_type: str) -> str:
    return f"{dataset}:{node_type}"


def change_log(dataset: str) -> NodeBinding:
    """A node for each of the latest writes, found by its position."""
    return NodeBinding(own_label(dataset, f"{RESERVED}Change"), "position", None, KEY)


def event_keys(dataset: str) -> NodeBinding:
    """A node for each recorded event that had a key."""
    return NodeBinding(own_label(dataset, f"{RESERVED}Key"), "key", None, KEY)


def indexed(dataset: str, schema: Schema) -> list[NodeBinding]:
    """The nodes that have an index on their ids."""
    return [*bind(dataset, schema).nodes.values(), change_log(dataset), event_keys(dataset)]


def pending_label(dataset: str) -> str:
    """Of a node for each thing that was recorded, and that no file has held yet."""
    return own_label(dataset, f"{RESERVED}Pending")


def record_labels(dataset: str) -> list[str]:
    return [change_log(dataset).label, event_keys(dataset).label, pending_label(dataset)]


def incoming_label(dataset: str, node_type: str) -> str:
    # A digest, since the type's name may be as long as a label can be.
    return f"{RESERVED}Incoming:{hashlib.sha256(own_label(dataset, node_type).encode()).hexdigest()[:32]}"


def feature_property(name: str) -> str:
    """Holds little-endian float32 bytes, or a neighbour graph's (int32 key, float32 weight) pairs."""
    return f"_feature:{name}"


def events_property(stored: str) -> str:
    """On an edge that merges several timed events: the list of their values of this property."""
    return f"_events:{stored}"


def edge_properties(relation: Relation) -> list[str]:
    """Where the weight, the time and each column are stored, for those that the relation has."""
    wanted = [relation.weight] if relation.weight else []
    return _distinct([*wanted, *(["time"] if relation.timed else []), *relation.columns], taken=())


def column_place(relation: Relation, column: str) -> int:
    """Among the `edge_properties`, and so among an event's values."""
    return bool(relation.weight) + relation.timed + relation.columns.index(column)


def bind(dataset: str, schema: Schema) -> Binding:
    nodes = {
        name: NodeBinding(
            own_label(dataset, name),
            "id",
            "name",
            KEY,
            dict(zip(kind.properties, _distinct(kind.properties, taken=("id", "name", KEY)), strict=True)),
        )
        for name, kind in schema.node_types.items()
    }
    relations = {}
    for name, relation in schema.relations.items():
        stored = iter(edge_properties(relation))
        weight = next(stored) if relation.weight else None
        relations[name] = RelationBinding(name, weight, next(stored) if relation.timed else None)
    return Binding(nodes, relations)


def stored_properties(dataset: str, schema: Schema) -> dict[tuple[str, str], list[str]]:
    """Every property that pathrec may put on each type of "nodes" and of "edges"."""
    found = {}
    for name, nodes in bind(dataset, schema).nodes.items():
        features = map(feature_property, schema.node_types[name].features)
        found["nodes", name] = [KEY, nodes.id, "name", *nodes.properties.values(), *features]
    for name, relation in schema.relations.items():
        names = edge_properties(relation)
        found["edges", name] = [*names, *map(events_property, names if relation.has_events else ())]
    return found


def check_dataset_name(name: str) -> None:
    if not re.fullmatch(rf"[^:\x00-\x1f]{{1,{MAX_DATASET_NAME}}}", name) or name.startswith(RESERVED):
        raise InputError(f"{name[:120]!r} cannot name a data set. Use 1 to {MAX_DATASET_NAME} characters and no colon.")


def check_names(dataset: str, schema: Schema) -> None:
    """Refuse names that Neo4j cannot hold, or that could be taken for another data set's."""
    check_dataset_name(dataset)
    for name, kind in schema.node_types.items():
        if ":" in name or name.startswith(RESERVED):
            raise InputError(f"Rename the node type {name!r}: it cannot hold a colon or start with {RESERVED}.")
        for text in (name, own_label(dataset, name), *kind.properties, *map(feature_property, kind.features)):
            quote(text)
    for name, relation in schema.relations.items():
        if name.startswith(PUBLISHED):
            raise InputError(f"Rename the relation {name!r}: types that start with {PUBLISHED} hold published runs.")
        for text in (name, *map(events_property, edge_properties(relation))):
            quote(text)


def _distinct(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """The names, with underscores added to any that is one of ours or already used."""
    used, found = set(taken), []
    for name in names:
        name = "_" + name if name.startswith(("_feature:", "_events:")) else name
        while name in used:
            name += "_"
        used.add(name)
        found.append(name)
    return found
