"""HOP-Rec's walks: which meta paths they take, how far each is trusted, and the examples drawn along them."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.hops import path_steps
from pathrec.algorithms.walks import Sampler, transitions, uniform
from pathrec.graph_schema.path import MetaPath
from pathrec.models.hoprec.settings import HopRecSettings
from pathrec.models.paths import Route, checked_paths, schema_paths
from pathrec.models.training import Training, Validation

log = logging.getLogger(__name__)

_MOST_CHOSEN = 4
_LEAST_CHOSEN = 0.2  # a path from the schema with less confidence is not worth its time
_LEAST_NAMED = 0.05
_UNMEASURED = 0.25  # without validation rows
_SAMPLED_ROWS = 600
_LONE_ITEM_DECAY = 0.06  # if each item had one user. It falls with the square root of their mean number
_CACHE_BYTES = 16 * 2**20
_POOL = 8192


def order_routes(interactions: Sparse, orders: int, exponent: float) -> list[Route]:
    (out,), (back,) = transitions([interactions], exponent), transitions([interactions.T], exponent)
    return [Route(f"order {k}", [out, *[back, out] * (k - 1)], confidence=1 / k) for k in range(1, orders + 1)]


def path_route(data: Training, path: MetaPath, confidence: float, exponent: float) -> Route:
    return Route.along(data, path, transitions(path_steps(data.graph, path), exponent), confidence)


class Walker:
    """Draws the training examples of one graph."""

    def __init__(self, data: Training, paths: Mapping[MetaPath, float], settings: HopRecSettings) -> None:
        self._settings = settings
        self._items = data.shape[1]
        self.orders = order_routes(data.interactions, max(settings.orders, 2), settings.next_exponent)
        self._out, self._back = (Sampler(step) for step in self.orders[1].steps[:2])
        del self.orders[settings.orders :]
        self.paths = [path_route(data, path, confidence, settings.path_exponent) for path, confidence in paths.items()]
        self._paths = [[Sampler(step) for step in route.steps] for route in self.paths]
        self.confidences = np.array([route.confidence for route in self.orders + self.paths], np.float32)

        degree = data.interactions.sum(axis=1, dtype=np.float64)
        for route in self.paths:  # a user with friends alone walks as often as one with a single item
            degree[(degree == 0) & (np.diff(route.steps[0].indptr) > 0)] = 1
        self.starts = np.where(degree > 0, degree**settings.start_exponent, 0)
        self._first = Sampler(sp.csr_array(self.starts[None]))

    def draw(self, walks: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The walks' users; a positive for each route, or -1; and the negatives of each positive."""
        users = nodes = self._first(np.zeros(walks, np.int32), rng)
        positives = []
        for order in range(len(self.orders)):
            nodes = self._out(self._back(nodes, rng) if order else nodes, rng)
            positives.append(nodes)
        for steps in self._paths:
            nodes = users
            for step in steps:
                nodes = step(nodes, rng)
            positives.append(nodes)
        negatives = self._negatives((walks, len(positives), self._settings.negatives), rng)
        return users, np.stack(positives, axis=1), negatives

    def _negatives(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Each is uniform over all items. Nothing is rejected, so drawing ends even for a user who has every item."""
        if not self._settings.pool_negatives or 4 * self._items * self._settings.dimensions <= _CACHE_BYTES:
            return uniform(self._items, shape, rng)
        # Fetching a vector from memory costs more than scoring it, so a batch draws from a pool that stays in cache.
        # Among few items that would only cost accuracy.
        return uniform(self._items, (_POOL,), rng).take(uniform(_POOL, shape, rng))


def path_load(confidences: Iterable[float]) -> float:
    """How many times as much there is to learn with these paths: it takes more walks, and less decay."""
    return 1 + 2 * sum(confidences)


def with_defaults(data: Training, settings: HopRecSettings, paths: dict[MetaPath, float]) -> HopRecSettings:
    filled: dict[str, Any] = {"paths": [path.long for path in paths], "path_confidences": list(paths.values())}
    if settings.item_decay is None:
        users_each = data.interactions.nnz / data.active_items
        filled["item_decay"] = round(_LONE_ITEM_DECAY / float(np.sqrt(users_each)) / path_load(paths.values()), 4)
    # A path that validation trusts more than the second order, whose confidence is 1/2, takes its place.
    free = settings.path_confidences is None and "orders" not in settings.model_fields_set
    if free and max(paths.values(), default=0) > 1 / 2:
        filled["orders"] = 1
    return settings.model_copy(update=filled)


def choose_paths(data: Training, settings: HopRecSettings) -> dict[MetaPath, float]:
    """The paths to walk, with their confidences."""
    named = settings.paths is not None
    paths = schema_paths(data.graph.schema, shortest=True)
    if settings.paths is not None:
        ends, example = (data.user_type, data.item_type), next(iter(paths), None)
        cure = "To make it count more, raise its path_confidences."
        paths = checked_paths(data, settings.paths, "hoprec", *ends, example=example, if_repeated=cure)
    if settings.path_confidences is not None:
        confidences = settings.path_confidences
    elif data.validation is None or not paths:
        confidences = [_UNMEASURED] * len(paths)
    else:
        confidences = [
            max(c, _LEAST_NAMED) for c in _measured_confidences(data.validation, paths, settings.path_exponent)
        ]
    chosen = dict(zip(paths, confidences, strict=True))
    if not named:
        best = sorted(paths, key=lambda path: -chosen[path])[:_MOST_CHOSEN]
        chosen = {path: chosen[path] for path in best if chosen[path] >= _LEAST_CHOSEN}
    if chosen:
        log.info("Walking along %s.", ", ".join(f"{path} (confidence {c:g})" for path, c in chosen.items()))
    if left := [path.short for path in paths if path not in chosen]:
        log.info("Left out, as they add least: %s. To walk one anyway, name it with --path.", ", ".join(left))
    return chosen


def _measured_confidences(validation: Validation, paths: list[MetaPath], exponent: float) -> list[float]:
    """A path's confidence is high if its walks find validation rows as well as walks over interactions do.

    Only the share of that which popularity could not have found counts, since the model learns popularity anyway.
    """
    data, rows = validation.training, validation.rows
    known = np.flatnonzero((rows.source < data.shape[0]) & (rows.target < data.shape[1]))
    rows = rows.take(np.random.default_rng(data.options.seed).permutation(known)[:_SAMPLED_ROWS])
    widest = max(data.graph.size(name) for name in data.graph.schema.node_types)

    def quality(scores: Callable[[Array], Array]) -> float:
        total = 1e-9
        for block in row_blocks(len(rows), 16 * widest):
            users = rows.source[block]
            scored = scores(users)
            found = scored[np.arange(len(users)), rows.target[block]]
            scored[data.interactions[users].nonzero()] = -1
            total += np.sum((found > 0) / (10 + (scored >= found[:, None]).sum(axis=1)))
        return float(total)

    popularity = data.interactions.sum(axis=0)
    popular = quality(lambda users: np.tile(popularity, (len(users), 1)))
    usual = quality(order_routes(data.interactions, 2, 0)[1].reach)
    confidences = []
    with track("Trying paths", len(paths)) as advance:
        for path in paths:
            reached = quality(path_route(data, path, 1, exponent).reach)
            confidences.append(round(max(reached - popular, 0) / max(reached, usual), 2))
            advance(1)
    return confidences
