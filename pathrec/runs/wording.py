"""The sources of a score in plain English, in the graph's own words."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.english import one, plural, predicate, verb_of, words_of
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.path import Chain, MetaPath, Step
from pathrec.graph_schema.readings import reading
from pathrec.models.base import CENTRING
from pathrec.models.paths import target_step
from pathrec.runs.record import RunRecord
from pathrec.runs.shaping import Neighbours

# Node types whose members read their own reasons, and so are "you".
_PEOPLE = """account buyer client customer guest household learner listener member people person player reader reviewer
session shopper student subscriber user viewer visitor"""
# Relations of people that are named by a noun, as after a file.
_DEEDS = dict.fromkeys(["basket", "buy", "purchase", "sale", "transaction"], "bought") | {"listen": "listened to"}
_DEEDS |= {noun: f"{noun}ed" for noun in ("click", "order", "play", "review", "view", "visit")}
_RARE = 0.03  # of the items. A neighbour that more have is no likeness worth a mention


class Source(NamedTuple):
    """In its texts, "{them}" stands for the events that a reason names; "{you}", "{your}" and the like for the user."""

    reading: str
    why: str | None = None  # a clause that says why it raises a score
    against: str | None = None  # and why it lowers one
    usual: bool = False  # whether it is what any item gets, and so no evidence
    shared: str | None = None  # the relation in which the item has a neighbour in common with them


_ALSO = "{people} {who} {took} {them} also {took} this one", "{people} {who} {took} {them} seldom {took} this one"
_TASTE = "{people} {who} {took} {them} tend to go for this one", "{people} {who} {took} {them} tend to pass this one by"
_RATED_ALIKE = (
    "{people} {who} rate {them} that way tend to like this one",
    "{people} {who} rate {them} that way tend not to like this one",
)
_SOURCES = {
    **dict.fromkeys(["history", "ease", "same users"], Source("what {people} with the same {items} {took}", *_ALSO)),
    "itemknn": Source("the {items} of {your} history that are nearest to it", *_ALSO),
    "sharp itemknn": Source("the very nearest {items} of {your} history", *_ALSO),
    "sharp userknn": Source("what the few most similar {people} {took}", *_ALSO),
    "rp3beta": Source("short walks from {your} history through other {people}", *_ALSO),
    "userknn": Source("what {people} with a similar history {took}", *_ALSO),
    "spectral": Source("broad patterns in what {people} {took}", *_TASTE),
    "ease on attributes": Source("{items} with the same attributes", "this one has much in common with {them}"),
    **dict.fromkeys(["taste", "backbone", "lightgcn"], Source("a taste learned from {your} history", *_TASTE)),
    "als": Source("a taste fitted to {your} history", *_TASTE),
    "hoprec": Source("a taste learned from walks in the graph", *_TASTE),
    "lattice": Source("a taste learned from {your} history and from which {items} are alike", *_TASTE),
    # Members of `auto` whose parts have names of their own, so that these are only read beside their weights.
    "sequence": Source("what follows from the order and times of {your} history"),
    "lstm": Source("a network that reads {your} history in order"),
    "rules": Source("chains of links in the graph"),
    "factors": Source("a taste learned from {your} ratings"),
    "semrec": Source("the ratings of similar {people}"),
    "bias": Source("{your} usual ratings, and its ratings by others"),
    "similar items": Source("the {items} that this new one is like"),
    "order": Source("the order of {your} history", "this one often follows {them}"),
    "order 1": Source("the {items} of {your} history"),
    "order 2": Source("what {people} with the same {items} {took}"),
    "next": Source("what {people} {took} next", "{people} often {took} this one right after {them}"),
    "soon after": Source("what {people} {took} soon after", "{people} often {took} this one soon after {them}"),
    "later on": Source("what {people} {took} later on", "{people} often went on from {them} to this one"),
    "before": Source("what {people} {took} shortly before", "{people} often {took} this one shortly before {them}"),
    "around the same time": Source(
        "what {people} {took} around the same time", "{people} often {took} this one around the same time"
    ),
    "same basket": Source("what {people} {took} together", "{people} often {took} this one together with {them}"),
    "around similar items": Source(
        "what else {people} {took} along with similar {items}",
        "this one often comes up for {people} {who} {took} {items} like {them}",
    ),
    "own history": Source("earlier events with this {item}"),
    "repeats": Source("earlier events with this {item}"),
    "rhythm": Source("the usual time between events with this {item}"),
    "repeats, by others": Source("how often others come back to it", "{people} come back to it", "few come back to it"),
    "popularity": Source("its popularity", "it is popular", "few {people} {took} it"),
    "trend": Source("its recent popularity", "it has been popular lately", "few {people} {took} it lately"),
    "item bias": Source("its ratings by others", "others rate it highly", "others rate it poorly"),
    "item drift": Source("its latest ratings", "its ratings have risen lately", "its ratings have fallen lately"),
    "user bias times item bias": Source("the ends of the rating scale"),
    "user's contrast": Source("how sharply good {items} are told from poor ones"),
    "limit of the scale": Source("the end of the rating scale", usual=True),
    "caution, for ranking only": Source("a margin for thin evidence", against="few {people} have rated it"),
    "other rules": Source("chains of other kinds", "many chains of other kinds lead to it"),
    "unexplained": Source("what no walk accounts for"),
    "rest": Source("the rest"),
    "model": Source("the model as a whole"),
    "mean": Source("the average {score}", usual=True),
    "baseline": Source("the average {score}", usual=True),
    "user bias": Source("{your} usual ratings", usual=True),
    "user drift": Source("the drift of {your} ratings", usual=True),
    "bias estimate, for silent paths": Source("the usual rating, where no path says anything", usual=True),
    CENTRING: Source("what {your} history gives any {item}", usual=True),
    "degrees": Source("how many links the two have", usual=True),
}


def said_of_you(relation: str) -> str:
    """Such as "follow", but "are a member of"."""
    single = predicate(relation, 1, many=False)
    return f"are {single[3:]}" if single.startswith("is ") else predicate(relation, 1)


class Wording:
    def __init__(self, record: RunRecord, neighbours: Mapping[str, Neighbours]) -> None:
        self.schema, self._rates, self._found = record.graph_schema, record.task == "rating", dict[str, Source]()
        self._neighbours, main = neighbours, self.schema.main
        user, item = words_of(main.source), words_of(main.target)
        self.personal = user.removesuffix("s") in _PEOPLE.split()
        took = self.verb(main.name, many=True)
        if took.startswith(("are ", "have ")):  # "movies that are in the genre them" is no English
            took = "link to" if main.source == main.target else "have"
        self.words = {key: f"{{{key}}}" for key in ("them", "your")} | {
            "user": user,
            "item": item,
            "items": plural(item),
            "people": "people" if user in ("user", "users", "person", "people") else plural(user),
            "who": "who" if self.personal else "that",
            "took": "liked" if took == "rated" and record.job.min_rating is not None else took,
            "score": "rating" if self._rates else "score",
        }

    def verb(self, relation: str, many: bool) -> str:
        """For an interaction. "You" and "they" are many."""
        found = self.schema.relations[relation]
        if self.personal and not verb_of(relation) and found.source != found.target:
            unnamed = "rated" if found.weight and found.feedback == "rating" else "chose"
            return _DEEDS.get(words_of(relation).removeprefix("has ").removesuffix("s"), unnamed)
        return said_of_you(relation) if self.personal and many else predicate(relation, 1, many)

    @cached_property
    def _sizes(self) -> dict[str, Array]:
        """For each relation with named neighbours, the share of the items that each has."""
        named = ((name, matrix) for name, (matrix, nodes) in self._neighbours.items() if nodes)
        return {name: matrix.sum(axis=0) / max(matrix.shape[0], 1) for name, matrix in named}

    def in_common(self, items: Sequence[int], relation: str | None) -> str | None:
        """The rarest neighbour that all these items have in this relation; or in any, if it is rare enough to tell."""
        best, least = None, 1.0 if relation else _RARE
        for name in self._sizes.keys() & {relation} if relation else self._sizes:
            matrix, nodes = self._neighbours[name]
            assert nodes is not None
            rows = (matrix.indices[matrix.indptr[item] : matrix.indptr[item + 1]].tolist() for item in items)
            for row in sorted(set(next(rows)).intersection(*rows)):
                if nodes.names[row] and self._sizes[name][row] <= least:
                    best, least = f'the {words_of(nodes.type)} "{nodes.names[row]}"', self._sizes[name][row]
        return best

    def source(self, name: str) -> Source:
        if name not in self._found:
            self._found[name] = self._source(name)
        return self._found[name]

    def _source(self, name: str) -> Source:
        member, _, inner = name.partition(": ")
        if member in ("sequence", "lstm", "rules") and inner:
            return self.source(inner)
        if name == "taste" and self._rates:
            return self._filled(Source("a taste learned from {your} ratings", *_RATED_ALIKE))
        if name in _SOURCES:
            return self._filled(_SOURCES[name])
        if order := re.fullmatch(r"order (\d+)", name):
            return self._filled(Source(f"{{items}} that are {int(order[1]) - 1} {{people}} away from {{your}} history"))
        if name.startswith("boost "):
            rule = f"the rule for {name.removeprefix('boost ')}"
            return Source(rule, f"{rule} raises it", f"{rule} lowers it")
        if name.startswith("liking by "):  # a property such as Movie.year, or a step such as Movie-[OF]->Genre
            kind = words_of(re.split(r"[->.]", name)[-1].removeprefix("liking by feature "))
            suits = (f"its {kind} {verb} {{your}} taste" for verb in ("suits", "does not suit"))
            return Source(f"{{your}} taste for its {kind}", *suits)  # type: ignore[arg-type]
        bare, item = re.sub(r"^(own ratings by|same|content|feature) ", "", name), self.schema.main.target
        if bare in self.schema.node_types[item].features:
            return self._alike(f"of similar {bare}", f"is like {{them}} in its {bare}")
        owner, _, column = bare.partition(".")
        if owner in self.schema.node_types and (kind := self.schema.node_types[owner].properties.get(column, "")):
            same = f"{'a similar' if kind in ('int', 'float') else 'the same'} {words_of(column)}"
            if owner != item:
                return self._others(f"{self.words['people']} of {same}")
            return self._alike(f"of {same}", f"has {same}")
        with suppress(InputError):
            return self._path(parse_path(bare.removesuffix(" itself"), self.schema))
        return Source(name)

    def _filled(self, source: Source) -> Source:
        why, against = (text and text.format(**self.words) for text in (source.why, source.against))
        return Source(source.reading.format(**self.words), why, against, source.usual)

    def _alike(self, items: str, link: str, shared: str | None = None) -> Source:
        """A low rating counts against an item by the same likeness."""
        link = f"this one {link}"
        return Source(f"{self.words['items']} {items}", link, link if self._rates else None, shared=shared)

    def _sharing(self, step: Step, node_type: str) -> Source:
        kind = one(words_of(node_type))
        return self._alike(f"that share {kind} with {{yours}}", f"shares {kind} with {{them}}", step.relation)

    def _others(self, who: str) -> Source:
        who = re.sub(r"^(the )?users\b", rf"\1{self.words['people']}", who)
        if not (self._rates or self.personal):
            return Source(f"the {self.words['items']} of {who}", f"it is among the {self.words['items']} of {who}")
        if not self._rates:
            return Source(f"the choices of {who}", f"it is a choice of {who}")
        why, against = (f"it is rated {way} than expected by {who}" for way in ("higher", "lower"))
        return Source(f"the ratings of {who}", why, against)

    def _path(self, path: MetaPath) -> Source:
        chain, main = path.chain, self.schema.main
        steps, two_types = chain.steps, main.source != main.target

        def read(part: Chain) -> str:
            start = ("{you}" if self.personal else "{it}") if part.source == main.source else None
            return reading(self.schema, MetaPath(part, path.short, path.long), None if part.stops[0].where else start)

        if two_types and chain.source == chain.target == main.source:
            agree = chain.tied and steps[0].relation == main.name and all(len(set(one)) == 1 for one in chain.allowed)
            if not (agree and len(steps) in (2, 4)) or chain.timed or any(stop.where for stop in chain.stops):
                return self._others(read(chain))
            middle = words_of(chain.stops[len(steps) // 2].type)
            rated = f"of the same {plural(middle)}" if len(steps) == 2 else f"by {middle}"
            return self._others(f"{self.words['people']} whose ratings {rated} match {{yours}}")
        if two_types and chain.source == main.target != chain.target and len(steps) == 1:
            return self._sharing(steps[0], chain.target)
        of_items = two_types and chain.source == chain.target == main.target
        if of_items or (len(steps) > 1 and steps[0].side == target_step(self.schema).side):
            tail = chain if of_items else chain.part(1, len(steps))
            link = self._link(tail)
            plain = link and not chain.timed and not any(step.levels for step in steps) and "(" not in read(tail)
            return link if link and plain else (link or Source(""))._replace(reading=read(chain))
        if len(steps) > 1 and steps[-1].side == target_step(self.schema).side and not chain.stops[-2].order:
            return self._others(read(chain.part(0, len(steps) - 1)))
        return Source(read(chain), f"it is among {read(chain)}")

    def _link(self, tail: Chain) -> Source | None:
        """How a short path from items to items ties this one to the user's own."""
        first, middle = tail.steps[0], tail.stops[1]
        if len(tail.steps) == 1:
            many, single = (predicate(first.relation, -first.direction, many) for many in (True, False))
            return self._alike(f"that {many} {{yours}}", f"{single} {{them}}")
        if len(tail.steps) > 2 or tail.steps[1].side != first.reversed().side:
            return None
        if middle.order:
            return self.source({1: "soon after", -1: "before", 0: "same basket"}[middle.order.direction])
        if first.relation == self.schema.main.name:
            return (
                self._alike("with the same raters", "has raters in common with {them}")
                if self._rates
                else self.source("history")
            )
        return self._sharing(first, middle.type)
