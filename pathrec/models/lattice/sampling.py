"""The user-item edges as training uses them: normalised, with edge dropout, and in batches with their negatives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.sparse import scaled
from pathrec.models.lattice.settings import BackboneSettings

_STEPS_AN_EPOCH = 5
_MOST_PAIRS = 2**17
# Users who share one draw of negatives. Their scores stay in the processor's cache.
GROUP = 512


def sym_normalise(seen: Sparse, item_degrees: Array | None = None) -> Sparse:
    """Each edge divided by the roots of the degrees of its two ends."""
    of_items = seen.sum(axis=0) if item_degrees is None else item_degrees
    return scaled(seen, _power(seen.sum(axis=1), -0.5), _power(of_items, -0.5))


def adjacency(seen: Sparse, normalisation: str) -> Sparse:
    """The normalised graph on all users and then all items."""
    edges = sym_normalise(seen) if normalisation == "symmetric" else seen
    graph = sp.block_array([[None, edges], [edges.T, None]], format="csr")
    if normalisation == "symmetric":
        return graph
    graph = graph + sp.eye_array(graph.shape[0], dtype=np.float32)
    return scaled(graph, 1 / graph.sum(axis=1))


def _power(degrees: Array, exponent: float) -> Array:
    return np.where(degrees > 0, degrees, np.inf) ** exponent


def edge_dropout(seen: Sparse, share: float, by_degree: bool, generator: np.random.Generator) -> Sparse:
    """The edges without a random share. By degree, those of busy users and popular items go first."""
    # The first to arrive, at these rates, are a weighted sample without replacement.
    arrival = generator.exponential(size=seen.nnz) / (sym_normalise(seen).data if by_degree else 1)
    kept = seen.copy()
    kept.data[arrival > np.quantile(arrival, 1 - share)] = 0
    kept.eliminate_zeros()
    return kept


class Batch(NamedTuple):
    users: Array
    liked: Sparse  # a row for each of `users`
    # Under BPR an item for each row, which has one positive; under softmax a row of items for each GROUP of users.
    negatives: Array


class Batches:
    def __init__(self, seen: Sparse, settings: BackboneSettings) -> None:
        self._seen, self._settings = seen, settings
        warm = np.bincount(seen.indices, minlength=seen.shape[1]) > 0
        # An item that nobody could have chosen yet would only ever be pushed down.
        self.candidates = np.flatnonzero(warm | settings.cold_negatives)
        self._degrees = np.diff(seen.indptr)
        self._size = settings.batch_size or (
            1024 if settings.loss == "bpr" else min(-(-seen.nnz // _STEPS_AN_EPOCH), _MOST_PAIRS)
        )

    def epoch(self, generator: np.random.Generator) -> Iterator[Batch]:
        return self._triples(generator) if self._settings.loss == "bpr" else self._histories(generator)

    def _histories(self, generator: np.random.Generator) -> Iterator[Batch]:
        """Whole users, so that one sum over the negatives serves all of a user's positives."""
        users = generator.permutation(np.flatnonzero(self._degrees))
        count = min(self._settings.negatives, len(self.candidates))
        for part in np.array_split(users, min(-(-self._seen.nnz // self._size), len(users))):
            liked = self._seen[part]
            if self._settings.sampling == "users":
                liked = scaled(liked, 1 / self._degrees[part])
            draws = [generator.choice(self.candidates, count, replace=False) for _ in range(0, len(part), GROUP)]
            yield Batch(part, liked, np.array(draws))

    def _triples(self, generator: np.random.Generator) -> Iterator[Batch]:
        seen, degrees, count = self._seen, self._degrees, len(self.candidates)
        owner = np.repeat(np.arange(seen.shape[0]), degrees)
        edges = np.flatnonzero(degrees[owner] < count)  # a user who has every item has no negative
        if self._settings.sampling == "users" and len(edges):
            drawn = generator.choice(np.unique(owner[edges]), len(edges))
            edges = seen.indptr[drawn] + generator.integers(degrees[drawn])
        else:
            generator.shuffle(edges)
        # The n-th unseen candidate is found by counting the seen ones before it, so no draw is ever rejected.
        unseen_before = np.searchsorted(self.candidates, seen.indices) - (np.arange(seen.nnz) - seen.indptr[owner])
        keys, users = owner * (count + 1) + unseen_before, owner[edges]
        nth = generator.integers(count - degrees[users])
        skipped = np.searchsorted(keys, users * (count + 1) + nth, side="right") - seen.indptr[users]
        negatives = self.candidates[nth + skipped]
        for start in range(0, len(edges), self._size):
            part = slice(start, start + self._size)
            own, size = edges[part], len(edges[part])
            liked = sp.csr_array((seen.data[own], seen.indices[own], np.arange(size + 1)), shape=(size, seen.shape[1]))
            yield Batch(users[part], liked, negatives[part])
