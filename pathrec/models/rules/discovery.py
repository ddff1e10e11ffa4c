"""Growing paths from known pairs: instances are drawn where walks from a pair's two ends meet."""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.models.rules import _kernels
from pathrec.models.rules.network import Network, Path

_DRAWS = 24  # for each pair and length
_MOST_EDGES = 150_000  # for one step from one end of a pair


def joining_paths(
    network: Network,
    types: tuple[str, str],
    pairs: Array,
    longest: int,
    random: np.random.Generator,
    skipped: int | None,
) -> tuple[list[Path], Sparse]:
    """Paths with an instance between the two nodes of some pair, and a mask of paths by the pairs that they join.

    An instance repeats no node, so one of two steps or more never takes an edge between the pair. No path takes the
    relation `skipped`.
    """
    steps = [step for step in range(2 * len(network.links)) if network.canonical([step]) == (step,)]
    matrices = [network.matrix(step) for step in steps]
    matrices = [sp.csr_array(m.shape) if step // 2 == skipped else m for step, m in zip(steps, matrices, strict=True)]
    found: dict[Path, list[int]] = {}
    if types[0] == types[1] and (loops := pairs[:, 0] == pairs[:, 1]).any():
        found[()] = np.flatnonzero(loops).tolist()
    for step, matrix in zip(steps, matrices, strict=True):
        if (network.reaches(step ^ 1), network.reaches(step)) == types and (hit := matrix[*pairs.T]).any():
            found[step,] = np.flatnonzero(hit).tolist()
    if longest > 1:
        firsts, edges = _as_one_matrix(network, steps, matrices)
        drawn = np.full((len(pairs), longest - 1, _DRAWS, longest), -1, np.int32)
        ends = pairs.astype(np.int64) + [firsts[name] for name in types]
        _kernels.draw_paths(*edges, ends, random.random(100_003), _MOST_EDGES, drawn)
        same = np.array([*(network.canonical([step])[0] for step in range(2 * len(network.links))), -1])
        drawn = same[drawn.reshape(len(pairs), -1, longest)]
        pair, draw = np.nonzero(drawn[:, :, 0] >= 0)
        for number, row in dict.fromkeys(zip(pair.tolist(), map(tuple, drawn[pair, draw].tolist()), strict=True)):
            found.setdefault(row[: longest - row.count(-1)], []).append(number)
    offsets = np.cumsum([0, *map(len, found.values())])
    entries = np.ones(offsets[-1], bool), np.concatenate([np.zeros(0, int), *found.values()]), offsets
    return list(found), sp.csr_array(entries, shape=(len(found), len(pairs)))


def _as_one_matrix(
    network: Network, steps: list[int], matrices: list[Sparse]
) -> tuple[dict[str, int], tuple[Array, Array, Array, Array]]:
    """The first number of each type's nodes; and all edges by node: their offsets, ends, steps and damped weights."""
    sizes = {network.reaches(step): matrix.shape[1] for step, matrix in zip(steps, matrices, strict=True)}
    firsts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    parts = []
    for step, matrix in zip(steps, matrices, strict=True):
        source, target = matrix.tocoo().coords
        weights = (network.degrees(step)[source] * network.degrees(step ^ 1)[target]) ** -0.5
        ends = source + firsts[network.reaches(step ^ 1)], target + firsts[network.reaches(step)]
        parts.append((*ends, np.full(len(source), step), weights))
    source, target, step_of, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(source, kind="stable")
    offsets = np.r_[0, np.bincount(source, minlength=sum(sizes.values())).cumsum()]
    return firsts, (offsets, target[order].astype(np.int32), step_of[order].astype(np.int32), weights[order])
