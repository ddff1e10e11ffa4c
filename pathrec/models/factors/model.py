"""The factor model: what it learns from, and its answers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import marks, scaled, unit_rows
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.spelling import steps_from
from pathrec.models.base import Evidence, Part, Prediction, Sessions, Settings, Term, Who, own_row, user_of
from pathrec.models.built_in import ITEM, USER, Layout
from pathrec.models.change import Change, carried
from pathrec.models.embeddings import Embeddings
from pathrec.models.erasure import Erasure
from pathrec.models.factors import fold_in
from pathrec.models.factors.drift import Drift, DriftWeights, chosen_weights
from pathrec.models.graph_features import along, column_type, described
from pathrec.models.training import Checkpoints, State, Training

_KEPT = 3  # the averaged vectors are this many times as long as the sampled ones
_MOST_ATTRIBUTES = 8  # attributes of one kind for each rating, on average
_LISTED = 3
_BANDS_PER_E = 1.5
_TRIAL_SWEEPS = 40  # of the chain without the validation rows, on which drift is chosen


class FactorsSettings(Settings):
    dimensions: int = Field(16, ge=1, le=256, description="The length of each sampled vector")
    sweeps: int = Field(150, ge=1, le=100_000, description="Of the Gibbs sampler")
    attributes: bool = Field(True, description="Learn from other relations, properties and features too")
    drift: DriftWeights | None = Field(None, description="Weights of windows in time. Default: those that validate")


class _Likings(NamedTuple):
    """Users' likings for the attributes of one kind."""

    name: str
    users: Sparse
    items: Sparse

    def carried(self, data: Training, change: Change, present: Sparse | None) -> "_Likings":
        """In the present rows. New items have those of their `present` attributes that were known."""
        ends = {data.user_type: change.users, data.item_type: change.items}
        columns = ends.get(column_type(data.graph.schema, data.item_type, self.name) or "")
        items = carried(self.items, change.items, columns)
        if present is not None:
            items = items + fold_in.in_earlier_columns(present, items, change.items.new)
        return _Likings(self.name, carried(self.users, change.users, columns), items)


def _having(matrices: Iterable[Sparse], items: int) -> Array:
    return sum((np.diff(matrix.indptr) for matrix in matrices), np.zeros(items)) > 0


