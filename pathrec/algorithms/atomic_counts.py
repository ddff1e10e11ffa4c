"""Taking the count between two nodes apart: by atomic path, and by the node in the middle."""

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.algorithms.frontier import spans
from pathrec.algorithms.path_counts import PathCounts
from pathrec.graph_schema.path import Chain, Levels


def counts_between(counts: PathCounts, chain: Chain, source: int, target: int) -> tuple[Array, Array]:
    """The instances of each of `chain.atomic()`, and those through each node of the stop `len(steps) // 2`."""
    apart, cut = chain.all_tied(), len(chain.steps) // 2
    middle = counts.graph.size(chain.stops[cut].type)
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


def as_counts(values: Array) -> Array:
    """Counts as integers. Past 2**53 a float has lost their last digits, and stays a float to show it."""
    return values.astype(np.int64) if values.max(initial=0) < 2**53 else values
