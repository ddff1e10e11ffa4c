"""The ways from a user to a positive item: each order of the walk over interactions, and each meta path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.walks import Sampler, path_steps, transitions, uniform
from pathrec.graph_schema.path import MetaPath
from pathrec.models.hoprec.settings import HopRecSettings
from pathrec.models.training import Training

_CACHE_BYTES = 16 * 2**20
_POOL = 8192


@dataclass(frozen=True, eq=False)
class Route:
    name: str
    confidence: float
    steps: Sequence[Sparse]  # transition probabilities
    # Explanations name the first users or items on the way, which are this many steps along.
    via: int = 1
    via_kind: Literal["user", "item"] = "item"

    def reach(self, users: Array, steps: int | None = None) -> Array:
        """For each user, the probability of being at each node after some steps; by default all."""
        at = self.steps[0][users].toarray()
        for step in self.steps[1:steps]:
            at = at @ step
        return at

    def ends(self) -> Array:
        """The items at which any walk can end."""
        reached = np.ones(self.steps[0].shape[0], bool)
        for step in self.steps:
            reached = reached @ step > 0
        return reached


def order_routes(interactions: Sparse, orders: int, exponent: float) -> list[Route]:
    (out,), (back,) = transitions([interactions], exponent), transitions([interactions.T], exponent)
    return [Route(f"order {k}", 1 / k, [out, *[back, out] * (k - 1)]) for k in range(1, orders + 1)]


def path_route(data: Training, path: MetaPath, confidence: float, exponent: float) -> Route:
    kinds: dict[str, Literal["user", "item"]] = {data.user_type: "user", data.item_type: "item"}
    via, kind = next((n, kinds[s.type]) for n, s in enumerate(path.chain.stops) if n and s.type in kinds)
    return Route(path.short, confidence, transitions(path_steps(data.graph, path), exponent), via, kind)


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
        return uniform(self._items, (_POOL,), rng).take(uniform(_POOL, shape, rng))
