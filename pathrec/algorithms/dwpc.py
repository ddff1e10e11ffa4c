"""The degree-weighted path count (Himmelstein and Baranzini, 2015), over the instances that repeat no node.

Products of matrices sum over walks. The walks that repeat a node are taken out by inclusion and exclusion: there is a
term for each way to make some stops of one type the same node. Such a term is a small graph of matrices, which is
reduced to one matrix by products in series and in parallel.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._types import Array, Sparse
from pathrec.algorithms.frontiers import too_large
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain

DAMPING = 0.4  # as in Hetionet's Project Rephetio
MOST_OF_A_TYPE = 5  # stops
_MOST_ENTRIES = 200_000_000  # of one product
_ROUNDING = 1e-12  # a difference that is this small beside the sum over all walks is 0

Merging = tuple[int, ...]  # for each stop, the first stop that is the same node


def has_dwpc(chain: Chain) -> bool:
    """Whether it can be computed exactly."""
    types = tuple(stop.type for stop in chain.stops)
    return not chain.timed and max(Counter(types).values()) <= MOST_OF_A_TYPE and _reducible(types)


def _mergings(types: tuple[str, ...], merging: Merging = (0,)) -> Iterator[Merging]:
    """Neighbours stay apart, since loops are dropped from the steps. So do the ends, whose own score is 0."""
    if (at := len(merging)) == len(types):
        yield merging
        return
    same = {first for first in merging if types[first] == types[at]} - {merging[-1], 0 if at == len(types) - 1 else -1}
    for first in (at, *sorted(same)):
        yield from _mergings(types, (*merging, first))


@functools.lru_cache(1024)
def _reducible(types: tuple[str, ...]) -> bool:
    for merging in _mergings(types):
        links = {frozenset(pair) for pair in pairwise(merging)}
        inner = set(merging) - {0, merging[-1]}
        while inner:
            around = {stop: {other for link in links if stop in link for other in link} - {stop} for stop in inner}
            if len(around[stop := min(inner, key=lambda one: len(around[one]))]) > 2:
                return False
            links = {link for link in links if stop not in link} | {frozenset(around[stop])}
            inner.remove(stop)
    return True


def dwpc_rows(graph: Graph, count: Callable[[Chain], Sparse], chain: Chain, rows: Array) -> Sparse:
    """From these nodes. `count` gives the edges of a single step."""
    types, found = tuple(stop.type for stop in chain.stops), sp.csr_array((len(rows), graph.size(chain.target)))
    weighted = functools.cache(lambda hop: _weighted(count, hop))
    for hops in chain.untied():
        steps = list(map(weighted, hops))
        walks, *repeating = (_sign(one) * _term(graph, chain, steps, one, rows) for one in _mergings(types))
        paths = sum(repeating, walks)
        found += paths.multiply(paths > _ROUNDING * walks)
    if chain.source == chain.target:
        found -= found.multiply(sp.eye_array(found.shape[1], format="csr")[rows])
    return found


def _weighted(count: Callable[[Chain], Sparse], hop: Chain) -> Sparse:
    """Conditions select edges, and change no degree."""
    whole, edges = count(hop.whole(0)), count(hop)
    if hop.source == hop.target:
        edges = edges - sp.diags_array(edges.diagonal())
    leaving, arriving = (sp.diags_array(whole.sum(axis=axis).clip(1) ** -DAMPING) for axis in (1, 0))
    return sp.csr_array(leaving @ edges @ arriving)


def _sign(merging: Merging) -> int:
    """The Moebius function of the lattice of partitions."""
    return math.prod((-1) ** (size - 1) * math.factorial(size - 1) for size in Counter(merging).values())


def _term(graph: Graph, chain: Chain, steps: list[Sparse], merging: Merging, rows: Array) -> Sparse:
    """The sum over the walks that have the same node wherever `merging` says, and perhaps elsewhere."""
    links: dict[int, dict[int, Sparse]] = {stop: {} for stop in merging}
    factors = {stop: np.ones(graph.size(chain.stops[stop].type) if stop else len(rows)) for stop in links}

    def join(one: int, other: int, matrix: Sparse) -> None:
        matrix = sp.csr_array(matrix.multiply(links[one][other]) if other in links[one] else matrix)
        links[one][other], links[other][one] = matrix, matrix.T.tocsr()

    def cost(stop: int) -> float:
        degrees = [np.diff(matrix.indptr).astype(float) for matrix in links[stop].values()]
        return 0 if len(degrees) == 1 else degrees[0] @ degrees[1] if len(degrees) == 2 else np.inf

    for one, other, step in zip(merging, merging[1:], steps, strict=False):
        join(one, other, step[rows] if one == 0 else step[:, rows] if other == 0 else step)
    while inner := sorted(links.keys() - {0, merging[-1]}):
        checkpoint()
        work = cost(stop := min(inner, key=cost))
        (one, first), *second = links.pop(stop).items()
        del links[one][stop]
        if not second:
            factors[one] = factors[one] * (factors[stop] @ first)
            continue
        ((other, last),) = second
        del links[other][stop]
        if min(work, first.shape[1] * last.shape[1]) > _MOST_ENTRIES:
            raise too_large(graph, chain, f"need more than {_MOST_ENTRIES:,} counts to leave out repeated nodes")
        join(one, other, first.T @ sp.diags_array(factors[stop]) @ last)
    return sp.csr_array(sp.diags_array(factors[0]) @ links[0][merging[-1]] @ sp.diags_array(factors[merging[-1]]))
