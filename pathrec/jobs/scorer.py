"""A model with answers for the users and items that it knows nothing of."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.evaluation.ranking import not_finite
from pathrec.models.base import Model, Part
from pathrec.models.training import State, Training

# As many ratings at the mean are added to each user's and item's own, so that a few do not decide.
_DAMPING = 5


class Answers(NamedTuple):
    score: Array
    fallback: Array
    rating: Array | None


@dataclass(frozen=True, eq=False)
class Scorer:
    """Rows past the last user or item stand for unknown ids."""

    model: Model
    personal: Array  # whether the model has anything to go on, for each user
    # The fallback score is their sum: popularity for rankings; a mean and two biases for ratings.
    base: float
    user_part: Array
    item_part: Array
    scale: list[float] | None

    @classmethod
    def around(cls, model: Model, data: Training) -> "Scorer":
        users, items = data.shape
        if model.task == "ranking":
            personal = np.diff(data.interactions.indptr) > 0
            idle = np.flatnonzero(~personal)
            # A model that reaches users through other relations says so itself.
            if len(idle) and model.predict(idle[:1], np.zeros(1, int)).fallback is not None:
                personal[idle] = ~np.asarray(model.predict(idle, np.zeros_like(idle)).fallback, bool)
            return cls(model, personal, 0.0, np.zeros(users), data.interactions.sum(axis=0), None)
        rated = data.ratings
        assert rated.weight is not None
        mean, counts = float(rated.weight.mean()), np.bincount(rated.source, minlength=users)
        # The mean baseline must stay the mean on every test row.
        rest = (rated.weight - mean) * (model.name != "mean")
        by_item = np.bincount(rated.target, rest, items) / (np.bincount(rated.target, minlength=items) + _DAMPING)
        by_user = np.bincount(rated.source, rest - by_item[rated.target], users) / (counts + _DAMPING)
        return cls(model, counts > 0, mean, by_user, by_item, [float(rated.weight.min()), float(rated.weight.max())])

    def state(self) -> State:
        fallback = {key: value for key, value in vars(self).items() if key != "model"}
        settings = self.model.settings.model_dump(mode="json")
        return {"settings": settings, "model": self.model.state(), "fallback": fallback}

    @classmethod
    def restored(cls, kind: type[Model], state: State) -> "Scorer":
        model = kind(**state["settings"])
        model.restore(state["model"])
        return cls(model, **state["fallback"])

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker gets what a run would hold, and nothing that training left on the model.
        return Scorer.restored, (type(self.model), self.state())

    def knows(self, users: Array) -> Array:
        return _at(self.personal, users)

    def _asks_model(self, users: Array) -> Array:
        # A rating model has its own estimate for a user without ratings.
        return users < len(self.personal) if self.scale else self.knows(users)

    def _clipped(self, score: Array) -> Array:
        return np.clip(score, self.scale[0], self.scale[1]) if self.scale else score

    @property
    def for_anyone(self) -> Array:
        """The items' scores for an unknown user."""
        return self._clipped(self.base + self.item_part)

    def scores(self, users: Array) -> Array:
        asked = self._asks_model(users)
        if asked.all():
            return self.model.scores(users)
        fallback = self.for_anyone
        if not asked.any():
            return np.tile(fallback, (len(users), 1))
        known = self.model.scores(users[asked])
        block = np.empty((len(users), len(fallback)), np.result_type(known, fallback))
        block[asked], block[~asked] = known, fallback
        return block

    def predict(self, users: Array, items: Array) -> Answers:
        score = self._clipped(self.base + _at(self.user_part, users) + _at(self.item_part, items))
        fallback, rating = np.ones(len(users), bool), score.copy()
        asked = self._asks_model(users) & (items < len(self.item_part))
        if asked.any():
            given = self.model.predict(users[asked], items[asked])
            score[asked] = given.score
            rating[asked] = given.score if given.rating is None else given.rating
            fallback[asked] = ~self.personal[users[asked]] if given.fallback is None else given.fallback
        if not (np.isfinite(score).all() and np.isfinite(rating).all()):
            raise not_finite()
        return Answers(score, fallback, self._clipped(rating) if self.scale else None)

    def predict_for(self, history: Sparse) -> Answers:
        """A row of all items for each new user. One with an empty history is a fallback."""
        personal = np.diff(history.indptr) > 0
        score = np.tile(self.for_anyone.astype(float), (len(personal), 1))
        rating = score.copy() if self.scale else None
        if personal.any():
            given = self.model.predict_for(history[personal])
            score[personal] = given.score
            if rating is not None:
                rating[personal] = self._clipped(given.score if given.rating is None else given.rating)
        return Answers(score, np.broadcast_to(~personal[:, None], score.shape), rating)

    def explain(self, user: int, item: int) -> list[Part]:
        if self._asks_model(np.array([user]))[0]:
            return self.model.explain(user, item)
        return [Part("popularity", float(self.item_part[item]))]


def _at(values: Array, rows: Array) -> Array:
    """Zero past the last row."""
    return values.take(rows, mode="clip") * (rows < len(values))
