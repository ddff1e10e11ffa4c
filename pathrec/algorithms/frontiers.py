"""Following a path from some nodes in bounded memory. A frontier that grows too wide is taken in pieces."""

import functools
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._types import Array, Sparse
from pathrec.algorithms.hops import hop_matrix, leaving_share, passing
from pathrec.algorithms.sparse import distinct_rows, row_totals, sparse_bytes
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain
from pathrec.graph_schema.spelling import spell

# One path may follow this many edges, which takes a minute or two,
MAX_EDGES = 20_000_000_000
# and one node's frontier may hold this many counts.
MAX_FRONTIER = 25_000_000
_SPAN = 4_000_000  # entries made at a time


class PathLimitError(InputError):
    """Counting a path would pass a limit."""


def too_large(graph: Graph, chain: Chain, problem: str, what: str = "path") -> PathLimitError:
    name = spell(graph.schema, chain.stops, chain.steps, [""] * len(chain.steps), long=False)
    cure = "Use a shorter path, or one whose middle node type has few nodes."
    if len(chain.allowed) > 1:
        cure += (
            f" Its variables have {len(chain.allowed):,} combinations of levels: tie fewer steps, or use wider bins."
        )
    return PathLimitError(f"The {what} {name} would {problem}. {cure}")


def spans(costs: Array) -> Iterator[slice]:
    """Slices that cover `costs`, each cheap in sum unless one entry alone is not. Checks the deadline between them."""
    totals, start = np.r_[0, np.cumsum(costs)], 0
    while start < len(costs):
        checkpoint()
        stop = max(start + 1, int(np.searchsorted(totals, totals[start] + _SPAN, "right")) - 1)
        yield slice(start, stop)
        start = stop


class Frontier(NamedTuple):
    """A row of `walks` for each start node and each choice of the levels tied so far, in that order."""

    origin: Array  # the start node's place among those asked
    choice: Array  # at the path's end, a place in `chain.allowed`
    walks: Sparse


@dataclass
class Tally:
    """The edges followed, and how many may be."""

    most: float
    edges: int = 0


class _Move(NamedTuple):
    """One level of a tied step, or all of another."""

    choices: Array  # the choice that each choice becomes; -1 where this level may not follow
    hop: Sparse
    degrees: Array


class Follower:
    """The steps in `leaving` and `arriving` divide by the degree of the node that they leave or reach."""

    def __init__(self, graph: Graph, chain: Chain, leaving: Container[int] = (), arriving: Container[int] = ()) -> None:
        self._graph, self._chain = graph, chain
        self._steps: list[list[_Move]] = []
        share = functools.cache(lambda whole: sp.diags_array(leaving_share(graph, whole)))
        before = chain.together([])
        for at in range(len(chain.steps)):
            whole = chain.whole(at)
            after = chain.together([tied for tied in chain.tied if tied <= at])
            places, moves = {levels: place for place, levels in enumerate(after)}, []
            for level in chain.together([at] if at in chain.tied else []):
                checkpoint()
                hop = hop_matrix(graph, chain, at, level or None, at in leaving)
                hop = share(whole) @ hop if at in leaving else hop
                hop = (hop @ share(whole.reversed()) if at in arriving else hop).tocsr()
                choices = np.array([places.get(levels + level, -1) for levels in before])
                moves.append(_Move(choices, hop, np.diff(hop.indptr)))
            self._steps.append(moves)
            before = after
        self._degrees = [np.sum([move.degrees for move in moves], axis=0) for moves in self._steps]

    @property
    def bytes(self) -> int:
        return sum(sparse_bytes(move.hop) + move.degrees.nbytes for moves in self._steps for move in moves)

    def alike(self, rows: Array) -> tuple[Array, Array]:
        """The place of the first of each set of these nodes with the same first step, and each node's set."""
        if not self._steps:
            return np.arange(len(rows)), np.arange(len(rows))
        return distinct_rows(*(move.hop[rows] for move in self._steps[0]))

    def ends(self, rows: Array, tally: Tally | None = None) -> Iterator[Frontier]:
        """Where the walks from these nodes end, in order. No node's walks are split between two frontiers."""
        start = sp.diags_array(passing(self._graph, self._chain.stops[0])).tocsr()[rows]
        stack = [(0, Frontier(np.arange(len(rows)), np.zeros(len(rows), np.intp), start))]
        tally = tally or Tally(MAX_EDGES)
        while stack:
            at, frontier = stack.pop()
            if at == len(self._steps):
                yield frontier
            elif len(pieces := self._pieces(frontier, at)) > 1:
                stack += [(at, Frontier(*(part[piece] for part in frontier))) for piece in reversed(pieces)]
            elif (reached := self._step(frontier, at, tally)) is not None:
                stack.append((at + 1, reached))

    def _pieces(self, frontier: Frontier, at: int) -> list[slice]:
        firsts = np.flatnonzero(np.diff(frontier.origin, prepend=-1))
        edges = np.add.reduceat(row_totals(frontier.walks, self._degrees[at]), firsts)
        firsts = np.r_[firsts, len(frontier.origin)]
        return [slice(firsts[span.start], firsts[span.stop]) for span in spans(edges)]

    def _step(self, frontier: Frontier, at: int, tally: Tally) -> Frontier | None:
        parts: list[Frontier] = []
        held = 0
        for choices, hop, degrees in self._steps[at]:
            rows = np.flatnonzero(choices[frontier.choice] >= 0)
            walks = frontier.walks if len(rows) == len(frontier.origin) else frontier.walks[rows]
            edges = row_totals(walks, degrees)
            tally.edges += int(edges.sum())
            if tally.edges > tally.most:
                raise too_large(self._graph, self._chain, f"follow more edges than the limit of {tally.most:,.0f}")
            onward = np.flatnonzero(edges)
            for span in spans(edges[onward]):
                taken = rows[onward[span]]
                reached = walks[onward[span]] @ hop
                parts.append(Frontier(frontier.origin[taken], choices[frontier.choice[taken]], reached))
                held += reached.nnz
                if held > MAX_FRONTIER:
                    problem = f"hold more counts for one node than the limit of {MAX_FRONTIER:,}"
                    raise too_large(self._graph, self._chain, problem)
        if len(parts) < 2:
            return parts[0] if parts else None
        origin, choice = (np.concatenate([part[place] for part in parts]) for place in (0, 1))
        walks, order = sp.vstack([part.walks for part in parts], format="csr"), np.lexsort((choice, origin))
        parts.clear()
        return Frontier(origin[order], choice[order], walks[order])
