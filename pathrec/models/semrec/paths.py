"""The paths that SemRec uses: those given, once checked, or a choice from the schema."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from pathrec.algorithms.hops import hop_matrix
from pathrec.graph_schema.listing import list_paths, path_along
from pathrec.graph_schema.path import MetaPath, Step
from pathrec.models.paths import checked_paths
from pathrec.models.training import Training

log = logging.getLogger(__name__)

_MAX_DEFAULT_PATHS = 8
# A default path whose half has more instances than this takes minutes to count.
_MAX_INSTANCES = 30_000_000


def given_paths(data: Training, texts: list[str]) -> list[MetaPath]:
    user = data.user_type
    return checked_paths(data, texts, "SemRec", user, user, symmetric=True, if_repeated="Remove one.")


def default_paths(data: Training) -> list[MetaPath]:
    """Users who rated the same items or like items alike, and users who share any other neighbour."""
    schema = data.graph.schema
    main = schema.main
    found: list[tuple[list[str], tuple[Step, ...]]] = []
    for path in list_paths(schema, data.user_type, data.user_type, 2):
        if len(path.chain.steps) == 2 and path.chain.symmetric:
            found.append(([stop.type for stop in path.chain.stops], path.chain.steps))
    types, (rated, back) = next((types, steps) for types, steps in found if steps[0].relation == main.name)
    for path in list_paths(schema, data.item_type, None, 1):
        if path.chain.target != data.user_type:
            step = path.chain.steps[0]
            found.append(([*types[:2], path.chain.target, *types[1:]], (rated, step, step.reversed(), back)))
    found.sort(key=lambda one: one[1][0].relation != main.name)
    kept: list[MetaPath] = []
    for types, steps in found:
        if not all(data.graph.edge_count(step.relation) for step in steps):
            continue
        path = path_along(schema, types, steps, steps[0].relation == main.name and len(main.levels) > 1)
        if len(kept) == _MAX_DEFAULT_PATHS or _half_instances(data, path) > _MAX_INSTANCES:
            log.warning("SemRec leaves out %s to save time. Name your own paths to use it.", path)
        else:
            kept.append(path)
    return kept


@contextmanager
def prefetch_counts(data: Training, paths: list[MetaPath]) -> Iterator[Iterator[MetaPath]]:
    """Each path once its counts are cached. The database counts the later ones while the earlier ones are in use."""

    def count(path: MetaPath) -> MetaPath:
        data.counts.similarity(path)
        return path

    pool = ThreadPoolExecutor(1)
    try:
        yield pool.map(count, paths)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a count


def _half_instances(data: Training, path: MetaPath) -> float:
    if len(path.chain.steps) == 2:
        return 0
    degrees = np.bincount(data.ratings.target, minlength=data.shape[1])
    return float(degrees @ hop_matrix(data.graph, path.chain, 1).sum(axis=1))
