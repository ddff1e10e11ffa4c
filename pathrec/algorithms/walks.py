"""Random walks: the steps of a meta path as transition matrices, and drawing from them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms import _walk_kernel
from pathrec.algorithms.events import stop_size
from pathrec.algorithms.hops import hop_matrix
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain, Levels, MetaPath

# A step between two tied ones is copied for each level that a walk must remember.
MAX_STEP_SIZE = 200_000_000
# Scoring holds a number for each copy of each node, for hundreds of users at a time.
MAX_POSITIONS, _FEW_COPIES = 500_000, 32


def transitions(steps: Sequence[Sparse], exponent: float) -> list[Sparse]:
    """The probabilities of each step: in proportion to the edge's weight times its target's degree^exponent.

    Edges from which the remaining steps cannot be made are left out, so a walk that starts also ends.
    """
    found: list[Sparse] = []
    for step in reversed(steps):
        matrix = sp.csr_array(step, dtype=np.float64, copy=True)
        matrix.data *= matrix.sum(axis=0)[matrix.indices] ** exponent
        if found:
            matrix.data *= (np.diff(found[0].indptr) > 0)[matrix.indices]
        matrix.eliminate_zeros()
        matrix.data /= np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
        found.insert(0, matrix.astype(np.float32))
    return found


def path_steps(graph: Graph, path: MetaPath) -> list[Sparse]:
    """A matrix for each step, whose product counts the path's instances.

    Between tied steps a walk remembers which levels it may still take. Each such memory has its own copy of
    the nodes, so position p at a stop stands for the node `p % size`.
    """
    chain = path.chain
    plans = list(_moves(chain))
    sizes = [stop_size(graph, stop) for stop in chain.stops]
    copied = 0
    for number, (_, (memories, _)) in enumerate(plans):
        edges = hop_matrix(graph, chain, number).nnz if memories > 1 else 0
        copied += (memories - 1) * (edges + sizes[number] + sizes[number + 1])
        if copied > MAX_STEP_SIZE or memories * sizes[number] > max(MAX_POSITIONS, _FEW_COPIES * max(sizes)):
            raise InputError(
                f"Walking along {path} would copy step {number + 1} for {memories:,} combinations of "
                "levels, which is too large. Tie fewer steps, or give the relation fewer bins."
            )
    steps = []
    for number, (moves, shape) in enumerate(plans):
        parts = []
        for levels, places in moves.items():
            marks = sp.coo_array((np.ones(len(places)), tuple(zip(*places, strict=True))), shape=shape)
            parts.append(sp.kron(marks, hop_matrix(graph, chain, number, levels), format="csr"))
        steps.append(sum(parts[1:], parts[0]))
        steps[-1].eliminate_zeros()
    return steps


def _moves(chain: Chain) -> Iterator[tuple[dict[Levels | None, list[tuple[int, int]]], tuple[int, int]]]:
    """For each step: the pairs of memories that its levels join, and how many memories there are before and after."""
    memories: list[tuple[Levels, ...]] = [chain.allowed]
    for number in range(len(chain.steps)):
        if number not in chain.tied:
            yield {None: [(at, at) for at in range(len(memories))]}, (len(memories), len(memories))
            continue
        levels_of = defaultdict(list)
        for at, memory in enumerate(memories):
            for level, group in itertools.groupby(memory, key=lambda levels: levels[0]):
                levels_of[at, tuple(levels[1:] for levels in group)].append(level)
        following = {after: place for place, after in enumerate(sorted({after for _, after in levels_of}))}
        moves: dict[Levels | None, list[tuple[int, int]]] = defaultdict(list)
        for (at, after), levels in levels_of.items():
            moves[tuple(levels)].append((at, following[after]))
        yield moves, (len(memories), len(following))
        memories = list(following)


class Sampler:
    """Draws a column for rows of a matrix of weights, each in constant time."""

    def __init__(self, weights: Sparse) -> None:
        self._starts = weights.indptr.astype(np.int64)
        targets, data = weights.indices.astype(np.int32), weights.data.astype(np.float32)
        changes = np.flatnonzero(data[1:] != data[:-1]) + 1
        if np.isin(changes, self._starts).all():  # every row is even, and needs no alias table
            self._table = targets.reshape(-1, 1)
        else:
            self._table = _walk_kernel.alias_table(self._starts, targets, data)

    def __call__(self, rows: Array, rng: np.random.Generator) -> Array:
        """-1 for an empty row, and for the row -1."""
        return _walk_kernel.step(self._starts, self._table, rows, int(rng.integers(2**63)))


def uniform(below: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Like `rng.integers`, but several times as fast."""
    return _walk_kernel.uniform(int(np.prod(shape)), below, int(rng.integers(2**63))).reshape(shape)
