"""Learning the terms' non-negative weights on the task that the validation rows set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Threads
from pathrec.evaluation.top_k import spread
from pathrec.graph_schema.timing import Window
from pathrec.models.listwise import Softmax
from pathrec.models.sequence.ordered import Log
from pathrec.models.sequence.terms import KNEES, Terms
from pathrec.models.training import Options, Validation

# Where there is nothing to learn from, and for the rough order in which each user's items are sampled.
PLAIN = np.array([0.2, 0.2, 0, 0], np.float32)
_CURVES = 1 + len(KNEES)
_TILT = 1.0
_ENOUGH_ROWS, _MOST_ROUNDS = 3_000, 6  # with fewer validation rows, the task is set again on earlier events
_MOST_ROWS, _MOST_CELLS = 30_000, 3e8  # the second is of users times items
_FEWEST_USERS = 1_000  # that those limits leave
_USERS_FOR_A_SESSION = 20  # one in so many shows only their latest moment, so that the weights suit a short session too
_ENTRIES_FOR_CURVATURE = 300_000
_PRECISION = 0.5  # of the prior on each weight
_MOST_STEPS, _CLOSE_ENOUGH = 20, 0.5
# A term is dropped if the log likelihood loses less without it: in all, or for each held-out row.
_LEAST_GAIN, _LEAST_GAIN_A_ROW = 2.0, 4e-4


class Examples(NamedTuple):
    lists: Softmax
    values: Array  # terms by entries


class _Task(NamedTuple):
    log: Log
    held: Sparse  # users by items
    left_out: Sparse


def learn(log: Log, validation: Validation | None, period: float | None, options: Options) -> dict[str, Array]:
    """`log` is without the validation rows."""
    names = Terms(log, period).names(options.include_seen)
    candidates = np.ones(log.items, bool) if validation is None else validation.evaluator().candidates
    batches: list[Examples] = []
    for task in _tasks(log, validation, period, options.include_seen):
        for batch in _examples(task, Terms(task.log, period), names, candidates, options):
            batches.append(batch)
            if validation is not None and validation.late:
                break
        if validation is not None and validation.late:
            break
    weights = fitted(batches) if batches else np.zeros((len(names), _CURVES))
    kept = {name: row for name, row in zip(names, weights, strict=True) if row.any()}
    return kept or dict.fromkeys(names, PLAIN)


def _tasks(log: Log, validation: Validation | None, period: float | None, repeats: bool) -> Iterator[_Task]:
    shape, rows = (len(log.histories), log.items), 0
    if validation is not None:
        evaluator = validation.evaluator()
        rows = len(pairs := evaluator.relevant)
        yield _Task(log, sp.csr_array((np.ones(rows, bool), (pairs.source, pairs.target)), shape), evaluator.left_out)
        if validation.ahead is None:
            return
    for _ in range(_MOST_ROUNDS):
        if rows >= _ENOUGH_ROWS:
            return
        log, held = _earlier(log, period)
        seen = sp.csr_array(shape, dtype=bool) if repeats else sp.csr_array(log.moments.recent(Window()) > 0)
        rows += (held := held > seen).nnz
        yield _Task(log, held, seen)


def _earlier(log: Log, period: float | None) -> tuple[Log, Sparse]:
    """The log without its last period, or else without each user's last moment; and the pairs of the target in that."""
    moments, events, now = log.moments, log.histories.events(), log.now
    last = moments.later == 0
    if period and now is not None:
        now -= period
        last = moments.time > now
    held = last[moments.of_event] & (log.histories.kind == 0)
    entries = np.ones(held.sum(), bool), (events.source[held], events.target[held])
    earlier = replace(log, histories=log.histories.where(~last[moments.of_event]), now=now)
    return earlier, sp.csr_array(entries, (len(log.histories), log.items))


