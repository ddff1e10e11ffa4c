"""UserKNN and a spectral filter. They go through the interactions for each answer, and keep no matrix of item pairs."""

from abc import abstractmethod
from functools import partial
from typing import Annotated, Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from pydantic import Field
from scipy.linalg import eigh, qr

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import scaled
from pathrec.graph_schema.graph import Graph
from pathrec.models.base import Range, Settings
from pathrec.models.baselines.item_based import ItemBased, Quality
from pathrec.models.built_in import ITEM, Layout
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training, hill_climb

_Beta = Annotated[float, Field(ge=0, le=1, description="Scores are divided by the item's degree to this power.")]
_USUAL_BETA = 0.2  # while the other setting is chosen


class _Stepwise(ItemBased):
    """A first step from items to their users, and a second to those users' items. Both follow from `history`."""

    open_setting, grid = "beta", (0.0, 0.1, _USUAL_BETA, 0.3, 0.4, 0.5)
    weights = None
    _first: Sparse
    _second: Sparse

    @abstractmethod
    def _derive(self) -> None:
        """Set the two steps."""

    def _learn(self, data: Training, value: float) -> None:
        self._derive()

    def _grid_start(self, data: Training) -> int:
        return self.grid.index(_USUAL_BETA)

    def _degrees(self, power: float, axis: int = 0) -> Array:
        degrees = self.history.sum(axis=axis)
        return np.power(degrees, power, out=np.zeros_like(degrees), where=degrees > 0)

    def _carry_weights(self, data: Training, change: Change) -> Array:
        self._derive()
        return self.history.sum(axis=0) > 0

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        steps = {"_first": sharder.matrix(self._first, 1), "_second": sharder.matrix(self._second)}
        return super().sharded(sharder) | steps

    def restore(self, state: State) -> None:
        super().restore(state)
        self._derive()

    @staticmethod
    def _forget_weights(state: State, node: Erasure) -> None:
        """There are none beside the history."""


class UserKnnSettings(Settings):
    neighbours: Annotated[int, Field(ge=1, description="How many users vote for each list.")] = 500
    locality: Annotated[float, Field(ge=1, le=8, description="The power of a neighbour's similarity.")] | None = None
    beta: _Beta | None = None


_LOCALITIES = (1.0, 1.5, 2.0, 3.0, 4.5)
_RARITY = 0.75  # the power of its degree that one shared item is divided by, once the locality has been applied


class UserKnn(_Stepwise):
    """The votes of the most similar users, each by its similarity to a power (Aiolli, RecSys 2013)."""

    name = "userknn"
    settings: UserKnnSettings
    search_space = {  # noqa: RUF012
        "neighbours": Range(20, 2000, log=True),
        "locality": Range(1.0, 5.0),
        "beta": Range(0.0, 0.5),
    }

    def _choose(self, data: Training, quality: Quality) -> dict[str, float]:
        locality = self.settings.locality or hill_climb(
            _LOCALITIES, 1, lambda value: quality(locality=value, beta=_USUAL_BETA)
        )
        return {"locality": locality, **super()._choose(data, partial(quality, locality=locality))}

    @property
    def _locality(self) -> float:
        return self.settings.locality or _LOCALITIES[1]

    def _derive(self) -> None:
        rarity = self._degrees(-_RARITY / self._locality)
        by_user = scaled(self.history > 0, self._degrees(-0.5, axis=1), rarity)
        self._first, self._whole = by_user.T.tocsr(), by_user.sum(axis=1)
        self._second = scaled(self.history, 1, self._degrees(-(self.settings.beta or 0)))

    def _neighbours(self, history: Sparse) -> Sparse:
        """Their similarities. A user with no item beyond the history, such as its owner, is none."""
        near = history.astype(bool).astype(np.float32) @ self._first
        near.data[near.data > (1 - 1e-5) * self._whole[near.indices]] = 0
        most = self.settings.neighbours
        for row in np.flatnonzero(np.diff(near.indptr) > most):
            values = near.data[near.indptr[row] : near.indptr[row + 1]]
            # All who tie for the last place stay, so that the order of the rows decides nothing.
            values[values < (1 - 1e-5) * np.partition(values, -most)[-most]] = 0
        near.eliminate_zeros()
        return near

    def _times_weights(self, history: Sparse) -> Array:
        return (self._neighbours(history).power(self._locality) @ self._second).toarray()

    def _weights_on(self, row: Sparse, items: Array) -> Array:
        """Each neighbour's vote is shared out among the items that make it one."""
        peers = sp.csr_array((row.shape[1],) * 2) if self.peers is None else self.peers
        near = self._neighbours(whole := row + row @ peers)
        votes = (self._second[near.indices] @ self._with_peers(items).T).toarray()
        gains = np.zeros((self._first.shape[1], len(items)))
        gains[near.indices] = near.data[:, None] ** (self._locality - 1) * votes
        # An item that stands in for a new one passes its share on to that one.
        for_each = self._first[whole.indices] @ gains / whole.data[:, None]
        return self._with_peers(row.indices)[:, whole.indices] @ for_each


