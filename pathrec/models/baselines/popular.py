"""The same list for everyone: the floor that a ranking model must clear."""

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.models.base import Model, Part, Prediction
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training


class Popular(Model):
    """An item's score is the number of its users, each counted by confidence."""

    name = "popular"

    def fit(self, data: Training) -> None:
        self.counts = data.interactions.sum(axis=0)

    def scores(self, users: Array) -> Array:
        return np.tile(self.counts, (len(users), 1))

    def scores_for(self, history: Sparse) -> Array:
        return self.scores(np.arange(history.shape[0]))

    def predict(self, users: Array, items: Array) -> Prediction:
        return Prediction(self.counts[items])

    def explain(self, user: int, item: int) -> list[Part]:
        return [Part("popularity", float(self.counts[item]))]

    def state(self) -> State:
        return {"counts": self.counts}

    def restore(self, state: State) -> None:
        self.counts = state["counts"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        node.erase(state["counts"], node.item)
