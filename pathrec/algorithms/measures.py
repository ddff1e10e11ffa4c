"""Count, PathSim, PCRW and HeteSim, each as a product of a path's two halves; and which paths take a measure."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.dwpc import MOST_OF_A_TYPE, has_dwpc
from pathrec.algorithms.events import stop_size
from pathrec.algorithms.hops import hop_matrix, leaving_share
from pathrec.algorithms.similarity import Similarity
from pathrec.errors import InputError, choices
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.listing import path_along
from pathrec.graph_schema.path import Chain, Levels, MetaPath
from pathrec.graph_schema.schema import Schema

MEASURES = ("pathsim", "count", "pcrw", "hetesim", "dwpc")

Count = Callable[[Chain, bool], Sparse]


def measures_for(chain: Chain) -> tuple[str, ...]:
    """PathSim needs a symmetric path with a node type in its middle, and HeteSim a middle at which two walkers meet."""
    middle, odd = divmod(len(chain.steps), 2)
    apart = any(stop.order and stop.order.direction for stop in chain.stops) or (odd and chain.sees_events(middle))
    unfit = {"pathsim": odd or not chain.symmetric, "hetesim": apart, "dwpc": not has_dwpc(chain)}
    return tuple(measure for measure in MEASURES if not unfit.get(measure))


def check_measure(path: MetaPath, measure: str, schema: Schema) -> None:
    if measure not in MEASURES:
        raise InputError(f"There is no measure {measure!r}. {choices(measure, MEASURES)}")
    chain = path.chain
    if measure in measures_for(chain):
        return
    *some, last = measures_for(chain)
    others = f"use the measure {', '.join(some)} or {last}"
    if measure == "hetesim":
        raise InputError(
            "HeteSim walks from both ends, so it takes no next or previous, and no condition on time in a middle "
            f"step. For {path}, {others}."
        )
    if measure == "dwpc":
        cause = (
            "asks for order or time, and degrees do not"
            if chain.timed
            else f"passes a node type more than {MOST_OF_A_TYPE} times, or returns to its types in too many ways"
        )
        raise InputError(f"The DWPC of {path} cannot be computed exactly: the path {cause}. Simplify it, or {others}.")
    if not chain.symmetric:
        raise InputError(
            f"PathSim needs a path that reads the same backwards, and {path} does not. Mirror it, or {others}."
        )
    middle = len(chain.steps) // 2
    types = [stop.type for stop in (*chain.stops[: middle + 1], *chain.stops[middle:])]
    longer = path_along(schema, types, [*chain.steps[: middle + 1], *chain.steps[middle:]])
    raise InputError(
        f"PathSim needs a node type in the middle of the path, and {path} has none. Try {longer}, or {others}."
    )


def halves(chain: Chain, measure: str) -> tuple[Chain, Chain]:
    """The chains that `build_similarity` counts."""
    length = len(chain.steps)
    cut = length // 2 if measure == "hetesim" else (length + 1) // 2
    return chain.part(0, cut), chain.part(cut, length) if measure == "pcrw" else chain.reversed().part(0, length // 2)


def middle_size(graph: Graph, chain: Chain, measure: str) -> int:
    """About how many entries it takes to join the halves: the middle's nodes or edges, for each choice of levels."""
    cut, odd = divmod(len(chain.steps), 2)
    if not chain.tied:
        return 0
    if measure != "hetesim" or not odd:
        return len(chain.allowed) * stop_size(graph, chain.stops[cut + odd])
    edges = graph.edge_count(chain.steps[cut].relation) // len(chain.together([cut] if cut in chain.tied else []))
    return len(chain.allowed) * max(edges, *(graph.size(stop.type) for stop in chain.stops[cut : cut + 2]))


def build_similarity(graph: Graph, count: Count, chain: Chain, measure: str) -> Similarity:
    length = len(chain.steps)
    if measure == "hetesim" and length % 2:
        return _meeting_on_an_edge(graph, count, chain)
    cut = (length + 1) // 2
    walk = measure in ("pcrw", "hetesim")
    left = _half(count, chain, cut, walk)
    if measure == "pcrw":
        right = _arrivals(count, chain, cut)
    else:
        right = left if chain.symmetric and length % 2 == 0 else _half(count, chain.reversed(), length - cut, walk)
    pairs = allowed_pairs(chain, chain.crossing(0, cut), chain.crossing(cut, length)[::-1])
    # Under i=j, or with no condition across the cut, the middle factor is the identity.
    identity = pairs.shape[0] == pairs.shape[1] == pairs.nnz == pairs.diagonal().sum()
    middle = None if identity else sp.kron(pairs, sp.eye_array(stop_size(graph, chain.stops[cut])), format="csr")
    if measure == "hetesim":
        norms = [np.sqrt(half.power(2).sum(axis=1)) for half in (left, right)]
        return Similarity(measure, left, middle, right, *norms)
    return Similarity(measure, left, middle, right)


