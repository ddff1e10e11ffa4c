"""Where a graph's nodes and edges are in Neo4j: all that a query needs to know of the layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class NodeBinding:
    label: str  # matches exactly this data set's nodes of the type, and has an index on `id`
    id: str  # the property that holds the user's id
    name: str | None  # the property that holds the name
    key: str  # the property by which queries return nodes: a small integer in our own graphs, else `id`
    properties: Mapping[str, str] = field(default_factory=dict)  # from the schema's name to the stored one
    foreign: bool = False  # attached: loaded data sets' nodes may have the label too, and do not count


@dataclass(frozen=True)
class RelationBinding:
    type: str
    weight: str | None
    time: str | None
    # In an attached graph: edges of this type may lead to other labels, and a pair may be joined twice.
    foreign: bool = False
    parallel: bool = False  # such edges count once, with the mean of their weights


@dataclass(frozen=True)
class Binding:
    nodes: Mapping[str, NodeBinding]
    relations: Mapping[str, RelationBinding]
