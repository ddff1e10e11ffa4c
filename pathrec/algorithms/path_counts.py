"""The source of path counts that queries and models use, whichever engine does the counting."""

import copy
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.count_cache import MemoryCache, kept_on_disk, sparse_bytes
from pathrec.algorithms.matrix_counter import MatrixCounter
from pathrec.algorithms.measures import build_similarity, check_measure
from pathrec.algorithms.similarity import Similarity
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph, View
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.path import Chain, MetaPath
from pathrec.graph_schema.spelling import spell

CACHE_FORMAT = 1
# A half path with more counts than this (12 bytes each, and a few copies in use) is refused.
MAX_COUNTS = 150_000_000
_SAMPLE = 32
_PATHS_KEPT = 100


class Counter(Protocol):
    def count(self, graph: Graph, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        """Instances of the chain from each node (of `rows`, if given), as float64; with `walk`, their probabilities.

        One block of columns for each entry of `chain.allowed`, side by side.
        """


class PathCounts:
    def __init__(self, graph: Graph, counter: Counter | None = None, folder: Path | None = None) -> None:
        self.graph = graph
        self.counter = counter or MatrixCounter()
        self._folder = folder
        self._memory = MemoryCache()
        self._paths: dict[str, MetaPath] = {}

    def on(self, graph: Graph) -> "PathCounts":
        """The same engine and caches, on a view of the same graph."""
        counts = copy.copy(self)
        counts.graph, counts._paths = graph, {}
        return counts

    def path(self, text: str) -> MetaPath:
        # Parsing takes as long as the answer to a question does.
        found = self._paths.get(text) or self._parsed(text)
        if len(self._paths) < _PATHS_KEPT:
            self._paths[text] = found
        return found

    def _parsed(self, text: str) -> MetaPath:
        schema = self.graph.schema
        try:
            return parse_path(text, schema)
        except InputError:
            if not isinstance(self.graph, View):
                raise
            # A path may name a level whose edges all happen to be held out.
            stored = self.graph.base.schema.relations
            relations = {
                name: replace(relation, levels=tuple(sorted({*relation.levels, *stored[name].levels})))
                for name, relation in schema.relations.items()
            }
            return parse_path(text, replace(schema, relations=relations))

    def similarity(self, path: MetaPath, measure: str = "pathsim") -> Similarity:
        check_measure(path, measure, self.graph.schema)
        return self._memory.get(
            (self._key(path.chain, False), measure),
            lambda: build_similarity(self.graph, self.count, path.chain, measure),
            lambda similarity: similarity.bytes,
        )

    def count(self, chain: Chain, walk: bool = False) -> Sparse:
        """`Counter.count` for all nodes, kept by data version."""
        key = self._key(chain, walk)

        def fresh() -> Sparse:
            self._refuse_if_huge(chain)
            return self._counted(chain, walk, None)

        def from_disk() -> Sparse:
            return fresh() if self._folder is None else kept_on_disk(self._folder / f"{key}.npz", fresh)

        return self._memory.get(key, from_disk, sparse_bytes)

    def count_from(self, chain: Chain, rows: Array) -> Sparse:
        """`Counter.count` for a few nodes: from the kept counts if there are any, else for these nodes alone."""
        key = self._key(chain, False)
        if key in self._memory or (self._folder is not None and (self._folder / f"{key}.npz").exists()):
            return self.count(chain)[rows]
        return self._counted(chain, False, rows)

    def _counted(self, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        counter = self.counter if chain.steps else MatrixCounter()
        matrix = counter.count(self.graph, chain, walk, rows)
        matrix.eliminate_zeros()
        matrix.sort_indices()
        if max(matrix.nnz, *matrix.shape) < 2**31:
            matrix.indices, matrix.indptr = sp.safely_cast_index_arrays(matrix)
        return matrix

    def _key(self, chain: Chain, walk: bool) -> str:
        graph = self.graph
        # Counts that touch no held-out edge serve every split.
        if isinstance(graph, View) and not any(step.relation in graph.visible for step in chain.steps):
            graph = graph.base
        described = (CACHE_FORMAT, graph.version, chain.stops, chain.steps, chain.tied, chain.allowed)
        return hashlib.sha256(repr((described, sorted(chain.links), walk)).encode()).hexdigest()[:32]

    def _refuse_if_huge(self, chain: Chain) -> None:
        sources = self.graph.size(chain.source)
        if len(chain.steps) < 2 or sources * self.graph.size(chain.target) * len(chain.allowed) <= MAX_COUNTS:
            return
        sample = np.unique(np.linspace(0, sources - 1, _SAMPLE).astype(np.intp))
        estimate = self._counted(chain, False, sample).nnz / len(sample) * sources
        if estimate > MAX_COUNTS:
            half = spell(self.graph.schema, chain.stops, chain.steps, [""] * len(chain.steps), long=False)
            raise InputError(
                f"The half path {half} would hold about {estimate:,.0f} counts ({estimate * 12 / 2**30:.1f} GB); "
                f"the limit is {MAX_COUNTS:,}. Use a shorter path, or one whose middle node type has few nodes."
            )
