"""A graph as numbered steps, and walks from one node along many paths at once."""

import copy
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Step
from pathrec.graph_schema.scanner import spelled_name
from pathrec.graph_schema.spelling import spelled_step
from pathrec.models.rules import _kernels

# Relation r has the steps 2r, along its edges, and 2r + 1, against them.
Path = tuple[int, ...]


class Link(NamedTuple):
    """A relation. Its fields are its stored form."""

    name: str
    source: str
    target: str
    symmetric: bool
    matrix: Sparse


def links_of(graph: Graph) -> list[Link]:
    relations = graph.schema.relations.items()
    return [Link(name, r.source, r.target, r.symmetric, graph.adjacency(name).astype(bool)) for name, r in relations]


class Walks(NamedTuple):
    """From one node. The nodes that path p reaches, and their measures, are from `offsets[p]` up to the next."""

    offsets: Array
    nodes: Array
    values: Array


class Plan(NamedTuple):
    """Paths in the order in which they share most work."""

    steps: Array
    places: Array  # the row of each path as it was given
    backwards: bool

    @classmethod
    def of(cls, paths: Sequence[Path], backwards: bool) -> "Plan":
        walked = [tuple(step ^ 1 for step in path[::-1]) for path in paths] if backwards else paths
        rows = {path: row for row, path in enumerate(sorted(set(walked)))}
        steps = np.full((len(rows), max(map(len, rows), default=0)), -1, np.int32)
        for path, row in rows.items():
            steps[row, : len(path)] = path
        return cls(steps, np.array([rows[path] for path in walked], np.int64), backwards)


class Network:
    """The last relations may be `spares`, which only stand in for another."""

    def __init__(self, links: Sequence[Link], spares: Iterable[Sparse] = ()) -> None:
        self.links = links
        matrices = [way for one in [*(link.matrix for link in links), *spares] for way in (one, one.T.tocsr())]
        firsts = np.cumsum([0, *(one.nnz for one in matrices)])
        rows = (one.indptr.astype(np.int64) + first for one, first in zip(matrices, firsts, strict=False))
        self._indptr = np.concatenate([np.zeros(0, np.int64), *rows])
        self._ends = np.concatenate([np.zeros(0, np.int32), *(one.indices for one in matrices)], dtype=np.int32)
        self._sizes = np.array([one.shape[0] for one in matrices], np.int64)
        self._bases = np.cumsum(self._sizes + 1) - self._sizes - 1
        self._largest = int(self._sizes.max(initial=1))

    def replacing(self, relation: int, spare: int) -> "Network":
        other, first = copy.copy(self), 2 * (len(self.links) + spare)
        other._bases = self._bases.copy()
        other._bases[2 * relation : 2 * relation + 2] = self._bases[first : first + 2]
        return other

    def canonical(self, path: Iterable[int]) -> Path:
        """A symmetric relation's two steps are the same."""
        return tuple(step & ~1 if self.links[step // 2].symmetric else step for step in path)

    def reversed(self, path: Path) -> Path:
        return self.canonical(step ^ 1 for step in path[::-1])

    def reaches(self, step: int) -> str:
        return self.links[step // 2].source if step % 2 else self.links[step // 2].target

    def steps(self, path: Path) -> list[Step]:
        links = ((self.links[step // 2], step % 2) for step in path)
        return [Step(link.name, 0 if link.symmetric else 1 - 2 * against) for link, against in links]

    def joined(self, path: Path, stops: Sequence[str], gap: str = "") -> str:
        """These words for a path's stops, with its steps between them as the path language writes them."""
        joints = [gap + spelled_step(step) + gap for step in self.steps(path)]
        return stops[0] + "".join(joint + stop for joint, stop in zip(joints, stops[1:], strict=True))

    def spelled(self, source: str, path: Path) -> str:
        stops = [spelled_name(name) for name in (source, *map(self.reaches, path))]
        return self.joined(path, stops) + " itself" * (not path)

    def weights(self, source: str, paths: Sequence[Path], worth: Array) -> dict[str, float]:
        """By the text of each path, the sum of its terms' worth. The greatest comes first."""
        sums = dict.fromkeys(paths, 0.0)
        for path, one in zip(paths, worth.tolist(), strict=True):
            sums[path] += one
        return {self.spelled(source, path): sums[path] for path in sorted(sums, key=lambda path: -sums[path])}

    def steps_from(self, node_type: str) -> list[int]:
        steps = range(2 * len(self.links))
        return [step for step in steps if self.reaches(step ^ 1) == node_type and self.canonical([step]) == (step,)]

    def degrees(self, step: int) -> Array:
        return np.diff(self._indptr[self._bases[step] : self._bases[step] + self._sizes[step] + 1])

    def neighbours(self, step: int, node: int) -> Array:
        return self._ends[slice(*self._indptr[self._bases[step] + node :][:2])]

    def matrix(self, step: int) -> Sparse:
        indptr = self._indptr[self._bases[step] : self._bases[step] + self._sizes[step] + 1]
        entries = np.ones(indptr[-1] - indptr[0], np.float32), self._ends[indptr[0] : indptr[-1]], indptr - indptr[0]
        return sp.csr_array(entries, shape=(self._sizes[step], self._sizes[step ^ 1]))

    def walk(self, plan: Plan, start: int) -> tuple[Walks, Array]:
        """Also the work, in edges, for each of the plan's rows: by itself, and beyond that for the rows before."""
        edges = self._bases, self._indptr, self._ends
        *walks, costs = _kernels.walk(*edges, self._largest, plan.steps, start, plan.backwards)
        return Walks(*walks), costs
