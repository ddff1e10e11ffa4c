"""Which meta paths to walk, how far to trust each, and the other settings that follow the data."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.algorithms.blocks import row_blocks
from pathrec.errors import InputError
from pathrec.graph_schema.listing import path_along
from pathrec.graph_schema.path import MetaPath, Step
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import steps_from
from pathrec.models.hoprec.routes import order_routes, path_route
from pathrec.models.hoprec.settings import HopRecSettings
from pathrec.models.training import Training, Validation

log = logging.getLogger(__name__)

_MOST_CHOSEN = 4
_LEAST_CHOSEN = 0.2  # a path from the schema with less confidence is not worth its time
_LEAST_NAMED = 0.05
_UNMEASURED = 0.25  # without validation rows
_SAMPLED_ROWS = 600
_LONE_ITEM_DECAY = 0.06  # if each item had one user. It falls with the square root of their mean number


def richness(confidences: Iterable[float]) -> float:
    """How many times as much there is to learn with these paths: it takes more walks, and less decay."""
    return 1 + 2 * sum(confidences)


def completed(data: Training, settings: HopRecSettings, paths: dict[MetaPath, float]) -> HopRecSettings:
    filled: dict[str, Any] = {"paths": [path.long for path in paths], "path_confidences": list(paths.values())}
    if settings.item_decay is None:
        users_each = data.interactions.nnz / np.count_nonzero(data.interactions.sum(axis=0))
        filled["item_decay"] = round(_LONE_ITEM_DECAY / float(np.sqrt(users_each)) / richness(paths.values()), 4)
    # A path that validation trusts more than the second order, whose confidence is 1/2, takes its place.
    free = settings.path_confidences is None and "orders" not in settings.model_fields_set
    if free and max(paths.values(), default=0) > 1 / 2:
        filled["orders"] = 1
    return settings.model_copy(update=filled)


def choose_paths(data: Training, settings: HopRecSettings) -> dict[MetaPath, float]:
    """The paths to walk, with their confidences."""
    named = settings.paths is not None
    paths = _parsed(data, settings.paths or []) if named else schema_paths(data.graph.schema)
    if settings.path_confidences is not None:
        confidences = settings.path_confidences
    elif data.validation is None or not paths:
        confidences = [_UNMEASURED] * len(paths)
    else:
        confidences = [max(c, _LEAST_NAMED) for c in _measured(data.validation, paths, settings.path_exponent)]
    chosen = dict(zip(paths, confidences, strict=True))
    if not named:
        best = sorted(paths, key=lambda path: -chosen[path])[:_MOST_CHOSEN]
        chosen = {path: chosen[path] for path in best if chosen[path] >= _LEAST_CHOSEN}
    if chosen:
        log.info("Walking along %s.", ", ".join(f"{path} (confidence {c:g})" for path, c in chosen.items()))
    if left := [path.short for path in paths if path not in chosen]:
        log.info("Left out, as they add least: %s. To walk one anyway, name it with --path.", ", ".join(left))
    return chosen


def _parsed(data: Training, texts: list[str]) -> list[MetaPath]:
    paths: list[MetaPath] = []
    for text in texts:
        path = data.counts.path(text)
        if (path.chain.source, path.chain.target) != (data.user_type, data.item_type):
            offered = [p.short for p in schema_paths(data.graph.schema)[:3]]
            raise InputError(
                f"hoprec walks from {data.user_type} to {data.item_type}, but the path {text} goes from "
                f"{path.chain.source} to {path.chain.target}." + (f" Try {' or '.join(offered)}." if offered else "")
            )
        if path in paths:
            raise InputError(f"The path {text} is given twice. To make it count more, raise its path_confidences.")
        paths.append(path)
    return paths


def schema_paths(schema: Schema) -> list[MetaPath]:
    """The shortest paths from users to items through one interaction and one other relation, like UMGM and UUM."""
    user, item, liked = (
        schema.main.source,
        schema.main.target,
        Step(schema.main.name, 0 if schema.main.symmetric else 1),
    )
    paths = []
    for end in item, user:
        for step, other in steps_from(schema, end):
            if step.relation in schema.interactions:
                continue
            types, steps = ([end, end], [step]) if other == end else ([end, other, end], [step, step.reversed()])
            before = end == item
            paths.append(
                path_along(schema, [user, *types], [liked, *steps])
                if before
                else path_along(schema, [*types, item], [*steps, liked])
            )
    return list(dict.fromkeys(paths))


def _measured(validation: Validation, paths: list[MetaPath], exponent: float) -> list[float]:
    """A path's confidence is high if its walks find validation rows as well as walks over interactions do.

    Only the share of that which popularity could not have found counts, since the model learns popularity anyway.
    """
    data, rows = validation.training, validation.rows
    known = np.flatnonzero((rows.source < data.shape[0]) & (rows.target < data.shape[1]))
    rows = rows.take(np.random.default_rng(data.options.seed).permutation(known)[:_SAMPLED_ROWS])
    widest = max(data.graph.size(name) for name in data.graph.schema.node_types)

    def quality(scores: Callable[[Array], Array]) -> float:
        total = 1e-9
        for block in row_blocks(len(rows), 16 * widest):
            users = rows.source[block]
            scored = scores(users)
            found = scored[np.arange(len(users)), rows.target[block]]
            scored[data.interactions[users].nonzero()] = -1
            total += np.sum((found > 0) / (10 + (scored >= found[:, None]).sum(axis=1)))
        return float(total)

    popularity = data.interactions.sum(axis=0)
    popular = quality(lambda users: np.tile(popularity, (len(users), 1)))
    usual = quality(order_routes(data.interactions, 2, 0)[1].reach)
    confidences = []
    with track("Trying paths", len(paths)) as advance:
        for path in paths:
            reached = quality(path_route(data, path, 1, exponent).reach)
            confidences.append(round(max(reached - popular, 0) / max(reached, usual), 2))
            advance(1)
    return confidences
