"""From a path's text to a `MetaPath`, checked against a schema."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from pathrec.errors import choices
from pathrec.graph_schema.levels import MAX_ATOMIC, TOO_MANY, Condition, read_conditions, read_levels, solutions
from pathrec.graph_schema.path import Chain, Levels, MetaPath, Step, Stop
from pathrec.graph_schema.scanner import Scanner
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import spell, spelled_step, steps_between, steps_from
from pathrec.graph_schema.timing import TIMING_WORD, Order, no_times, read_timing, refuse_misspelt_timing
from pathrec.graph_schema.where import read_where

MAX_STEPS = 12


@dataclass(frozen=True)
class _Link:
    """What was typed between two node types. It can only be read once both are known."""

    at: int
    relation: str | None = None
    direction: int = 0  # 0 where no arrow was given
    selector: slice | None = None  # the text between the brackets


def parse_path(text: str, schema: Schema) -> MetaPath:
    scanner = Scanner(text, "path")
    stops, links = _outline(scanner, schema)
    end = scanner.at
    steps: list[Step] = []
    variable_of, selectors = {}, [""] * len(links)
    for number, link in enumerate(links):
        step = _step(scanner, schema, link, stops[number].type, stops[number + 1].type)
        if link.selector:
            scanner.at = link.selector.start
            relation = schema.relations[step.relation]
            if scanner.take(f"(?={TIMING_WORD})") is None:
                if relation.timed or relation.has_baskets:
                    refuse_misspelt_timing(scanner)
                chosen = read_levels(scanner, relation)
                selectors[number] = "".join(text[link.selector.start : scanner.at].split())
                if isinstance(chosen, str):
                    variable_of[number] = chosen
                step = replace(step, levels=relation.levels if isinstance(chosen, str) else chosen)
            if not selectors[number] or scanner.take(","):
                recent, order = read_timing(scanner, relation)
                step = replace(step, recent=recent)
                if order:
                    scanner.last = link.selector.start
                    stops[number] = replace(stops[number], order=_between(scanner, schema, order, [*steps, step]))
            scanner.expect(r"\)", "a comma or a closing )")
        steps.append(step)

    scanner.at = end
    variables: dict[str, Levels] = {}
    for number, name in variable_of.items():
        held = steps[number].levels or ()
        variables[name] = tuple(level for level in variables.get(name, held) if level in held)
    conditions = read_conditions(scanner, variables) if scanner.take(r"\|") else []
    scanner.expect(r"\Z", "'and' or the end of the path")
    chain = _tie(scanner, Chain(tuple(stops), tuple(steps)), variable_of, variables, conditions)

    tail = "|" + " ".join(text[end:].strip()[1:].split()) if conditions else ""
    short, long = (spell(schema, stops, steps, selectors, form) + tail for form in (False, True))
    return MetaPath(chain, short, long)


def _outline(scanner: Scanner, schema: Schema) -> tuple[list[Stop], list[_Link]]:
    stops: list[Stop] = []
    links: list[_Link] = []
    while True:
        for number, (name, at) in enumerate(_node_types(scanner, schema)):
            if number:
                links.append(_Link(at))
            stops.append(Stop(name))
        if len(links) > MAX_STEPS:
            scanner.fail(f"A path may have at most {MAX_STEPS} steps.")
        if scanner.take(r"\{"):
            stops[-1] = Stop(stops[-1].type, read_where(scanner, schema.node_types[stops[-1].type]))
            scanner.expect(r"\}", "'and', 'or' or a closing }")
        if scanner.take(r"(?=\||\Z)") is not None:
            break
        links.append(_link(scanner))
    if not links:
        scanner.fail(f"A path needs at least two node types. {_ways_on(schema, stops[0].type)}")
    return stops, links


def _node_types(scanner: Scanner, schema: Schema) -> list[tuple[str, int]]:
    """The node types in the next run of letters, such as UBCaBU, each with its place."""
    known = {t.letter: t.name for t in schema.node_types.values()} | {name: name for name in schema.node_types}
    listed = ", ".join(f"{t.letter} ({t.name})" for t in schema.node_types.values())
    if (quoted := scanner.quoted()) is not None:
        if quoted not in known:
            scanner.fail(f"There is no node type {quoted!r}. Choose from: {listed}.")
        return [(known[quoted], scanner.last)]
    word = scanner.expect(r"\w+", f"a node type: {listed}")
    # Ways to read each beginning of the word; where there are several, the one with the longest names wins.
    read: dict[int, list[tuple[str, int]]] = {0: []}
    for at in range(len(word)):
        for name in known if at in read else ():
            if word.startswith(name, at):
                read.setdefault(at + len(name), [*read[at], (known[name], scanner.last + at)])
    if len(word) not in read:
        stuck = max(read)
        problem = f"{word[stuck:]!r} does not begin with a node type; letter case matters. Choose from: {listed}."
        scanner.fail(problem, scanner.last + stuck)
    return read[len(word)]


def _link(scanner: Scanner) -> _Link:
    opening = scanner.take(r"<?-\s*\[")
    at = scanner.last
    if opening is None:
        scanner.take("-")
        selector = _selector(scanner)
        scanner.take("-")
        return _Link(at, selector=selector)
    scanner.take(":")
    relation, selector = scanner.name("the name of a relation"), _selector(scanner)
    closing = scanner.expect(r"\]\s*->?", "]- or ]->")
    if opening.startswith("<") and closing.endswith(">"):
        scanner.fail("A step cannot point both ways.", at)
    return _Link(at, relation, closing.endswith(">") - opening.startswith("<"), selector)


def _selector(scanner: Scanner) -> slice | None:
    if not scanner.take(r"\("):
        return None
    start = scanner.at
    scanner.expect(r"[^()]*\)", "a closing )")
    return slice(start, scanner.at - 1)


def _step(scanner: Scanner, schema: Schema, link: _Link, source: str, target: str) -> Step:
    if link.relation is not None and link.relation not in schema.relations:
        scanner.fail(f"There is no relation {link.relation!r}. {choices(link.relation, schema.relations)}", link.at)
    fitting = [
        step
        for step in steps_between(schema, source, target)
        if link.relation in (None, step.relation) and step.direction * link.direction >= 0
    ]
    if not fitting:
        what = "No relation leads" if link.relation is None else f"{link.relation} does not lead this way"
        scanner.fail(f"{what} from {source} to {target}. {_ways_on(schema, source)}", link.at)
    if len(fitting) > 1:
        ways = " or ".join(f"{source}{spelled_step(step)}{target}" for step in fitting)
        directed = len({step.relation for step in fitting}) < len(fitting)
        hint = " If the direction means nothing, set `symmetric = true` in the manifest." if directed else ""
        scanner.fail(f"This step is ambiguous. Write {ways}.{hint}", link.at)
    return fitting[0]


def _between(scanner: Scanner, schema: Schema, order: Order, steps: list[Step]) -> Order:
    """The order of the last two steps, at the node between them."""
    if len(steps) < 2:
        scanner.fail("The first step has no step before it to follow. Write it as in MU(next)M, or U(last 3)M.")
    sides = tuple(sorted({steps[-2].reversed().side, steps[-1].side}))
    relations = [schema.relations[name] for name, _ in sides]
    own = all(direction > 0 for _, direction in sides)
    baskets = own and not order.direction and all(relation.has_baskets for relation in relations)
    for relation in relations:
        if not (relation.timed or baskets):
            scanner.fail(no_times(relation))
        if relation.positions and not (own and len(sides) == 1):
            scanner.fail(
                f"{relation.name} has positions and no times, so they order only the {relation.name} events of "
                f"one {relation.source}."
            )
    return replace(order, sides=sides, baskets=baskets)


def _ways_on(schema: Schema, source: str) -> str:
    ways = [
        f"{schema.node_types[target].letter} ({source}{spelled_step(step)}{target})"
        for step, target in steps_from(schema, source)
    ]
    return f"From {source} a path can go to: {', '.join(ways)}." if ways else f"No relation touches {source}."


def _tie(
    scanner: Scanner,
    chain: Chain,
    variable_of: dict[int, str],
    variables: dict[str, Levels],
    conditions: list[Condition],
) -> Chain:
    """Narrow the steps to the levels that meet the conditions, and tie those that depend on each other."""
    solved = solutions(scanner, variables, conditions)
    steps = list(chain.steps)
    for at, name in variable_of.items():
        steps[at] = replace(steps[at], levels=tuple(np.unique(solved[name]).tolist()))
    groups = [{name} for name in variables] + [set(condition.variables) for condition in conditions]
    links = frozenset(
        pair
        for group in groups
        for pair in itertools.combinations([at for at, name in variable_of.items() if name in group], 2)
    )
    tied = tuple(sorted({at for link in links for at in link}))
    allowed = tuple(sorted(set(zip(*(solved[variable_of[at]].tolist() for at in tied), strict=True)))) or ((),)
    chain = Chain(chain.stops, tuple(steps), tied, allowed, links)
    if chain.atomic_count > MAX_ATOMIC:
        scanner.fail(TOO_MANY, 0)

    # Symmetry is a matter of the atomic paths, however lopsidedly the conditions were written.
    mirror = chain.reversed()
    if (chain.stops, chain.steps) == (mirror.stops, mirror.steps) and chain.atomic() == mirror.atomic():
        tied = tuple(sorted({*chain.tied, *mirror.tied}))
        return replace(chain, tied=tied, allowed=chain.all_tied().together(tied), links=links | mirror.links)
    return chain
