"""A meta path in plain words, such as "users whose rated movies share a genre"."""

import itertools
import re

from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.path import Chain, MetaPath
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.graph_schema.spelling import steps_between


def reading(schema: Schema, path: MetaPath) -> str:
    chain = path.chain
    length = len(chain.steps)
    if chain.symmetric and length % 2 == 0:
        owned = [_stop(schema, chain, at, many=True) for at in range(length // 2)]
        shared = _one(_stop(schema, chain, length // 2, many=False))
        text = f"{owned[0]} {'whose ' + _owning(owned[1:]) if owned[1:] else 'that'} share {shared}"
    else:
        owned = [_stop(schema, chain, at, many=True) for at in range(1, length + 1)]
        text = " of ".join([*(f"the {one}" for one in owned[::-1]), _one(_stop(schema, chain, 0, many=False))])
    return text + _ties(schema, path)


def _stop(schema: Schema, chain: Chain, at: int, many: bool) -> str:
    """A stop's nodes, with what the step that reaches them asks for."""
    stop = chain.stops[at]
    noun = _words(stop.type)
    noun, notes = _plural(noun) if many else noun, []
    if at:
        step, before = chain.steps[at - 1], chain.stops[at - 1].type
        relation = schema.relations[step.relation]
        if step.direction > 0 and before != stop.type and re.fullmatch(r"(?i)[a-z]+ed", step.relation):
            noun = f"{step.relation.lower()} {noun}"
        elif step.direction == 0 and re.fullmatch(r"(?i)[a-z]+(?<!s)(?<!ed)", step.relation):
            noun = _plural(step.relation.lower()) if many else step.relation.lower()  # such as FRIEND
        elif before == stop.type or len(steps_between(schema, before, stop.type)) > 1:
            notes.append(f"by {step.relation}{' backwards' if step.direction < 0 else ''}")
        if step.levels is not None and step.levels != relation.levels:
            levels = [spelled_level(level, relation) for level in step.levels]
            listed = " or ".join(levels) if len(levels) < 3 else f"{', '.join(levels[:-1])} or {levels[-1]}"
            notes.append(f"{_value(relation)} {listed}")
    if stop.where:
        notes.append(str(stop.where))
    return noun + (f" ({'; '.join(notes)})" if notes else "")


def _ties(schema: Schema, path: MetaPath) -> str:
    chain = path.chain
    if not chain.tied:
        return ""
    value = _value(schema.relations[chain.steps[chain.tied[0]].relation])
    if all(len(set(levels)) == 1 for levels in chain.allowed):
        return f", with the same {value}"
    if len(chain.tied) == 2:
        pairs = list(itertools.product(*(chain.steps[at].levels or () for at in chain.tied)))
        gap = max(round(abs(one - other), 9) for one, other in chain.allowed)
        if set(chain.allowed) == {pair for pair in pairs if pair[0] != pair[1]}:
            return f", with different {value}s"
        if set(chain.allowed) == {pair for pair in pairs if round(abs(pair[0] - pair[1]), 9) <= gap}:
            return f", with {value}s at most {gap:g} apart"
    return f", with {value}s tied as in {path.short}"


def _value(relation: Relation) -> str:
    return "bin" if relation.bins is not None else "rating" if relation.feedback == "rating" else "value"


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()


def _plural(noun: str) -> str:
    if re.search(r"[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    if re.search(r"(ss|us|x|z|ch|sh)$", noun):
        return noun + "es"
    return noun if noun.endswith("s") else noun + "s"


def _one(noun: str) -> str:
    return ("an " if noun[:1] in "aeio" else "a ") + noun


def _owning(nouns: list[str]) -> str:
    return "' ".join(nouns)
