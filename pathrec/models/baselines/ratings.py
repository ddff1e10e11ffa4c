"""The two baselines that are printed beside every rating result."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases, BiasProblem
from pathrec.algorithms.sparse import with_values
from pathrec.models.base import Part, Prediction, Range, Sessions, Settings, Who
from pathrec.models.built_in import BuiltIn, Layout
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training


def deviations(biases: Biases, ratings: Sparse, user_biases: Array) -> Sparse:
    """Rows of ratings, each less its bias estimate."""
    estimates = biases.mean + np.repeat(user_biases, np.diff(ratings.indptr))
    return with_values(ratings, ratings.data - estimates - biases.items[ratings.indices])


def bias_parts(biases: Biases, user_bias: float, item: int) -> list[Part]:
    return [Part("mean", biases.mean), Part("user bias", user_bias), Part("item bias", biases.items[item])]


class Mean(BuiltIn):
    """Predicts the mean of the training ratings."""

    name = "mean"
    task = "rating"
    settings: Settings
    _layout: ClassVar[Layout] = {"_mean": (), "_items": ()}

    def fit(self, data: Training) -> None:
        self._mean, self._items = float(np.mean(np.asarray(data.ratings.weight))), data.shape[1]

    def refresh(self, data: Training, change: Change) -> None:
        self.fit(data)

    def scores(self, users: Array) -> Array:
        return np.full((len(users), self._items), self._mean)

    def predict(self, users: Array, items: Array) -> Prediction:
        score = np.full(len(users), self._mean)
        return Prediction(score, np.ones(len(users), bool), score)

    def explain(self, user: int, item: int) -> list[Part]:
        return [Part("mean", self._mean)]


class BiasSettings(Settings):
    user_penalty: float | None = Field(None, gt=0)
    item_penalty: float | None = Field(None, gt=0)


class Bias(BuiltIn):
    """Predicts the mean, plus how kindly the user rates, plus how well the item is rated."""

    name = "bias"
    task = "rating"
    settings: BiasSettings
    search_space: ClassVar[dict[str, Any]] = {key: Range(0.5, 100.0, log=True) for key in BiasSettings.model_fields}

    def fit(self, data: Training) -> None:
        problem, ratings = BiasProblem(data.ratings, data.shape), np.asarray(data.ratings.weight)
        penalties = problem.best_penalties(self.settings.user_penalty, self.settings.item_penalty)
        self.settings = BiasSettings(user_penalty=penalties.user, item_penalty=penalties.item)
        self._biases, self._scale = problem.fit(penalties), (float(ratings.min()), float(ratings.max()))

    def refresh(self, data: Training, change: Change) -> None:
        """The biases are damped means, so they follow the ratings. The penalties stay."""
        self.fit(data)

    def _scores(self, user_biases: Array) -> Array:
        return self._biases.mean + user_biases[:, None] + self._biases.items

    def scores(self, users: Array) -> Array:
        return self._scores(self._biases.users[users])

    def _folded(self, history: Sparse) -> Array:
        assert self.settings.user_penalty is not None
        return self._biases.for_new_users(history, self.settings.user_penalty)

    def scores_for(self, history: Sparse) -> Array:
        return self._scores(self._folded(history))

    def predict(self, users: Array, items: Array) -> Prediction:
        score = self._biases.of(users, items)
        return Prediction(score, None, score.clip(*self._scale))

    def _explained(self, who: Who, item: int) -> list[Part]:
        own = self._folded(who.values)[0] if isinstance(who, Sessions) else self._biases.users[who]
        return bias_parts(self._biases, own, item)

    def state(self) -> State:
        return {"biases": vars(self._biases), "scale": self._scale}

    def restore(self, state: State) -> None:
        self._biases, self._scale = Biases(**state["biases"]), tuple(state["scale"])

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        node.erase_biases(state["biases"])
