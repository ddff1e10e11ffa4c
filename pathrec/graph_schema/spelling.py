"""Writing meta paths down in the path language."""

from collections.abc import Sequence

from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.path import Chain, Step, Stop
from pathrec.graph_schema.scanner import spelled_name
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.timing import spelled_timing

_ARROWS = {1: ("-", "->"), -1: ("<-", "-"), 0: ("-", "-")}


def steps_from(schema: Schema, node_type: str) -> list[tuple[Step, str]]:
    """Every step that leaves a node type, with the type that it reaches."""
    found = []
    for relation in schema.relations.values():
        if relation.source == node_type:
            found.append((Step(relation.name, 0 if relation.symmetric else 1), relation.target))
        if relation.target == node_type and not relation.symmetric:
            found.append((Step(relation.name, -1), relation.source))
    return found


def steps_between(schema: Schema, source: str, target: str) -> list[Step]:
    return [step for step, reached in steps_from(schema, source) if reached == target]


def spelled_step(step: Step, selector: str = "") -> str:
    before, after = _ARROWS[step.direction]
    return f"{before}[{spelled_name(step.relation)}{selector}]{after}"


def spell(schema: Schema, stops: Sequence[Stop], steps: Sequence[Step], selectors: Sequence[str], long: bool) -> str:
    """A path's text, given the values in each step's brackets. The short form names a relation only where it must."""
    letters = [spelled_name(schema.node_types[stop.type].letter) for stop in stops]
    names = {name for t in schema.node_types.values() for name in (t.name, t.letter)}
    # Capitals show where each letter starts, unless two letters together begin another name.
    plain = all(letter[0].isupper() for letter in letters) and not any(
        name.startswith(one + other[0]) for one in letters for other in letters for name in names
    )
    text = ""
    for at, stop in enumerate(stops):
        text += spelled_name(stop.type) if long else letters[at]
        text += f"{{{stop.where}}}" if stop.where else ""
        if at < len(steps):
            words = [*filter(None, [selectors[at]]), *spelled_timing(steps[at].recent, stop.order)]
            selector = f"({', '.join(words)})" if words else ""
            named = long or len(steps_between(schema, stop.type, stops[at + 1].type)) > 1
            text += spelled_step(steps[at], selector) if named else selector or ("" if plain else "-")
    return text


def spell_atomic(schema: Schema, chain: Chain, levels: Sequence[float | None]) -> str:
    selectors = [
        "" if level is None else spelled_level(level, schema.relations[step.relation])
        for step, level in zip(chain.steps, levels, strict=True)
    ]
    return spell(schema, chain.stops, chain.steps, selectors, long=False)
