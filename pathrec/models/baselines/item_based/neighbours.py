"""ItemKNN and RP3beta, in which each item keeps weights to its nearest few."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import scaled
from pathrec.models.base import (
    Range,
    Settings,
)
from pathrec.models.baselines.item_based.base import ItemBased, Quality
from pathrec.models.change import Change
from pathrec.models.training import Training, hill_climb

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
