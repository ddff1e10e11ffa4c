"""Scoring, explaining, refreshing and choosing a setting, given weights between items."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import product_at, scaled
from pathrec.models.base import (
    Evidence,
    Part,
    Prediction,
    Sessions,
    Term,
    Who,
    largest_first,
    leading,
)
from pathrec.models.built_in import ITEM, USER, BuiltIn, Layout
from pathrec.models.change import Change, carried
from pathrec.models.erasure import Erasure
from pathrec.models.peers import peers_of
from pathrec.models.training import State, Training, hill_climb

Quality = Callable[..., float | None]  # of the settings that it is given by name; None if not measured


class ItemBased(BuiltIn):
    """`scores` is `history @ weights`. One setting may be left open, to be chosen on validation rows."""

    open_setting: ClassVar[str]
    grid: ClassVar[Sequence[float]]
    history: Sparse
    weights: Sparse
    peers: Sparse | None = None  # an item that came after training and has no weights takes the mean of theirs
    _layout: ClassVar[Layout] = {"history": (USER, ITEM), "weights": (), "peers": (ITEM, ITEM)}

    @abstractmethod
    def _learn(self, data: Training, value: float) -> None:
        """Set `weights`, given this value of the open setting."""

    def _grid_start(self, data: Training) -> int:
        return len(self.grid) // 2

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

    def _choose(self, data: Training, quality: Quality) -> dict[str, float]:
        """Values for what was left open."""
        name = self.open_setting
        return {name: hill_climb(self.grid, self._grid_start(data), lambda value: quality(**{name: value}))}

    def _evaluator(self, data: Training) -> Quality:
        """The validation quality of some settings. Without validation rows all are equal, and the start is kept."""
        validation, steps = data.validation, count(1)

        @cache
        def quality(**values: float) -> float | None:
            if validation is None:
                return 0.0
            if (step := next(steps)) > 1 and (data.options.should_stop() or validation.late):
                return None
            self.settings = self.settings.model_copy(update=values)
            self._fit(validation.training)
            score = validation.score(self.scores)
            data.options.record({"step": step, **values, "validation": score})
            return score

        return quality

    def scores(self, users: Array) -> Array:
        return self._scored(self.history[users])

    def _scored(self, history: Sparse) -> Array:
        if self.peers is None:
            return self._times_weights(history)
        scores, placed = self._times_weights(history + history @ self.peers), np.flatnonzero(np.diff(self.peers.indptr))
        scores[:, placed] = (self.peers[placed] @ scores.T).T
        return scores

    def refresh(self, data: Training, change: Change) -> None:
        self.history = self._prepared(data.interactions)
        without = ~self._carry_weights(data, change)
        peers = scaled(peers_of(data, change.items), without)
        peers.eliminate_zeros()
        self.peers = peers if peers.nnz else None

    def _carry_weights(self, data: Training, change: Change) -> Array:
        """Bring `weights` to the present rows, and say which items have their own."""
        self.weights = carried(self.weights, change.items, change.items)
        return change.items.learned

    def predict(self, users: Array, items: Array) -> Prediction:
        score, warm = np.zeros(len(users)), np.diff(self.history.indptr)[users] > 0
        score[warm] = super().predict(users[warm], items[warm]).score
        return Prediction(score)

    def scores_for(self, history: Sparse) -> Array:
        return self._scored(self._prepared(history))

    def _rows(self, items: Array) -> Array:
        return self._scored(sp.eye_array(self.history.shape[1], format="csr", dtype=np.float32)[items])

    def _between(self, rows: Array, columns: Array) -> Array:
        """A block of `weights`."""
        return product_at([self.weights], rows, columns)

    def related(self, items: Array, by: str | None = None) -> Array:
        rows = self._rows(items)
        return np.where(rows > 0, rows, -np.inf)

    def _history_of(self, who: Who) -> Sparse:
        return self._prepared(who.values) if isinstance(who, Sessions) else self.history[who : who + 1]

    def terms(self, who: Who, items: Array) -> list[Term]:
        row = self._history_of(who)
        return [Term("history", row.data[:, None] * self._weights_on(row, items), row.indices)]

    def _weights_on(self, row: Sparse, items: Array) -> Array:
        """Those of one history's items on these."""
        if self.peers is None or not np.diff(self.peers.indptr)[np.r_[row.indices, items]].any():
            return self._between(row.indices, items)
        left, right = self._with_peers(row.indices), self._with_peers(items)
        rows, columns = np.unique(left.indices), np.unique(right.indices)
        return left[:, rows] @ self._between(rows, columns) @ right[:, columns].T

    def _with_peers(self, items: Array) -> Sparse:
        entries = np.ones(len(items)), items, np.arange(len(items) + 1)
        itself = sp.csr_array(entries, shape=(len(items), self.history.shape[1]))
        return itself if self.peers is None else itself + self.peers[items]

    def _explained(self, who: Who, item: int) -> list[Part]:
        row = self._history_of(who)
        weights = self._weights_on(row, np.array([item]))[:, 0].astype(float)
        shares = row.data * weights
        evidence = leading(
            largest_first(shares), shares, lambda at: Evidence("item", int(row.indices[at]), float(weights[at]))
        )
        return [Part("history", float(shares.sum()), evidence)]

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return {"history": sharder.matrix(self.history)}

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        cls._forget_weights(state, node)

    @staticmethod
    def _forget_weights(state: State, node: Erasure) -> None:
        node.erase(state["weights"], node.item, node.item)
