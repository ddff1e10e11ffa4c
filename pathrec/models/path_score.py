"""Degree-weighted path counts (Himmelstein and Baranzini, 2015) from a user to each item."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import reduce
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.events import now, stop_nodes
from pathrec.algorithms.hops import path_steps
from pathrec.algorithms.order import Moments
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import product_at, scaled
from pathrec.errors import InputError, choices
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.path import Chain, MetaPath
from pathrec.graph_schema.schema import Relation
from pathrec.graph_schema.timing import Window
from pathrec.models.base import (
    Evidence,
    FoldsIn,
    Listed,
    Part,
    Prediction,
    Range,
    Sessions,
    Settings,
    Term,
    Who,
    largest_first,
    leading,
    require,
)
from pathrec.models.built_in import BuiltIn
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.graph_features import by_feature, by_value
from pathrec.models.paths import Route, checked_paths, schema_paths, schema_properties, target_step
from pathrec.models.training import State, Training

MAX_PATHS = 32
_STORED = "name", "steps", "via", "via_kind"
_STORED_BESIDE = "entry", "recent", "owners", "reason"


class PathScoreSettings(Settings):
    paths: Listed[str] | None = Field(
        None, max_length=MAX_PATHS, description="From user to item. Default: the schema's"
    )
    features: Listed[str] = Field([], description="Item features: from a user's items to their nearest items")
    properties: Listed[str] = Field([], description="Such as Movie.year: through nodes that have the same value")
    damping: float = Field(0.5, ge=0, le=2, description="Each edge is divided by its ends' degrees to this power")


@dataclass(frozen=True, eq=False)
class _Way:
    """A route, with what scoring a history and explaining need. Its other fields are stored as they are."""

    route: Route
    entry: Array | None = None  # each item's factor in a history, if the first step is the user's own
    recent: dict[str, Any] | None = None  # the arguments of `_recent`, if that step has a window
    owners: list[Array | None] | None = None  # for each stop whose rows are moments, the node of each
    reason: str | None = None


class PathScore(BuiltIn):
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
        self._ways = [self._of_path(data, path) for path in paths]
        self._ways += [self._weighted(*self._of_feature(data, name)) for name in settings.features]
        self._ways += [self._weighted(*self._of_property(data, name)) for name in settings.properties]
        if not self._ways:
            raise InputError("pathscore needs a path, a feature or a property. Leave out paths to use the schema's.")
        self.settings = settings.model_copy(update={"paths": [path.long for path in paths]})

    def refresh(self, data: Training, change: Change) -> None:
        self.fit(data)

    def _weighted(self, route: Route, own: bool, least: float = 0, entry: Array | None = None) -> _Way:
        """`own` says whether the first step is the user's history. `entry` replaces the factors of that step's ends."""
        entry = self._damped(route.steps[0].sum(axis=0), least) if entry is None else entry
        columns = [entry, *(self._damped(step.sum(axis=0), least) for step in route.steps[1:])]
        steps = [
            scaled(step, self._damped(step.sum(axis=1), least), factors)
            for step, factors in zip(route.steps, columns, strict=True)
        ]
        return _Way(replace(route, steps=steps), entry if own else None)

    def _damped(self, degrees: Array, least: float = 0) -> Array:
        return np.where(degrees > least, degrees, 1).astype(np.float32) ** -self.settings.damping

    def _of_path(self, data: Training, path: MetaPath) -> _Way:
        chain, graph, main = path.chain, data.graph, data.graph.schema.main
        first, route = chain.steps[0], Route.along(data, path, path_steps(graph, path))
        own = first.side == target_step(graph.schema).side and not (chain.stops[0].where or chain.stops[1].where)
        own = own and not chain.stops[1].order and (first.levels is None or bool(first.recent and 0 not in chain.tied))
        if not chain.timed:
            return self._weighted(route, own)
        recent: dict[str, Any] | None = None
        entry = None
        if own and first.recent:
            recent = {"window": astuple(first.recent), "until": np.array([now(graph, main.name)])}
            recent |= {"levels": first.levels, "bins": main.bins, "rule": main.repeats}
            # An item is as busy as all its edges make it, however few of them are recent.
            entry = self._damped(graph.adjacency(main.name).sum(axis=0))
        owners = [stop_nodes(graph, stop) if stop.order else None for stop in chain.stops]
        # Degrees count as 1 at least, or damping would undo the fading.
        return replace(self._weighted(route, own, 1, entry), recent=recent, owners=owners, reason=_reason(chain, route))

    def _of_feature(self, data: Training, name: str) -> tuple[Route, bool]:
        """Like the next: the route before damping, and whether its first step is the user's history."""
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
        return reduce(np.add, (way.route.onward(way.route.steps[0][users]) for way in self._ways))

    def predict(self, users: Array, items: Array) -> Prediction:
        return Prediction(super().predict(users, items).score, self._unreached(users))

    def _unreached(self, users: Array, cold: Array | None = None) -> Array:
        return np.equal(sum(np.diff(way.route.steps[0].indptr)[users] for way in self._ways), 0)

    def lacks(self, capability: type) -> str | None:
        if capability is FoldsIn and all(way.entry is None for way in self._ways):
            return "No path of this run begins with a user's own items, so it cannot score a history."
        return super().lacks(capability)

    def scores_for(self, history: Sparse) -> Array:
        """Along the paths that begin with the user's own items. A history without order is one moment, which is now."""
        require(self, FoldsIn)
        liked = (history != 0).astype(np.float32)
        ways = (way for way in self._ways if way.entry is not None)
        return reduce(np.add, (way.route.onward(self._entered(way, liked)) for way in ways))

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        if (sessions.users < 0).any():
            require(self, FoldsIn)
        return Prediction(reduce(np.add, (way.route.onward(self._first_step(way, sessions)) for way in self._ways)))

    def _first_step(self, way: _Way, sessions: Sessions) -> Sparse:
        known, items = sessions.users >= 0, self._shape[1]
        if way.entry is None:  # a new user has no other edges
            return scaled(way.route.steps[0][np.maximum(sessions.users, 0)], known)
        if way.recent:
            return self._entered(way, _recent(sessions.events, items, **way.recent))
        if way.route.name in (*self.settings.features, *self.settings.properties):
            return self._entered(way, sessions.values)
        # A new user may have nothing but events of other kinds.
        events = sessions.events.events()
        events = events.take((sessions.events.kind == 0) | ~known[events.source])
        taken = sp.csr_array((np.ones(len(events)), (events.source, events.target)), shape=(len(sessions), items))
        return self._entered(way, taken > 0)

    def _entered(self, way: _Way, history: Sparse) -> Sparse:
        assert way.entry is not None
        return scaled(history, self._damped(history.sum(axis=1), 1 if way.recent else 0), way.entry)

    def terms(self, who: Who, items: Array) -> list[Term]:
        return [self._term(way, who, items) for way in self._ways]

    def _term(self, way: _Way, who: Who, items: Array) -> Term:
        route = way.route
        first = self._first_step(way, who) if isinstance(who, Sessions) else route.steps[0][who : who + 1]
        if route.via == len(route.steps):
            return Term(route.name, route.onward(first)[:, items])
        reached = route.onward(first, route.via)[0]
        rows, owners = np.flatnonzero(reached), way.owners[route.via] if way.owners else None
        amounts = reached[rows, None] * product_at(route.steps[route.via :], rows, items)
        # Between tied steps a node has several copies.
        keys = rows % self._shape[route.via_kind == "item"] if owners is None else owners[rows % len(owners)]
        return Term(route.name, amounts, keys, route.via_kind)

    def _explained(self, who: Who, item: int) -> list[Part]:
        return [self._part(way, who, item) for way in self._ways]

    def _part(self, way: _Way, who: Who, item: int) -> Part:
        name, amounts, keys, _ = self._term(way, who, np.array([item]))
        shares = np.bincount([item] if keys is None else keys, amounts[:, 0])
        evidence = leading(largest_first(shares), shares, lambda row: Evidence(way.route.via_kind, row))
        return Part(name, float(shares.sum()), evidence, way.reason if evidence else None)

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return {"_ways": [replace(way, owners=None) for way in self._ways]}  # only explanations need those

    def state(self) -> State:
        routes = [
            {key: getattr(way.route, key) for key in _STORED} | {key: getattr(way, key) for key in _STORED_BESIDE}
            for way in self._ways
        ]
        return {"shape": self._shape, "routes": routes}

    def restore(self, state: State) -> None:
        self._shape = tuple(state["shape"])
        self._ways = [
            _Way(Route(**{key: route[key] for key in _STORED}), **{key: route.get(key) for key in _STORED_BESIDE})
            for route in state["routes"]
        ]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        for route in state["routes"]:
            if route["name"] in node.schema.node_types[node.item].features:
                node.erase_steps(route["steps"], [node.user, node.item, node.item])
            elif route["name"] not in schema_properties(node.schema):
                types: list[str | None] = list(node.types_along(route["name"]))
                for at, owners in enumerate(route.get("owners") or ()):
                    if owners is not None:
                        if types[at] == node.type:
                            _keep_moments(route, at, owners != node.row)
                        types[at] = None
                node.erase_steps(route["steps"], types)
            elif route["via_kind"] == "item":
                node.erase_steps(route["steps"], [node.user, node.item, None, node.item])
            else:
                node.erase_steps(route["steps"], [node.user, None, node.user, node.item])
            if route["entry"] is not None:
                node.erase(route["entry"], node.item)


