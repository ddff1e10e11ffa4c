"""The HOP-Rec model, and its explanations."""

import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import scaled
from pathrec.errors import InputError
from pathrec.models.base import Evidence, Part, Prediction, Range, Sessions, Table, Who, leading
from pathrec.models.built_in import USER, Layout
from pathrec.models.change import Change
from pathrec.models.embeddings import RankingEmbeddings
from pathrec.models.erasure import Erasure
from pathrec.models.hoprec.settings import HopRecSettings
from pathrec.models.hoprec.trainer import HopRecTrainer
from pathrec.models.hoprec.walks import Walker, choose_paths, order_routes, path_route, with_defaults
from pathrec.models.paths import Route
from pathrec.models.training import State, Training

log = logging.getLogger(__name__)


class HopRec(RankingEmbeddings):
    """Yang, Chen, Wang and Tsai, "HOP-Rec: High-Order Proximity for Implicit Recommendation" (RecSys 2018).

    Beyond the paper, walks along the meta paths in `paths` supply positives too.
    """

    name = "hoprec"
    settings: HopRecSettings
    _seen: Sparse
    _layout: ClassVar[Layout] = {"_walked": (USER,)}
    search_space: ClassVar[Mapping[str, Any]] = {
        "dimensions": [64, 128, 256],
        "orders": [1, 2, 3],
        "learning_rate": Range(0.02, 0.15, log=True),
        "margin": Range(0.5, 8.0, log=True),
        "user_decay": Range(0.005, 0.1, log=True),
        "item_decay": Range(0.001, 0.05, log=True),
        "next_exponent": Range(-0.75, 0.5),
    }

    def fit(self, data: Training) -> None:
        if not data.interactions.nnz:
            raise InputError("hoprec has no interactions to learn from. Lower --min-rating or --core.")
        chosen = choose_paths(data, self.settings)
        settings = with_defaults(data, self.settings, chosen)
        walker = Walker(data, chosen, settings)
        for route in walker.paths:
            if not route.steps[0].nnz:
                log.warning("No walk along %s reaches an item, so it adds nothing. Loosen its conditions.", route.name)
        trainer = HopRecTrainer(data, settings)
        if trainer.walks is None:
            assert data.validation is not None
            trainer.find_length(
                Walker(data.validation.training, chosen, settings) if data.validation.included else walker
            )
        trained = trainer.finish(walker)
        self.settings = settings.model_copy(update={"walks": trained["walks"]})

        users = trained["users"]
        self._walked = walker.starts > 0
        users[~self._walked] = users[self._walked].mean(axis=0)  # rather than their random start
        self._seen, self._paths = data.interactions, walker.paths
        self._keep(users, trained["items"])

    @cached_property
    def _orders(self) -> list[Route]:
        return order_routes(self._seen, self.settings.orders, self.settings.next_exponent)

    @cached_property
    def _known_items(self) -> Array:
        return np.any([self._placed, self._seen.sum(axis=0) > 0, *(route.ends() for route in self._paths)], axis=0)

    def predict(self, users: Array, items: Array) -> Prediction:
        return Prediction(super().predict(users, items).score, ~self._walked[users])

    def _explained(self, who: Who, item: int) -> list[Part]:
        """The user's mean score, a part for each route, and what these leave of the score.

        Training pulls a user towards the items where the walks end. The least-squares image of those ends in the item
        space therefore resembles the user's vector, and is a sum over routes and over the history.
        """
        space, vector = self._space, self._vector(who)
        starts = [(route, first.toarray()) for route, first in self._first_steps(who)]
        pulled = space.image(np.sum([route.confidence * route.onward(first) for route, first in starts], axis=0))[0]
        # The one fitted number: the scale at which the image's scores of all items best match the user's own.
        fit, norm = vector @ space.gram @ pulled, pulled @ space.gram @ pulled
        scale = max(fit, 0) / norm if norm > 0 else 0.0
        closeness = space.centred @ (space.inverse @ space.centred[item])
        parts = [self._part(route, first, item, scale * route.confidence * closeness) for route, first in starts]
        rest = float(vector @ space.centred[item]) - sum(part.contribution for part in parts)
        return [Part("baseline", float(vector @ space.mean)), *parts, Part("unexplained", rest)]

    def _first_steps(self, who: Who) -> list[tuple[Route, Sparse]]:
        """The orders start from a session's items. Only a known user has the first step of a path."""
        if not isinstance(who, Sessions):
            return [(route, route.steps[0][[who]]) for route in self._orders + self._paths]
        out = scaled(who.values, columns=self._seen.sum(axis=0).clip(1) ** self.settings.next_exponent)
        starts = [(route, out / (out.sum() or 1)) for route in self._orders]
        return starts + [(route, route.steps[0][who.users]) for route in self._paths if who.users[0] >= 0]

    def _part(self, route: Route, first: Array, item: int, worth: Array) -> Part:
        """`worth` is what a walk that ends at each item adds to the score. It is split among the nodes at `via`."""
        values = np.column_stack([worth, np.arange(len(worth)) == item]).astype(np.float32)
        for step in reversed(route.steps[route.via :]):
            values = step @ values
        size = len(self._users if route.via_kind == "user" else self._items)
        # Between tied steps a node has several copies.
        shares, chances = (route.onward(first, route.via).T * values).reshape(-1, size, 2).sum(axis=0, dtype=float).T
        passed = np.flatnonzero(shares)
        order = passed[np.argsort(-shares[passed], kind="stable")]
        evidence = leading(order, shares, lambda row: Evidence(route.via_kind, row, float(chances[row]) or None))
        return Part(route.name, float(shares.sum()), evidence)

    def _folded(self, history: Sparse) -> Array:
        return self._space.new_users(history, self._usual_length)

    def _reached(self, users: Array) -> Array:
        return self._walked[users]

    def refresh(self, data: Training, change: Change) -> None:
        self._walked, exponent = change.users.carried(self._walked), self.settings.path_exponent
        self._paths = [
            path_route(data, data.counts.path(text), route.confidence, exponent)
            for text, route in zip(self.settings.paths or [], self._paths, strict=True)
        ]
        super().refresh(data, change)
        length, own = self._usual_length, np.diff(self._seen.indptr) > 0
        walked = np.any([own, *(np.diff(route.steps[0].indptr) > 0 for route in self._paths)], axis=0)
        # Those with friends alone, say, are folded in from where their walks end.
        others = np.flatnonzero(walked & ~own & (~self._walked | change.users.changed))
        for block in row_blocks(len(others), 8 * max(data.shape)):
            ends = sum(route.confidence * route.reach(others[block]) for route in self._paths)
            self._users[others[block]] = self._space.new_users(ends, length)
        self._walked = walked
        self._keep(self._users, self._items)

    @cached_property
    def _usual_length(self) -> float:
        lengths = np.linalg.norm(self._users, axis=1)[self._walked]
        return float(np.median(lengths)) if len(lengths) else 1.0

    def tables(self) -> dict[str, Table]:
        names = [f"order {k}" for k in range(1, self.settings.orders + 1)] + [route.name for route in self._paths]
        confidences = [1 / k for k in range(1, self.settings.orders + 1)] + [route.confidence for route in self._paths]
        return {"weights": Table("model", names, np.array([confidences])), **super().tables()}

    def memory(self, data: Training) -> tuple[int, str]:
        graph, settings = data.graph, self.settings
        if settings.paths is None:
            steps = [*graph.schema.relations] * 2
        else:
            chains = [data.counts.path(text).chain for text in settings.paths]
            steps = [step.relation for chain in chains for step in chain.steps]
        # A step keeps 24 bytes for an edge, once with the validation rows and once without.
        edges = 3 * data.interactions.nnz + sum(graph.edge_count(relation) for relation in steps)
        vectors = 4 * sum(data.shape) * (4 * settings.dimensions + 16)
        return vectors + 48 * edges, "Lower dimensions, walk fewer paths, or drop thin users and items with --core."

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return super().sharded(sharder) | {"_usual_length": self._usual_length, "_paths": []}

    def state(self) -> State:
        paths = [vars(route) for route in self._paths]
        return {**super().state(), "interactions": self._seen, "paths": paths}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._seen, self._paths = state["interactions"], [Route(**route) for route in state["paths"]]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        node.erase(state["interactions"], node.user, node.item)
        for route in state["paths"]:
            node.erase_steps(route["steps"], node.types_along(route["name"]))
