"""The score of a pair: rising curves of its paths' measures, and a term for the degrees of each of its ends.

A term is one measure of one path. Its curves enter twice, with weights that are never negative. In a plain sum, rules
back each other up. In the logarithm of 1 plus another sum, they are alternatives: one is enough, and more add little.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.models.rules import _kernels
from pathrec.models.rules.network import Network, Path, Plan, Walks

# A curve is x / (x + knee). The knees are these multiples of the term's usual value on a known pair.
KNEES = np.array([0.2, 5.0], np.float32)


@dataclass(frozen=True, eq=False)
class Terms:
    paths: list[Path]
    measures: Array
    knees: Array  # terms by curves
    weights: Array  # terms by the two sums by curves

    @classmethod
    def new(cls, paths: list[Path], measures: Array, usual: Array) -> "Terms":
        knees = np.maximum(usual[:, None] * KNEES, 1e-30).astype(np.float32)
        return cls(paths, measures.astype(np.int64), knees, np.zeros((len(paths), 2, len(KNEES)), np.float32))

    def __len__(self) -> int:
        return len(self.paths)

    def __add__(self, other: "Terms") -> "Terms":
        arrays = (np.concatenate([vars(one)[key] for one in (self, other)]) for key in ("measures", "knees", "weights"))
        return Terms(self.paths + other.paths, *arrays)

    def take(self, which: Array) -> "Terms":
        at = np.arange(len(self))[which]
        return Terms([self.paths[one] for one in at], self.measures[at], self.knees[at], self.weights[at])

    @cached_property
    def plans(self) -> tuple[Plan, Plan]:
        return Plan.of(self.paths, False), Plan.of(self.paths, True)

    def add_scores(self, walks: Walks, places: Array, scores: Array) -> None:
        """`places` has the row of each term's path in the plan that was walked."""
        sums = np.zeros((2, len(scores)), np.float32)
        _kernels.add_terms(*walks, places, self.measures, self.knees, self.weights, sums)
        reached = np.flatnonzero(sums[1])
        sums[0, reached] += np.log1p(sums[1, reached])
        scores += sums[0]

    def values(self, walks: Walks, places: Array, nodes: Array, size: int) -> Array:
        """Nodes by terms."""
        return _kernels.gather(*walks, places, self.measures, nodes.astype(np.int64), size)

    def shares(self, values: Array) -> Array:
        """What each term adds to the score of one pair. The logarithm is shared out in proportion."""
        heights = values[:, None] / (values[:, None] + self.knees)
        plain, alternative = np.einsum("tsc,tc->st", self.weights, heights, dtype=float)
        return plain + alternative * np.log1p(alternative.sum()) / (alternative.sum() or 1)


def degree_features(network: Network, steps: list[int], size: int) -> Sparse:
    """A row for each node. For each step, whether it has such an edge, and the logarithm of their number."""
    rows, columns, values = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
    for number, step in enumerate(steps):
        nodes = np.flatnonzero(degrees := network.degrees(step))
        rows += [nodes, nodes]
        columns += [np.full(len(nodes), 2 * number + second) for second in (0, 1)]
        values += [np.ones(len(nodes)), np.log1p(degrees[nodes])]
    places = np.concatenate(rows), np.concatenate(columns)
    return sp.csr_array((np.concatenate(values, dtype=np.float32), places), shape=(size, 2 * len(steps)))
