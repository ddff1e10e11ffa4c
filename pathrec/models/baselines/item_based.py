"""ItemKNN, RP3beta and EASE, which score an item by its weights from the items of a user's history."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from typing import Annotated, Any, ClassVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field
from scipy.linalg import lapack

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import product_at, scaled
from pathrec.errors import TrainingError
from pathrec.models.base import (
    Evidence,
    Part,
    Prediction,
    Range,
    Sessions,
    Settings,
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


_ALPHAS = (1.0, 0.75, 0.5, 0.25)
_USUAL_BETA = 0.3  # while alpha is chosen
_MOST_RECOUNTED = 1e8  # pairs of items within histories: about a second's work


@dataclass(frozen=True, eq=False)
class ItemSimilarity:
    """That of item i to item j is `(left @ right)[i, j] / (of_rows[i] * of_columns[j] + shrink)`."""

    left: Sparse
    right: Sparse
    of_rows: Array
    of_columns: Array
    shrink: float
    k: int
    keep_self: bool

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return {"left": sharder.matrix(self.left, 1), "right": sharder.matrix(self.right)}

    def top_k(self, data: Training) -> Sparse:
        items = self.left.shape[0]
        blocks = row_blocks(items, min(8 * items, 2**18))
        return sp.vstack(list(data.options.blocks.map(_top_k_block, self, blocks)), format="csr")


def _top_k_block(similarity: ItemSimilarity, rows: slice) -> Sparse:
    block = similarity.left[rows] @ similarity.right
    owners = np.repeat(np.arange(rows.start, rows.stop), np.diff(block.indptr))
    block.data /= similarity.of_rows[owners] * similarity.of_columns[block.indices] + similarity.shrink
    if not similarity.keep_self:
        block.data[owners == block.indices] = 0
    for row in np.flatnonzero(np.diff(block.indptr) > similarity.k):
        values = block.data[block.indptr[row] : block.indptr[row + 1]]
        values[np.argpartition(values, -similarity.k)[: -similarity.k]] = 0
    block.eliminate_zeros()
    return block.sorted_indices()


class _Neighbours(Settings):
    neighbours: Annotated[int, Field(ge=1, description="How many neighbours each item keeps.")] = 200


class _Pruned(ItemBased):
    settings: _Neighbours

    def _carry_weights(self, data: Training, change: Change) -> Array:
        """The weights are counts, so they are counted again where that is quick."""
        seen = data.interactions
        if np.square(np.diff(seen.indptr), dtype=float).sum() > _MOST_RECOUNTED:
            return super()._carry_weights(data, change)
        self._learn(data, getattr(self.settings, self.open_setting))
        return seen.sum(axis=0) > 0

    def memory(self, data: Training) -> tuple[int, str]:
        items = data.shape[1]
        return 16 * items * min(self.settings.neighbours, items), "Lower the setting neighbours."


class ItemKnnSettings(_Neighbours):
    shrink: Annotated[float, Field(ge=0)] | None = None
    locality: float = Field(1.0, gt=0, le=8, description="The power of each cosine")
    popularity: Annotated[float, Field(ge=0, le=2)] | None = Field(
        None, description="If given, an item's neighbours share a weight of its degree to this power"
    )


class ItemKnn(_Pruned):
    """The cosine between two items' users, with `shrink` added to its denominator to distrust rare items.

    With `popularity` the cosines are normalised for each scored item: it ranks by the
    share of its own neighbourhood that the user has.
    """

    name = "itemknn"
    settings: ItemKnnSettings
    search_space = {"neighbours": Range(10, 1000, log=True), "shrink": Range(0.1, 500.0, log=True)}  # noqa: RUF012
    open_setting, grid = "shrink", (0.0, 3.0, 10.0, 30.0, 100.0, 300.0)

    def _learn(self, data: Training, value: float) -> None:
        seen, settings = data.interactions, self.settings
        norms = np.sqrt(seen.power(2).sum(axis=0))
        cosines = ItemSimilarity(seen.T.tocsr(), seen, norms, norms, settings.shrink or 0, settings.neighbours, False)
        self.weights = cosines.top_k(data).power(settings.locality)
        if settings.popularity is not None:
            totals = self.weights.sum(axis=1).clip(1e-30)
            self.weights = scaled(self.weights, seen.sum(axis=0) ** settings.popularity / totals).T.tocsr()


class Rp3BetaSettings(_Neighbours):
    beta: Annotated[float, Field(ge=0, le=2)] | None = None
    alpha: Annotated[float, Field(gt=0, le=2)] | None = Field(None, description="Default: chosen if beta is, else 1")


class Rp3Beta(_Pruned):
    """The probability of a three-step walk from the user to the item, divided by the item's degree ** beta.

    The last two steps divide by their nodes' degrees ** alpha. Below 1, a walk through rare nodes decides less.
    """

    name = "rp3beta"
    settings: Rp3BetaSettings
    search_space = {  # noqa: RUF012
        "neighbours": Range(10, 1000, log=True),
        "beta": Range(0.0, 1.0),
        "alpha": Range(0.25, 1.25),
    }
    open_setting, grid = "beta", (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)

    def _choose(self, data: Training, quality: Quality) -> dict[str, float]:
        alpha = self.settings.alpha
        if alpha is None:
            alpha = hill_climb(_ALPHAS, 0, lambda value: quality(alpha=value, beta=_USUAL_BETA))
        return {"alpha": alpha, **super()._choose(data, partial(quality, alpha=alpha))}

    def _prepared(self, history: Sparse) -> Sparse:
        steps = history.astype(np.float32)
        steps.data /= np.repeat(steps.sum(axis=1), np.diff(steps.indptr))
        return steps

    def _learn(self, data: Training, value: float) -> None:
        seen, alpha = data.interactions, self.settings.alpha or 1.0
        degrees, onward = seen.sum(axis=0), scaled(self.history, seen.sum(axis=1).clip(1e-12) ** (1 - alpha))
        walks = ItemSimilarity(
            seen.T.tocsr(), onward, degrees**alpha, degrees**value, 0, self.settings.neighbours, True
        )
        self.weights = walks.top_k(data)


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