def _examples(task: _Task, terms: Terms, names: list[str], candidates: Array, options: Options) -> Iterator[Examples]:
    histories, random = task.log.histories, np.random.default_rng(options.seed)
    users = np.flatnonzero((np.diff(task.held.indptr) > 0) & (np.diff(histories.offsets) > 0))
    most = min(_MOST_CELLS / task.log.items, len(users) * _MOST_ROWS / max(task.held.nnz, 1))
    users = random.permutation(users)[: max(int(most), _FEWEST_USERS)]
    moments = task.log.moments
    cut = np.isin(moments.user, users[::_USERS_FOR_A_SESSION]) & (moments.later > 0)
    histories = histories.where(~cut[moments.of_event])
    # Where the terms say nothing, the order of the items must not follow their ids.
    jitter, rough = 1e-4 * random.random(task.log.items, np.float32), dict.fromkeys(names, PLAIN)

    def sample(_: None, block: Array) -> Examples:
        values = terms.values(histories.take(block), names)
        closed, wanted = task.left_out[block].toarray() | ~candidates, task.held[block].toarray()
        scores = np.add(values.total(rough).T, jitter, order="C")
        lists, rows, items = Softmax.sampled(scores, closed, wanted, _TILT)
        found = values.at(rows, items)
        return Examples(lists, np.array([found[name] for name in names]))

    return spread(Threads(options.threads), sample, None, [users[block] for block in terms.blocks(len(users))])


def _design(values: Array) -> Array:
    """A row for each curve of each term."""
    design = np.empty((len(values), _CURVES, values.shape[1]), np.float32)
    design[:, 0] = values
    for number, knee in enumerate(KNEES, 1):
        np.divide(values, values + knee, out=design[:, number])
    return design.reshape(-1, values.shape[1])


class _Point(NamedTuple):
    weights: Array
    loss: float
    gradient: Array
    hessian: Array

    def best(self, terms: Array) -> tuple[Array, float]:
        """Newton's step, with the weights of the marked terms alone and none below 0. Also the loss that it expects."""
        free, weights = terms.repeat(_CURVES), np.zeros(len(self.weights))
        if free.any():
            root = np.linalg.cholesky(self.hessian[np.ix_(free, free)])
            wanted = solve_triangular(root, (self.hessian @ self.weights - self.gradient)[free], lower=True)
            weights[free] = nnls(root.T, wanted, maxiter=100 * len(wanted))[0]
        step = weights - self.weights
        return weights, self.loss + float(step @ (self.gradient + self.hessian @ step / 2))


def _at(batches: Sequence[Examples], weights: Array) -> _Point:
    """The Hessian is most of the work and only steers the steps, so it comes from a share of the batches."""
    every = max(1, sum(values.shape[1] for _, values in batches) // _ENTRIES_FOR_CURVATURE)
    loss, gradient, hessian = _PRECISION * weights @ weights / 2, _PRECISION * weights, np.zeros((len(weights),) * 2)
    for number, (lists, values) in enumerate(batches):
        design = _design(values)
        scores = weights.astype(np.float32) @ design
        loss, gradient = loss + lists.losses(scores).sum(), gradient + design @ lists.slopes(scores)
        if number % every == 0:
            hessian += lists.derivatives(scores, design)[1]
    hessian *= len(batches) / len(batches[::every])
    # Sums in float32 may leave it a little short of positive definite.
    return _Point(weights, float(loss), gradient, hessian + np.diag(_PRECISION + 1e-5 * hessian.diagonal()))


def _solved(batches: Sequence[Examples], start: Array) -> _Point:
    point, length, everything = _at(batches, start), 1.0, np.ones(len(start) // _CURVES, bool)
    for _ in range(_MOST_STEPS):
        target, expected = point.best(everything)
        if length * (point.loss - expected) < max(_CLOSE_ENOUGH, 5e-5 * point.loss):
            break
        tried = _at(batches, point.weights + length * (target - point.weights))
        point, length = (tried, 1.0) if tried.loss < point.loss else (point, length / 3)
    return point


def fitted(batches: Sequence[Examples]) -> Array:
    """Terms by curves. Terms leave by backward elimination, since each costs time in every answer."""
    size = len(batches[0].values)
    point = _solved(batches, np.tile(PLAIN, size).astype(float))
    least = max(_LEAST_GAIN, _LEAST_GAIN_A_ROW * sum(lists.answers.sum() for lists, _ in batches))
    weights, loss = point.best(np.ones(size, bool))
    while (kept := weights.reshape(size, -1).any(axis=1)).sum() > 1:
        without = (point.best(kept & (np.arange(size) != term)) for term in np.flatnonzero(kept))
        fewer, higher = min(without, key=lambda one: one[1])
        if higher - loss > least:
            break
        weights, loss = fewer, higher
    found = np.zeros((size, _CURVES))
    if kept.any():
        batches = [Examples(lists, values[kept]) for lists, values in batches]
        found[kept] = _solved(batches, weights[kept.repeat(_CURVES)]).weights.reshape(-1, _CURVES)
    return found
