"""Reasons in words: the events that move a score most, and a sentence or two that names them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pathrec._types import Array
from pathrec.evaluation.splits import DAY
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.spelling import listed, predicate, words_of
from pathrec.models.base import ChainNode, Sessions, Term, Who
from pathrec.runs.shaping import Boost

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_NAMED = {"item": 3, "user": 3, "chain": 2}
_LEAST_SHARE = 0.02  # of an event that is named
_LEAST_OF_FIRST = 0.25  # nor is one named that gives less than this of the first
_WORTH_SAYING = 0.05  # a share
_HIGH, _LOW = 0.75, 0.4  # places on the scale of ratings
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


class _Traced:
    """Terms, summed for each event and for each source that has none."""

    def __init__(self, run: "Run", terms: Iterable[Term], own: Array, columns: int) -> None:
        self.parts = defaultdict[str, Array](lambda: np.zeros(columns))
        self.usual, self.unlisted = np.zeros(columns), defaultdict[str, Array](lambda: np.zeros(columns))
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
                continue
            if kind == "chain":
                keys = [key if key == -1 else chains.setdefault(key, len(chains)) for key in keys]
            keys = np.asarray(keys, int)
            if not (kept := is_own[keys] if kind == "item" else keys >= 0).all():
                self.unlisted[kind] += amounts[~kept].sum(axis=0)
                keys, amounts = keys[kept], amounts[kept]
            keyed.append((source, keys + {"user": self.first_user, "chain": self.first_chain}.get(kind, 0), amounts))
        self.chains, self.sources = list(chains), list(dict.fromkeys(source for source, _, _ in keyed))
        self.keys, places = np.unique(np.concatenate([own[:0], *(keys for _, keys, _ in keyed)]), return_inverse=True)
        places += np.repeat(
            [self.sources.index(one[0]) * len(self.keys) for one in keyed], [len(one[1]) for one in keyed]
        ).astype(int)
        flat = (places[:, None] * columns + np.arange(columns)).ravel()
        values = np.concatenate([np.zeros((0, columns)), *(amounts for _, _, amounts in keyed)]).ravel()
        shape = len(self.sources), len(self.keys), columns
        self.by_source = np.bincount(flat, values, math.prod(shape)).reshape(shape)
        self.amounts = self.by_source.sum(axis=0, dtype=float)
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
            self._you, self._object, self._your = ("they", "them", "their") if reverse else ("you", "you", "your")
        else:
            self._you = self._object = _called(run.users, row) if row < len(run.users) else f'"{id}"'
            self._your = f"{self._you}'s"
        self._others = {
            "item": f"the rest of {self._your} history" if self._wording.personal else "its other links",
            "user": f"other {self._wording.words['people']}",
            "chain": "other chains",
        }

    def reasons(
        self, items: Array, scores: Array, fallback: Array, boosts: Sequence[Boost], terms: list[Term] | None = None
    ) -> list[Reason]:
        """`scores` include the boosts."""
        terms = list(self._run.scorer.terms(self._who, items) if terms is None else terms)
        after = scores.astype(float)
        for boost in reversed(boosts):
            before = np.where(boost.fits[items], boost._replace(factor=1 / boost.factor).applied(after), after)
            terms.append(Term(f"boost {boost.condition}", (after - before)[None]))
            after = before
        traced = _Traced(self._run, terms, self._history.item, len(items))
        return [
            self._reason(traced, at, item, float(scores[at]), bool(fallback[at]))
            for at, item in enumerate(items.tolist())
        ]

    def _reason(self, traced: _Traced, column: int, item: int, score: float, fallback: bool) -> Reason:
        amounts, usual = traced.amounts[:, column], float(traced.usual[column])
        totals = {kind: float(total[column]) for kind, total in traced.totals.items()}
        parts = {source: float(total[column]) for source, total in traced.parts.items() if total[column]}
        rest = score - usual - sum(totals.values()) - sum(parts.values())
        sign = -1 if score < usual else 1
        whole = sum(map(abs, [*totals.values(), *parts.values(), rest]))
        named, contrary = _leading(traced, sign * amounts, whole)
        events = [self._event(traced, place, float(amounts[place])) for place in named + contrary]
        for event in events:
            totals[event.kind] -= event.amount
        order = sorted(parts, key=lambda source: -abs(parts[source]))
        sums = [Event("others", None, self._others[kind], None, total) for kind, total in totals.items()]
        sums += [Event("part", None, self._wording.source(source).reading, None, parts[source]) for source in order]
        sums.append(Event("rest", None, "the rest", None, rest))
        events += [event for event in sums if abs(event.amount) > 1e-6 * whole]
        whole = sum(abs(event.amount) for event in events)
        events = [event._replace(share=event.amount / whole) for event in events]

        clauses, told = list[str](), events[: len(named)]
        if named:
            source = traced.sources[int(np.argmax(sign * traced.by_source[:, named, column].sum(axis=1)))]
            link = self._wording.source(source).why if sign > 0 else None
            clauses = self._clauses(told, traced.keys[named].tolist(), item, link)
        first = max(parts, key=lambda source: sign * parts[source], default="")
        of_events = sum(event.amount for event in events if event.kind in (*_NAMED, "others"))
        if first and sign * parts[first] > max(sign * of_events, sign * sum(event.amount for event in told), 0):
            told = [*told, *(event for event in events if event.kind == "part" and event.amount == parts[first])][:4]
            clauses = [self._because(first, sign), *(f"because {clause}" for clause in clauses[:1])]
        text = self._text(clauses, told, events, sign, fallback, set(parts) <= {"model"} and not any(totals.values()))
        baseline = Event("usual", None, f"the usual {self._wording.words['score']}", None, usual)
        return Reason(text, [*events, baseline] if usual else events)

    def _event(self, traced: _Traced, place: int, amount: float) -> Event:
        kind, key, run = traced.kind(place), int(traced.keys[place]), self._run
        if kind == "chain":
            chain = traced.chains[key - traced.first_chain]
            return Event(kind, None, chain_in_words(chain), None, amount, chain=chain)
        if kind == "user":
            return Event(
                kind, run.users.ids[key - traced.first_user], run.users.names[key - traced.first_user], None, amount
            )
        return Event(kind, run.items.ids[key], run.items.names[key], self._rating(key), amount)

    def _rating(self, item: int) -> float | None:
        history, main = self._history, self._wording.schema.main
        if history.weight is None or not (main.weight and main.feedback == "rating"):
            return None
        given = history.weight[(history.item == item) & (history.kind == 0)]
        if not len(given := given[~np.isnan(given)]):
            return None
        return float({"latest": given[-1], "mean": given.mean()}.get(main.repeats, given.sum()))

    def _because(self, name: str, sign: int) -> str:
        source, days = self._wording.source(name), self._run.scorer.days
        if name == "popularity" and sign > 0 and days and self._run.info.model == "popular":
            return f"it has been popular in the last {'day' if days == 1 else f'{days:g} days'}"
        clause = source.why if sign > 0 else source.against
        return clause if clause and "{those}" not in clause else f"of {source.reading}"

    def _clauses(self, events: Sequence[Event], keys: Sequence[int], item: int, link: str | None) -> list[str]:
        """What happened; and then, if it can be said, how that leads to the item."""
        wording, kind = self._wording, events[0].kind
        if kind == "chain":
            return [", and ".join(event.name for event in events)]
        if kind == "user":
            verb = wording.verb(wording.schema.main.name, many=len(events) > 1)
            names = listed([_called(self._run.users, key - len(self._run.items)) for key in keys])
            return [f"{names}, which {'are' if len(events) > 1 else 'is'} like {self._you}, {verb} it"]
        groups = defaultdict[tuple[str, str], list[str]](list)
        for event, key in zip(events, keys, strict=True):
            own = self._history.item == key
            relation = list(wording.schema.interactions)[self._history.kind[own].min()]
            verb, name = wording.verb(relation, many=wording.personal), _called(self._run.items, key)
            if key == item:
                groups[verb, self._habit(own)].append("it")
            elif verb == "rated" or self._run.scorer.scale is None or event.rating is None:
                groups[verb, self._level(event.rating) if verb == "rated" else ""].append(name)
            else:
                groups[verb, ""].append(f"{name} ({wording.schema.main.weight} {event.rating:g})")
        phrases, last = [], None
        for (verb, how), names in groups.items():
            phrases.append(f"{verb} " * (verb != last or not how) + f"{listed(names)} {how}".rstrip())
            last = verb if how else None
        happened = f"{self._you} {(', and ' if len(keys) > len(groups) else ' and ').join(phrases)}"
        if link is None or item in keys:
            return [happened]
        return [happened, link.replace("{those}", "those" if len(keys) > 1 else "that")]

    def _level(self, rating: float | None) -> str:
        levels = self._run.scorer.scale or self._wording.schema.main.levels
        if rating is None or not levels or levels[0] == levels[-1]:
            return ""
        place = (rating - levels[0]) / (levels[-1] - levels[0])
        if self._run.scorer.scale is None:  # it takes any rating that it reads for a liking
            return "highly" * (place >= _HIGH)
        return "highly" if place >= _HIGH else "poorly" if place < _LOW else f"{rating:g} out of {levels[-1]:g}"

    def _habit(self, own: Array) -> str:
        """How often the history has an item."""
        history: Histories = self._history
        own = own & (history.kind == history.kind[own].min())
        if history.time is None:
            return "before"
        times = np.unique(history.time[own])
        often = "before" if len(times) == 1 else "twice" if len(times) == 2 else f"{len(times)} times"
        gap = (times[-1] - times[0]) / max(len(times) - 1, 1)
        if len(times) < 3 or not self._run.has_clock or not gap >= 60:
            return often
        unit = next(name for name, size in _UNITS.items() if gap >= 2 * size or abs(gap / size - 1) < 0.1 or size == 60)
        count = round(gap / _UNITS[unit])
        return f"{often}, about every {unit if count == 1 else f'{count} {unit}s'}"

    def _text(
        self, clauses: list[str], told: list[Event], events: list[Event], sign: int, fallback: bool, opaque: bool
    ) -> str:
        opening, words = "Because" if sign > 0 else "It scores low because", self._wording.words
        if fallback and not any(event.kind in _NAMED for event in told):
            general = f"{opening} {clauses[0]}. " if clauses else ""
            return f"{general}The model has nothing of {self._your} own to go on here."
        if not events:
            return f"Nothing speaks for or against it: it gets the {words['score']} that any {words['item']} would."
        if opaque and not any(event.kind in _NAMED for event in events):
            return f"The model {self._run.info.model} gives it this score, and does not say why."
        if not clauses:
            whole = f"{self._your} history" if self._wording.personal else f"the links of {self._object}"
            return f"{opening} of {whole} as a whole: no single event gives even {_LEAST_SHARE:.0%} of the evidence."
        return f"{opening} {', and '.join(clauses)}. {_shares(told, events, sign)}"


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
    """How much of the evidence was named, what is left, and what goes the other way."""
    left = [(event, sign * (event.share or 0)) for event in events if event not in told]
    said = [(event, share) for event, share in left if abs(share) >= _WORTH_SAYING and event.kind != "rest"]
    said = sorted(said, key=lambda pair: -abs(pair[1]))[:3]
    share = sum(sign * (event.share or 0) for event in told)
    others = 1 - share - sum(abs(share) for _, share in said)
    if share > 0.995:
        return "Nothing else counts."

    def name(event: Event) -> str:
        return f'"{event.name}"' if event.kind in ("item", "user") else event.name

    pieces = [f"That is {share:.0%} of the evidence", *(f"{name(one)} {part:.0%}" for one, part in said if part > 0)]
    text = listed(pieces + [f"other things {others:.0%}"] * (others >= 0.005))
    if contrary := [f"{name(event)} ({-share:.0%})" for event, share in said if share < 0]:
        text += f"; {'against it' if sign > 0 else 'in its favour'}: {listed(contrary)}"
    return f"{text}."


def _called(nodes: Nodes, row: int) -> str:
    name = nodes.names[row]
    return f'"{name}"' if name != nodes.ids[row] or not name.isdigit() else f"{words_of(nodes.type)} {name}"


def chain_in_words(chain: Sequence[ChainNode]) -> str:
    def steps() -> Iterator[str]:
        for node in chain[1:]:
            yield f'{predicate(node.relation or "", node.direction or 0, many=False)} "{node.name}"'

    return f'"{chain[0].name}" ' + (", which ".join(steps()) or "is the same node")
