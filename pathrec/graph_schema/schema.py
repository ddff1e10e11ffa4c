"""Node types and the relations between them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError, choices

PropertyType = Literal["int", "float", "bool", "str"]
RepeatRule = Literal["latest", "mean", "sum", "count"]

# More distinct weights than this are continuous values, which need bins before a path can select them.
MAX_LEVELS = 128
# Columns of a side relation whose rows also name a user and an item: their ids, and the time of that interaction.
PROVENANCE = ("_row:user", "_row:item", "_row:time")
# The column of each event's basket. A user's events with an equal value are one basket; an empty value is none.
BASKET = "_basket"


@dataclass(frozen=True)
class Feature:
    """One modality of a node type: a vector for each node, or a ready neighbour graph."""

    kind: Literal["vectors", "graph"]
    width: int = 0
    encoder: str | None = None


@dataclass(frozen=True)
class NodeType:
    name: str
    letter: str
    properties: Mapping[str, PropertyType] = field(default_factory=dict)
    features: Mapping[str, Feature] = field(default_factory=dict)


@dataclass(frozen=True)
class Relation:
    name: str
    source: str
    target: str
    symmetric: bool = False
    weight: str | None = None  # the edge property that holds the value
    feedback: Literal["rating", "implicit"] = "implicit"
    bins: tuple[float, ...] | None = None  # left edges; a value's level is the number of edges at or below it
    quantiles: int | None = None  # when set, `bins` are this many quantiles of the visible edges
    levels: tuple[float, ...] = ()  # those that the edges hold; none for continuous values without bins
    timed: bool = False
    repeats: RepeatRule = "latest"
    columns: tuple[str, ...] = ()  # text kept on the edges, such as a split column
    positions: bool = False  # the times only order each source's own events: there are no durations or windows

    @property
    def has_baskets(self) -> bool:
        return BASKET in self.columns

    @property
    def has_provenance(self) -> bool:
        return PROVENANCE[0] in self.columns

    @property
    def has_events(self) -> bool:
        """Whether a pair that is listed again keeps all its rows, to be merged again after a split or an append."""
        averaged = self.repeats == "mean" and self.weight is not None
        return self.timed or averaged or self.has_provenance or self.has_baskets

    def level_of(self, weights: Array) -> Array:
        """Each weight's level. A missing weight (NaN) has none."""
        if self.bins is None:
            return weights
        return np.where(np.isnan(weights), np.nan, np.searchsorted(self.bins, weights, side="right"))

    def fitted(self, weights: Array | None) -> "Relation":
        """This relation with the quantile bins and the levels of these weights."""
        if weights is None:
            return self
        weights = weights if self.quantiles else np.unique(weights)
        weights = weights[~np.isnan(weights)]
        relation = self
        if self.quantiles and len(weights):
            edges = np.quantile(weights, np.arange(self.quantiles) / self.quantiles, method="higher")
            relation = replace(self, bins=tuple(np.unique(edges).tolist()))
        levels = np.unique(relation.level_of(weights)).astype(float)
        return replace(relation, levels=tuple(levels.tolist()) if len(levels) <= MAX_LEVELS else ())


@dataclass(frozen=True)
class Schema:
    node_types: Mapping[str, NodeType]
    relations: Mapping[str, Relation]
    interactions: Mapping[str, float]  # what models learn from, with confidences; the first is evaluated

    def node_type(self, name: str) -> NodeType:
        """A node type by its name or its letter."""
        found = self.node_types.get(name) or next((t for t in self.node_types.values() if t.letter == name), None)
        if found is None:
            raise InputError(f"There is no node type {name!r}. {choices(name, self.node_types)}")
        return found

    def relation(self, name: str) -> Relation:
        if name not in self.relations:
            raise InputError(f"There is no relation {name!r}. {choices(name, self.relations)}")
        return self.relations[name]

    @property
    def main(self) -> Relation:
        """The evaluated interaction relation: from users to items."""
        return self.relations[next(iter(self.interactions))]

    def to_json(self) -> dict[str, Any]:
        # `asdict` would take a quarter of the time of recording an event.
        relations = [dict(vars(relation)) for relation in self.relations.values()]
        node_types = [
            vars(kind)
            | {"properties": dict(kind.properties), "features": {k: asdict(f) for k, f in kind.features.items()}}
            for kind in self.node_types.values()
        ]
        for stored in relations:
            if not stored["positions"]:  # versions are digests of this form, and older data has no such key
                del stored["positions"]
        # Lists, because the order of relations matters and JSON objects do not promise one.
        return {
            "node_types": node_types,
            "relations": relations,
            "interactions": [list(pair) for pair in self.interactions.items()],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        node_types = [
            NodeType(**{**t, "features": {name: Feature(**f) for name, f in t["features"].items()}})
            for t in stored["node_types"]
        ]
        relations = [
            Relation(**{key: tuple(v) if isinstance(v, list) else v for key, v in r.items()})  # type: ignore[arg-type]
            for r in stored["relations"]
        ]
        return cls({t.name: t for t in node_types}, {r.name: r for r in relations}, dict(stored["interactions"]))
