"""The sources of a score in plain English, in the graph's own words."""

import re
from contextlib import suppress
from typing import NamedTuple

from pathrec.errors import InputError
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.path import Chain, MetaPath
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import one, plural, predicate, reading, verb_of, words_of

# Node types whose members read their own reasons, and so are "you".
_PEOPLE = """account buyer client customer guest household learner listener member people person player reader reviewer
session shopper student subscriber user viewer visitor"""


class Source(NamedTuple):
    reading: str
    # A clause that says why it raises a score. In it, "{those}" stands for the user's own items that were named.
    why: str | None = None
    against: str | None = None  # and why it lowers one
    usual: bool = False  # whether it is what any item gets, and so no evidence


_ALSO = "{people} {who} {took} {those} also {took} this one"
_TASTE = "{people} {who} {took} {those} tend to like this one"
_RATED_ALIKE = "{people} {who} rate {those} that way tend to like this one"
_SOURCES = {
    **dict.fromkeys(["history", "ease", "same users"], Source("{items} that the same {people} {took}", _ALSO)),
    "itemknn": Source("how many of the {items} nearest to it are in the history", _ALSO),
    "sharp itemknn": Source("the very nearest {items} in the history", _ALSO),
    "sharp userknn": Source("what the few most similar {people} {took}", _ALSO),
    "rp3beta": Source("short walks from the history through other {people}", _ALSO),
    "userknn": Source("what {people} with a similar history {took}", _ALSO),
    "spectral": Source("broad patterns in what {people} {took}", _TASTE),
    "ease on attributes": Source("{items} with the same attributes", "this one has much in common with {those}"),
    "taste": Source("a taste learned from the history", _TASTE),
    "als": Source("a taste fitted to the history", _TASTE),
    "hoprec": Source("a taste learned from walks in the graph", _TASTE),
    "lattice": Source("a taste learned from the history and from which {items} are alike", _TASTE),
    "backbone": Source("a taste learned from the history", _TASTE),
    "similar items": Source("the {items} that this new one is like"),
    "order": Source("the order of the history", "this one often follows {those}"),
    "order 1": Source("the {items} of the history"),
    "order 2": Source("{items} that the same {people} {took}"),
    "next": Source("what {people} {took} next", "{people} often {took} this one right after {those}"),
    "soon after": Source("what {people} {took} soon after", "{people} often {took} this one soon after {those}"),
    "later on": Source("what {people} {took} later on", "{people} often went on from {those} to this one"),
    "before": Source("what {people} {took} shortly before", "{people} often {took} this one shortly before {those}"),
    "around the same time": Source(
        "what {people} {took} around the same time", "{people} often {took} this one around the same time"
    ),
    "same basket": Source("what {people} {took} together", "{people} often {took} this one together with {those}"),
    "around similar items": Source(
        "what {people} {took} around similar {items}", "{people} often {took} this one around {items} like {those}"
    ),
    "own history": Source("earlier events with this {item}"),
    "repeats": Source("earlier events with this {item}"),
    "rhythm": Source("the usual time between events with this {item}"),
    "repeats, by others": Source("how often others come back to it", "{people} come back to it", "few come back to it"),
    "popularity": Source("its popularity", "it is popular", "few {people} {took} it"),
    "trend": Source("its recent popularity", "it has been popular lately", "few {people} {took} it lately"),
    "item bias": Source("how others rate it", "others rate it highly", "others rate it poorly"),
    "item drift": Source("its latest ratings", "its ratings have risen lately", "its ratings have fallen lately"),
    "user bias times item bias": Source("the ends of the rating scale"),
    "user's contrast": Source("how sharply good {items} are told from poor ones"),
    "limit of the scale": Source("the end of the rating scale", usual=True),
    "caution, for ranking only": Source("a margin for thin evidence", against="few {people} have rated it"),
    "other rules": Source("other chains"),
    "unexplained": Source("what no walk accounts for"),
    "model": Source("the model as a whole"),
    "mean": Source("the average {score}", usual=True),
    "baseline": Source("the average {score}", usual=True),
    "user bias": Source("how generously this {user} rates", usual=True),
    "user drift": Source("how generously this {user} has rated lately", usual=True),
    "bias estimate, for silent paths": Source("the usual rating, where no path says anything", usual=True),
    "degrees": Source("how many links the two have", usual=True),
}


