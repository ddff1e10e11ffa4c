"""The source of path counts that queries and models use, whichever engine counts; and the `matrix` engine."""

import copy
import hashlib
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.count_cache import KeptFiles, MemoryCache, Update, Value
from pathrec.algorithms.count_updates import updated, without_hidden
from pathrec.algorithms.dwpc import dwpc_rows
from pathrec.algorithms.events import stop_size
from pathrec.algorithms.frontiers import MAX_EDGES, Follower
from pathrec.algorithms.measures import build_similarity, check_measure, halves, middle_size
from pathrec.algorithms.path_costs import Bounds, check_counts, check_edges, estimated, events_read, upper_bounds
from pathrec.algorithms.similarity import Similarity
from pathrec.algorithms.sparse import sparse_bytes
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph, View
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.path import Chain, MetaPath


class MatrixCounter:
    def count(self, graph: Graph, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        rows = np.arange(stop_size(graph, chain.stops[0])) if rows is None else rows
        nodes = stop_size(graph, chain.stops[-1])
        width = nodes * len(chain.allowed)
        index = np.int32 if width < 2**31 else np.int64
        values, columns, starts = [np.zeros(0)], [np.zeros(0, index)], np.zeros(len(rows) + 1, index)
        for origin, choice, walks in Follower(graph, chain, range(len(chain.steps)) if walk else ()).ends(rows):
            filled = np.diff(walks.indptr)
            values.append(walks.data)
            columns.append((walks.indices + np.repeat(choice * nodes, filled)).astype(index))
            np.add.at(starts, origin + 1, filled)
            if len(chain.steps) > 1:  # in case the estimate was too low
                check_counts(graph, chain, sum(map(len, values)), "path", "at least")
        parts = np.concatenate(values), np.concatenate(columns), np.cumsum(starts, dtype=index)
        return sp.csr_array(parts, shape=(len(rows), width))


CACHE_FORMAT = 2
# Neo4j follows edges a hundred times slower than scipy, and holds one node's walks in its heap.
_DATABASE_EDGES, _DATABASE_EDGES_EACH = 6_000_000, 1_000_000
_EDGES_AN_EVENT = 10  # it takes up to this many times as long to read an event as to follow an edge
_SMALL_BYTES = 2**18  # charged for a value of no size, so that their number is bounded too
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
        """The same engine and caches, on a view of the same graph, with the same rows."""
        counts = copy.copy(self)
        counts.graph, counts._paths = graph, {}
        return counts

    def path(self, text: str) -> MetaPath:
        # Parsing takes as long as the answer to a question does.
        found = self._paths.get(text) or self._parsed(text)
        if len(self._paths) < _PATHS_KEPT and len(found.chain.allowed) <= 1000:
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
        chain = path.chain

        def built() -> Similarity:
            if measure == "dwpc":  # it has no factors
                self._refuse_if_huge(chain, None, "path")
                scores = dwpc_rows(self.graph, self.count, chain, np.arange(self.graph.size(chain.source)))
                return Similarity(measure, scores, None, sp.eye_array(scores.shape[1], format="csr"))
            # All refusals come before any counting.
            for half in halves(chain, measure):
                if not self.has(half, measure in ("pcrw", "hetesim")):
                    self._refuse_if_huge(half, None, "half path")
            check_counts(self.graph, chain, middle_size(self.graph, chain, measure), "middle of the path")
            return build_similarity(self.graph, self.count, chain, measure)

        return self.remembered(chain, measure, built, lambda similarity: similarity.bytes)

    def count(self, chain: Chain, walk: bool = False) -> Sparse:
        """`Counter.count` for all nodes, kept by data version, and updated after pathrec's own writes."""

        def recounted(graph: Graph, rows: Array | None) -> Sparse:
            # The tables have followed the writes already, so the database has nothing to add.
            return _tidied(MatrixCounter().count(graph, chain, walk, rows))

        def make() -> Sparse:
            graph = self._counted_on(chain)
            if isinstance(graph, View) and self._follows_from_base(graph, chain):
                return _tidied(without_hidden(self.on(graph.base).count(chain, walk), graph, chain, walk, recounted))
            return self._counted(chain, walk, None)

        def update(earlier: Sparse, position: int) -> Sparse | None:
            if (changed := self._counted_on(chain).changed_since(position)) is None:
                return None
            # One event moves "now", and the numbers of the moments.
            if chain.timed:
                return recounted(self.graph, None)
            return _tidied(updated(earlier, self.graph, chain, changed, partial(recounted, self.graph)))

        return self.kept(chain, walk, make, update)

    def _follows_from_base(self, view: View, chain: Chain) -> bool:
        """Whether the database can count once for all splits. Order, and bins by quantile, depend on what is hidden."""
        if chain.timed or isinstance(self.counter, MatrixCounter) or _bins(view, chain) != _bins(view.base, chain):
            return False
        return self.on(view.base)._suits_a_database(chain, None)

    def count_from(self, chain: Chain, rows: Array) -> Sparse:
        """`Counter.count` for a few nodes: from the kept counts if there are any, else for these nodes alone."""
        return self.count(chain)[rows] if self.has(chain, False) else self._counted(chain, False, rows)

    def has(self, chain: Chain, walk: bool) -> bool:
        """Whether the counts are kept, if only from before some writes."""
        if self._key(chain, walk) in self._memory:
            return True
        return bool((files := self._files(chain, walk)) and files.positions(self._counted_on(chain).position))

    def kept(self, chain: Chain, kind: bool | str, make: Callable[[], Sparse], update: Update | None = None) -> Sparse:
        """A matrix that depends on the chain and the data alone, from memory or disk if it was made before."""

        def from_disk() -> Sparse:
            files = self._files(chain, kind)
            return make() if files is None else files.get(self._counted_on(chain).position, make, update)

        return self._memory.get(self._key(chain, kind), from_disk, sparse_bytes)

    def remembered(
        self, chain: Chain, kind: Hashable, make: Callable[[], Value], size: Callable[[Value], int] | None = None
    ) -> Value:
        """Any such value, from memory."""
        return self._memory.get((self._key(chain, False), kind), make, size or (lambda _: _SMALL_BYTES))

    def bounds(self, chain: Chain) -> Bounds:
        return self.remembered(chain, "bounds", lambda: upper_bounds(self.graph, chain), lambda b: 2 * b.edges.nbytes)

    def estimate(self, chain: Chain, rows: Array | None = None) -> tuple[float, float]:
        """The edges that counting from these nodes, or all, would follow, and the counts that it would give."""
        if rows is not None:
            return estimated(self.graph, chain, self.bounds(chain), rows)
        size = stop_size(self.graph, chain.stops[0])
        return self.remembered(chain, "cost", lambda: self.estimate(chain, np.arange(size)))

    def _refuse_if_huge(self, chain: Chain, rows: Array | None, what: str) -> None:
        if len(chain.steps) > 1:
            edges, counts = self.estimate(chain, rows)
            check_counts(self.graph, chain, counts, what)
            check_edges(self.graph, chain, edges, MAX_EDGES, what)

    def _counted(self, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        self._refuse_if_huge(chain, rows, "path")
        counter = self.counter if self._suits_a_database(chain, rows) else MatrixCounter()
        return _tidied(counter.count(self.graph, chain, walk, rows))

    def _suits_a_database(self, chain: Chain, rows: Array | None) -> bool:
        if isinstance(self.counter, MatrixCounter) or (len(chain.steps) < 2 and not chain.timed):
            return bool(chain.steps)
        edges = _EDGES_AN_EVENT * events_read(self.graph, chain) if chain.timed else self.bounds(chain).edges
        edges = edges[slice(None) if rows is None else rows]
        return bool(edges.sum() <= _DATABASE_EDGES and edges.max(initial=0) <= _DATABASE_EDGES_EACH)

    def _counted_on(self, chain: Chain) -> Graph:
        """Counts that touch no held-out edge serve every split. Those with time depend on the split's "now"."""
        graph = self.graph
        if not isinstance(graph, View) or chain.timed:
            return graph
        return graph if any(step.relation in graph.visible for step in chain.steps) else graph.base

    def _key(self, chain: Chain, kind: bool | str, lineage: bool = False) -> str:
        graph = self._counted_on(chain)
        # An append may move quantile bins, and with them the levels of edges that it did not touch.
        bins = _bins(graph, chain)
        # The rows need no mention: a folder belongs to one stored copy, and so to one order of them.
        data = graph.lineage if lineage else graph.version
        described = (CACHE_FORMAT, data, bins, chain.stops, chain.steps, chain.tied, chain.allowed)
        return hashlib.sha256(repr((described, sorted(chain.links), kind)).encode()).hexdigest()[:32]

    def _files(self, chain: Chain, kind: bool | str) -> KeptFiles | None:
        return None if self._folder is None else KeptFiles(self._folder, self._key(chain, kind, lineage=True))


def _bins(graph: Graph, chain: Chain) -> list[tuple[float, ...] | None]:
    return [graph.schema.relations[step.relation].bins for step in chain.steps if step.levels]


def _tidied(matrix: Sparse) -> Sparse:
    matrix.eliminate_zeros()
    matrix.sort_indices()
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices, matrix.indptr = sp.safely_cast_index_arrays(matrix)
    return matrix
