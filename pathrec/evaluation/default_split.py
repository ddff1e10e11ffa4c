"""Choosing the split when none is named: by time where possible, since a random one leaks the future."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.holdout import SplitSpec
from pathrec.evaluation.splits import Split, part_numbers, split_graph
from pathrec.graph_schema.graph import Graph

TEST_SHARE = 0.2
_PUBLISHED = "split"  # the column in which loading marks a published split
# A cut measures little but the fallback for cold start, unless half of its users have a history, or this many.
_ENOUGH_RETURNING = 100
_FEWEST_RETURNING = 10


def default_split(
    graph: Graph, seed: int = 0, min_rating: float | None = None, core: int | None = None, include_seen: bool = False
) -> Split:
    def made(spec: SplitSpec, reason: str) -> Split:
        return replace(split_graph(graph, spec, seed, min_rating, core, include_seen=include_seen), reason=reason)

    main, at_random = graph.schema.main, SplitSpec("random", TEST_SHARE)
    if graph.link_prediction and _PUBLISHED in main.columns:
        parts = set(part_numbers(graph.edges(main.name).columns[_PUBLISHED]).tolist())
        if parts - {1} == {0, 2}:
            return made(SplitSpec("column", _PUBLISHED), f"{main.name} came with a split")
    times = graph.edges(main.name).unmerged().time
    if times is None:
        return made(at_random, f"{main.name} has no times")
    times = times[~np.isnan(times)]
    if not len(times) or times.min() == times.max():
        return made(at_random, f"the times of {main.name} put no row before another")

    if main.positions:
        with suppress(InputError):  # nobody has two moments
            return made(_each_users_latest(graph, include_seen), f"{main.name} has positions and no times")
        return made(at_random, f"no user has events at two positions of {main.name}")

    by_time = None
    with suppress(InputError):  # the filters leave nothing on one side of the cut
        by_time = made(SplitSpec("time", _cut(times)), f"{main.name} has times, and training must not see the future")
    # An edge without a direction is no one user's latest.
    if by_time and (main.symmetric or all(_returning(by_time))):
        return by_time
    with suppress(InputError):  # nobody has two moments
        return made(_each_users_latest(graph, include_seen), "too few users return after a cut in time")
    return by_time or made(at_random, "neither a cut in time nor each user's latest leaves rows to test")


def _cut(times: Array) -> float:
    """The moment from which the share of rows is nearest to the one wanted. Equal times stay on one side."""
    moments, counts = np.unique(times, return_counts=True)
    later = 1 - np.cumsum(counts)[:-1] / len(times)
    return float(moments[1:][np.abs(later - TEST_SHARE).argmin()])


def _returning(split: Split) -> Iterator[bool]:
    """Whether enough users have a history: in the test rows, and in the validation rows."""

    def enough(evaluator: Evaluator) -> bool:
        returning = np.count_nonzero(evaluator.activity.users[evaluator.users])
        return bool(returning >= min(_ENOUGH_RETURNING, max(_FEWEST_RETURNING, len(evaluator.users) / 2)))

    yield enough(split.test_evaluator())
    yield enough(split.validation_evaluator())


def _each_users_latest(graph: Graph, by_event: bool) -> SplitSpec:
    """`last` breaks ties of time at random, which would train on the rest of a tested basket."""
    edges = graph.edges(graph.schema.main.name)
    edges = edges.unmerged() if by_event else edges
    assert edges.time is not None
    order = np.lexsort((edges.time, edges.source))
    tied = (np.diff(edges.source[order]) == 0) & (np.diff(edges.time[order]) == 0)
    return SplitSpec("last-basket" if tied.any() else "last", 1)
