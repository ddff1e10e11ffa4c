"""Paths from examples: the rules that join a few given pairs, and the other pairs that they join."""

import numpy as np
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._progress import track
from pathrec._types import Array
from pathrec.graph_schema.graph import Graph
from pathrec.models.rules.network import Link, Network, links_of
from pathrec.models.rules.search import Search
from pathrec.models.training import Options

_PENALTY, _ROUNDS = 2.0, 2
_MOST_WALKED = 20_000  # nodes, in the search for more pairs


class Examples:
    """The pairs stand for a relation that the graph lacks, and its rules are learned as any target's are."""

    def __init__(self, graph: Graph, types: tuple[str, str], pairs: Array, symmetric: bool, longest: int) -> None:
        self._sizes = graph.size(types[0]), graph.size(types[1])
        self._given = sp.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=self._sizes)
        links = [*links_of(graph), Link("the examples", *types, symmetric, self._given)]
        search = Search(links, len(links) - 1, Options(), _PENALTY)
        search.grow(longest, _ROUNDS, examples=True)
        self._terms, worth, _ = search.result()
        self._network, self._one_type = Network(links), types[0] == types[1]
        self.weights = self._network.weights(types[0], self._terms.paths, worth)

    def scores(self, node: int, backwards: bool = False) -> Array:
        checkpoint()
        plan, scores = self._terms.plans[backwards], np.zeros(self._sizes[not backwards], np.float32)
        self._terms.add_scores(self._network.walk(plan, node)[0], plan.places, scores)
        return scores

    def more_pairs(self, k: int) -> tuple[Array, Array]:
        """The two ends of the other pairs that may be among the best k, and their scores. Walks leave the smaller type.

        If that is large, they start from the nodes that the examples' other ends reach most strongly.
        """
        backwards = self._sizes[1] < self._sizes[0]
        given = self._given.T.tocsr() if backwards else self._given
        nodes = np.arange(given.shape[0])
        if len(nodes) > _MOST_WALKED:
            near = sum(self.scores(end, not backwards) for end in np.unique(given.indices).tolist())
            nodes = np.argsort(-(near + np.diff(given.indptr)), kind="stable")[:_MOST_WALKED]
        found, scores, bar = np.zeros((0, 2), int), np.zeros(0, np.float32), np.finfo(np.float32).tiny
        with track("Scoring pairs", len(nodes)) as advance:
            for node in nodes.tolist():
                row = self.scores(node, backwards)
                row[given.indices[given.indptr[node] : given.indptr[node + 1]]] = 0
                if self._one_type:
                    row[node] = 0
                if len(ends := np.flatnonzero(row >= bar)):
                    found = np.r_[found, np.column_stack([np.full(len(ends), node), ends])]
                    scores = np.r_[scores, row[ends]]
                    bar = np.sort(scores)[-k] if len(scores) >= k else bar
                    found, scores = found[scores >= bar], scores[scores >= bar]
                advance(1)
        return found.T[::-1] if backwards else found.T, scores
