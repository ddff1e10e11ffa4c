"""The terms of the sum, each a value from 0 to 1 for a user and an item.

A walk starts at the user's recent items and takes some hops. An own term is about the user's events with the item
itself. An item term is the same for everyone.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pathrec._types import Array
from pathrec.algorithms.blocks import row_blocks
from pathrec.evaluation.splits import DAY
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.timing import Window
from pathrec.models.sequence.hops import ATTRIBUTES, BEFORE, NEAR, NEXT, SOON, TOGETHER, USERS, Hops
from pathrec.models.sequence.ordered import LONG_AGO, Log

# A term counts through rising curves: its value itself, and copies that level off at these values.
KNEES = np.array([0.1, 0.01, 0.001], np.float32)
Weights = Mapping[str, Array]  # of each term's curves

STARTS = {"the latest": Window(1), "recent": Window(15, fade=0.7), "earlier": Window(150, fade=0.95)}
_CHAINS = {
    "next": (NEXT,),
    "soon after": (SOON,),
    "later on": (SOON, SOON),
    "before": (BEFORE,),
    "around the same time": (NEAR, NEAR, NEAR),
    "same basket": (TOGETHER,),
    "same users": (USERS,),
    "around similar items": (ATTRIBUTES, NEAR),
}
_FROM_RECENT_ONLY = {"around the same time"}  # so long a walk costs most, and differs least by its start
REPEATS, RHYTHM, POPULARITY, TREND = "repeats", "rhythm", "popularity", "trend"
_FADES = (0.3, 0.7, 0.9, 1.0)
_HALF_LIVES = (0.25, 1.0, 4.0)  # in periods
_PERIODS_IN_A_LOG = 12  # where the task has no period of its own
_PRIOR_EVENTS = 5  # with which an item's rate is drawn to the mean
_MANY = 10  # events of a pair, at which its count is halfway to 1


class Walk(NamedTuple):
    source: str
    chain: tuple[str, ...]
    start: str


class Past:
    """A block of histories, as the pairs of a user and an item that it holds."""

    def __init__(self, log: Log, histories: Histories) -> None:
        self.moments, self.shape = log.moments_of(histories), (log.items, len(histories))
        events = self.moments.events.tocoo()
        self.moment, self._values = events.row, events.data
        pairs, self.pair = np.unique(self.moments.user[events.row] * log.items + events.col, return_inverse=True)
        self.user, self.item = np.divmod(pairs, log.items)
        self.last = np.full(len(histories), LONG_AGO)
        np.maximum.at(self.last, self.moments.user, self.moments.time)

    def summed(self, weights: Array) -> Array:
        """For each pair, of its events, given each moment's weight."""
        return np.bincount(self.pair, self._values * weights[self.moment], len(self.item))

    def start(self, name: str) -> Array:
        return np.log1p(self.summed(self.moments.recency(STARTS[name])))

    def dense(self, values: Array) -> Array:
        block = np.zeros(self.shape, np.float32)
        block[self.item, self.user] = values
        return block

    def rhythm(self, positions: Array) -> tuple[Array, Array, Array]:
        """For each pair, given each moment's position: the number of gaps, their mean, and the last position."""
        timed = self.moments.time[self.moment] > LONG_AGO
        pair, at = self.pair[timed], positions[self.moment[timed]].astype(float)
        first, last = np.full(len(self.item), -LONG_AGO), np.full(len(self.item), LONG_AGO)
        np.minimum.at(first, pair, at)
        np.maximum.at(last, pair, at)
        gaps = (np.bincount(pair, minlength=len(self.item)) - 1).clip(0)
        return gaps, np.where(gaps > 0, (last - first) / gaps.clip(1), np.inf), last


@dataclass(frozen=True, eq=False)
class Values:
    """Some terms for a block of users."""

    past: Past
    walks: dict[str, Array]  # items by users
    own: dict[str, Array]  # for each pair of the past
    of_items: dict[str, Array]

    def total(self, weights: Weights) -> Array:
        """Items by users: the sum of the terms that have weights."""
        total = _curved(self.walks, weights, self.past.shape)
        total += _curved(self.of_items, weights, self.past.shape[:1])[:, None]
        total[self.past.item, self.past.user] += _curved(self.own, weights, self.past.item.shape)
        return total

    def at(self, users: Array, items: Array) -> dict[str, Array]:
        place = np.full(self.past.shape, -1, np.int32)
        place[self.past.item, self.past.user] = np.arange(len(self.past.item))
        pairs = place[items, users]
        return {
            **{name: values[items, users] for name, values in self.walks.items()},
            **{name: np.append(values, np.float32(0))[pairs] for name, values in self.own.items()},
            **{name: values[items] for name, values in self.of_items.items()},
        }


