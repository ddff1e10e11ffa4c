"""Degree-weighted path counts (Himmelstein and Baranzini, 2015) from a user to each item."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.walks import path_steps
from pathrec.errors import InputError, choices
from pathrec.graph_schema.listing import path_along
from pathrec.graph_schema.path import MetaPath, Step
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import steps_from
from pathrec.models.base import Evidence, Listed, Model, Part, Prediction, Range, Settings, leading
from pathrec.models.erasure import Erasure
from pathrec.models.graph_features import by_feature, by_value, scaled
from pathrec.models.training import State, Training

MAX_PATHS = 32
_DENSE = 0.05  # a block with a greater share of non-zeros multiplies faster as a dense one


class PathScoreSettings(Settings):
    paths: Listed[str] | None = Field(
        None, max_length=MAX_PATHS, description="From user to item. Default: the schema's"
    )
    features: Listed[str] = Field([], description="Item features: from a user's items to their nearest items")
    properties: Listed[str] = Field([], description="Such as Movie.year: through nodes that have the same value")
    damping: float = Field(0.5, ge=0, le=2, description="Each edge is divided by its ends' degrees to this power")


@dataclass(frozen=True, eq=False)
class _Route:
    name: str
    steps: list[Sparse]
    # Explanations name the first users or items on the way, which are this many steps along.
    via: int
    via_kind: Literal["user", "item"]
    # Where the first step is the history, the factor of each item in it.
    entry: Array | None

    def onward(self, block: Sparse, stop: int | None = None) -> Array:
        """Rows of the first step, carried along the others."""
        reached: Any = block
        for step in self.steps[1:stop]:
            if not isinstance(reached, np.ndarray) and reached.nnz > _DENSE * np.prod(reached.shape):
                reached = reached.toarray()
            reached = reached @ step
        return reached if isinstance(reached, np.ndarray) else reached.toarray()


class PathScore(Model):
    """Sums over the instances of each path. An instance counts for less the busier its nodes are."""

    name = "pathscore"
    settings: PathScoreSettings
    search_space: ClassVar[Mapping[str, Any]] = {"damping": Range(0.0, 1.0)}

    def fit(self, data: Training) -> None:
        settings, self._shape = self.settings, data.shape
        if settings.paths is None and not (settings.features or settings.properties):
            paths = schema_paths(data.graph.schema)[:MAX_PATHS]
        else:
            paths = given_paths(data, settings.paths or [])
        self._routes = [self._of_path(data, path) for path in paths]
        self._routes += [self._of_feature(data, name) for name in settings.features]
        self._routes += [self._of_property(data, name) for name in settings.properties]
        if not self._routes:
            raise InputError("pathscore needs a path, a feature or a property. Leave out paths to use the schema's.")
        self.settings = settings.model_copy(update={"paths": [path.long for path in paths]})

    def _route(self, name: str, steps: list[Sparse], via: int, kind: Literal["user", "item"], own: bool) -> _Route:
        ends = [[self._damped(step.sum(axis=axis)) for axis in (1, 0)] for step in steps]
        steps = [scaled(step, *factors) for step, factors in zip(steps, ends, strict=True)]
        return _Route(name, steps, via, kind, ends[0][1] if own else None)

    def _damped(self, degrees: Array) -> Array:
        return np.where(degrees > 0, degrees, 1).astype(np.float32) ** -self.settings.damping

    def _of_path(self, data: Training, path: MetaPath) -> _Route:
        chain, steps = path.chain, path_steps(data.graph, path)
        kinds: dict[str, Literal["user", "item"]] = {data.user_type: "user", data.item_type: "item"}
        via, kind = next((at, kinds[stop.type]) for at, stop in enumerate(chain.stops) if at and stop.type in kinds)
        own = chain.steps[0] == _liking(data.graph.schema) and not (chain.stops[0].where or chain.stops[1].where)
        return self._route(path.short, steps, via, kind, own)

    def _of_feature(self, data: Training, name: str) -> _Route:
        known = data.graph.schema.node_types[data.item_type].features
        if name not in known:
            raise InputError(f"{data.item_type} has no feature {name!r}. {choices(name, known)}")
        near = by_feature(data.graph, data.item_type, name, data.options.blocks)
        return self._route(name, [data.interactions, (near + near.T).tocsr()], 1, "item", True)

    def _of_property(self, data: Training, name: str) -> _Route:
        known = schema_properties(data.graph.schema)
        if name not in known:
            raise InputError(f"Users and items have no property {name!r}. {choices(name, known)}")
        node_type, column = known[name]
        values = by_value(data.graph.properties(node_type)[column])
        there_and_back = [values, values.T.tocsr()]
        if node_type == data.item_type:
            return self._route(name, [data.interactions, *there_and_back], 1, "item", True)
        return self._route(name, [*there_and_back, data.interactions], 2, "user", False)

    def scores(self, users: Array) -> Array:
        first, *others = (route.onward(route.steps[0][users]) for route in self._routes)
        return sum(others, first)

    def predict(self, users: Array, items: Array) -> Prediction:
        walks = sum(np.diff(route.steps[0].indptr)[users] for route in self._routes)
        return Prediction(super().predict(users, items).score, np.equal(walks, 0))

    def scores_for(self, history: Sparse) -> Array:
        """Along the paths that begin with the user's own items: a new user has no other edges."""
        liked = (history != 0).astype(np.float32)
        users = self._damped(liked.sum(axis=1))
        found = [route.onward(scaled(liked, users, route.entry)) for route in self._routes if route.entry is not None]
        if not found:
            raise InputError("No path of this run begins with a user's own items, so it cannot score a history.")
        return sum(found[1:], found[0])

    def explain(self, user: int, item: int) -> list[Part]:
        return [self._part(route, user, item) for route in self._routes]

    def _part(self, route: _Route, user: int, item: int) -> Part:
        onward = (np.arange(self._shape[1]) == item).astype(float)
        for step in reversed(route.steps[route.via :]):
            onward = step @ onward
        shares = route.onward(route.steps[0][[user]], route.via)[0] * onward
        # Between tied steps a node has several copies.
        shares = shares.reshape(-1, self._shape[route.via_kind == "item"]).sum(axis=0)
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return Part(route.name, float(shares.sum()), leading(order, shares, lambda row: Evidence(route.via_kind, row)))

    def state(self) -> State:
        return {"shape": self._shape, "routes": [vars(route) for route in self._routes]}

    def restore(self, state: State) -> None:
        self._shape, self._routes = tuple(state["shape"]), [_Route(**route) for route in state["routes"]]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        for route in state["routes"]:
            if route["name"] in node.schema.node_types[node.item].features:
                node.erase_steps(route["steps"], [node.user, node.item, node.item])
            elif route["name"] not in schema_properties(node.schema):
                node.erase_steps(route["steps"], node.types_along(route["name"]))
            elif route["via_kind"] == "item":
                node.erase_steps(route["steps"], [node.user, node.item, None, node.item])
            else:
                node.erase_steps(route["steps"], [node.user, None, node.user, node.item])
            if route["entry"] is not None:
                node.erase(route["entry"], node.item)


