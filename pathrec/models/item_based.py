"""Baselines that score an item by its ties to the items in a user's history."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.models.base import Evidence, Model, Part
from pathrec.models.erasure import Erasure
from pathrec.models.evidence import leading
from pathrec.models.training import State, Training


def climb(steps: int, start: int, quality: Callable[[int], float]) -> int:
    """The step of a ladder at which quality stops rising, trying as few as it can."""
    quality, best = cache(quality), start
    for direction in (1, -1):
        while 0 <= best + direction < steps and quality(best) < quality(best + direction):
            best += direction
    return best


class ItemBased(Model):
    """`scores` is `history @ weights`. One setting may be left open, to be chosen on validation rows."""

    open_setting: ClassVar[str]
    ladder: ClassVar[Sequence[float]]
    history: Sparse
    weights: Sparse

    @abstractmethod
    def _learn(self, data: Training, value: float) -> None:
        """Set `weights`, given this value of the open setting."""

    def _first_step(self, data: Training) -> int:
        return len(self.ladder) // 2

    def _prepared(self, history: Sparse) -> Sparse:
        return history.astype(np.float32)

    def _times_weights(self, history: Sparse) -> Array:
        return (history @ self.weights).toarray()

    def fit(self, data: Training) -> None:
        if getattr(self.settings, self.open_setting) is None:
            self.settings = self.settings.model_copy(update=self._choose(data, self._evaluator(data)))
        self._fit(data)

    def _fit(self, data: Training) -> None:
        self.history, self.weights = self._prepared(data.interactions), None
        self._learn(data, getattr(self.settings, self.open_setting))

    def _choose(self, data: Training, quality: Callable[..., float]) -> dict[str, float]:
        """Values for what was left open. `quality` takes settings by name."""
        name, ladder = self.open_setting, self.ladder
        return {name: ladder[climb(len(ladder), self._first_step(data), lambda step: quality(**{name: ladder[step]}))]}

    def _evaluator(self, data: Training) -> Callable[..., float]:
        """The validation quality of some settings. Without validation rows all are equal, so no climb moves."""
        validation, steps = data.validation, count(1)

        @cache
        def quality(**values: float) -> float:
            if validation is None:
                return 0.0
            if (step := next(steps)) > 1 and validation.late:
                return -np.inf  # not measured, so never chosen
            self.settings = self.settings.model_copy(update=values)
            self._fit(validation.training)
            score = validation.score(self.scores)
            data.options.record({"step": step, **values, "validation": score})
            return score

        return quality

    def scores(self, users: Array) -> Array:
        return self._times_weights(self.history[users])

    def scores_for(self, history: Sparse) -> Array:
        return self._times_weights(self._prepared(history))

    def _rows(self, items: Array) -> Array:
        return self._times_weights(sp.eye_array(self.history.shape[1], format="csr", dtype=np.float32)[items])

    def _column(self, items: Array, item: int) -> Array:
        return self.weights[items][:, [item]].toarray().ravel()

    def related(self, items: Array, by: str | None = None) -> Array:
        rows = self._rows(items)
        return np.where(rows > 0, rows, -np.inf)

    def explain(self, user: int, item: int) -> list[Part]:
        row = self.history[[user]]
        ties = self._column(row.indices, item).astype(float)
        shares = row.data * ties
        order = np.argsort(-np.abs(shares), kind="stable")[: np.count_nonzero(shares)]
        evidence = leading(order, shares, lambda at: Evidence("item", int(row.indices[at]), float(ties[at])))
        return [Part("history", float(shares.sum()), evidence)]

    def state(self) -> State:
        return {"history": self.history, "weights": self.weights}

    def restore(self, state: State) -> None:
        self.history, self.weights = state["history"], state["weights"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        node.erase(state["history"], node.user, node.item)
        node.erase(state["weights"], node.item, node.item)