class SpectralSettings(Settings):
    rank: Annotated[int, Field(ge=1, le=4096, description="How many eigenvectors are raised.")] | None = None
    gain: Annotated[float, Field(gt=0, description="What they are raised to, in multiples of the least.")] = 2.0
    beta: _Beta | None = None


_RANKS = (4, 8, 16, 32, 64, 128, 256, 512)
_USUAL_RANK = 128
_ROUNDS, _COLUMNS_AT_ONCE = 3, 64
_FOUND = WeakKeyDictionary[Graph, dict[tuple[int, int], tuple[Array, Array]]]()


class Spectral(_Stepwise):
    """A low-pass filter of the history on the graph of items (Shen et al., CIKM 2021).

    With R the interactions over the roots of both ends' degrees, it is R'R with the greatest eigenvalues made equal.
    """

    name = "spectral"
    settings: SpectralSettings
    search_space = {"rank": Range(8, 1024, log=True), "gain": Range(1.0, 4.0), "beta": Range(0.0, 0.5)}  # noqa: RUF012
    _layout: ClassVar[Layout] = {"_vectors": (ITEM,), "_rises": ()}

    def _choose(self, data: Training, quality: Quality) -> dict[str, float]:
        ranks = [rank for rank in _RANKS if 4 * rank <= min(data.shape)] or [1]
        start = sum(rank < _USUAL_RANK for rank in ranks[:-1])
        rank = self.settings.rank or hill_climb(ranks, start, lambda value: quality(rank=value, beta=_USUAL_BETA))
        return {"rank": rank, **super()._choose(data, partial(quality, rank=rank))}

    def memory(self, data: Training) -> tuple[int, str]:
        return 24 * data.shape[1] * min(self.settings.rank or _RANKS[-1], data.shape[1]), "Lower the setting rank."

    def _learn(self, data: Training, value: float) -> None:
        self._derive()
        key, found = (self.settings.rank or _USUAL_RANK, data.options.seed), _FOUND.setdefault(data.graph, {})
        if key not in found:  # every beta has the same
            found[key] = _leading(self._first, self._second, *key)
        values, self._vectors = found[key]
        self._rises = (self.settings.gain * values.min(initial=1) - values).astype(np.float32)

    def _derive(self) -> None:
        self._second = scaled(self.history, self._degrees(-0.5, axis=1), self._degrees(-0.5))
        power = 0.5 - (self.settings.beta or 0)
        self._first, self._into, self._out = self._second.T.tocsr(), self._degrees(-power), self._degrees(power)

    def _filtered(self, rows: Sparse) -> Array:
        scores = (rows @ self._first @ self._second).toarray()
        scores += (rows @ self._vectors * self._rises) @ self._vectors.T
        return scores

    def _times_weights(self, history: Sparse) -> Array:
        return self._filtered(scaled(history, 1, self._into)) * self._out

    def _between(self, rows: Array, columns: Array) -> Array:
        block = self._first[rows] @ self._first[columns].T.toarray()
        block += self._vectors[rows] * self._rises @ self._vectors[columns].T
        return self._into[rows, None] * block * self._out[columns]

    def _carry_weights(self, data: Training, change: Change) -> Array:
        self._vectors = change.items.carried(self._vectors)
        return super()._carry_weights(data, change)


def _leading(first: Sparse, second: Sparse, rank: int, seed: int) -> tuple[Array, Array]:
    """The greatest eigenvalues of `first @ second` that are not zero, and their vectors, by subspace iteration."""

    def applied(basis: Array) -> Array:
        blocks = row_blocks(basis.shape[1], 4 * second.shape[0], most=_COLUMNS_AT_ONCE)
        return np.hstack([first @ (second @ np.ascontiguousarray(basis[:, block])) for block in blocks])

    items = first.shape[0]
    basis = np.random.default_rng(seed).standard_normal((items, min(rank + rank // 4 + 16, items)), np.float32)
    for _ in range(_ROUNDS):
        basis = qr(applied(applied(basis)), overwrite_a=True, mode="economic", check_finite=False)[0]
    values, turn = eigh(basis.T @ applied(basis))
    kept = np.flatnonzero(values > 1e-5)[::-1][:rank]
    return values[kept], basis @ turn[:, kept]
