"""The `matrix` engine: counting paths by multiplying the relations' matrices."""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.hops import Follower
from pathrec.algorithms.path_costs import check_counts
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain


class MatrixCounter:
    def count(self, graph: Graph, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        rows = np.arange(graph.size(chain.source)) if rows is None else rows
        nodes = graph.size(chain.target)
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
