"""A meta path as a value: hashable, reversible, and aware of its atomic paths and its symmetry."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pathrec.graph_schema.timing import Order, Side, Window
from pathrec.graph_schema.where import Where

Levels = tuple[float, ...]


@dataclass(frozen=True)
class Stop:
    """A place on a path: a node type, a condition on its properties, and one on the order of the steps on each side."""

    type: str
    where: Where | None = None
    order: Order | None = None

    def reversed(self) -> "Stop":
        return replace(self, order=self.order.reversed()) if self.order else self


@dataclass(frozen=True)
class Step:
    """One hop along a relation."""

    relation: str
    direction: int  # 1 along the edges, -1 against them, 0 for a symmetric relation
    levels: Levels | None = None  # those allowed; None takes every edge, with or without a value
    recent: Window | None = None  # before now. The moments that count are those of the relation's source

    @property
    def side(self) -> Side:
        return self.relation, self.direction

    def reversed(self) -> "Step":
        return replace(self, direction=-self.direction)


@dataclass(frozen=True)
class Chain:
    """Stops joined by steps, with the levels of some steps tied together."""

    stops: tuple[Stop, ...]
    steps: tuple[Step, ...]
    tied: tuple[int, ...] = ()  # the steps whose levels depend on each other, in order
    allowed: tuple[Levels, ...] = ((),)  # the levels that the tied steps may take together, sorted
    links: frozenset[tuple[int, int]] = frozenset()  # pairs of steps that one condition mentions, lower first

    @property
    def source(self) -> str:
        return self.stops[0].type

    @property
    def target(self) -> str:
        return self.stops[-1].type

    def reversed(self) -> "Chain":
        last = len(self.steps) - 1
        return Chain(
            tuple(stop.reversed() for stop in self.stops[::-1]),
            tuple(step.reversed() for step in self.steps[::-1]),
            tuple(last - at for at in self.tied[::-1]),
            tuple(sorted(levels[::-1] for levels in self.allowed)),
            frozenset((last - high, last - low) for low, high in self.links),
        )

    def sees_events(self, at: int) -> bool:
        """Whether a step asks for order or time, and so follows each event of a pair."""
        return bool(self.steps[at].recent or self.stops[at].order or self.stops[at + 1].order)

    @property
    def timed(self) -> bool:
        return any(map(self.sees_events, range(len(self.steps))))

    @property
    def fades(self) -> bool:
        """Whether an instance may count for less than 1."""
        windows = [*(step.recent for step in self.steps), *(stop.order.window for stop in self.stops if stop.order)]
        return any(window.fades for window in windows if window)

    def whole(self, at: int) -> "Chain":
        """One step without its conditions on values and properties: all that a random walker chooses among."""
        stops = tuple(replace(stop, where=None) for stop in self.stops[at : at + 2])
        return Chain(stops, (replace(self.steps[at], levels=None),))

    def hop(self, at: int, level: float | None = None) -> "Chain":
        """One step by itself; `level` narrows it."""
        step = self.steps[at] if level is None else replace(self.steps[at], levels=(level,))
        return Chain(self.stops[at : at + 2], (step,))

    def untied(self) -> list[tuple["Chain", ...]]:
        """The hops, once for each allowed choice of the tied levels."""
        choices = (dict(zip(self.tied, levels, strict=True)) for levels in self.allowed)
        return [tuple(self.hop(at, fixed.get(at)) for at in range(len(self.steps))) for fixed in choices]

    def together(self, steps: Sequence[int]) -> tuple[Levels, ...]:
        """The levels that some of the tied steps may take together."""
        places = [self.tied.index(at) for at in steps]
        return tuple(sorted({tuple(levels[place] for place in places) for levels in self.allowed}))

    def part(self, start: int, stop: int) -> "Chain":
        """The chain between two stops. Steps tied to others outside it stay tied, so counts keep their levels."""
        tied = [at for at in self.tied if start <= at < stop]
        shifted = tuple(at - start for at in tied)
        return Chain(self.stops[start : stop + 1], self.steps[start:stop], shifted, self.together(tied))

    def crossing(self, start: int, stop: int) -> tuple[int, ...]:
        """The steps between two stops that a condition links to a step outside."""
        inside = range(start, stop)
        across = (link for link in self.links if (link[0] in inside) != (link[1] in inside))
        return tuple(sorted({at for link in across for at in link if at in inside}))

    def all_tied(self) -> "Chain":
        """The same walks with every conditioned step tied, so that each atomic path is counted apart."""
        tied = tuple(at for at, step in enumerate(self.steps) if step.levels is not None)
        allowed = tuple(tuple(level for level in levels if level is not None) for levels in self.atomic())
        return replace(self, tied=tied, allowed=allowed)

    @cached_property
    def symmetric(self) -> bool:
        """Whether reversing the path maps its set of atomic paths onto itself."""
        return self == self.reversed()

    @property
    def atomic_count(self) -> int:
        free = (len(s.levels) for at, s in enumerate(self.steps) if s.levels is not None and at not in self.tied)
        return len(self.allowed) * math.prod(free)

    def atomic(self) -> list[tuple[float | None, ...]]:
        """Each atomic path, as the level of every step; None for a step without a condition."""
        found = []
        for together in self.allowed:
            fixed = dict(zip(self.tied, together, strict=True))
            options = [
                (fixed[at],) if at in fixed else (None,) if step.levels is None else step.levels
                for at, step in enumerate(self.steps)
            ]
            found += list(itertools.product(*options))
        return sorted(found, key=lambda levels: [level for level in levels if level is not None])


@dataclass(frozen=True)
class MetaPath:
    """A parsed path. Two spellings of the same walks are equal."""

    chain: Chain
    short: str = field(compare=False)  # with letters, where those are unambiguous
    long: str = field(compare=False)  # names every type and relation, so it survives a growing schema

    def __str__(self) -> str:
        return self.short
