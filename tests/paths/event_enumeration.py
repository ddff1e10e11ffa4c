"""Paths with order and time by listing every walk over events: slow, and sharing no code with the product."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

NODES = {"U": ["a", "b", "c"], "M": ["m", "n", "o", "p"], "G": ["g", "h"]}
YEARS = {"m": 1990, "n": 2005, "o": 2010}
# RATED has values and baskets, KNOWS is symmetric, and IN alone has no times.
ENDS = {"RATED": "UM", "VIEWED": "UM", "KNOWS": "UU", "IN": "MG"}


class Event(NamedTuple):
    source: str
    target: str
    time: float
    value: float = math.nan
    basket: str = ""


def random_events(rng):
    """Some pairs repeat, some times are equal, and some are missing."""

    def some(name, count, times):
        pairs = [[rng.choice(NODES[end]) for end in ENDS[name]] for _ in range(count)]
        return [Event(*sorted(pair) if name == "KNOWS" else pair, rng.choice(times)) for pair in pairs]

    times = [math.nan, 0.0, 60.0, 60.0, 120.0, 180.0, 300.0]
    rated = [e._replace(value=rng.randint(1, 2), basket=rng.choice(["", "x", "y"])) for e in some("RATED", 16, times)]
    # One value for each pair, whichever of its events a split hides.
    values = {event[:2]: event.value for event in rated}
    values |= dict(zip(values, [1, 2], strict=False))
    return {
        "RATED": [event._replace(value=values[event[:2]]) for event in rated],
        "VIEWED": some("VIEWED", 8, [*times, 360.0]),
        "KNOWS": some("KNOWS", 5, [*times, 420.0]),
        "IN": list({event[:2]: event for event in some("IN", 6, [math.nan])}.values()),
    }


class Limit(NamedTuple):
    moments: int | None = None
    seconds: int | None = None
    fade: float | None = None
    half_life: int | None = None

    def words(self, name):
        texts = f"{name} {{}}", f"{name} {{}}s", "fade {}", "fade {}s"
        return [text.format(value) for text, value in zip(texts, self, strict=True) if value]

    def weight(self, between, seconds):
        inside = between < (self.moments or math.inf) and seconds <= (self.seconds or math.inf)
        return inside * (self.fade or 1) ** between * 0.5 ** (seconds / (self.half_life or math.inf))


DURATIONS = [Limit(seconds=240), Limit(half_life=120)]
WINDOWS = [Limit(1), Limit(2), Limit(3, fade=0.5), Limit(seconds=120), Limit(2, 180, half_life=60)]


@dataclass(frozen=True)
class Hop:
    relation: str
    direction: int
    value: int | str | None = None  # "i" ties the steps that have it
    recent: Limit | None = None
    order: str | None = None  # to the step before
    window: Limit = Limit()  # noqa: RUF009
    new: bool = False  # whether it must reach a movie with year >= 2000

    @property
    def ends(self):
        return ENDS[self.relation][:: self.direction or 1]


def text(hops):
    spelled = hops[0].ends[0]
    for hop in hops:
        words = [str(hop.value)] * bool(hop.value) + (hop.recent.words("last") if hop.recent else [])
        words += (hop.window.words(hop.order) or ["together"]) if hop.order else []
        inside = hop.relation + (f"({','.join(words)})" if words else "")
        spelled += {1: f"-[{inside}]->", -1: f"<-[{inside}]-", 0: f"-[{inside}]-"}[hop.direction]
        spelled += hop.ends[1] + "{year>=2000}" * hop.new
    return spelled


def _random_hop(rng, start, before):
    ways = [Hop(name, way) for name in ["RATED", *ENDS] for way in ([0] if name == "KNOWS" else [1, -1])]
    hop = rng.choice([way for way in ways if way.ends[0] == start])
    hop = replace(hop, new=hop.ends[1] == "M" and rng.random() < 0.15)
    if hop.relation == "RATED":
        hop = replace(hop, value=rng.choice([None, None, 2, "i"]))
    if hop.relation != "IN" and rng.random() < 0.35:
        hop = replace(hop, recent=rng.choice(DURATIONS + [*WINDOWS, Limit(fade=0.7)] * abs(hop.direction)))
    if before and "IN" not in (hop.relation, before.relation) and rng.random() < 0.7:
        order = rng.choice(["next", "previous", "together"])
        hop = replace(hop, order=order, window=Limit() if order == "together" else rng.choice(WINDOWS))
    return hop


def random_hops(rng, mirrored):
    hops = [_random_hop(rng, rng.choice("UM"), None)]
    for _ in range(rng.randint(0, 1 if mirrored else 2)):
        hops.append(_random_hop(rng, hops[-1].ends[1], hops[-1]))
    if mirrored:
        order, window = "together" if hops[-1].relation != "IN" and rng.random() < 0.6 else None, Limit()
        for hop, new in zip(hops[::-1], [False, *(hop.new for hop in hops[:-1])][::-1], strict=True):
            hops.append(replace(hop, direction=-hop.direction, order=order, window=window, new=new))
            order, window = {"next": "previous", "previous": "next"}.get(hop.order, hop.order), hop.window
    return hops if any(hop.recent or hop.order for hop in hops) else random_hops(rng, mirrored)


def _leaving(events, relation, direction, node):
    """Each event by which a step can leave the node, with the node that it reaches."""
    out = [(e, e.target) for e in events[relation] if e.source == node and direction >= 0]
    return out + [(e, e.source) for e in events[relation] if e.target == node != e.source and direction <= 0]


def _times(events, node, *sides):
    return {event.time for side in sides for event, _ in _leaving(events, *side, node) if not math.isnan(event.time)}


def _moment(event, into, out):
    baskets = out.order == "together" and (into.relation, into.direction, out.relation) == ("RATED", -1, "RATED")
    return (baskets and event.basket) or event.time


def _choices(events, hops, at, node, arrival):
    """The events or edges that step `at` chooses among, with their weights."""
    hop, onward = hops[at], hops[at + 1] if at + 1 < len(hops) and hops[at + 1].order else None
    found = _leaving(events, hop.relation, hop.direction, node)
    if not (hop.recent or hop.order or onward):
        found = list({other: (event, other) for event, other in found}.values())
    now = np.nanmax([event.time for name in ("RATED", "VIEWED", hop.relation) for event in events[name]])
    for event, other in found:
        weight = float(not onward or str(_moment(event, hop, onward)) != "nan")
        if hop.recent:
            later = sum(time > event.time for time in _times(events, event.source, (hop.relation, 1)))
            weight *= not math.isnan(event.time) and hop.recent.weight(later, now - event.time)
        if hop.order == "together":
            weight *= _moment(event, hops[at - 1], hop) == _moment(arrival, hops[at - 1], hop)
        elif hop.order:
            early, late = (arrival.time, event.time)[:: 1 if hop.order == "next" else -1]
            sides = (hop.relation, hop.direction), (hops[at - 1].relation, -hops[at - 1].direction)
            between = sum(early < time < late for time in _times(events, node, *sides))
            weight *= early < late and hop.window.weight(between, late - early)
        if weight:
            yield event, other, weight


def _walks(events, hops, start, steps):
    """The end node, last event, tied value, weight and chance of each walk over the first steps."""
    walks = [(start, None, None, 1.0, 1.0)]
    for at, hop in enumerate(hops[:steps]):
        walks = [
            (other, event, event.value if hop.value == "i" else tied, count * weight, chance * weight / total)
            for node, arrival, tied, count, chance in walks
            for choices in [list(_choices(events, hops, at, node, arrival))]
            for total in [sum(choice[2] for choice in choices)]
            for event, other, weight in choices
            if {None: event.value, 2: 2, "i": tied or event.value}[hop.value] == event.value or not hop.value
            if not hop.new or YEARS.get(other, 0) >= 2000
        ]
    return walks


def measure(events, hops, name):
    """HeteSim only on a mirrored path."""
    sources, targets = NODES[hops[0].ends[0]], NODES[hops[-1].ends[1]]
    if name == "hetesim":
        half, vectors = len(hops) // 2, defaultdict(lambda: np.zeros(len(sources)))
        for row, x in enumerate(sources):
            for node, event, tied, _, chance in _walks(events, hops, x, half):
                vectors[node, hops[half].order and _moment(event, *hops[half - 1 : half + 1]), tied][row] += chance
        total = sum((np.outer(vector, vector) for vector in vectors.values()), np.zeros([len(sources)] * 2))
        both = np.sqrt(np.outer(total.diagonal(), total.diagonal()))
        return np.divide(total, both, out=np.zeros_like(total), where=both > 0)
    total = np.zeros((len(sources), len(targets)))
    for row, x in enumerate(sources):
        for node, _, _, count, chance in _walks(events, hops, x, len(hops)):
            total[row, targets.index(node)] += chance if name == "pcrw" else count
    if name != "pathsim":
        return total
    both = np.add.outer(total.diagonal(), total.diagonal())
    return np.divide(2 * total, both, out=np.zeros_like(total), where=both > 0)