def _curved(terms: Mapping[str, Array], weights: Weights, shape: tuple[int, ...]) -> Array:
    from pathrec.models.sequence._kernels import add_curves

    total = np.zeros(shape, np.float32)
    for name in terms:
        if name in weights:
            add_curves(terms[name].ravel(), weights[name], KNEES, total.ravel())
    return total


class Terms:
    """A term's name is its source, which an explanation shows, a comma, and what sets it apart."""

    def __init__(self, log: Log, period: float | None) -> None:
        """`period` is in seconds, if the task is everyone's next one. Else it is each user's next event or basket."""
        self.log, self.hops, self._period = log, Hops(log), period

    def names(self, repeats: bool) -> list[str]:
        """Those that can say anything about this log."""
        moments = self.log.moments
        ordered, baskets = (moments.later > 0).any(), moments.events.nnz > len(moments)
        usable = {TOGETHER: ordered and baskets, USERS: True, ATTRIBUTES: bool(self.log.attributes)}
        usable |= dict.fromkeys(self.log.attributes, True)
        sources = [*_CHAINS, *(f"same {name}" for name in self.log.attributes)]
        starts = list(STARTS)[: None if ordered else 1]
        pairs = [
            (one, start) for one in sources for start in starts if start == "recent" or one not in _FROM_RECENT_ONLY
        ]
        names = [f"{source}, from {start}" for source, start in pairs]
        walks = [name for name in names if all(usable.get(hop, ordered) for hop in self.walk(name).chain)]
        of_items = [name for name in self._of_items if repeats or not name.startswith(REPEATS)]
        return [*walks, *of_items, *(self._own if repeats else ())]

    @staticmethod
    def walk(name: str) -> Walk:
        source, _, start = name.rpartition(", from ")
        return Walk(source, _CHAINS.get(source, (source.removeprefix("same "),)), start)

    def is_new(self, item: int) -> bool:
        return bool(self._of_items[f"{POPULARITY}, none yet"][item])

    def blocks(self, users: int) -> list[slice]:
        """Narrow enough for a block of items by users to stay in the processor's cache."""
        return row_blocks(users, 16 * self.log.items, most=32 if self.log.items < 2**15 else 16)

    def values(self, histories: Histories, names: Collection[str]) -> Values:
        past = Past(self.log, histories)
        own = {name: self._own[name](past).clip(0, 1).astype(np.float32) for name in names if name in self._own}
        of_items = {name: self._of_items[name] for name in names if name in self._of_items}
        return Values(past, dict(self._walks(past, names)), own, of_items)

    def _walks(self, past: Past, names: Collection[str]) -> Iterator[tuple[str, Array]]:
        """Each as a share of the user's best new item, so that a weight means the same for every history."""
        walks = {name: walk for name in names if (walk := self.walk(name)).source}
        for start in STARTS:
            reached: dict[tuple[str, ...], Array] = {(): past.dense(past.start(start))}
            for name, (_, chain, _) in (one for one in walks.items() if one[1].start == start):
                for length, hop in enumerate(chain, 1):
                    if chain[:length] not in reached:
                        reached[chain[:length]] = self.hops.forward(hop, reached[chain[: length - 1]])
                values, seen = reached[chain], (past.item, past.user)
                own, values[seen] = values[seen], 0
                best = values.max(axis=0).clip(1e-20)
                shares, values[seen] = values * (1 / best), own
                shares[seen] = np.minimum(own, best[past.user]) / best[past.user]
                yield name, shares

    @cached_property
    def _half_lives(self) -> dict[str, Window]:
        if self.log.now is None:
            return {}
        times = self.log.moments.time
        span = self.log.now - times[times > LONG_AGO].min(initial=self.log.now)
        period = self._period or max(span / _PERIODS_IN_A_LOG, 1)
        return {f"half-life of {factor:g} periods": Window(half_life=factor * period) for factor in _HALF_LIVES}

    @cached_property
    def _of_items(self) -> dict[str, Array]:
        moments = self.log.moments
        events, users = moments.events.sum(axis=0), (moments.recent(Window()) > 0).sum(axis=0)

        def rate(counts: Array) -> Array:
            return (counts + _PRIOR_EVENTS * counts.sum() / max(events.sum(), 1e-9)) / (events + _PRIOR_EVENTS)

        terms = {f"{POPULARITY}, users": users, f"{POPULARITY}, none yet": users == 0}
        recencies = {"at the end of histories": moments.recency(Window(fade=0.5))}
        recencies["late in histories"] = (1 - (moments.later + 0.5) / np.diff(moments.offsets)[moments.user]) ** 3
        recencies |= {name: moments.recency(window, self.log.now) for name, window in self._half_lives.items()}
        for name, recency in recencies.items():
            counts = recency @ moments.events
            terms |= {f"{TREND}, events {name}": counts, f"{TREND}, share {name}": rate(counts)}
        terms[f"{REPEATS}, by others"] = rate((events - users).clip(0))
        return {name: (values / max(values.max(), 1e-30)).astype(np.float32) for name, values in terms.items()}

    @cached_property
    def _own(self) -> dict[str, Callable[[Past], Array]]:
        shares = {f"share of moments with fade {fade:g}": Window(fade=fade) for fade in _FADES}
        counts = {"events": Window(), **{f"events with {name}": one for name, one in self._half_lives.items()}}
        terms: dict[str, Callable[[Past], Array]] = {
            **{f"{REPEATS}, {name}": partial(_share, window) for name, window in shares.items()},
            **{f"{REPEATS}, {name}": partial(self._count, window) for name, window in counts.items()},
            f"{REPEATS}, of rare items": partial(self._times_item, f"{POPULARITY}, users", -0.5),
            f"{REPEATS}, of items that others repeat": partial(self._times_item, f"{REPEATS}, by others", 1),
            f"{REPEATS}, by the user's share of repeats": _loyalty,
            f"{REPEATS}, after the first": lambda past: 1 - 5 / (past.rhythm(-past.moments.later)[0] + 5),
            f"{RHYTHM}, in moments": lambda past: _due(past, -past.moments.later, np.ones(past.shape[1])),
        }
        if self.log.now is not None:
            terms[f"{RHYTHM}, in time"] = lambda past: _due(past, past.moments.time, self._next_time(past))
            terms[f"{RHYTHM}, over a long span"] = self._span
        return terms

    def _now(self, past: Past) -> Array:
        """A user's next event may come at any time after their last one. A period begins for everyone at once."""
        return np.maximum(past.last, self.log.now) if self._period and self.log.now is not None else past.last

    def _next_time(self, past: Past) -> Array:
        return self._now(past) + (self._period / 2 if self._period else DAY)

    def _count(self, window: Window, past: Past) -> Array:
        counts = past.summed(past.moments.recency(window, self._now(past)))
        return counts / (counts + _MANY)

    def _times_item(self, name: str, power: float, past: Past) -> Array:
        factors = self._of_items[name].clip(1e-3) ** power
        return _share(Window(fade=0.9), past) * factors[past.item] / factors.max()

    def _span(self, past: Past) -> Array:
        gaps, gap, _ = past.rhythm(past.moments.time)
        spans = gaps * np.where(gaps, gap, 0)
        return spans / (spans + max(window.half_life or 0 for window in self._half_lives.values()))


def _share(window: Window, past: Past) -> Array:
    recency = past.moments.recency(window)
    return past.summed(recency) / (np.bincount(past.moments.user, recency)[past.user] + 0.5)


def _loyalty(past: Past) -> Array:
    events, items = np.bincount(past.user[past.pair]), np.bincount(past.user)
    return ((events - items + 1) / (events + _MANY))[past.user]


def _due(past: Past, positions: Array, then: Array) -> Array:
    """Highest where the time since the last event is the pair's usual gap, and the gap has often been seen."""
    gaps, gap, last = past.rhythm(positions)
    waited = ((then[past.user] - last) / gap.clip(1e-9)).clip(1e-9)
    return np.exp(-(np.log(waited) ** 2) / 2) * gaps / (gaps + 2)
