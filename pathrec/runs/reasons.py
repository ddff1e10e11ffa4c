"""Reasons in words: the events that move a score most, and a sentence or two that names them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pathrec._deadline import checkpoint
from pathrec._types import Array
from pathrec.algorithms.blocks import row_blocks
from pathrec.evaluation.splits import DAY
from pathrec.graph_schema.english import listed, predicate, words_of
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.base import CENTRING, ChainNode, Sessions, Term, Trace, Who
from pathrec.runs.shaping import Boost
from pathrec.runs.wording import Source, said_of_you

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_NAMED = {"item": 3, "user": 3, "chain": 2}
_ITEMS_AT_ONCE = 32
_LEAST_SHARE = 0.01  # of an event that is named
_LEAST_OF_FIRST = 0.25  # nor is one named that gives less than this of the first
_WORTH_SAYING = 0.05  # a share
_HIGH, _LOW = 0.75, 0.4  # places on the scale of ratings
_PRONOUN = re.compile(r"\{(they|it|you|yours?)\}")
_UNITS = {"year": 365 * DAY, "month": 30 * DAY, "week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60}


class Event(NamedTuple):
    """A row of `Explanation.events`."""

    kind: str  # item, user or chain if it is named; else others, part, usual or rest
    id: str | None
    name: str
    rating: float | None
    amount: float
    share: float | None = None
    chain: tuple[ChainNode, ...] = ()


class Reason(NamedTuple):
    text: str
    events: list[Event]


class _Breakdown(NamedTuple):
    events: list[Event]  # with the usual score, they add up to the score
    named: list[int]  # the first events' places in the terms: those that a reason names
    leading_part: str | None  # a source that outweighs all the user's events


class _Traced:
    """Terms, summed for each event and for each source that has none."""

    def __init__(self, run: "Run", terms: Iterable[Term], own: Array, columns: int) -> None:
        self.parts = defaultdict[str, Array](lambda: np.zeros(columns))
        self.usual, self.unlisted = np.zeros(columns), defaultdict[str, Array](lambda: np.zeros(columns))
        self.centring = np.zeros(columns)  # the part of `usual` that a score above it may still be short of
        # Items, users and chains are numbered in one range.
        self.first_user, self.first_chain = len(run.items), len(run.items) + len(run.users)
        chains, keyed = dict[tuple[ChainNode, ...], int](), list[tuple[str, Array, Array]]()
        is_own = np.zeros(len(run.items) + 1, bool)
        is_own[own] = True
        for source, amounts, keys, kind in terms:
            # A person's reason names no other person.
            if keys is None or (kind == "user" and run.wording.personal):
                total = self.usual if run.wording.source(source).usual else self.parts[source]
                total += amounts.sum(axis=0)
                self.centring += amounts[0] if source == CENTRING else 0
                continue
            if kind == "chain":
                keys = [key if key == -1 else chains.setdefault(key, len(chains)) for key in keys]
            keys = np.asarray(keys, int)
            if not (kept := is_own[keys] if kind == "item" else keys >= 0).all():
                self.unlisted[kind] += amounts[keys < 0].sum(axis=0)
                keys, amounts = keys[kept], amounts[kept]
            keyed.append((source, keys + {"user": self.first_user, "chain": self.first_chain}.get(kind, 0), amounts))
        self.chains, self.sources = list(chains), list(dict.fromkeys(source for source, _, _ in keyed))
        self.keys = np.unique(np.concatenate([own[:0], *(keys for _, keys, _ in keyed)]))
        self.by_source = np.zeros((len(self.sources), len(self.keys), columns))
        for source, keys, amounts in keyed:
            of_source, places = self.by_source[self.sources.index(source)], np.searchsorted(self.keys, keys)
            if (places[1:] > places[:-1]).all():  # as is usual, and far quicker
                of_source[places] += amounts
            else:
                np.add.at(of_source, places, amounts)
        self.amounts = self.by_source.sum(axis=0)
        edges = [0, *np.searchsorted(self.keys, [self.first_user, self.first_chain]), len(self.keys)]
        self.spans = {kind: slice(*edges[at : at + 2]) for at, kind in enumerate(_NAMED)}
        self.totals = {kind: self.amounts[span].sum(axis=0) + self.unlisted[kind] for kind, span in self.spans.items()}

    def kind(self, place: int) -> str:
        return next(kind for kind, span in self.spans.items() if place < span.stop)


class Reasoner:
    """For one user or session. With `reverse`, the reasons are read by someone else, and speak of "them"."""

    def __init__(self, run: "Run", id: str, row: int, who: Who, reverse: bool = False) -> None:
        self._run, self._wording, self._who = run, run.wording, who
        if isinstance(who, Sessions):
            self._history = who.events
        else:
            known = row < len(run.users)
            self._history = run.histories.of_user(row) if known else run.histories.take(np.arange(0))
        if self._wording.personal:
            self._you, *forms = ("they", "them", "their", "theirs") if reverse else ("you", "you", "your", "yours")
        else:
            self._you = _called(run.users, row) if row < len(run.users) else f'"{id}"'
            forms = [self._you, f"{self._you}'s", f"those of {self._you}"]
        self._pronouns, self._sources = dict(zip(("you", "your", "yours"), forms, strict=True)), dict[str, Source]()
        self._pronouns |= dict.fromkeys(["they", "it"], self._you)
        self._personal = len(self._history.item) > 0 and (isinstance(who, Sessions) or run.scorer.personal[row])
        self._others = {
            "item": f"the rest of {forms[1]} history" if self._wording.personal else f"the other links of {self._you}",
            "user": f"other {self._wording.words['people']}",
            "chain": "other chains",
        }

    def reasons(
        self, items: Array, scores: Array, fallback: Array, boosts: Sequence[Boost], trace: Trace | None = None
    ) -> Iterator[Reason]:
        """`scores` include the boosts."""
        for block in row_blocks(len(items), 1, most=_ITEMS_AT_ONCE):
            checkpoint()
            some, after = items[block], scores[block].astype(float)
            terms = trace.terms(some) if trace else self._run.scorer.terms(self._who, some)
            for boost in reversed(boosts):
                before = np.where(boost.fits[some], boost._replace(factor=1 / boost.factor).applied(after), after)
                terms, after = [*terms, Term(f"boost {boost.condition}", (after - before)[None])], before
            traced = _Traced(self._run, terms, self._history.item, len(some))
            rows = zip(some.tolist(), scores[block].tolist(), fallback[block].tolist(), strict=False)
            for at, row in enumerate(rows):
                yield self._reason(traced, at, *row)

    def source(self, name: str) -> Source:
        """In words for this user."""
        if name not in self._sources:
            found = self._wording.source(name)
            reading, why, against = (
                text and _PRONOUN.sub(lambda one: self._pronouns[one[1]], text) for text in found[:3]
            )
            self._sources[name] = found._replace(reading=reading or name, why=why, against=against)
        return self._sources[name]

    def _events(self, traced: _Traced, column: int, score: float, sign: int) -> _Breakdown:
        amounts, usual = traced.amounts[:, column], float(traced.usual[column])
        totals = {kind: float(total[column]) for kind, total in traced.totals.items()}
        parts = {source: float(total[column]) for source, total in traced.parts.items() if total[column]}
        rest = score - usual - sum(totals.values()) - sum(parts.values())
        whole = sum(map(abs, [*totals.values(), *parts.values(), rest]))
        named, contrary = _leading(traced, sign * amounts, whole)
        events = [self._event(traced, place, float(amounts[place])) for place in named + contrary]
        of_events = max(sign * sum(totals.values()), sign * sum(event.amount for event in events[: len(named)]), 0)
        for event in events:
            totals[event.kind] -= event.amount
        order = sorted(parts, key=lambda source: -sign * parts[source])
        sums = [Event("others", None, self._others[kind], None, total) for kind, total in totals.items()]
        sums += [Event("part", None, self.source(source).reading, None, parts[source]) for source in order]
        sums.append(Event("rest", None, "the rest", None, rest))
        events += [event for event in sums if abs(event.amount) > 1e-6 * max(whole, abs(usual))]
        whole = sum(abs(event.amount) for event in events)
        least = max(of_events, _WORTH_SAYING * whole)
        leads = any(event.kind == "part" and sign * event.amount > least for event in events)
        return _Breakdown([e._replace(share=e.amount / whole) for e in events], named, order[0] if leads else None)

    def _reason(self, traced: _Traced, column: int, item: int, score: float, fallback: bool) -> Reason:
        usual = float(traced.usual[column])
        sign = -1 if score < usual else 1
        events, named, leading_part = self._events(traced, column, score, sign)
        clauses, told = list[str](), events[: len(named)]
        if named:
            given = sign * traced.by_source[:, named, column]
            best = int(given.sum(axis=1).argmax())
            keys, source = traced.keys[named].tolist(), traced.sources[best]
            clauses.append(self._about_events(told, keys, item, source, bool((given[best] > 0).all()), sign))
        if leading_part is not None:
            told.append(next(event for event in events if event.kind == "part"))
            clauses.insert(0, self._about_part(leading_part, sign))
        opening = "Because" if score >= usual - traced.centring[column] else "It scores low because"
        opening = opening if (sign > 0) == (opening == "Because") else "It scores low, although"
        if fallback and not named:
            text = f"{opening} {clauses[0]}. " if clauses else ""
            text += f"The model knows nothing of {self._pronouns['you']} that bears on it."
        elif "model" in traced.parts and not named:
            text = f"The model {self._run.info.model} gives it this score, and does not say why."
        elif clauses:
            joint = ", and because " if opening.endswith("ecause") else ", and although "
            text = f"{opening} {joint.join(clauses)}. {_shares(told, events, sign)}"
        elif any(event.kind == "others" and sign * (event.share or 0) >= _WORTH_SAYING for event in events):
            cause = f"{self._pronouns['your']} {'history' if self._wording.personal else 'links'} as a whole"
            text = f"{'Because' if sign > 0 else 'It scores low because'} of {cause}: no single event stands out."
        elif events:
            text = f"It scores {'high' if sign > 0 else 'low'} for reasons that could not be traced to an event."
        else:
            text = "Nothing that the model knows speaks for it or against it."
        baseline = Event("usual", None, f"the usual {self._wording.words['score']}", None, usual)
        return Reason(text, [*events, baseline] if usual else events)

    def _event(self, traced: _Traced, place: int, amount: float) -> Event:
        kind, key = traced.kind(place), int(traced.keys[place])
        if kind == "chain":
            chain = traced.chains[key - traced.first_chain]
            told = _chain_in_words(chain, self._you if self._wording.personal else None)
            return Event(kind, None, told, None, amount, chain=chain)
        nodes, row = (self._run.users, key - traced.first_user) if kind == "user" else (self._run.items, key)
        return Event(kind, nodes.ids[row], nodes.names[row], self._rating(row) if kind == "item" else None, amount)

    def _rating(self, item: int) -> float | None:
        history, main = self._history, self._wording.schema.main
        if history.weight is None or not (main.weight and main.feedback == "rating"):
            return None
        at = np.flatnonzero(history.item == item).tolist()
        given = [float(history.weight[one]) for one in at if not (history.kind[one] or math.isnan(history.weight[one]))]
        if not given:
            return None
        return {"latest": given[-1], "mean": sum(given) / len(given)}.get(main.repeats, sum(given))

    def _about_part(self, name: str, sign: int) -> str:
        source, scorer = self.source(name), self._run.scorer
        counted = self._run.info.model in ("popular", "frequent") or not self._personal
        if name == "popularity" and sign > 0 and counted and scorer.days:
            return f"it has been popular in the last {'day' if scorer.days == 1 else f'{scorer.days:g} days'}"
        clause = source.why if sign > 0 else source.against
        return clause if clause and "this one" not in clause else f"of {source.reading}"

    def _about_events(
        self, events: Sequence[Event], keys: list[int], item: int, name: str, all_alike: bool, sign: int
    ) -> str:
        """What happened; and then how that leads to the item, by the source with this name."""
        wording, kind, many = self._wording, events[0].kind, len(keys) > 1
        if kind == "chain":
            return "; and because ".join(event.name for event in events)
        if kind == "user":
            names = listed([_called(self._run.users, key - len(self._run.items)) for key in keys])
            verb = wording.verb(wording.schema.main.name, many)
            return f"{names}, which {'are' if many else 'is'} like {self._you}, {verb} it"
        source, happened = self.source(name), f"{self._you} {self._deeds(events, keys, item, name == 'taste', sign)}"
        if item in keys or not (link := source.why if sign > 0 else source.against):
            return happened
        if common := wording.in_common([item, *keys], source.shared):
            if source.shared:
                return f"{happened}, and this one shares {common} with {'them' if many else 'it'}"
            link += f" ({('both', 'all three', 'all four')[len(keys) - 1]} have {common})"
        them = "it" if not many else "them" if all_alike else "some of them"
        return f"{happened}, and {link.replace('{them}', them)}"

    def _deeds(self, events: Sequence[Event], keys: list[int], item: int, by_taste: bool, sign: int) -> str:
        """Such as: rated A and B highly and C poorly."""
        wording, history, rates = self._wording, self._history, self._run.scorer.scale is not None
        levels = [self._level(event.rating) for event in events]
        if not rates:  # a ranking model takes any rating that it reads for a liking
            levels = levels if set(levels) == {"highly"} else [""] * len(levels)
        elif not by_taste and set(levels) != {"highly" if sign > 0 else "poorly"}:
            levels = [f"{'higher' if sign > 0 else 'lower'} than expected"] * len(levels)
        groups = defaultdict[tuple[str, str], list[str]](list)
        for event, key, level in zip(events, keys, levels, strict=True):
            own, name = history.item == key, _called(self._run.items, key)
            kind = history.kind[own].min() if len(wording.schema.interactions) > 1 else 0
            verb = wording.verb(list(wording.schema.interactions)[kind], many=wording.personal)
            if key == item:
                groups[verb, self._habit(own & (history.kind == kind))].append("it")
            elif verb != "rated" and rates and event.rating is not None:
                groups[verb, ""].append(f"{name} ({wording.schema.main.weight} {event.rating:g})")
            else:
                groups[verb, level * (verb == "rated")].append(name)
        phrases, last = [], None
        for (verb, how), names in groups.items():
            phrases.append(f"{verb} " * (verb != last or not how) + f"{listed(names)} {how}".rstrip())
            last = verb if how else None
        return listed(phrases) if len(keys) == len(groups) and item not in keys else ", and ".join(phrases)

    def _level(self, rating: float | None) -> str:
        levels = self._run.scale
        if rating is None or not levels or levels[0] == levels[-1]:
            return ""
        place = (rating - levels[0]) / (levels[-1] - levels[0])
        return "highly" if place >= _HIGH else "poorly" if place < _LOW else f"{rating:g} out of {levels[-1]:g}"

    def _habit(self, own: Array) -> str:
        """How often the marked events came."""
        if self._history.time is None:
            return "before"
        times = np.unique(self._history.time[own])
        often = "before" if len(times) == 1 else "twice" if len(times) == 2 else f"{len(times)} times"
        gap = (times[-1] - times[0]) / max(len(times) - 1, 1)
        if len(times) < 3 or not self._run.has_clock or not gap >= 60:
            return often
        unit = next(
            name for name, size in _UNITS.items() if gap >= 3 * size or abs(gap / size - 1) < 0.05 or size == 60
        )
        count = round(gap / _UNITS[unit])
        return f"{often}, about every {unit if count == 1 else f'{count} {unit}s'}"


def _leading(traced: _Traced, amounts: Array, whole: float) -> tuple[list[int], list[int]]:
    """The places of the events to name, all of one kind; and of the one that most goes against them, if it matters."""
    if not len(amounts):
        return [], []
    order = np.argsort(-amounts, kind="stable")
    kind, least = traced.kind(order[0]), max(_LEAST_SHARE * whole, _LEAST_OF_FIRST * amounts[order[0]], 1e-12)
    named = [at for at in order[: _NAMED[kind]].tolist() if amounts[at] >= least and traced.kind(at) == kind]
    last = int(order[-1])
    return named, [last] if -amounts[last] >= max(least, _WORTH_SAYING * whole) else []


def _shares(told: list[Event], events: list[Event], sign: int) -> str:
    """How much of the evidence was named, where the rest comes from, and how much goes the other way."""
    share = round(100 * sum(sign * (event.share or 0) for event in told))
    part = round(100 * sign * (told[-1].share or 0)) if told[-1].kind == "part" and len(told) > 1 else None
    if share == 100 and part is None:
        return "Nothing else counts."
    left = sorted((event for event in events if event not in told), key=lambda event: -abs(event.amount))
    said = [event for event in left if abs(event.share or 0) >= _WORTH_SAYING and event.kind != "rest"]
    along = [(one, round(100 * sign * (one.share or 0))) for one in said if sign * one.amount > 0][:2]
    contrary = [f'"{one.name}"' if one.id else one.name for one in said if sign * one.amount < 0][:2]
    against = min(round(100 * sum(max(-sign * (one.share or 0), 0) for one in left)), 100 - share) if contrary else 0
    pieces = [f"{percent}% {'comes ' * (at == 0)}from {one.name}" for at, (one, percent) in enumerate(along)]
    if (others := 100 - share - against - sum(percent for _, percent in along)) > 1:
        pieces.append(f"{others}% {'comes ' * (not along)}from elsewhere")
    if contrary:
        pieces.append(f"{against}% speaks {'against' if sign > 0 else 'for'} it ({listed(contrary)})")
    opening = f"That is {share}%" if part is None else f"Those are {part}% and {share - part}%"
    return f"{opening} of the evidence{'; ' + listed(pieces) if pieces else ''}."


def _called(nodes: Nodes, row: int) -> str:
    name = nodes.names[row]
    return f'"{name}"' if name != nodes.ids[row] or not name.isdigit() else f"{words_of(nodes.type)} {name}"


def _chain_in_words(chain: Sequence[ChainNode], you: str | None) -> str:
    """Each edge is told in its own direction, which any relation's name can do. `you` stands for the first node."""
    names, facts, at = [you or f'"{chain[0].name}"', *(f'"{node.name}"' for node in chain[1:])], list[str](), 1
    runs_on = False  # whether the last fact ended with the node that this step leaves
    while at < len(chain):
        relation, forwards = chain[at].relation or "", chain[at].direction != -1
        source, target = names[at - 1 : at + 1] if forwards else (names[at], names[at - 1])
        single, many = (predicate(relation, 1, many) for many in (False, True))
        if meets := chain[at].direction == 1 and [one[2:] for one in chain[at + 1 : at + 2]] == [(relation, -1)]:
            both = f"are both {many[4:]}" if many.startswith("are ") else f"both {many}"
            facts.append(f"{source} and {names[at + 1]} {both} {target}")
        elif forwards and runs_on:
            facts[-1] += f", {'who' if you and chain[at - 1].type == chain[0].type else 'which'} {single} {target}"
        else:
            facts.append(f"{source} {said_of_you(relation) if source == you else single} {target}")
        runs_on, at = forwards and not meets, at + 1 + meets
    return ", and ".join(facts) or "the two are the same node"