class Factors(Embeddings):
    """Bayesian matrix factorisation. A vector's prior comes from its node's attributes and from what was rated."""

    name = "factors"
    task = "rating"
    settings: FactorsSettings
    search_space: ClassVar[Mapping[str, Any]] = {"dimensions": [8, 16, 32, 64], "attributes": [True, False]}
    _layout: ClassVar[Layout] = {
        "_mean": (),
        "_scale": (),
        "_noise": (),
        "_ratings": (USER, ITEM),
        "_described": (ITEM,),
    }

    def fit(self, data: Training) -> None:
        self._sample(data)
        if self.settings.drift is None:
            self.settings = self.settings.model_copy(update={"drift": self._chosen_drift(data)})
        self._follow_drift(data)

    def _sample(self, data: Training) -> None:
        # Imported here: numba is slow to load, and a saved model answers without it.
        from pathrec.models.factors.gibbs import AttributeEffects, FactorsTrainer, Gibbs, PosteriorMean, Side

        settings, rated, values = self.settings, data.ratings, np.asarray(data.ratings.weight)
        self._mean, spread = float(values.mean()), float(values.std()) or 1.0
        self._scale = [float(values.min()), float(values.max())]
        self._ratings = _matrix(rated, data.shape)
        types = data.user_type, data.item_type
        of_users, of_items = (self._attributes(data, kind) for kind in types)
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
        return _rated(self._ratings) | self._described

    def _rows(self, user_biases: Array, users: Array) -> Array:
        """Every item's score for these biases and vectors, without the users' likings and drift."""
        return users @ self._items.T + (self._mean + user_biases[:, None]) + (self._item_biases + self._drift.items)

    def scores(self, users: Array) -> Array:
        scores = self._rows(self._user_biases[users] + self._drift.users[users], self._users[users])
        for kind in self._likings:
            scores += (kind.items @ kind.users[users].T).T.toarray()
        return scores

    def _steady(self, users: Array, items: Array) -> Array:
        """The pairs' scores without drift."""
        score = super().predict(users, items).score + self._mean + self._user_biases[users] + self._item_biases[items]
        for kind in self._likings:
            for block in row_blocks(len(users), 2048, most=2**14):
                score[block] += kind.users[users[block]].multiply(kind.items[items[block]]).sum(axis=1)
        return score

    def predict(self, users: Array, items: Array) -> Prediction:
        score = self._steady(users, items) + self._drift.users[users] + self._drift.items[items]
        return Prediction(score, None, score.clip(self._scale[0], self._scale[1]))

    def predict_at(self, users: Array, items: Array, times: Array) -> Prediction:
        score = self._steady(users, items) + self._drift.at(users, items, times)
        return Prediction(score, None, score.clip(self._scale[0], self._scale[1]))

    def _left_of(self, rows: Edges) -> Edges:
        return Edges(rows.source, rows.target, rows.weight - self._steady(rows.source, rows.target), rows.time)

    def _chosen_drift(self, data: Training) -> DriftWeights:
        validation, main = data.validation, data.graph.schema.main
        if validation is None or not main.timed:
            return {}
        model, inner = self, validation.training
        if validation.included:
            model = type(self)(**self.settings.model_dump() | {"sweeps": min(self.settings.sweeps, _TRIAL_SWEEPS)})
            unrecorded = replace(data.options, checkpoints=Checkpoints(), record=lambda point: None)
            model._sample(Training(inner.counts, unrecorded))
        return chosen_weights(model._left_of(inner.ratings), model._left_of(validation.rows), main.positions)

    def _follow_drift(self, data: Training) -> None:
        if self.settings.drift and data.ratings.time is not None:
            self._drift = Drift.of(self.settings.drift, self._left_of(data.ratings), data.shape)
        else:
            self._drift = Drift.none(data.shape)

    @cached_property
    def _user_prior(self) -> tuple[Array, Array]:
        return fold_in.prior_of(np.column_stack([self._user_biases, self._users]), np.diff(self._ratings.indptr))

    def _folded(self, users: Array, ratings: Sparse) -> tuple[Array, Array]:
        """Each user's scores so far, and how far these `ratings` move the bias and the vector. A new user is -1."""
        (centre, covariance), known = self._user_prior, users >= 0
        scores = np.tile(self._rows(centre[:1], centre[None, 1:]), (len(users), 1))
        scores[known] = self.scores(users[known])
        held = self._ratings[users[known]].tocoo()
        stored = sp.csr_array((held.data, (np.flatnonzero(known)[held.row], held.col)), shape=ratings.shape)
        surprise = fold_in.surprises(ratings.astype(np.float32), stored, lambda rows, items: scores[rows, items])
        return scores, fold_in.shifts(surprise, ratings, self._items, covariance, self._noise)

    def _scores_after(self, users: Array, ratings: Sparse) -> Array:
        scores, moved = self._folded(users, ratings)
        return scores + moved[:, :1] + moved[:, 1:] @ self._items.T

    def scores_for(self, history: Sparse) -> Array:
        """The posterior mean of each new user's bias and vector, with the known users' spread as its prior."""
        return self._scores_after(np.full(history.shape[0], -1), history)

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        return Prediction(self._scores_after(sessions.users, sessions.values))

    def _asked(self, who: Who) -> tuple[int, Array, Sparse]:
        """The user, or -1; the bias and the vector; and the row of ratings."""
        user, row = user_of(who), own_row(who, self._ratings)
        vector = self._user_prior[0] if user < 0 else np.r_[self._user_biases[user], self._users[user]]
        return user, vector + self._folded(who.users, row)[1][0] if isinstance(who, Sessions) else vector, row

    def terms(self, who: Who, items: Array) -> list[Term]:
        """A rating's amount is what a fold-in of the history loses without it. The others make up the whole taste."""
        (centre, covariance), (user, vector, row) = self._user_prior, self._asked(who)
        held, asked = (np.column_stack([np.ones(len(rows)), self._items[rows]]) for rows in (row.indices, items))
        surprise = row.data - self._mean - (self._item_biases + self._drift.items)[row.indices] - held @ centre
        gains = fold_in.gains(held, held.T, covariance, self._noise)
        left_out = (surprise - held @ (gains @ surprise)) / (1 - np.einsum("ij,ji->i", held, gains))
        losses = left_out[:, None] * (asked @ gains).T
        others = self._items[items] @ (vector - centre)[1:] - losses.sum(axis=0)
        drift = 0 if user < 0 else self._drift.users[user]
        terms = [
            Term("taste", np.vstack([losses, others]), np.r_[row.indices, -1]),
            Term("mean", np.full((1, len(items)), self._mean + vector[0] + drift)),
            Term("item bias", (self._item_biases[items] + self._items[items] @ centre[1:])[None]),
            Term("item drift", self._drift.items[None, items]),
        ]
        for name, likings, has in self._likings if user >= 0 else ():
            terms.append(Term(f"liking by {name}", (has[items] @ likings[user : user + 1].toarray().T).T))
        return terms

    def _explained(self, who: Who, item: int) -> list[Part]:
        user, vector, row = self._asked(who)

        def nearest(closeness: Array) -> list[Evidence]:
            """The user's ratings of the items most like this one."""
            order = np.argsort(-closeness, kind="stable")
            order = order[(closeness[order] > 0) & (row.indices[order] != item)][:_LISTED]
            return [Evidence("item", int(row.indices[at]), float(closeness[at]), float(row.data[at])) for at in order]

        alike = nearest(self._directions[row.indices] @ self._directions[item])
        parts = [
            Part("mean", self._mean),
            Part("user bias", float(vector[0])),
            Part("item bias", float(self._item_biases[item])),
            Part("taste", float(vector[1:] @ self._items[item]), alike),
        ]
        if drift := float(self._drift.items[item]):
            parts.append(Part("item drift", drift, reason=f"people have lately rated it {_way(drift)} than usual"))
        if user < 0:
            return parts
        if drift := float(self._drift.users[user]):
            parts.append(Part("user drift", drift, reason=f"you have lately rated {_way(drift)} than usual"))
        for name, likings, held in self._likings:
            if liking := float(likings[[user]].multiply(held[[item]]).sum()):
                shared = (held[row.indices] @ held[[item]].T).toarray().ravel()
                parts.append(Part(f"liking by {name}", liking, nearest(shared)))
        return parts

    def refresh(self, data: Training, change: Change) -> None:
        """Users move with their new ratings, and so do the items that sampling had no rating of."""
        before, rated = carried(self._ratings, change.users, change.items), data.ratings
        self._ratings = _matrix(rated, data.shape)
        self._described, sampled = change.items.carried(self._described, False), _rated(before)
        users = change.users.carried(np.column_stack([self._user_biases, self._users]))
        items = change.items.carried(np.column_stack([self._item_biases, self._items]))
        counts, of_items = np.diff(before.indptr), dict[str, Sparse]()
        if change.users.new.any():
            kinds = list(self._attributes(data, data.user_type).values())
            users[change.users.new] = fold_in.placed(users, counts > 0, change.users.new, kinds)
        if change.items.new.any():
            of_items = self._attributes(data, data.item_type)
            items[change.items.new] = fold_in.placed(items, sampled, change.items.new, list(of_items.values()))
            self._described |= change.items.new & _having(of_items.values(), data.shape[1])
        self._likings = [kind.carried(data, change, of_items.get(kind.name)) for kind in self._likings]
        of_a_user, of_an_item = fold_in.prior_of(users, counts)[1], fold_in.prior_of(items, sampled)[1]

        def surprises(among: Array) -> Sparse:
            self._take(users, items)
            found = scaled(fold_in.surprises(self._ratings, before, self._steady), columns=among)
            found.eliminate_zeros()
            return found

        # A new item is first placed by its raters, so that its errors are not taken for their taste.
        users += fold_in.shifts(surprises(sampled), self._ratings, self._items, of_a_user, self._noise)
        if (news := surprises(~sampled)).nnz:
            items += fold_in.shifts(news.T.tocsr(), self._ratings.T.tocsr(), self._users, of_an_item, self._noise)
            users += fold_in.shifts(surprises(~sampled), self._ratings, self._items, of_a_user, self._noise)
        self._take(users, items)
        values = self._ratings.data
        self._scale = [float(values.min(initial=self._scale[0])), float(values.max(initial=self._scale[1]))]
        self._follow_drift(data)

    def _take(self, users: Array, items: Array) -> None:
        self._user_biases, self._item_biases = users[:, 0].copy(), items[:, 0].copy()
        self._keep(users[:, 1:].copy(), items[:, 1:].copy())

    def _attributes(self, data: Training, node_type: str) -> dict[str, Sparse]:
        kinds = described(data, node_type) if self.settings.attributes else {}
        found = {name: kind.matrix() for name, kind in kinds.items()}
        return {name: unit_rows(matrix) for name, matrix in found.items() if matrix.nnz}

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return super().sharded(sharder) | {"_user_prior": self._user_prior, "_ratings": sharder.matrix(self._ratings)}

    def state(self) -> State:
        biases = [self._user_biases, self._item_biases]
        return super().state() | {"biases": biases, "leanings": self._likings, "drift": self._drift.state()}

    def restore(self, state: State) -> None:
        self._user_biases, self._item_biases = state["biases"]
        self._likings = [_Likings(*kind) for kind in state["leanings"]]
        # Runs of release 0.1 tell only of the attributes that users have likings for.
        super().restore({"described": _having((one.items for one in self._likings), len(state["items"]))} | state)
        self._drift = Drift(**state["drift"]) if "drift" in state else Drift.none(self._ratings.shape)

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        node.erase(state["biases"][0], node.user)
        node.erase(state["biases"][1], node.item)
        if "drift" in state:  # runs of release 0.1 have none
            Drift(**state["drift"]).forget(node)
        for name, users, items in state["leanings"]:
            columns = column_type(node.schema, node.item, name)
            node.erase(users, node.user, columns)
            node.erase(items, node.item, columns)


def _matrix(ratings: Edges, shape: tuple[int, int]) -> Sparse:
    return sp.csr_array((np.asarray(ratings.weight, np.float32), (ratings.source, ratings.target)), shape=shape)


def _rated(ratings: Sparse) -> Array:
    return np.bincount(ratings.indices, minlength=ratings.shape[1]) > 0


def _way(drift: float) -> str:
    return "higher" if drift > 0 else "lower"


def _implied(data: Training, node_type: str) -> list[Sparse]:
    """What a node chose, or who chose it, whatever the ratings; and how many edges it has in each relation."""
    graph, found = data.graph, []
    for step, _ in steps_from(graph.schema, node_type):
        edges = along(graph, step)
        if step.relation in graph.schema.interactions:
            found.append(unit_rows(edges))
        bands = np.round(_BANDS_PER_E * np.log1p(np.diff(edges.indptr))).astype(int)
        found.append(marks(bands, bands.max(initial=0) + 1))
    return found
