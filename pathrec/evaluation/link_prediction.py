"""The protocol of link prediction: filtered ranks in both directions, and the relations that give a target away."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.evaluation import metrics
from pathrec.evaluation.evaluator import Evaluator, padded
from pathrec.evaluation.top_k import ScoreFunction, not_finite, spread
from pathrec.graph_schema.graph import Graph

HITS_K = (1, 3, 10)
DIRECTIONS = "forward", "reverse"
# Most models give an item's users only by scoring everyone, so as many items as fit are asked for at once.
_COLUMN_BYTES = 2**28
_Ranking = tuple[ScoreFunction, Sparse, Array]  # the scores, the pairs to filter out, and a mask of the candidates


def filtered_ranks(evaluator: Evaluator, forward: ScoreFunction, reverse: ScoreFunction, runner: BlockMap) -> Array:
    """A row for each direction, with the rank of each of `evaluator.relevant`. An unknown node has an infinite one.

    `reverse` gives every user's score for some items. Other true pairs are no rivals, and ties share their mean rank.
    """
    rows, (users, items) = evaluator.relevant, evaluator.trained.shape
    shape = evaluator.left_out.shape
    true = evaluator.left_out + sp.csr_array((np.ones(len(rows), bool), (rows.source, rows.target)), shape=shape)
    if evaluator.known is not None and not evaluator.include_seen:
        true = true + padded(evaluator.known, shape)
    true, ranks = true[:, :items].tocsr(), np.full((2, len(rows)), np.inf)
    known_item = rows.target < items
    both_known = known_item & (rows.source < users)
    sides = [
        (known_item, rows.source, rows.target, (forward, true, evaluator.candidates), 256),
        (both_known, rows.target, rows.source, (reverse, true[:users].T.tocsr(), np.ones(users, bool)), None),
    ]
    with track("Ranking in both directions", int(known_item.sum() + both_known.sum())) as advance:
        for found, (usable, asked, answers, ranking, most) in zip(ranks, sides, strict=True):
            order = np.flatnonzero(usable)[np.argsort(asked[usable], kind="stable")]
            if not len(order):
                continue
            width = 8 * len(ranking[2])
            step = row_blocks(most, width)[0].stop if most else max(1, _COLUMN_BYTES // width)
            parts = np.split(order, np.flatnonzero(np.diff(asked[order], prepend=-1))[step::step])
            blocks = [(asked[part], answers[part]) for part in parts]
            for part, result in zip(parts, spread(runner, _block_ranks, ranking, blocks), strict=True):
                found[part] = result
                advance(len(part))
    return ranks


def _block_ranks(ranking: _Ranking, pairs: tuple[Array, Array]) -> Array:
    (scores, true, candidates), (asked, answers) = ranking, pairs
    distinct, starts = np.unique(asked, return_index=True)
    ranks = []
    for node, row, own in zip(distinct, scores(distinct), np.split(answers, starts[1:]), strict=True):
        if not (row < np.inf).all():
            raise not_finite()
        rivals = candidates.copy()
        rivals[true.indices[true.indptr[node] : true.indptr[node + 1]]] = False
        rivals = np.sort(row[rivals & (row >= row[own].min())])
        below, not_above = (np.searchsorted(rivals, row[own], side) for side in ("left", "right"))
        ranks.append(1 + len(rivals) - (below + not_above) / 2)
    return np.concatenate(ranks)


def degree_ranks(evaluator: Evaluator, runner: BlockMap) -> Array:
    """Of the baseline that ranks candidates by their training edges of the target, whoever asks."""
    users, items = (evaluator.trained.sum(axis=axis).astype(np.float32) for axis in (1, 0))
    return filtered_ranks(evaluator, partial(_for_each, items), partial(_for_each, users), runner)


def _for_each(scores: Array, asked: Array) -> Array:
    return np.broadcast_to(scores, (len(asked), len(scores)))


def rank_metrics(ranks: Array, ks: Sequence[int] = ()) -> dict[str, float]:
    sides = {"": ranks, **{f"_{name}": side for name, side in zip(DIRECTIONS, ranks, strict=True)}}
    found = {f"mrr{side}": float(np.mean(1 / values)) for side, values in sides.items()}
    for k in sorted({*HITS_K, *ks}):
        found |= {f"hits{side}@{k}": float(np.mean(values <= k)) for side, values in sides.items()}
    return found


def with_ranks(lists: metrics.Evaluation, evaluator: Evaluator, ranks: Array, ks: Sequence[int]) -> metrics.Evaluation:
    """The results of the lists, after those of the ranks."""
    rows, activity, users = evaluator.relevant, evaluator.activity, evaluator.users
    each = {f"mrr_{name}": 1 / side for name, side in zip(DIRECTIONS, ranks, strict=True)}
    each = {"mrr": (1 / ranks).mean(axis=0), **each}
    counts = {"user": activity.users[rows.source], "item": activity.items[rows.target]}
    by_band = {
        (by, band["interactions"]): {name: float(values[inside].mean()) for name, values in each.items()}
        for by in counts
        for band, inside in metrics.bands(by, counts[by])
    }
    intervals = {name: np.minimum(metrics.interval(values, rows.source), 1).tolist() for name, values in each.items()}
    # A paired test takes a value for each user. These have the same mean as the rows.
    shares = {name: np.bincount(rows.source, values)[users] * len(users) / len(rows) for name, values in each.items()}
    return replace(
        lists,
        metrics=rank_metrics(ranks, ks) | lists.metrics,
        intervals=intervals | lists.intervals,
        slices=[band | by_band[band["by"], band["interactions"]] for band in lists.slices],
        details=lists.details | shares,
    )


# Of the target's pairs, and of the other relation's.
_NEARLY_ALL, _MUCH = 0.8, 0.5
_FEWEST_PAIRS = 5


def near_copies(graph: Graph) -> list[str]:
    """A sentence for each relation that is nearly the target's copy or inverse, and so gives its test pairs away."""
    main, found = graph.schema.main, []
    target = graph.adjacency(main.name)
    for name, relation in graph.schema.relations.items() if target.nnz >= _FEWEST_PAIRS else ():
        ends = relation.source, relation.target
        copy = name != main.name and ends == (main.source, main.target)
        inverse = ends == (main.target, main.source) and not (main.symmetric or relation.symmetric)
        for kind in ["copy"] * copy + ["inverse"] * inverse:
            other = graph.adjacency(name)
            shared = target.multiply(other.T if kind == "inverse" else other).sum()
            if shared < _NEARLY_ALL * target.nnz or shared < _MUCH * other.nnz:
                continue
            share = f"{shared / target.nnz:.0%} of the pairs of {main.name}"
            if name == main.name:
                what = f"{name} is nearly its own inverse: {share} are also there the other way round"
                cure = "If it has no direction, mark it as symmetric in the manifest."
            else:
                way = " the other way round" * (kind == "inverse")
                what = f"{name} is nearly the {kind} of {main.name}: it joins {share}{way}"
                cure = f"If it would not be known in use, load the data without {name}."
            found.append(f"{what}. That makes held-out pairs easy to find. {cure}")
    return found
