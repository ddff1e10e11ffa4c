"""The `cypher` engine: the database adds up the instances of each atomic path."""

from array import array
from typing import Any

import numpy as np
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.matrix_counter import MatrixCounter
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.graph_schema.path import Chain
from pathrec.store.graph import StoredGraph
from pathrec.store.path_walk import Walker, subquery


class CypherCounter:
    def __init__(self, stored: StoredGraph) -> None:
        self.stored = stored

    def count(self, graph: Graph, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        if self.stored.binding.twins:
            return MatrixCounter().count(graph, chain, walk, rows)
        walker = Walker(self.stored, graph)
        match = walker.start("n", chain.stops[0], rows)
        path = walker.walk(chain, "n", leaving=range(len(chain.steps)) if walk else ())
        levels = "".join(f"{level}, " for level in path.levels)
        end = walker.key(path.end, chain.target)
        # A subquery for each node bounds the server's memory, and lists travel far faster than records.
        counted = f"WITH {levels}{end} AS end, walks WHERE end IS NOT NULL"
        collected = f"RETURN {levels}collect(end) AS ends, collect(walks) AS counts"
        returned = f"RETURN {walker.key('n', chain.source)}, [{levels[:-2]}], ends, counts"
        query = "\n".join([match, *subquery("n", [*path.lines, counted, collected]), returned])

        block_of = {together: number for number, together in enumerate(chain.allowed)}
        starts: list[Any] = []
        blocks, sizes, counts = [], [], array("d")
        ends: Any = array("q") if self.stored.keys(chain.target).dtype.kind == "i" else []
        types = "-".join(stop.type for stop in chain.stops)
        with track(f"Counting {types} in Neo4j", graph.size(chain.source) if rows is None else None) as advance:
            for start, together, reached, walks in self.stored.connection.stream(query, **walker.parameters):
                if not starts or starts[-1] != start:
                    checkpoint()
                    advance(1)
                starts.append(start)
                blocks.append(block_of[tuple(together)])
                sizes.append(len(reached))
                ends.extend(reached)
                counts.extend(walks)
        self.stored.check_unchanged()

        width = graph.size(chain.target)
        source = np.repeat(self.stored.rows_of(chain.source, starts), sizes)
        target = self.stored.rows_of(chain.target, np.asarray(ends) if isinstance(ends, array) else ends)
        known = (source != UNKNOWN) & (target != UNKNOWN)
        columns = np.repeat(np.array(blocks, np.int64), sizes) * width + target
        shape = graph.size(chain.source), width * len(chain.allowed)
        matrix = sp.csr_array((np.asarray(counts)[known], (source[known], columns[known])), shape=shape)
        return matrix if rows is None else matrix[rows]
