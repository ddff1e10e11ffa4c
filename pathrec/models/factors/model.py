"""The factor model: what it learns from, and its answers."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import steps_from
from pathrec.models import graph_features
from pathrec.models.base import Evidence, Part, Prediction, Settings
from pathrec.models.embeddings import Embeddings
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training

_KEPT = 3  # the averaged vectors are this many times as long as the sampled ones
_MOST_ATTRIBUTES = 8  # attributes of one kind for each rating, on average
_LISTED = 3
_BANDS_PER_E = 1.5


class FactorsSettings(Settings):
    dimensions: int = Field(16, ge=1, le=256, description="The length of each sampled vector")
    sweeps: int = Field(150, ge=1, le=100_000, description="Of the Gibbs sampler")
    attributes: bool = Field(True, description="Learn from other relations, properties and features too")


class _Likings(NamedTuple):
    """Users' likings for the attributes of one kind."""

    name: str
    users: Sparse
    items: Sparse


def _having(matrices: Iterable[Sparse], items: int) -> Array:
    return sum((np.diff(matrix.indptr) for matrix in matrices), np.zeros(items)) > 0


class Factors(Embeddings):
    """Bayesian matrix factorisation. A vector's prior comes from its node's attributes and from what was rated."""

    name = "factors"
    task = "rating"
    settings: FactorsSettings
    search_space: ClassVar[Mapping[str, Any]] = {"dimensions": [8, 16, 32, 64], "attributes": [True, False]}

    def fit(self, data: Training) -> None:
        # Imported here: numba is slow to load, and a saved model answers without it.
        from pathrec.models.factors.gibbs import AttributeEffects, FactorsTrainer, Gibbs, PosteriorMean, Side

        settings, rated, values = self.settings, data.ratings, np.asarray(data.ratings.weight)
        self._mean, spread = float(values.mean()), float(values.std()) or 1.0
        self._scale = [float(values.min()), float(values.max())]
        self._ratings = sp.csr_array((values.astype(np.float32), (rated.source, rated.target)), shape=data.shape)
        types = data.user_type, data.item_type
        of_users, of_items = (_described(data, kind) if settings.attributes else {} for kind in types)
        width = settings.dimensions + 1
        users = Side(rated.source, rated.target, data.shape[0], width, [*of_users.values(), *_implied(data, types[0])])
        items = Side(rated.target, rated.source, data.shape[1], width, [*of_items.values(), *_implied(data, types[1])])
        liked = {k: m for k, m in of_items.items() if np.diff(m.indptr) @ items.counts <= _MOST_ATTRIBUTES * len(rated)}
        effects = [AttributeEffects(users, items, matrix) for matrix in liked.values()]
        sampler = Gibbs(users, items, effects, (values - self._mean) / spread, data.options)
        average = PosteriorMean(sampler, _KEPT * settings.dimensions)
        FactorsTrainer(average, spread**2, data.options).sample(settings.sweeps)
        self.settings, self._noise = settings.model_copy(update={"sweeps": average.sweeps}), average.loss * spread**2
        self._user_biases, self._item_biases = spread * average.user_biases, spread * average.item_biases
        self._likings = [
            _Likings(name, kind.matrix(spread * means), matrix)
            for (name, matrix), kind, means in zip(liked.items(), effects, average.leanings, strict=True)
        ]
        self._described = _having(of_items.values(), data.shape[1])
        self._keep(spread * average.users, average.items)

    def memory(self, data: Training) -> tuple[int, str]:
        nodes = sum(data.graph.size(name) for name in data.graph.schema.node_types)
        return 300 * len(data.ratings) + 100 * nodes * self.settings.dimensions, "Lower the setting dimensions."

    @cached_property
    def _known_items(self) -> Array:
        rated = np.bincount(self._ratings.indices, minlength=len(self._items)) > 0
        return rated | self._described

    def scores(self, users: Array) -> Array:
        scores = super().scores(users) + (self._mean + self._user_biases[users, None]) + self._item_biases
        for kind in self._likings:
            scores += (kind.items @ kind.users[users].T).T.toarray()
        return scores

    def predict(self, users: Array, items: Array) -> Prediction:
        score = super().predict(users, items).score + self._mean + self._user_biases[users] + self._item_biases[items]
        for kind in self._likings:
            for block in row_blocks(len(users), 2048, most=2**14):
                score[block] += kind.users[users[block]].multiply(kind.items[items[block]]).sum(axis=1)
        return Prediction(score, None, score.clip(*self._scale))

    def scores_for(self, history: Sparse) -> Array:
        """The posterior mean of each new user's bias and vector, with the known users' spread as its prior."""
        counts = np.diff(self._ratings.indptr)
        known = np.column_stack([self._user_biases, self._users])
        centre = np.average(known, axis=0, weights=counts)
        prior = np.atleast_2d(np.cov(known.T, ddof=0, aweights=counts))
        items = np.column_stack([np.ones(len(self._items)), self._items])
        usual = self._mean + self._item_biases + items @ centre
        shifts = np.zeros((history.shape[0], len(centre)))
        for shift, start, stop in zip(shifts, history.indptr, history.indptr[1:], strict=False):
            rated = history.indices[start:stop]
            pulled = prior @ items[rated].T
            system = pulled @ items[rated] + (self._noise + 1e-6) * np.eye(len(prior))
            shift[:] = np.linalg.solve(system, pulled @ (history.data[start:stop] - usual[rated]))
        return usual + shifts @ items.T

    def explain(self, user: int, item: int) -> list[Part]:
        row = self._ratings[[user]]

        def nearest(closeness: Array) -> list[Evidence]:
            """The user's ratings of the items most like this one."""
            order = np.argsort(-closeness, kind="stable")
            order = order[(closeness[order] > 0) & (row.indices[order] != item)][:_LISTED]
            return [Evidence("item", int(row.indices[at]), float(closeness[at]), float(row.data[at])) for at in order]

        alike = nearest(self._directions[row.indices] @ self._directions[item])
        parts = [
            Part("mean", self._mean),
            Part("user bias", float(self._user_biases[user])),
            Part("item bias", float(self._item_biases[item])),
            Part("taste", float(self._users[user] @ self._items[item]), alike),
        ]
        for name, likings, held in self._likings:
            if liking := float(likings[[user]].multiply(held[[item]]).sum()):
                shared = (held[row.indices] @ held[[item]].T).toarray().ravel()
                parts.append(Part(f"liking by {name}", liking, nearest(shared)))
        return parts

    def state(self) -> State:
        return super().state() | {
            "mean": self._mean,
            "scale": self._scale,
            "noise": self._noise,
            "ratings": self._ratings,
            "biases": [self._user_biases, self._item_biases],
            "leanings": self._likings,
            "described": self._described,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self._mean, self._scale, self._noise = state["mean"], state["scale"], state["noise"]
        self._ratings, (self._user_biases, self._item_biases) = state["ratings"], state["biases"]
        self._likings = [_Likings(*kind) for kind in state["leanings"]]
        # Runs of release 0.1 tell only of the attributes that users have likings for.
        self._described = state.get("described", _having((one.items for one in self._likings), len(self._items)))

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        node.erase(state["ratings"], node.user, node.item)
        node.erase(state["biases"][0], node.user)
        node.erase(state["biases"][1], node.item)
        for name, users, items in state["leanings"]:
            columns = _described_type(node.schema, node.item, name)
            node.erase(users, node.user, columns)
            node.erase(items, node.item, columns)


def _described(data: Training, node_type: str) -> dict[str, Sparse]:
    found = {name: kind.matrix() for name, kind in graph_features.described(data, node_type).items()}
    return {name: graph_features.unit_rows(matrix) for name, matrix in found.items() if matrix.nnz}


def _described_type(schema: Schema, node_type: str, name: str) -> str | None:
    """The type of the nodes that are the columns of `_described`'s matrix of this name, if they are nodes."""
    types = {graph_features.step_name(node_type, step, other): other for step, other in steps_from(schema, node_type)}
    return node_type if name.startswith("feature ") else types.get(name)


def _implied(data: Training, node_type: str) -> list[Sparse]:
    """What a node chose, or who chose it, whatever the ratings; and how many edges it has in each relation."""
    graph, found = data.graph, []
    for step, _ in steps_from(graph.schema, node_type):
        edges = graph_features.along(graph, step)
        if step.relation in graph.schema.interactions:
            found.append(graph_features.unit_rows(edges))
        bands = np.round(_BANDS_PER_E * np.log1p(np.diff(edges.indptr))).astype(int)
        found.append(graph_features.marks(bands, bands.max(initial=0) + 1))
    return found
