"""ItemKNN and RP3beta: each item keeps its strongest ties to the items that share its users."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.models.attributes import scaled
from pathrec.models.base import Range, Settings
from pathrec.models.item_based import ItemBased, climb
from pathrec.models.training import Training

_ALPHAS = (1.0, 0.75, 0.5, 0.25)
_USUAL_BETA = 0.3  # while alpha is chosen


@dataclass(frozen=True, eq=False)
class _Ties:
    """The tie from item i to item j is `(left @ right)[i, j] / (of_rows[i] * of_columns[j] + shrink)`."""

    left: Sparse
    right: Sparse
    of_rows: Array
    of_columns: Array
    shrink: float
    kept: int
    keep_self: bool

    def strongest(self, data: Training) -> Sparse:
        items = self.left.shape[0]
        blocks = row_blocks(items, min(8 * items, 2**18))
        return sp.vstack(list(data.options.blocks.map(_strongest_block, self, blocks)), format="csr")


def _strongest_block(ties: _Ties, rows: slice) -> Sparse:
    block = ties.left[rows] @ ties.right
    owners = np.repeat(np.arange(rows.start, rows.stop), np.diff(block.indptr))
    block.data /= ties.of_rows[owners] * ties.of_columns[block.indices] + ties.shrink
    if not ties.keep_self:
        block.data[owners == block.indices] = 0
    for row in np.flatnonzero(np.diff(block.indptr) > ties.kept):
        values = block.data[block.indptr[row] : block.indptr[row + 1]]
        values[np.argpartition(values, -ties.kept)[: -ties.kept]] = 0
    block.eliminate_zeros()
    return block.sorted_indices()


class _Neighbours(Settings):
    neighbours: Annotated[int, Field(ge=1, description="How many ties each item keeps.")] = 200


class _Pruned(ItemBased):
    settings: _Neighbours

    def memory(self, data: Training) -> tuple[int, str]:
        items = data.shape[1]
        return 16 * items * min(self.settings.neighbours, items), "Lower the setting neighbours."


class ItemKnnSettings(_Neighbours):
    shrink: Annotated[float, Field(ge=0)] | None = None


class ItemKnn(_Pruned):
    """The cosine between two items' users, with `shrink` added to its denominator to distrust rare items."""

    name = "itemknn"
    settings: ItemKnnSettings
    search_space = {"neighbours": Range(10, 1000, log=True), "shrink": Range(0.1, 500.0, log=True)}  # noqa: RUF012
    open_setting, ladder = "shrink", (0.0, 3.0, 10.0, 30.0, 100.0, 300.0)

    def _learn(self, data: Training, value: float) -> None:
        seen = data.interactions
        norms = np.sqrt(seen.power(2).sum(axis=0))
        self.weights = _Ties(seen.T.tocsr(), seen, norms, norms, value, self.settings.neighbours, False).strongest(data)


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
    open_setting, ladder = "beta", (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)

    def _choose(self, data: Training, quality: Callable[..., float]) -> dict[str, float]:
        alpha = self.settings.alpha
        if alpha is None:
            alpha = _ALPHAS[climb(len(_ALPHAS), 0, lambda step: quality(alpha=_ALPHAS[step], beta=_USUAL_BETA))]
        return {"alpha": alpha, **super()._choose(data, partial(quality, alpha=alpha))}

    def _prepared(self, history: Sparse) -> Sparse:
        steps = history.astype(np.float32)
        steps.data /= np.repeat(steps.sum(axis=1), np.diff(steps.indptr))
        return steps

    def _learn(self, data: Training, value: float) -> None:
        seen, alpha = data.interactions, self.settings.alpha or 1.0
        degrees, onward = seen.sum(axis=0), scaled(self.history, seen.sum(axis=1).clip(1e-12) ** (1 - alpha))
        ties = _Ties(seen.T.tocsr(), onward, degrees**alpha, degrees**value, 0, self.settings.neighbours, True)
        self.weights = ties.strongest(data)
