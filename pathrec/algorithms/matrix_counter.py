"""The `matrix` engine: counting paths by multiplying the relations' matrices."""

import functools

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.hops import hop_matrix, leaving_share, passing
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain, Levels


class MatrixCounter:
    def count(self, graph: Graph, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        @functools.cache
        def hop(at: int, level: float | None) -> Sparse:
            matrix = hop_matrix(graph, chain, at, None if level is None else (level,))
            return sp.diags_array(leaving_share(graph, chain.steps[at])) @ matrix if walk else matrix

        start = sp.diags_array(passing(graph, chain.stops[0])).tocsr()
        # Atomic paths that begin alike share the product so far.
        reached: dict[Levels, Sparse] = {(): start[np.arange(start.shape[0]) if rows is None else rows]}
        for at in range(len(chain.steps)):
            if at in chain.tied:
                beginnings = chain.together([step for step in chain.tied if step <= at])
                reached = {levels: reached[levels[:-1]] @ hop(at, levels[-1]) for levels in beginnings}
            else:
                reached = {levels: matrix @ hop(at, None) for levels, matrix in reached.items()}
        return sp.hstack([reached[levels] for levels in chain.allowed], format="csr")
