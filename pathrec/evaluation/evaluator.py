"""Scoring any ranking function on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.errors import InputError
from pathrec.evaluation import metrics
from pathrec.evaluation.top_k import ScoreFunction, spread, top_k
from pathrec.graph_schema.edges import Edges, among, pair_keys
from pathrec.graph_schema.graph import Graph

VALIDATION_K = 20
# Validation is asked many times, and more users than this would not change a choice.
VALIDATION_USERS = 10_000


def interacted(graph: Graph) -> Sparse:
    """Users by items: true for each pair that any kind of interaction joins."""
    first, *others = (graph.adjacency(name).astype(bool) for name in graph.schema.interactions)
    return sum(others, first)


def padded(matrix: Sparse, shape: tuple[int, int]) -> Sparse:
    """With empty rows and columns for ids that the graph lacks."""
    indptr = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), mode="edge")
    return sp.csr_array((matrix.data, matrix.indices, indptr), shape=shape)


def with_itself(left_out: Sparse, size: int) -> Sparse:
    """Where users and items are one type of `size` nodes, none is a candidate for its own list."""
    return left_out + padded(sp.eye_array(size, dtype=bool, format="csr"), left_out.shape)


@dataclass(frozen=True, eq=False)
class _Ranker:
    scores: ScoreFunction
    left_out: Sparse  # a row for every user
    allowed: Array  # a mask of items
    k: int

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return {"left_out": sharder.matrix(self.left_out)}

    def lists(self, users: Array) -> Array:
        """Ties are broken at random, anew for each user, so that no order of items is favoured."""
        return top_k(self.scores(users), self.k, self.left_out[users], self.allowed, salts=users)[0]


@dataclass(frozen=True, eq=False)
class Evaluator:
    trained: Sparse  # the training interactions
    rows: Edges
    candidates: Array  # a mask of the items to rank
    one_type: bool = False  # whether users and items are the same nodes
    include_seen: bool = False  # whether a user's own items are ranked, and are hits, too
    known: Sparse | None = None  # in link prediction, the true pairs: none of them is a rival in a filtered rank

    @cached_property
    def _trained(self) -> Sparse:
        users, items = self.trained.shape
        shape = self.rows.source.max(initial=users - 1) + 1, self.rows.target.max(initial=items - 1) + 1
        return padded(self.trained, shape)

    @cached_property
    def left_out(self) -> Sparse:
        seen = sp.csr_array(self._trained.shape, dtype=bool) if self.include_seen else self._trained
        loops = self.known is not None and self.one_type and self.trained.diagonal().any()
        return with_itself(seen, len(self.candidates)) if self.one_type and not loops else seen

    @cached_property
    def activity(self) -> metrics.Activity:
        trained = self._trained
        return metrics.Activity(np.diff(trained.indptr), np.bincount(trained.indices, minlength=trained.shape[1]))

    @cached_property
    def relevant(self) -> Edges:
        """No list can be asked to hold a pair that is not ranked, such as one that came up again after a time cut."""
        return self.rows.take(~among(self.rows.keys, pair_keys(*self.left_out.tocoo().coords)))

    @cached_property
    def repeated(self) -> Array:
        """A mask of the `relevant` rows whose pair is also a training pair."""
        return among(self.relevant.keys, pair_keys(*self.trained.tocoo().coords))

    @cached_property
    def users(self) -> Array:
        return np.flatnonzero(np.bincount(self.relevant.source))

    def _rank(self, scores: ScoreFunction, k: int, runner: BlockMap) -> Array:
        ranker, lists = _Ranker(scores, self.left_out, self.candidates, k), []
        blocks = [self.users[block] for block in row_blocks(len(self.users), 4 * len(self.candidates), most=256)]
        with track("Ranking", len(self.users)) as advance:
            for items in spread(runner, _Ranker.lists, ranker, blocks):
                lists.append(items)
                advance(len(items))
        return np.concatenate(lists)

    def check(self) -> None:
        if not len(self.users):
            raise InputError(
                "Every test pair is also a training pair, so nothing is left to test. "
                "Use other rows, or train with --include-seen."
            )

    def ranking(self, scores: ScoreFunction, ks: Sequence[int], runner: BlockMap) -> metrics.Evaluation:
        self.check()
        return self.lists(self._rank(scores, max(ks), runner), ks)

    def lists(self, lists: Array, ks: Sequence[int]) -> metrics.Evaluation:
        """`lists` has a row for each of `users`."""
        catalogue, repeated = int(self.candidates.sum()), self.repeated if self.include_seen else None
        return metrics.measure_lists(self.users, lists, self.relevant, ks, self.activity, catalogue, repeated)

    def sampled(self, seed: int) -> "Evaluator":
        if len(self.users) <= VALIDATION_USERS:
            return self
        chosen = np.random.default_rng(seed).choice(self.users, VALIDATION_USERS, replace=False)
        return replace(self, rows=self.rows.take(np.isin(self.rows.source, chosen)))

    def ndcg(self, scores: ScoreFunction, runner: BlockMap) -> float:
        """The one number that validation needs."""
        return float(self.ndcgs(scores, runner).mean()) if len(self.users) else 0.0

    def ndcgs(self, scores: ScoreFunction, runner: BlockMap) -> Array:
        """For each of `users`."""
        return self._ndcgs(metrics.find_hits(self.users, self._rank(scores, VALIDATION_K, runner), self.relevant))

    def ndcgs_of_one_list(self, scores: Array) -> Array:
        """`ndcgs` of the same scores for everyone, at the cost of the rows and not of users times items."""
        ranked = np.flatnonzero(self.candidates)
        rank = np.full(self.left_out.shape[1], len(ranked) + VALIDATION_K)
        rank[ranked[np.argsort(-scores[ranked], kind="stable")]] = np.arange(len(ranked))
        rows, left_out = self.relevant.take(rank[self.relevant.target] < len(ranked)), self.left_out.tocoo()
        skipped = np.sort(pair_keys(left_out.row, rank[left_out.col]))
        above = np.searchsorted(skipped, pair_keys(rows.source, rank[rows.target])) - self.left_out.indptr[rows.source]
        hits = np.zeros((len(self.users), VALIDATION_K + 1), bool)
        hits[np.searchsorted(self.users, rows.source), np.minimum(rank[rows.target] - above, VALIDATION_K)] = True
        return self._ndcgs(hits)

    def _ndcgs(self, hits: Array) -> Array:
        relevant = np.bincount(self.relevant.source)[self.users]
        return metrics.list_metrics(hits, relevant, VALIDATION_K)[f"ndcg@{VALIDATION_K}"]