def _keep_moments(route: State, at: int, kept: Array) -> None:
    """The others go altogether, since even their number tells of their node."""
    steps = route["steps"] = list(route["steps"])
    rows = np.flatnonzero(np.resize(kept, steps[at].shape[0]))  # between tied steps, a moment has several copies
    steps[at - 1], steps[at], route["owners"][at] = steps[at - 1][:, rows], steps[at][rows], route["owners"][at][kept]


def _recent(histories: Histories, items: int, window: Any, until: Array, levels: Any, bins: Any, rule: Any) -> Sparse:
    """A first step with a window, for histories. Each one's own last time is now, if that is later than `until`."""
    target = histories.kind == 0
    events = histories.events().take(target)
    passing = None
    if levels is not None and events.weight is not None:
        pairs = histories.pairs(rule)
        assert pairs.weight is not None
        level = Relation("", "", "", bins=bins).level_of(pairs.weight[np.searchsorted(pairs.keys, events.keys)])
        passing = np.isin(level, levels) | np.isnan(level)  # an item that comes without a rating counts
    moments = Moments.of(Histories.ordered(len(histories), events), items, passing, as_given=True)
    latest = np.repeat(until, len(histories))
    np.fmax.at(latest, moments.user, moments.time)
    return moments.recent(Window(*window), latest)


def _reason(chain: Chain, route: Route) -> str | None:
    """For a path such as U(last 1)MU(next)M."""
    order = chain.stops[2].order if len(chain.steps) == 3 else None
    if order is None or (route.via, route.via_kind) != (1, "item") or chain.stops[2].type != chain.source:
        return None
    when = {1: "soon after", -1: "just before", 0: "together with"}[order.direction]
    recent = chain.steps[0].recent
    return f"people took this {when} {{item}}, which you took" + (
        " last" if recent == Window(1) else " lately" * bool(recent)
    )


def scoring_paths(data: Training, texts: list[str], model: str = "pathscore") -> list[MetaPath]:
    example = schema_paths(data.graph.schema)[0]
    return checked_paths(
        data, texts, model, data.user_type, data.item_type, example=example, timed=model == "pathscore"
    )
