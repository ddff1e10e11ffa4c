"""The ways to go on with a partly typed path."""

import re
from contextlib import suppress
from typing import NamedTuple

from pathrec.errors import InputError
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.path import Step
from pathrec.graph_schema.scanner import spelled_name
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import spelled_step, steps_from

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
