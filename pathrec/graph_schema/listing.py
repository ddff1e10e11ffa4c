"""The meta paths that a schema offers, and the ways to go on with a partly typed one."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pathrec._deadline import checkpoint
from pathrec.errors import InputError
from pathrec.graph_schema.parse import MAX_STEPS, parse_path
from pathrec.graph_schema.path import MetaPath, Step, Stop
from pathrec.graph_schema.scanner import spelled_name
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import spell, spelled_step, steps_from

MAX_LISTED = 20_000
# By the directions of a path's steps.
_ORDERED: dict[tuple[int, ...], list[list[str]]] = {
    (1,): [["last 3"], ["last 30d"]],
    (-1, 1): [["", "next"], ["", "together"]],
    (1, -1, 1): [["last 1", "", "next"]],
}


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


def with_order(schema: Schema, paths: Sequence[MetaPath]) -> list[MetaPath]:
    """The paths, followed by the usual forms with order and time of those that keep to one timed interaction."""
    found = []
    for path in paths:
        chain = path.chain
        relation = schema.relations[chain.steps[0].relation]
        along = all(step == Step(relation.name, step.direction) for step in chain.steps)
        if along and relation.name in schema.interactions:
            for selectors in _ORDERED.get(tuple(step.direction for step in chain.steps), ()):
                with suppress(InputError):  # it has no times, or positions alone
                    found.append(parse_path(spell(schema, chain.stops, chain.steps, selectors, long=True), schema))
    return [*paths, *found]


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


# The step being typed begins within this many characters of the end.
_LONGEST_STEP = 120


class Continuation(NamedTuple):
    text: str  # the whole path, which begins with what was typed
    type: str
    step: Step | None  # None for a path's first node type


def continuations(schema: Schema, typed: str) -> list[Continuation]:
    """Valid paths that finish the step being typed, or add one; each step is spelled once, as briefly as it can be."""
    found: dict[object, Continuation] = {}
    for kind in schema.node_types.values():
        for name in map(spelled_name, (kind.letter, kind.name)):
            if name.startswith(typed) and name != typed:
                found.setdefault(kind.name, Continuation(name, kind.name, None))
    # Someone who writes names in full is offered names.
    in_full = any(typed.startswith(spelled_name(t.name)) and t.name != t.letter for t in schema.node_types.values())
    ways = [way for name in schema.node_types for way in steps_from(schema, name)]
    for cut in range(len(typed), max(len(typed) - _LONGEST_STEP, 0), -1):
        done, begun = typed[:cut], typed[cut:]
        for step, target in ways:
            for ending in _spellings(schema, step, target, begun, in_full):
                if ending.startswith(begun) and ending != begun:
                    with suppress(InputError):
                        chain = parse_path(done + ending, schema).chain
                        last = chain.steps[-1]
                        if (last.relation, last.direction, chain.target) == (step.relation, step.direction, target):
                            found.setdefault((len(chain.steps), step), Continuation(done + ending, target, step))
    return list(found.values())


def _spellings(schema: Schema, step: Step, target: str, begun: str, in_full: bool) -> list[str]:
    letter, name = spelled_name(schema.node_types[target].letter), spelled_name(target)
    names = [name, letter] if in_full else [letter] if begun.endswith(letter) else [letter, name]
    selector = "".join(re.findall(r"\([^()]*\)", begun)[:1])
    joints = [selector or "-", selector] if in_full else [selector, selector or "-"]
    return [joint + name for joint in [*joints, spelled_step(step, selector)] for name in names]
