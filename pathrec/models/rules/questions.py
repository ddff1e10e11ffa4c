"""Known pairs as questions to learn from, each on a graph that lacks its answers.

The target's edges are dealt into folds. While a pair is an answer, its whole fold is out of every path and degree.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.models.rules.network import Link, Network
from pathrec.models.rules.score import degree_features

_FOLDS = 20
_MOST_PAIRS, _FEWEST_PAIRS = 2500, 20


class Question(NamedTuple):
    fold: int
    backwards: bool  # whether it asks for the sources of a target
    node: int
    pairs: Array  # the places of the pairs that answer it


class Questions:
    """The target's sources are end 0, and its targets end 1. `like` are pairs that the examples should resemble."""

    def __init__(self, links: list[Link], target: int, random: np.random.Generator, like: Array | None = None) -> None:
        link = links[target]
        pairs = np.column_stack((sp.triu(link.matrix) if link.symmetric else link.matrix).tocoo().coords)
        pairs, folds = random.permutation(pairs), np.arange(len(pairs)) * min(_FOLDS, len(pairs)) // len(pairs)
        chosen = np.flatnonzero(_resembling(links, target, pairs, like))[:_MOST_PAIRS]
        self.pairs, self._folds = pairs[chosen], folds[chosen]
        if link.symmetric:
            self.pairs = random.permuted(self.pairs, axis=1)
        spares = [_matrix(pairs[folds != fold], link) for fold in range(self._folds[-1] + 1)]
        self.network = Network(links, spares)
        self.without = [self.network.replacing(target, fold) for fold in range(len(spares))]
        self.types, self.sizes = (link.source, link.target), link.matrix.shape
        self._known = [self.network.matrix(2 * target + end) for end in (0, 1)]
        self._never_itself = link.source == link.target and not link.matrix.diagonal().any()

        self.steps, self._features = [], []
        for node_type, size in zip(self.types, self.sizes, strict=True):
            steps = self.network.steps_from(node_type)
            others, own = ([step for step in steps if (step // 2 == target) == is_own] for is_own in (False, True))
            by_fold = sp.vstack([degree_features(network, own, size) for network in self.without], format="csr")
            self.steps.append(others + own)
            self._features.append((degree_features(self.network, others, size), by_fold))

        asked = [one for backwards in (False, True) for one in self._asked(backwards) if self.rivals(one).any()]
        self.all = [asked[at] for at in random.permutation(len(asked))]

    def _asked(self, backwards: bool) -> list[Question]:
        nodes = self.pairs[:, int(backwards)]
        keys = self._folds * self.sizes[backwards] + nodes
        order = np.argsort(keys, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
        return [Question(int(self._folds[pairs[0]]), backwards, int(nodes[pairs[0]]), pairs) for pairs in groups]

    def answers(self, question: Question) -> Array:
        return self.pairs[question.pairs, int(not question.backwards)]

    def rivals(self, question: Question) -> Array:
        """A mask of the candidates that are no known answer."""
        known = self._known[question.backwards]
        rivals = np.ones(known.shape[1], bool)
        rivals[known.indices[known.indptr[question.node] : known.indptr[question.node + 1]]] = False
        if self._never_itself:
            rivals[question.node] = False
        return rivals

    def features(self, end: int, folds: Array, nodes: Array) -> Sparse:
        """The `degree_features` of these nodes for `steps[end]`, each without a fold."""
        others, by_fold = self._features[end]
        return sp.hstack([others[nodes], by_fold[folds * self.sizes[end] + nodes]], format="csr")

    def biases(self, end: int, weights: Array) -> Array:
        """Folds by nodes: the weighted sum of their `features`."""
        others, by_fold = self._features[end]
        first, second = np.split(weights.astype(np.float32), [others.shape[1]])
        return others @ first + (by_fold @ second).reshape(-1, self.sizes[end])


def _resembling(links: list[Link], target: int, pairs: Array, like: Array | None) -> Array:
    """A mask of the pairs. A split may hold out only those that no other edge joins, and such edges then mislead."""
    own, everything = links[target], np.ones(len(pairs), bool)
    if like is None:
        return everything
    ends, direct = (own.source, own.target), sp.csr_array(own.matrix.shape, dtype=bool)
    for link in links:
        if (link.source, link.target) == ends and link is not own:
            direct += link.matrix
        if (link.target, link.source) == ends and not link.symmetric:
            direct += link.matrix.T
    joined = direct[*pairs.T]
    expected = joined.mean() * len(like)
    shifted = expected >= 8 and direct[*like.T].sum() < expected / 4
    return ~joined if shifted and np.count_nonzero(~joined) >= _FEWEST_PAIRS else everything


def _matrix(pairs: Array, link: Link) -> Sparse:
    matrix = sp.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=link.matrix.shape)
    return matrix + matrix.T if link.symmetric else matrix
