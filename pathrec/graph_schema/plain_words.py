"""A meta path in plain words, such as "users whose rated movies share a genre"."""

import itertools
import re

from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.path import Chain, MetaPath
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.graph_schema.spelling import steps_between

# Verbs that name relations, with their participles. Spelling alone cannot tell FOLLOWS from CITATIONS.
_REGULAR = """block cite contain endorse follow include influence invite like manage mention precede quote recommend
reference replace require support trust"""
_IRREGULAR = {"know": "known", "refer": "referred", "teach": "taught"}
_VERBS = {verb: verb.removesuffix("e") + "ed" for verb in _REGULAR.split()} | _IRREGULAR


def reading(schema: Schema, path: MetaPath) -> str:
    chain = path.chain
    mirrored = chain.symmetric and len(chain.steps) % 2 == 0
    return (_sharing if mirrored else _reaching)(schema, chain) + _ties(schema, path)


def _sharing(schema: Schema, chain: Chain) -> str:
    """From the start to the middle."""
    middle = len(chain.steps) // 2
    text = _stop(schema, chain, 0, many=True)
    owned: list[str] = []
    for at in range(1, middle + 1):
        noun = _stop(schema, chain, at, many=at < middle)
        if _has_direction(chain, at):
            step = chain.steps[at - 1]
            same = "the same " if at == middle else ""
            clause = f"{_subject(owned)} {_verb(step.relation, step.direction)} {same}{noun}"
            text, owned = f"{text} {clause.removeprefix('that are ')}", []
        elif at == middle:
            text += f" {_subject(owned)} share {_one(noun)}"
        else:
            owned.append(noun)
    return text


def _reaching(schema: Schema, chain: Chain) -> str:
    """From the end back to the start."""
    text = _one(_stop(schema, chain, 0, many=False))
    for at, step in enumerate(chain.steps, 1):
        joint = f"that {_verb(step.relation, -step.direction)}" if _has_direction(chain, at) else "of"
        text = f"the {_stop(schema, chain, at, many=True)} {joint.removeprefix('that are ')} {text}"
    return text


def _has_direction(chain: Chain, at: int) -> bool:
    """Whether the step to this stop stays within a type, so that only its direction tells its ends apart."""
    return chain.steps[at - 1].direction != 0 and chain.stops[at - 1].type == chain.stops[at].type


def _verb(relation: str, direction: int) -> str:
    """What several nodes do to those one step away: "follow" along FOLLOWS, and "are followed by" against it."""
    name = _words(relation)
    for verb, participle in _VERBS.items():
        if name in (verb, _plural(verb), participle, f"{participle} by"):
            return verb if (direction > 0) != name.endswith(" by") else f"are {participle} by"
    return f"are linked by {relation} {'to' if direction > 0 else 'from'}"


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
        elif step.direction == 0 or (before != stop.type and len(steps_between(schema, before, stop.type)) > 1):
            notes.append(f"by {step.relation}")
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


def _subject(owned: list[str]) -> str:
    return "whose " + "' ".join(owned) if owned else "that"
