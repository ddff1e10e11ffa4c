"""The part of the path language that chooses edges by value: `(1,2)`, `(>=4)`, `(i)` and `|abs(i-j)<=1`."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathrec._deadline import checkpoint
from pathrec.errors import choices
from pathrec.graph_schema.path import Levels
from pathrec.graph_schema.scanner import COMPARISONS, WORD, Scanner, spelled_number
from pathrec.graph_schema.schema import MAX_LEVELS, Relation
from pathrec.graph_schema.timing import TIMING_WORD

MAX_ATOMIC = 20_000
TOO_MANY = f"This path has more than {MAX_ATOMIC:,} atomic paths. Narrow its conditions, or use wider bins."
MAX_COMBINATIONS = 3_000_000
MAX_TERMS = 60  # each costs a pass over the combinations

_Expression = Callable[[Mapping[str, Any]], Any]


def read_levels(scanner: Scanner, relation: Relation) -> Levels | str:
    """What stands between a step's brackets: the levels that it selects, or a variable."""
    start = scanner.at
    if relation.weight is None:
        scanner.fail(f"{relation.name} has no values on its edges, so this step cannot take a condition.", start)
    if not relation.levels:
        scanner.fail(
            f"{relation.name} has no levels: it is empty, or has more than {MAX_LEVELS} distinct values. "
            "Give it `bins` in the manifest.",
            start,
        )
    if variable := scanner.take(WORD):
        return variable
    chosen = _choice(scanner, relation)
    while scanner.take(rf",(?!\s*{TIMING_WORD})"):
        chosen |= _choice(scanner, relation)
    if not chosen:
        scanner.fail(f"No level of {relation.name} passes this. {_listed(relation)}", start)
    return tuple(sorted(chosen))


def spelled_level(level: float, relation: Relation) -> str:
    """A level as a path names it: its value, or its bin's left edge."""
    if relation.bins is None:
        return spelled_number(level)
    return spelled_number(relation.bins[int(level) - 1]) if level else f"<{spelled_number(relation.bins[0])}"


def _listed(relation: Relation) -> str:
    if relation.bins is not None:
        return f"Its bins start at {', '.join(map(spelled_number, relation.bins))}."
    return f"Its levels are {', '.join(map(spelled_number, relation.levels))}."


def _choice(scanner: Scanner, relation: Relation) -> set[float]:
    comparison = scanner.comparison() or "="
    if relation.bins is not None and comparison in ("<=", ">"):
        scanner.fail(f"The bins of {relation.name} are closed on the left, so use < or >=. {_listed(relation)}")
    level = _constant(scanner, relation)
    start = scanner.last
    if comparison == "=" and scanner.take(r"\.\."):
        high = _constant(scanner, relation)
        return {held for held in relation.levels if level <= held <= high}
    if comparison == "=" and relation.bins is None and level not in relation.levels:
        scanner.fail(f"No edge of {relation.name} has the value {spelled_number(level)}. {_listed(relation)}", start)
    return {held for held in relation.levels if COMPARISONS[comparison](held, level)}


def _constant(scanner: Scanner, relation: Relation) -> float:
    value = scanner.number()
    if value is None:
        scanner.fail("Expected values, as in (5), (1,2), (1..3) or (>=4), or a variable, as in (i).")
    if relation.bins is None:
        return value
    if value not in relation.bins:
        scanner.fail(f"{spelled_number(value)} is not on the edge of a bin of {relation.name}. {_listed(relation)}")
    return relation.bins.index(value) + 1


@dataclass(frozen=True)
class Condition:
    variables: frozenset[str]
    holds: _Expression


def read_conditions(scanner: Scanner, variables: Mapping[str, Levels]) -> list[Condition]:
    """The comparisons after `|`."""
    conditions: list[Condition] = []
    terms = itertools.count(1)
    while not conditions or scanner.keyword("and"):
        conditions.append(_comparison(scanner, variables, terms))
    return conditions


def _comparison(scanner: Scanner, variables: Mapping[str, Levels], terms: Iterator[int]) -> Condition:
    used: set[str] = set()

    def term(depth: int) -> _Expression:
        if next(terms) > MAX_TERMS:
            scanner.fail(f"The conditions may have at most {MAX_TERMS} terms.")
        if (number := scanner.number()) is not None:
            return lambda values: float(number)
        if opening := scanner.take(r"(?i)(abs\s*)?\("):
            inner = total(scanner.deeper(depth))
            scanner.expect(r"\)", "a closing )")
            return inner if opening == "(" else lambda values: abs(inner(values))
        name = scanner.expect(WORD, "a variable or a number")
        if name not in variables:
            scanner.fail(f"No step has the variable {name!r}. {choices(name, variables)}")
        used.add(name)
        return lambda values: values[name]

    def total(depth: int) -> _Expression:
        parts = [(1, term(depth))]
        while sign := scanner.take("[-+]"):
            parts.append((-1 if sign == "-" else 1, term(depth)))
        return lambda values: sum(factor * part(values) for factor, part in parts)

    left = total(0)
    compare = COMPARISONS[scanner.comparison() or scanner.fail("Expected one of = != < <= > >=.")]
    right = total(0)
    # Rounded, so that 0.3 - 0.2 <= 0.1 holds.
    return Condition(frozenset(used), lambda values: compare(np.round(left(values) - right(values), 9), 0))


def solutions(scanner: Scanner, variables: Mapping[str, Levels], conditions: list[Condition]) -> dict[str, Any]:
    """Every choice of levels that meets the conditions, as an array for each variable."""
    if math.prod(map(len, variables.values())) > MAX_COMBINATIONS:
        scanner.fail(f"The variables have more than {MAX_COMBINATIONS:,} combinations. Use fewer, or wider bins.", 0)
    grids = np.meshgrid(*variables.values(), indexing="ij", sparse=True)
    values = dict(zip(variables, grids, strict=True))
    passing = np.ones([len(levels) for levels in variables.values()], bool)
    with np.errstate(all="ignore"):
        for condition in conditions:
            checkpoint()
            passing &= condition.holds(values)
    if not passing.any():
        scanner.fail("No levels that the data holds meet these conditions.", scanner.text.rfind("|") + 1)
    if passing.sum() > MAX_ATOMIC:
        scanner.fail(TOO_MANY, 0)
    return {name: np.broadcast_to(grid, passing.shape)[passing] for name, grid in values.items()}
