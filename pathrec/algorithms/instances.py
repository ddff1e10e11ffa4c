"""The instances of a path between two nodes: counted by atomic path and by middle node, and a few to draw."""

import numpy as np
import pandas as pd

from pathrec._deadline import checkpoint
from pathrec._types import Array, Sparse
from pathrec.algorithms.events import stop_nodes, stop_size
from pathrec.algorithms.frontiers import spans
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.graph_schema.edges import pair_keys
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain, Levels, Step


def counts_between(counts: PathCounts, chain: Chain, source: int, target: int) -> tuple[Array, Array]:
    """The instances of each of `chain.atomic()`, and those through each row of the stop `len(steps) // 2`."""
    apart, cut = chain.all_tied(), len(chain.steps) // 2
    middle = stop_size(counts.graph, chain.stops[cut])
    # A half with no more levels than the whole path's halves is the same chain, so kept counts answer.
    left, left_block = _from_node(counts, apart.part(0, cut), source, middle)
    right, right_block = _from_node(counts, apart.reversed().part(0, len(chain.steps) - cut), target, middle)
    split = sum(at < cut for at in apart.tied)
    lefts = np.array([left_block[levels[:split]] for levels in apart.allowed])
    rights = np.array([right_block[levels[split:][::-1]] for levels in apart.allowed])
    by_path, by_middle = np.zeros(len(lefts)), np.zeros(middle)
    for span in spans(np.diff(left.indptr)[lefts] + np.diff(right.indptr)[rights]):
        meeting = left[lefts[span]].multiply(right[rights[span]])
        by_path[span] = meeting.sum(axis=1)
        by_middle += meeting.sum(axis=0)
    return by_path, by_middle


def _from_node(counts: PathCounts, half: Chain, row: int, middle: int) -> tuple[Sparse, dict[Levels, int]]:
    by_levels = counts.count_from(half, np.array([row])).reshape((len(half.allowed), middle)).tocsr()
    return by_levels, {levels: number for number, levels in enumerate(half.allowed)}


def as_counts(values: Array, fades: bool = False) -> Array:
    """Counts as integers, unless their path fades. Past 2**53 a float has lost their last digits, and shows it."""
    return values.astype(np.int64) if not fades and values.max(initial=0) < 2**53 else values


_MOST_EACH = 2000  # half walks to one middle node
_MOST_WALKS = 20_000_000


def instances(counts: PathCounts, chain: Chain, source: int, target: int, middles: Array, max_nodes: int) -> Array:
    """A row for each walk and a column for each stop, with at most `max_nodes` nodes in all (but one walk at least).

    `middles` are the nodes to pass at stop `len(steps) // 2`, best first; the better ones get more walks.
    """
    length = len(chain.steps)
    cut = length // 2
    if not len(middles):
        return np.empty((0, length + 1), np.intp)
    each = max(3, min(max_nodes, _MOST_EACH) // len(middles))
    left = _half_walks(counts, chain.part(0, cut), source, middles, each)
    right = _half_walks(counts, chain.reversed().part(0, length - cut), target, middles, each)
    right = right.rename(
        columns={f"node{at}": f"node{length - at}" for at in range(length + 1)}
        | {f"level{at}": f"level{length - 1 - at}" for at in range(length)}
    )
    if chain.tied:
        allowed = pd.DataFrame(list(chain.allowed), columns=[f"level{at}" for at in chain.tied])
        left = _joined(left, allowed)
    walks = _joined(left, right)
    # Each side of a middle node grows in turn, so that both show their variety before the cap is met.
    turns = [walks.groupby(f"node{cut}")[f"turn_{side}"].rank(method="dense").to_numpy() for side in "xy"]
    order = np.maximum(*turns) + pd.Index(middles).get_indexer(pd.Index(walks[f"node{cut}"]))
    rows = walks[[f"node{at}" for at in range(length + 1)]].to_numpy(np.intp)[np.argsort(order, kind="stable")]
    return _within(rows, max_nodes)


def _half_walks(counts: PathCounts, half: Chain, start: int, ends: Array, each: int) -> pd.DataFrame:
    """Walks from a node to some ends: up to `each` of them for every end and choice of the tied levels."""
    useful = [np.isin(np.arange(stop_size(counts.graph, half.stops[-1])), ends)]
    for at in reversed(range(len(half.steps))):
        useful.insert(0, counts.count(half.hop(at)) @ useful[0] > 0)
    walks = pd.DataFrame({"node0": [start]})
    for at, step in enumerate(half.steps):
        here, there = f"node{at}", f"node{at + 1}"
        rows = np.unique(walks[here])
        found, stop = [], half.stops[at + 1]
        ranks = counts.graph.nodes(stop.type).id_rank[stop_nodes(counts.graph, stop)]
        for level in (step.levels or ()) if at in half.tied else [None]:
            edges = counts.count(half.hop(at, level))[rows].tocoo()
            kept = np.flatnonzero(useful[at + 1][edges.col])
            kept = kept[np.argsort(ranks[edges.col[kept]], kind="stable")]
            columns = {here: rows[edges.row[kept]], there: edges.col[kept]}
            found.append(pd.DataFrame(columns if level is None else {**columns, f"level{at}": level}))
        walks = _joined(walks, pd.concat(found))
        walks = walks.groupby([there, *(f"level{tied}" for tied in half.tied if tied <= at)]).head(each)
    return walks.assign(turn=np.arange(len(walks)))


def _joined(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """The merge on the nodes and levels that both have, unless it would be huge."""
    checkpoint()
    shared = [column for column in left if column in right and column != "turn"]
    rows = left.value_counts(shared).mul(right.value_counts(shared)).sum() if shared else len(left) * len(right)
    if rows > _MOST_WALKS:
        raise InputError(
            f"Drawing this path would choose among {rows:,.0f} walks; the limit is {_MOST_WALKS:,}. "
            "Ask for fewer nodes, or use a shorter path with fewer variables."
        )
    return left.merge(right, on=shared) if shared else left.merge(right, how="cross")


def _within(walks: Array, max_nodes: int) -> Array:
    drawn: set[tuple[int, int]] = set()
    kept: list[int] = []
    for number, walk in enumerate(map(np.ndarray.tolist, walks)):
        checkpoint()
        new = set(enumerate(walk)) - drawn
        if not kept or not new or len(drawn) + len(new) <= max_nodes:
            drawn |= new
            kept.append(number)
    return walks[kept]


def walk_weights(counts: PathCounts, chain: Chain, walks: Array) -> Array:
    """The instances that each walk stands for: 1, unless its steps take several events or fade."""
    weights = np.ones(len(walks))
    for at in filter(chain.sees_events, range(len(chain.steps) if len(walks) else 0)):
        weights *= counts.count(chain.hop(at))[walks[:, at], walks[:, at + 1]]
    return weights


def edge_values(graph: Graph, step: Step, leaving: Array, reached: Array) -> Array:
    """The weights of the edges that a step takes between these nodes; NaN if the relation has none."""
    edges = graph.edges(step.relation)
    if edges.weight is None:
        return np.full(len(leaving), np.nan)
    ends = (reached, leaving) if step.direction < 0 else (leaving, reached)
    if step.direction == 0:
        ends = graph.nodes(graph.schema.relations[step.relation].source).oriented(*ends)
    return edges.weight[np.searchsorted(edges.keys, pair_keys(ends[0], ends[1]))]