def _half(count: Count, chain: Chain, cut: int, walk: bool) -> Sparse:
    """The first `cut` steps, with a block of columns for each choice of the levels that matter beyond them."""
    part = chain.part(0, cut)
    matrix = count(part, walk)
    keyed = chain.crossing(0, cut)
    if keyed == part.tied:
        return matrix
    nodes = matrix.shape[1] // len(part.allowed)
    return matrix @ sp.kron(allowed_pairs(part, part.tied, keyed), sp.eye_array(nodes), format="csr")


def _arrivals(count: Count, chain: Chain, cut: int) -> Sparse:
    """Like `_half` of the reversed path, but holding the chance that a walk from the cut arrives at each end."""
    part = chain.part(cut, len(chain.steps))
    keyed = [at - cut for at in chain.crossing(cut, len(chain.steps))][::-1]
    matrix = count(part, True).tocoo()
    ends = matrix.shape[1] // len(part.allowed)
    key = allowed_pairs(part, part.tied, keyed)
    columns = key.indices[matrix.col // ends].astype(np.int64) * matrix.shape[0] + matrix.row
    return sp.csr_array((matrix.data, (matrix.col % ends, columns)), shape=(ends, key.shape[1] * matrix.shape[0]))


def allowed_pairs(chain: Chain, some: Sequence[int], others: Sequence[int]) -> Sparse:
    """A 1 wherever a choice of levels for some steps may go with a choice for others."""
    numbers = [{levels: n for n, levels in enumerate(chain.together(steps))} for steps in (some, others)]
    both = chain.together([*some, *others])
    places = (
        [numbers[0][levels[: len(some)]] for levels in both],
        [numbers[1][levels[len(some) :]] for levels in both],
    )
    return sp.csr_array((np.ones(len(both)), places), shape=(len(numbers[0]), len(numbers[1])))


def _meeting_on_an_edge(graph: Graph, count: Count, chain: Chain) -> Similarity:
    """HeteSim on an odd path. The vectors over the middle edges are never formed: only their products are."""
    cut = len(chain.steps) // 2
    own = [cut] if cut in chain.tied else []
    hops = {levels: hop_matrix(graph, chain, cut, levels or None) for levels in chain.together(own)}
    left, left_share, left_norm = _towards_edges(graph, count, chain, hops)
    right, right_share, right_norm = _towards_edges(graph, count, chain.reversed(), {k: m.T for k, m in hops.items()})
    before, after = chain.crossing(0, cut), chain.crossing(cut + 1, len(chain.steps))[::-1]
    numbers = [{levels: n for n, levels in enumerate(chain.together(steps))} for steps in (before, after)]
    pairs = {levels: sp.dok_array((len(numbers[0]), len(numbers[1]))) for levels in hops}
    for levels in chain.together([*before, *own, *after]):
        start, stop = len(before), len(before) + len(own)
        pairs[levels[start:stop]][numbers[0][levels[:start]], numbers[1][levels[stop:]]] = 1
    middle = sum(
        sp.kron(sp.csr_array(pairs[levels]), sp.diags_array(left_share) @ hop @ sp.diags_array(right_share), "csr")
        for levels, hop in hops.items()
    )
    return Similarity("hetesim", left, middle, right, left_norm, right_norm)


def _towards_edges(graph: Graph, count: Count, chain: Chain, hops: dict[Levels, Sparse]) -> tuple[Sparse, Array, Array]:
    """A half up to the middle edge, the share that each edge then gets, and the norm over those edges."""
    cut = len(chain.steps) // 2
    half, share = _half(count, chain, cut, True), leaving_share(graph, chain.whole(cut))
    pairs = allowed_pairs(chain, chain.crossing(0, cut), [cut] if cut in chain.tied else [])
    edges = pairs @ np.array([hop.sum(axis=1) for hop in hops.values()])
    return half, share, np.sqrt(half.power(2) @ (edges * share**2).ravel())
