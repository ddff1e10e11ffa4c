"""The meta paths that a schema offers."""

import itertools
from collections.abc import Iterator, Sequence

from pathrec._deadline import checkpoint
from pathrec.errors import InputError
from pathrec.graph_schema.parse import MAX_STEPS, parse_path
from pathrec.graph_schema.path import MetaPath, Step, Stop
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import spell, steps_from

MAX_LISTED = 20_000


def list_paths(schema: Schema, source: str | None, target: str | None, max_length: int) -> list[MetaPath]:
    """Paths without conditions, of up to `max_length` steps, shortest first. None stands for any node type."""
    if not 1 <= max_length <= MAX_STEPS:
        raise InputError(f"The length of a path must be from 1 to {MAX_STEPS} steps, not {max_length}.")
    starts = list(schema.node_types) if source is None else [schema.node_type(source).name]
    end = None if target is None else schema.node_type(target).name
    walks = list(itertools.islice(_walks(schema, starts, max_length), MAX_LISTED + 1))
    if len(walks) > MAX_LISTED:
        raise InputError(f"There are more than {MAX_LISTED:,} paths of up to {max_length} steps. Ask for shorter ones.")
    return [path_along(schema, types, steps) for types, steps in walks if end in (None, types[-1])]


def with_equal_ends(schema: Schema, paths: Sequence[MetaPath]) -> list[MetaPath]:
    """The paths, each followed by its `|i=j` form if it is symmetric and begins on a relation with levels."""
    found = []
    for path in paths:
        found.append(path)
        chain = path.chain
        if len(chain.steps) > 1 and chain.symmetric and len(schema.relations[chain.steps[0].relation].levels) > 1:
            found.append(path_along(schema, [stop.type for stop in chain.stops], chain.steps, equal_ends=True))
    return found


def _walks(schema: Schema, starts: list[str], max_length: int) -> Iterator[tuple[list[str], list[Step]]]:
    frontier: list[tuple[list[str], list[Step]]] = [([start], []) for start in starts]
    for _ in range(max_length):
        previous, frontier = frontier, []
        for types, steps in previous:
            for step, reached in steps_from(schema, types[-1]):
                frontier.append(([*types, reached], [*steps, step]))
                yield frontier[-1]


def path_along(schema: Schema, types: Sequence[str], steps: Sequence[Step], equal_ends: bool = False) -> MetaPath:
    """The path through these types and steps; with `equal_ends`, its first and last edges have the same level."""
    checkpoint()
    selectors = ["i", *[""] * (len(steps) - 2), "j"] if equal_ends else [""] * len(steps)
    text = spell(schema, [Stop(name) for name in types], steps, selectors, long=True)
    return parse_path(text + ("|i=j" if equal_ends else ""), schema)