class Wording:
    def __init__(self, schema: Schema, rates: bool, likes: bool) -> None:
        """`rates`: the model predicts ratings. `likes`: it learned only from the ratings above a threshold."""
        self.schema, self._rates, self._found = schema, rates, dict[str, Source]()
        user, item = words_of(schema.main.source), words_of(schema.main.target)
        self.personal = user.removesuffix("s") in _PEOPLE.split()
        took = self.verb(schema.main.name, many=True)
        self.words = {
            "user": user,
            "item": item,
            "items": plural(item),
            "people": "people" if user in ("user", "users", "person", "people") else plural(user),
            "who": "who" if self.personal else "that",
            "took": "liked" if likes and took == "rated" else took,
            "score": "rating" if rates else "score",
            "those": "{those}",
        }

    def verb(self, relation: str, many: bool) -> str:
        """For an interaction. "You" and "they" are many."""
        found = self.schema.relations[relation]
        if self.personal and not verb_of(relation) and found.source != found.target:
            return "rated" if found.weight and found.feedback == "rating" else "chose"
        return predicate(relation, 0 if found.symmetric else 1, many)

    def source(self, name: str) -> Source:
        if name not in self._found:
            self._found[name] = self._source(name)
        return self._found[name]

    def _source(self, name: str) -> Source:
        items, member, _, inner = self.words["items"], *name.partition(": ")
        if member in ("sequence", "lstm", "rules") and inner:
            return self.source(inner)
        if name == "taste" and self._rates:
            return Source("a taste learned from the ratings", _RATED_ALIKE.format(**self.words))
        if known := _SOURCES.get("order 2" if re.fullmatch(r"order [3-9]", name) else name):
            reading, why, against = (text and text.format(**self.words) for text in known[:3])
            farther = ", and so on" * (name not in _SOURCES)
            return Source(f"{reading}{farther}", why, against, known.usual)
        if name.startswith("boost "):
            rule = f"the rule for {name.removeprefix('boost ')}"
            return Source(rule, f"{rule} raises it", f"{rule} lowers it")
        if name.startswith("liking by "):
            kind = self._attribute(name.removeprefix("liking by "))
            return Source(f"a taste for its {kind}", f"its {kind} suits this taste", f"its {kind} does not suit")
        bare = re.sub(r"^(own ratings by|same|content|feature) ", "", name)
        if bare in self.schema.node_types[self.schema.main.target].features:
            return Source(f"{items} of similar {bare}", f"this one is like {{those}} in its {bare}")
        owner, _, column = bare.partition(".")
        if owner in self.schema.node_types and column in self.schema.node_types[owner].properties:
            if owner != self.schema.main.target:
                return self._others(f"{self.words['people']} of the same {words_of(column)}")
            return Source(
                f"{items} of the same {words_of(column)}", f"this one matches {{those}} in {words_of(column)}"
            )
        with suppress(InputError):
            return self._path(parse_path(bare.removesuffix(" itself"), self.schema))
        return Source(name)

    def _attribute(self, name: str) -> str:
        """From a property such as Movie.year, or a step such as Movie-[OF]->Genre."""
        return words_of(re.split(r"[->.]", name)[-1])

    def _others(self, who: str) -> Source:
        if not self._rates:
            return Source(f"the choices of {who}", f"{who} {self.words['took']} it")
        people = f"similar {self.words['people']}"
        why, against = (f"{people} rate it {way} than expected ({who})" for way in ("higher", "lower"))
        return Source(f"the ratings of {who}", why, against)

    def _path(self, path: MetaPath) -> Source:
        chain, main = path.chain, self.schema.main
        steps, stops = chain.steps, chain.stops

        def read(part: Chain) -> str:
            return reading(self.schema, MetaPath(part, path.short, path.long))

        if chain.source == chain.target == main.source != main.target:
            return self._others(read(chain))
        own = len(steps) > 1 and steps[0].relation in self.schema.interactions and stops[1].type == main.target
        if chain.source == main.target != main.source and len(steps) == 1 and chain.target != main.target:
            kind = words_of(chain.target)
            return Source(
                f"{self.words['items']} that share {one(kind)}", f"this one shares {one(kind)} with {{those}}"
            )
        if own or chain.source == chain.target == main.target != main.source:
            tail = chain.part(1, len(steps)) if own else chain
            return Source(read(chain if chain.timed or not tail.symmetric else tail), self._link(tail))
        head = chain.part(0, len(steps) - 1) if len(steps) > 1 else None
        if head and steps[-1].relation == main.name and head.target == main.source and head.symmetric:
            return self._others(read(head))
        return Source(read(chain), f"it is among {read(chain)}")

    def _link(self, tail: Chain) -> str | None:
        """How a path from items to items ties this one to the user's own."""
        first, middle = tail.steps[0], tail.stops[1]
        if len(tail.steps) == 1:
            return f"this one {predicate(first.relation, -first.direction, many=False)} {{those}}"
        if len(tail.steps) > 2 or tail.steps[1].side != first.reversed().side:
            return None
        if middle.order:
            return self.source({1: "soon after", -1: "before", 0: "same basket"}[middle.order.direction]).why
        if first.relation in self.schema.interactions:
            return self.source("history").why
        return f"this one shares {one(words_of(middle.type))} with {{those}}"
