"""EASE, whose weights are dense."""

import logging
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.linalg import lapack

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.errors import TrainingError
from pathrec.models.base import (
    Range,
    Settings,
)
from pathrec.models.baselines.item_based.base import ItemBased
from pathrec.models.built_in import Layout
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training

log = logging.getLogger(__name__)


class EaseSettings(Settings):
    penalty: Annotated[float, Field(gt=0)] | None = None
    # The weights are dense: 4 bytes for each pair of items, 1.6 GB at this default.
    max_items: Annotated[int, Field(ge=2)] = 20_000


class Ease(ItemBased):
    """A ridge regression of each item on all the others, in closed form (Steck, WWW 2019)."""

    name = "ease"
    settings: EaseSettings
    search_space = {"penalty": Range(1.0, 10_000.0, log=True)}  # noqa: RUF012
    open_setting, grid = "penalty", (1.0, 3.0, 8.0, 20.0, 50.0, 150.0, 400.0, 1000.0, 3000.0, 10_000.0, 30_000.0)
    _layout: ClassVar[Layout] = {"items": ()}

    def _grid_start(self, data: Training) -> int:
        # The penalty competes with the diagonal of X'X, which holds the items' degrees.
        degree = data.interactions.sum() / data.active_items
        return int(np.abs(np.log(np.array(self.grid) / (3 * degree))).argmin())

    def memory(self, data: Training) -> tuple[int, str]:
        return 4 * min(data.active_items, self.settings.max_items) ** 2, "Lower the setting max_items."

    def fit(self, data: Training) -> None:
        if (active := data.active_items) > self.settings.max_items:
            counts = f"{self.settings.max_items:,} most popular of {active:,} items"
            log.warning("EASE uses the %s; the others score 0. The setting max_items changes that.", counts)
        super().fit(data)

    def _learn(self, data: Training, value: float) -> None:
        size = min(data.active_items, self.settings.max_items)
        self.items = np.sort(np.argsort(-data.interactions.sum(axis=0), kind="stable")[:size])
        self._solve(data.interactions[:, self.items], value)

    def _solve(self, seen: Sparse, value: float) -> None:
        size = seen.shape[1]
        by_item, blocks = seen.T.tocsr(), row_blocks(size, 4 * size)
        matrix = np.empty((size, size), np.float32)
        for block in blocks:
            (by_item[block] @ seen).toarray(out=matrix[block])
        matrix[np.diag_indices(size)] += value
        # LAPACK works in place on the transpose, and fills what is here the lower triangle of the inverse.
        if lapack.spotrf(matrix.T, overwrite_a=True)[1] or lapack.spotri(matrix.T, overwrite_c=True)[1]:
            raise TrainingError(f"EASE cannot be solved with the penalty {value:g}. Raise it.")
        diagonal = matrix.diagonal().copy()
        for block in blocks:
            matrix[block, block.stop :] = matrix[block.stop :, block].T
            matrix[block, block] += np.tril(matrix[block, block], -1).T
        matrix /= -diagonal
        np.fill_diagonal(matrix, 0)
        self.weights = matrix

    def _times_weights(self, history: Sparse) -> Array:
        if len(self.items) == history.shape[1]:
            return history @ self.weights
        scores = np.zeros(history.shape, np.float32)
        scores[:, self.items] = history[:, self.items] @ self.weights
        return scores

    def _between(self, rows: Array, columns: Array) -> Array:
        places = np.full(self.history.shape[1], -1)
        places[self.items] = np.arange(len(self.items))
        rows, columns = places[rows, None], places[columns]
        block = self.weights[rows, columns] if len(self.items) else 0.0
        return block * ((rows >= 0) & (columns >= 0))

    def _carry_weights(self, data: Training, change: Change) -> Array:
        rows = change.items.after[self.items]
        kept = np.argsort(rows)[np.count_nonzero(rows < 0) :]
        if not np.array_equal(kept, np.arange(len(rows))):
            self.weights = self.weights[np.ix_(kept, kept)]
        self.items = rows[kept]
        return np.isin(np.arange(len(change.items)), self.items)

    @staticmethod
    def _forget_weights(state: State, node: Erasure) -> None:
        if node.type == node.item:
            own = state["items"] == node.row
            state["weights"][own] = state["weights"][:, own] = 0
