"""Degree-weighted path counts (Himmelstein and Baranzini, 2015) from a user to each item."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.walks import path_steps
from pathrec.errors import InputError, choices
from pathrec.graph_schema.path import MetaPath
from pathrec.models.base import (
    Evidence,
    FoldsIn,
    Listed,
    Model,
    Part,
    Prediction,
    Range,
    Settings,
    largest_first,
    leading,
    require,
)
from pathrec.models.erasure import Erasure
from pathrec.models.graph_features import by_feature, by_value, scaled
from pathrec.models.paths import Route, checked_paths, schema_paths, schema_properties, target_step
from pathrec.models.training import State, Training

MAX_PATHS = 32
_STORED = "name", "steps", "via", "via_kind"


class PathScoreSettings(Settings):
    paths: Listed[str] | None = Field(
        None, max_length=MAX_PATHS, description="From user to item. Default: the schema's"
    )
    features: Listed[str] = Field([], description="Item features: from a user's items to their nearest items")
    properties: Listed[str] = Field([], description="Such as Movie.year: through nodes that have the same value")
    damping: float = Field(0.5, ge=0, le=2, description="Each edge is divided by its ends' degrees to this power")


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
            paths = scoring_paths(data, settings.paths or [])
        found = [self._of_path(data, path) for path in paths]
        found += [self._of_feature(data, name) for name in settings.features]
        found += [self._of_property(data, name) for name in settings.properties]
        self._routes = [self._weighted(route) for route, _ in found]
        # Each item's factor in a history, for the routes whose first step is one.
        self._history_factors = [self._damped(route.steps[0].sum(axis=0)) if own else None for route, own in found]
        if not self._routes:
            raise InputError("pathscore needs a path, a feature or a property. Leave out paths to use the schema's.")
        self.settings = settings.model_copy(update={"paths": [path.long for path in paths]})

    def _weighted(self, route: Route) -> Route:
        steps = [scaled(step, self._damped(step.sum(axis=1)), self._damped(step.sum(axis=0))) for step in route.steps]
        return replace(route, steps=steps)

    def _damped(self, degrees: Array) -> Array:
        return np.where(degrees > 0, degrees, 1).astype(np.float32) ** -self.settings.damping

    def _of_path(self, data: Training, path: MetaPath) -> tuple[Route, bool]:
        """Like the next two: the route before damping, and whether its first step is the user's history."""
        chain = path.chain
        own = chain.steps[0] == target_step(data.graph.schema) and not (chain.stops[0].where or chain.stops[1].where)
        return Route.along(data, path, path_steps(data.graph, path)), own

    def _of_feature(self, data: Training, name: str) -> tuple[Route, bool]:
        known = data.graph.schema.node_types[data.item_type].features
        if name not in known:
            raise InputError(f"{data.item_type} has no feature {name!r}. {choices(name, known)}")
        near = by_feature(data.graph, data.item_type, name, data.options.blocks)
        return Route(name, [data.interactions, (near + near.T).tocsr()]), True

    def _of_property(self, data: Training, name: str) -> tuple[Route, bool]:
        known = schema_properties(data.graph.schema)
        if name not in known:
            raise InputError(f"Users and items have no property {name!r}. {choices(name, known)}")
        node_type, column = known[name]
        values = by_value(data.graph.properties(node_type)[column])
        there_and_back = [values, values.T.tocsr()]
        if node_type == data.item_type:
            return Route(name, [data.interactions, *there_and_back]), True
        return Route(name, [*there_and_back, data.interactions], 2, "user"), False

    def scores(self, users: Array) -> Array:
        first, *others = (route.onward(route.steps[0][users]) for route in self._routes)
        return sum(others, first)

    def predict(self, users: Array, items: Array) -> Prediction:
        walks = sum(np.diff(route.steps[0].indptr)[users] for route in self._routes)
        return Prediction(super().predict(users, items).score, np.equal(walks, 0))

    def lacks(self, capability: type) -> str | None:
        if capability is FoldsIn and all(factors is None for factors in self._history_factors):
            return "No path of this run begins with a user's own items, so it cannot score a history."
        return super().lacks(capability)

    def scores_for(self, history: Sparse) -> Array:
        """Along the paths that begin with the user's own items: a new user has no other edges."""
        require(self, FoldsIn)
        liked = (history != 0).astype(np.float32)
        users, routes = self._damped(liked.sum(axis=1)), zip(self._routes, self._history_factors, strict=True)
        first, *others = (route.onward(scaled(liked, users, items)) for route, items in routes if items is not None)
        return sum(others, first)

    def explain(self, user: int, item: int) -> list[Part]:
        return [self._part(route, user, item) for route in self._routes]

    def _part(self, route: Route, user: int, item: int) -> Part:
        at_item = (np.arange(self._shape[1])[:, None] == item).astype(float)
        (shares,) = route.shares(user, at_item, self._shape[route.via_kind == "item"])
        evidence = leading(largest_first(shares), shares, lambda row: Evidence(route.via_kind, row))
        return Part(route.name, float(shares.sum()), evidence)

    def state(self) -> State:
        routes = [
            {key: getattr(route, key) for key in _STORED} | {"entry": factors}
            for route, factors in zip(self._routes, self._history_factors, strict=True)
        ]
        return {"shape": self._shape, "routes": routes}

    def restore(self, state: State) -> None:
        self._shape = tuple(state["shape"])
        self._routes = [Route(**{key: route[key] for key in _STORED}) for route in state["routes"]]
        self._history_factors = [route["entry"] for route in state["routes"]]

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


def scoring_paths(data: Training, texts: list[str], model: str = "pathscore") -> list[MetaPath]:
    example = schema_paths(data.graph.schema)[0]
    return checked_paths(data, texts, model, data.user_type, data.item_type, example=example)