def _liking(schema: Schema) -> Step:
    return Step(schema.main.name, 0 if schema.main.symmetric else 1)


def given_paths(data: Training, texts: list[str]) -> list[MetaPath]:
    paths = [data.counts.path(text) for text in texts]
    for path in paths:
        if (path.chain.source, path.chain.target) != (data.user_type, data.item_type):
            raise InputError(
                f"A path that scores items must go from {data.user_type} to {data.item_type}, such as "
                f"{schema_paths(data.graph.schema)[0]}; {path} goes from {path.chain.source} to {path.chain.target}."
            )
    return list(dict.fromkeys(paths))


def schema_paths(schema: Schema) -> list[MetaPath]:
    """The paths of two or three steps from users to items that are likely to say something.

    First come items that are linked or share a neighbour, then users who do, then users and items that meet at
    another node, and last the items of users who chose the same items.
    """
    user, item, liked = schema.main.source, schema.main.target, _liking(schema)

    def beside(node_type: str) -> list[tuple[Step, str]]:
        return [(step, end) for step, end in steps_from(schema, node_type) if step.relation != schema.main.name]

    def loops(end: str) -> list[tuple[list[str], list[Step]]]:
        links = [([end, end], [step]) for step, other in beside(end) if other == end]
        return links + [([end, other, end], [step, step.reversed()]) for step, other in beside(end)]

    found = [([user, *types], [liked, *steps]) for types, steps in loops(item)]
    found += [([*types, item], [*steps, liked]) for types, steps in loops(user)]
    for first, middle in beside(user):
        found += [([user, middle, item], [first, step]) for step, end in beside(middle) if end == item]
        if middle == item:
            found += [([user, *types], [first, *steps]) for types, steps in loops(item)]
            found.append(([user, item, user, item], [first, liked.reversed(), liked]))
    found.append(([user, item, user, item], [liked, liked.reversed(), liked]))
    return list(dict.fromkeys(path_along(schema, types, steps) for types, steps in found))


def schema_properties(schema: Schema) -> dict[str, tuple[str, str]]:
    """The node type and the column of each property of items and users, by its name in the settings."""
    ends = schema.main.target, schema.main.source
    return {f"{end}.{column}": (end, column) for end in ends for column in schema.node_types[end].properties}
