"""Random walks: the steps of a meta path as transition matrices, and drawing from them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms import _walk_kernel
from pathrec.algorithms.hops import hop_matrix
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Levels, MetaPath

# A step between two tied ones is copied for each level that a walk must remember.
MAX_STEP_SIZE = 200_000_000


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
    memories: list[tuple[Levels, ...]] = [chain.allowed]
    steps = []
    for number in range(len(chain.steps)):
        every = hop_matrix(graph, chain, number)
        if len(memories) * (every.nnz + sum(every.shape)) > MAX_STEP_SIZE:
            raise InputError(
                f"Walking along {path} would copy step {number + 1} for {len(memories):,} combinations of "
                "levels, which is too large. Tie fewer steps, or give the relation fewer bins."
            )
        if number not in chain.tied or not chain.allowed:
            steps.append(sp.block_diag([every * bool(chain.allowed)] * len(memories), format="csr"))
            continue
        moves = defaultdict(list)
        for memory in memories:
            for level, group in itertools.groupby(memory, key=lambda levels: levels[0]):
                moves[memory, tuple(levels[1:] for levels in group)].append(level)
        following = sorted({after for _, after in moves})
        blocks = {move: hop_matrix(graph, chain, number, tuple(levels)) for move, levels in moves.items()}
        grid = [[blocks.get((memory, after)) for after in following] for memory in memories]
        steps.append(sp.block_array(grid, format="csr"))
        memories = following
    for step in steps:
        step.eliminate_zeros()
    return steps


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
