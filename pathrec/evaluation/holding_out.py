"""The rules that choose held-out pairs. They draw by hashing ids, so row order and values play no part."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser: every input bit changes half of the output bits."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


@dataclass(frozen=True, eq=False)
class Lots:
    """A random number for each user, item and pair, fixed by its ids and the seed."""

    users: Array
    items: Array

    @classmethod
    def draw(cls, user_ids: Array, item_ids: Array, seed: int) -> "Lots":
        salts = _mixed(np.array([1, 2], np.uint64) + _mixed(np.array([seed], np.uint64)))
        users, items = (pd.util.hash_array(ids.astype(object), categorize=False) for ids in (user_ids, item_ids))
        return cls(_mixed(users ^ salts[0]), _mixed(items ^ salts[1]))

    def again(self) -> "Lots":
        """An independent draw."""
        return Lots(_mixed(~self.users), _mixed(~self.items))

    def pairs(self, edges: Edges) -> Array:
        return _mixed(self.users[edges.source] + self.items[edges.target])


def lowest(lots: Array, count: int) -> Array:
    if count >= len(lots):
        return np.ones(len(lots), bool)
    return lots < np.partition(lots, count)[count]


def at_random(edges: Edges, lots: Lots, share: float) -> Array:
    return lowest(lots.pairs(edges), round(share * len(edges)))


def in_fold(edges: Edges, lots: Lots, fold: int, folds: int) -> Array:
    drawn = lots.pairs(edges)
    return lowest(drawn, fold * len(edges) // folds) & ~lowest(drawn, (fold - 1) * len(edges) // folds)


def per_user(edges: Edges, lots: Lots, share: float) -> Array:
    counts = np.bincount(edges.source)
    return _first_of_each_user(edges, (lots.pairs(edges),), np.floor(share * counts + 0.5))


def latest(edges: Edges, lots: Lots, count: int) -> Array:
    assert edges.time is not None
    return _first_of_each_user(edges, (lots.pairs(edges), -edges.time), count)


def latest_baskets(edges: Edges, count: int) -> Array:
    """Each user's pairs of the latest moments. One moment is always left to train on."""
    moments = pd.Series(edges.time).groupby(edges.source).rank(method="dense", ascending=False)
    return ((moments <= count) & (moments < moments.groupby(edges.source).transform("max"))).to_numpy()


def _first_of_each_user(edges: Edges, keys: tuple[Array, ...], wanted: Array | int) -> Array:
    """Each user's first pairs in the order of `keys`. One pair is always left to train on."""
    counts = np.bincount(edges.source)
    place = np.empty(len(edges), np.int64)
    place[np.lexsort((*keys, edges.source))] = np.arange(len(edges))
    place -= (np.cumsum(counts) - counts)[edges.source]
    return place < np.minimum(wanted, counts - 1)[edges.source]


def cold_nodes(ends: Array, lots: Array, share: float) -> Array:
    """A mask of nodes: this share of those that occur in `ends`."""
    active = np.flatnonzero(np.bincount(ends))
    cold = np.zeros(len(lots), bool)
    cold[active[lowest(lots[active], round(share * len(active)))]] = True
    return cold
