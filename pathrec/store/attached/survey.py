"""What somebody's own graph holds, and the attachment that follows. What the user leaves open is guessed."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pathrec.errors import InputError, choices
from pathrec.graph_schema.schema import NodeType, PropertyType, Relation, Schema
from pathrec.loaders.declared import choose_letters
from pathrec.store import catalogue
from pathrec.store.attached.graph import Attachment
from pathrec.store.connection import Connection
from pathrec.store.cypher import quote
from pathrec.store.layout import KEY, PUBLISHED, RESERVED, Binding, NodeBinding, RelationBinding

Labels = frozenset[str]
_KINDS: dict[frozenset[str], PropertyType] = {
    frozenset({"INTEGER"}): "int",
    frozenset({"FLOAT"}): "float",
    frozenset({"INTEGER", "FLOAT"}): "float",
    frozenset({"BOOLEAN"}): "bool",
    frozenset({"STRING"}): "str",
}
log = logging.getLogger(__name__)
# Property names, the likeliest first.
_KEYS = ("id", r".*[a-z_ -](Id|ID)|.*[_ -]id|uu?id", r"(?i).*id", r"(?i)key|sku|isbn|asin|code|email", "name|title")
_NAMES = ("(?i)name", "(?i)title", "(?i)(display|full|user)[_ ]?name", "(?i).*[_ ]?(name|title)")
_RATINGS = ("(?i)rating", "(?i)stars?", "(?i).*(rating|stars)", "(?i)score")
_TIMES = ("(?i)time(stamp)?", "(?i)(created[_ ]?)?at|date|when")
_MOMENTS = {"DATE", "LOCAL DATETIME", "ZONED DATETIME"}


@dataclass(frozen=True)
class Property:
    count: int  # of the nodes or edges that have it
    types: frozenset[str]  # as Cypher names them

    @property
    def kind(self) -> PropertyType | None:
        return _KINDS.get(self.types)


class Survey:
    def __init__(self, connection: Connection, wanted: Collection[str]) -> None:
        """Loaded data sets are passed over, unless nothing else joins the wanted labels."""
        self._connection = connection
        self._ours = (RESERVED, *(f"{name}:" for name in catalogue.names(connection)))
        joins = [
            (kind, (self._theirs(start), self._theirs(end)), count, self._is_loaded(start))
            for kind, start, end, count in connection.read(
                "MATCH (a)-[r]->(b) RETURN type(r), labels(a), labels(b), count(*)"
            )
            if not kind.startswith(PUBLISHED) and self._theirs(start) and self._theirs(end)
        ]
        self.foreign = any(
            not loaded and (not wanted or all(end & set(wanted) for end in ends)) for _, ends, _, loaded in joins
        )
        # For each relationship type, the number of edges between each two sets of labels.
        self.joins: dict[str, Counter[tuple[Labels, Labels]]] = {}
        for kind, ends, count, loaded in joins:
            if not (loaded and self.foreign):
                self.joins.setdefault(kind, Counter())[ends] += count
        self.sizes: Counter[str] = Counter()
        for labels, count in connection.read(f"MATCH {self._nodes('n')} RETURN labels(n), count(*)"):
            self.sizes.update(dict.fromkeys(self._theirs(labels), count))

    def umbrellas(self) -> Labels:
        """Labels such as Entity, which every joined node has beside a label that says more."""
        ends = {end for counts in self.joins.values() for pair in counts for end in pair}
        shared = frozenset.intersection(*ends)
        return frozenset() if shared in ends else shared

    def node_properties(self, label: str) -> dict[str, Property]:
        return self._properties(self._nodes("x", label))

    def edge_properties(self, source: str, kind: str, target: str) -> dict[str, Property]:
        return self._properties(f"{self._nodes('a', source)}-[x:{quote(kind)}]->(:{quote(target)})")

    def distinct(self, label: str, key: str) -> int:
        return self._connection.read(f"MATCH {self._nodes('n', label)} RETURN count(DISTINCT n.{quote(key)})")[0][0]

    def _nodes(self, variable: str, label: str | None = None) -> str:
        # The nodes of loaded data sets may have the same label.
        unloaded = f" WHERE {variable}.{KEY} IS NULL" if self.foreign else ""
        return f"({variable}{f':{quote(label)}' if label else ''}{unloaded})"

    def _theirs(self, labels: list[str]) -> Labels:
        return frozenset(label for label in labels if not label.startswith(self._ours))

    def _is_loaded(self, labels: list[str]) -> bool:
        return any(label.startswith(self._ours) for label in labels)

    def _properties(self, pattern: str) -> dict[str, Property]:
        rows = self._connection.read(
            f"MATCH {pattern} UNWIND keys(x) AS key "
            "RETURN key, count(*), collect(DISTINCT valueType(x[key])) ORDER BY key"
        )
        return {
            key: Property(count, frozenset(name.removesuffix(" NOT NULL") for name in types))
            for key, count, types in rows
        }


@dataclass(frozen=True)
class Choices:
    """The arguments of `Database.attach`."""

    labels: Sequence[str]
    keys: Mapping[str, str]
    names: Mapping[str, str]
    letters: Mapping[str, str]
    relations: Sequence[str]
    ratings: Mapping[str, str]
    weights: Mapping[str, str]
    times: Mapping[str, str]
    symmetric: Sequence[str]
    interactions: str | None


@dataclass(frozen=True)
class _Join:
    type: str
    source: str
    target: str


def choose(name: str, survey: Survey, given: Choices, earlier: Schema | None) -> Attachment:
    if not survey.joins:
        raise InputError("The database has no edges between labelled nodes. Check NEO4J_URI and NEO4J_DATABASE.")
    _check_known("label", [*given.labels, *given.keys, *given.names, *given.letters], survey.sizes)
    joins = _joins(survey, given)
    labels = dict.fromkeys([*(end for join in joins.values() for end in (join.source, join.target)), *given.labels])
    nodes = {label: found for label in labels if (found := _node_type(survey, label, given))}
    joins = {key: join for key, join in joins.items() if join.source in nodes and join.target in nodes}
    if not joins:
        raise InputError("No chosen relation joins two chosen labels that have keys. See `pathrec attach --help`.")
    main = [given.interactions] if given.interactions else []
    named = [*given.relations, *given.ratings, *given.weights, *given.times, *given.symmetric, *main]
    _check_known("relation between the chosen labels", named, joins)
    relations = {key: _relation(survey, key, join, given) for key, join in joins.items()}
    # Models learn from ratings if there are any, and else from the first relation between two labels.
    ranked = sorted(
        (kind for kind, _ in relations.values()), key=lambda r: (r.feedback != "rating", r.source == r.target)
    )
    before = {label: kind.letter for label, kind in earlier.node_types.items()} if earlier else {}
    letters = choose_letters(list(nodes), {k: v for k, v in given.letters.items() if k in nodes}, before)
    schema = Schema(
        {label: NodeType(label, letters[label], kinds) for label, (_, kinds) in nodes.items()},
        {key: kind for key, (kind, _) in relations.items()},
        {given.interactions or ranked[0].name: 1.0},
    )
    bound = {label: binding for label, (binding, _) in nodes.items()}
    return Attachment(name, schema, Binding(bound, {key: binding for key, (_, binding) in relations.items()}))


def _joins(survey: Survey, given: Choices) -> dict[str, _Join]:
    """The relations by name. Where nodes have several labels, each end takes the one that covers most edges."""
    usable = set(given.labels) or survey.sizes.keys() - survey.umbrellas()
    used = {*given.labels, *given.keys}
    joins: dict[str, _Join] = {}
    for kind in sorted(survey.joins, key=lambda kind: (-survey.joins[kind].total(), kind)):
        left = Counter(survey.joins[kind])
        while left:
            covered: Counter[tuple[str, str]] = Counter()
            for ends, count in left.items():
                sources, targets = (end & usable for end in ends)
                covered.update({(source, target): count for source in sources for target in targets})
            if not covered:
                break
            source, target = min(
                covered, key=lambda pair: (-covered[pair], [(end not in used, survey.sizes[end], end) for end in pair])
            )
            name = f"{kind}_{source}_{target}" if left != survey.joins[kind] else kind
            if not given.relations or name in given.relations:
                joins[name] = _Join(kind, source, target)
                used |= {source, target}
            left = Counter({ends: n for ends, n in left.items() if source not in ends[0] or target not in ends[1]})
    _check_known("relation between the chosen labels", given.relations, {*joins, *survey.joins})
    return {name: joins[name] for name in given.relations if name in joins} or joins


def _node_type(survey: Survey, label: str, given: Choices) -> tuple[NodeBinding, dict[str, PropertyType]] | None:
    found = survey.node_properties(label)
    _check_known(f"property of {label}", [held[label] for held in (given.keys, given.names) if label in held], found)
    key = given.keys.get(label) or _guess_key(survey, label, found)
    if key is None:
        problem = f"No property tells all {label} nodes apart."
        if label in given.labels:
            raise InputError(f"{problem} Name one with --key {label}=PROPERTY (keys=).")
        log.warning("%s They are left out, unless --key names one.", problem)
        return None
    if found[key].kind not in ("int", "str"):
        raise InputError(f"The key {label}.{key} must hold only text or only integers. Choose another with --key.")
    if found[key].count < survey.sizes[label]:
        log.warning("%s %s nodes have no %s, and are left out.", survey.sizes[label] - found[key].count, label, key)
    name = given.names.get(label) or next(iter(_likeliest(_NAMES, [k for k in found if found[k].kind == "str"])), None)
    kinds = {k: held.kind for k, held in found.items() if held.kind and k not in (key, name) and k[0] != "_"}
    return NodeBinding(label, key, name, key, {k: k for k in kinds}, survey.foreign), kinds


def _guess_key(survey: Survey, label: str, found: Mapping[str, Property]) -> str | None:
    usable = [key for key, held in found.items() if held.kind in ("int", "str")]
    whole = [key for key in usable if found[key].count == survey.sizes[label]]
    likely = _likeliest(_KEYS, usable)
    # A key that a few nodes lack is still better than a column that happens to differ on all.
    candidates = dict.fromkeys([*(k for k in likely if 2 * found[k].count > survey.sizes[label]), *whole])
    return next((key for key in candidates if survey.distinct(label, key) == found[key].count), None)


def _relation(survey: Survey, name: str, join: _Join, given: Choices) -> tuple[Relation, RelationBinding]:
    found = survey.edge_properties(join.source, join.type, join.target)
    chosen = [held[name] for held in (given.ratings, given.weights, given.times) if name in held]
    _check_known(f"property of {name}", chosen, found)
    numbers = [key for key, held in found.items() if held.kind in ("int", "float")]
    weight = given.ratings.get(name) or given.weights.get(name) or next(iter(_likeliest(_RATINGS, numbers)), None)
    if weight and weight not in numbers:
        held = " and ".join(sorted(found[weight].types))
        raise InputError(f"{name}.{weight} holds {held} values, and must hold only numbers. Choose another property.")
    moments = [key for key, held in found.items() if held.types <= _MOMENTS]
    time = given.times.get(name) or next(iter([*_likeliest(_TIMES, numbers + moments), *moments]), None)
    if time and time not in numbers + moments:
        raise InputError(f"{name}.{time} must hold only dates, or only numbers of seconds or milliseconds since 1970.")
    if name in given.symmetric and join.source != join.target:
        raise InputError(f"{name} cannot be symmetric: it joins {join.source} to {join.target}.")
    relation = Relation(
        name,
        join.source,
        join.target,
        symmetric=name in given.symmetric,
        weight=weight,
        feedback="rating" if weight and name not in given.weights else "implicit",
        timed=time is not None,
        repeats="mean",
    )
    return relation, RelationBinding(join.type, weight, time, foreign=True)


def _likeliest(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    return [name for pattern in patterns for name in names if re.fullmatch(pattern, name)]


def _check_known(what: str, wanted: Iterable[str], known: Collection[str]) -> None:
    for name in wanted:
        if name not in known:
            raise InputError(f"{name!r} is no {what}. {choices(name, sorted(known))}")
