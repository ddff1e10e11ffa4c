"""A sum of terms taken apart, with the events behind each part and its reason in words."""

import re
from collections import defaultdict
from functools import cache

import numpy as np

from pathrec._types import Array
from pathrec.evaluation.splits import DAY
from pathrec.graph_schema.history import Histories
from pathrec.models.base import CENTRING, Evidence, Part, Term, largest_first, leading
from pathrec.models.sequence.terms import KNEES, POPULARITY, REPEATS, RHYTHM, TREND, Past, Terms, Values, Weights

_WALKS = {
    "next": "people took this right after {item}",
    "soon after": "people took this soon after {item}",
    "later on": "people went on to this from {item}",
    "before": "people took this shortly before {item}",
    "around the same time": "people took this around the time of {item}",
    "same basket": "people took this together with {item}",
    "same users": "it has users in common with {item}",
    "around similar items": "people took this around the time of items like {item}",
}
_ITEMS = {POPULARITY: "many people take it", TREND: "it has been taken often lately", REPEATS: "people take it again"}
_HABIT = 0.5  # own terms of this much of the walks' sum
_UNITS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}


def parts(terms: Terms, weights: Weights, history: Histories, item: int) -> list[Part]:
    """One for each source: what the item has from it, more or less than the mean item."""
    values, totals = terms.values(history, weights), defaultdict[str, float](float)
    past, shares = values.past, dict[str, Array]()
    for name, curves in weights.items():
        term, (source, chain, start) = values.total({name: curves})[:, 0], terms.walk(name)
        contribution = float(term[item] - term.mean(dtype=float))
        totals[source or name.partition(",")[0]] += contribution
        if source and (walks := past.start(start) * terms.hops.between(chain, past.item, np.array([item]))[:, 0]).any():
            shares[source] = shares.get(source, 0) + walks / walks.sum() * term[item]
    found = []
    for source, contribution in totals.items():
        if source in shares:
            part = _walked(source, contribution, shares[source], past, item)
        elif source in (REPEATS, RHYTHM) and item in past.item:
            evidence = [Evidence("item", item, contribution=contribution)]
            part = Part(source, contribution, evidence, _habit(source, past, item, terms.log.now is not None))
        else:
            reason = "it is new" if source == POPULARITY and terms.is_new(item) else _ITEMS.get(source)
            part = Part(source, contribution, reason=reason)
        found.append(part if contribution > 0 else part._replace(reason=None))
    return sorted(found, key=lambda part: -abs(part.contribution))


def traced(terms: Terms, weights: Weights, values: Values, mean: float, items: Array) -> list[Term]:
    """An own term goes to the item itself. A walk's term is shared out among the items that it starts from.

    `mean` is that of all items' totals, which the scores are less.
    """
    past, at, found = values.past, values.at(np.zeros_like(items), items), list[Term]()
    amounts = {
        name: curves[0] * at[name] + curves[1:] @ (at[name] / (at[name] + KNEES[:, None]))
        for name, curves in weights.items()
        if name in at
    }
    general = defaultdict[str, dict[str, Array]](dict)  # the terms that are the same for everyone
    for name in values.of_items:
        general[name if name.startswith(REPEATS) else name.partition(",")[0]][name] = weights[name]
    for source, some in general.items():
        whole = values.total(some)
        found.append(Term(source, whole[items].T - whole.mean()))
        mean -= float(whole.mean())
    found += [Term(name.partition(",")[0], np.diag(amounts[name]), items) for name in values.own]
    # Following a walk back costs as much as the walk, for each item. A habit is reason enough without.
    own, walked = (sum((amounts[name] for name in names), np.zeros(len(items))) for names in (values.own, values.walks))
    asked, starts = np.flatnonzero(own < _HABIT * walked), cache(past.start)
    walks = {name: terms.walk(name) for name in values.walks}
    for chain in dict.fromkeys(walk.chain for walk in walks.values()):
        along = {name: walk for name, walk in walks.items() if walk.chain == chain}
        pairs = np.flatnonzero(sum(starts(walk.start) for walk in along.values()))  # early items start no walk
        between = np.zeros((len(pairs), len(items)))
        if len(asked):
            between[:, asked] = terms.hops.between(chain, past.item[pairs], items[asked])
        for name, (source, _, start) in along.items():
            shares = starts(start)[pairs, None] * between
            shares /= shares.sum(axis=0).clip(1e-30)
            shares = np.vstack([1 - shares.sum(axis=0), shares])
            found.append(Term(source, shares * amounts[name], np.r_[-1, past.item[pairs]]))
    return [*found, Term(CENTRING, np.full((1, len(items)), -mean))]


def _walked(source: str, contribution: float, shares: Array, past: Past, item: int) -> Part:
    order = largest_first(shares)
    evidence = leading(order, shares, lambda at: Evidence("item", int(past.item[at])), contribution)
    if not evidence or evidence[0].row == item:
        return Part(source, contribution, evidence)
    later = past.moments.later[past.moment[past.pair == order[0]]].min()
    when = "last" if later == 0 else "lately" if later < 5 else "earlier"
    if source in _WALKS:
        return Part(source, contribution, evidence, f"{_WALKS[source]}, which you took {when}")
    kind = re.split(r"[->.]", source)[-1]  # the property, or the type of the neighbours
    return Part(source, contribution, evidence, f"it matches {{item}}, which you took {when}, in {kind}")


def _habit(source: str, past: Past, item: int, clocked: bool) -> str | None:
    pair = int(np.searchsorted(past.item, item))
    times = np.count_nonzero(past.pair == pair)
    often = f"you took this {'once' if times == 1 else f'{times} times'}"
    gaps, gap, _ = (one[pair] for one in past.rhythm(past.moments.time if clocked else -past.moments.later))
    if gaps < 2:
        return often if source == REPEATS else None
    units = _UNITS if clocked else {"visit": 1}
    unit = next((name for name, size in units.items() if gap >= 0.95 * size), list(units)[-1])
    count = max(round(gap / units[unit]), 1)
    every = f"about every {unit if count == 1 else f'{count} {unit}s'}"
    return f"{often}, {every}" if source == REPEATS else f"you take this {every}"
