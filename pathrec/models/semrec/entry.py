"""How one rating enters a path's counts, where that is simple: on the path's first edge and nowhere else inside it."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.hops import passing
from pathrec.algorithms.intensity import Removal
from pathrec.graph_schema.path import Chain, Step
from pathrec.models.training import Training


@dataclass(frozen=True, eq=False)
class Entry:
    tail: Sparse  # each item's counts to the path's middle
    bins: Array | None  # those of the rated relation
    levels: Array
    keys: Array  # for each level, the block of the half path that counts it; -1 if the path skips it

    def keys_of(self, ratings: Array) -> Array:
        """A new user's rating that is no known level counts as the nearest."""
        levels = ratings if self.bins is None else np.searchsorted(self.bins, ratings, side="right")
        return self.keys[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, levels)]

    def half(self, ratings: Sparse, width: int) -> Sparse:
        """The rows of the half path for users with these ratings."""
        rated, items = ratings.tocoo(), ratings.shape[1]
        keys, blocks = self.keys_of(rated.data), width // max(self.tail.shape[1], 1) or 1
        used = keys >= 0
        marks = (np.ones(used.sum()), (rated.row[used], keys[used] * items + rated.col[used]))
        first = sp.csr_array(marks, shape=(ratings.shape[0], blocks * items))
        return sp.hstack([first[:, at * items : (at + 1) * items] @ self.tail for at in range(blocks)], format="csr")

    def removal(self, data: Training, chain: Chain) -> Removal:
        allowed = passing(data.graph, chain.stops[0])[data.ratings.source] > 0
        return Removal(self.tail, np.where(allowed, self.keys_of(np.asarray(data.ratings.weight)), -1))


def sees_ratings(data: Training, steps: tuple[Step, ...]) -> bool:
    """Whether a step joins users and items, by a rating or by any other event that would give a rated pair away."""
    relations = (data.graph.schema.relations[step.relation] for step in steps)
    return any({one.source, one.target} == {data.user_type, data.item_type} for one in relations)


def entry_of(data: Training, chain: Chain) -> Entry | None:
    main, cut, first = data.graph.schema.main, len(chain.steps) // 2, chain.steps[0]
    half = chain.part(0, cut)
    if (first.relation, first.direction) != (main.name, 1) or sees_ratings(data, half.steps[1:]) or any(half.tied):
        return None
    levels = main.levels or (0.0,)
    if chain.crossing(0, cut):
        blocks = {level: at for at, (level,) in enumerate(chain.together([0]))}
    else:
        blocks = dict.fromkeys(levels if first.levels is None else first.levels, 0)
    keys = np.array([blocks.get(level, -1) for level in levels])
    bins = None if main.bins is None else np.array(main.bins)
    return Entry(data.counts.count(chain.part(1, cut)), bins, np.array(levels), keys)
