"""A batch's first query, which takes the lease and reads all that the batch may change."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from pathrec.errors import ServerError
from pathrec.graph_schema.schema import BASKET, Relation, Schema
from pathrec.store.catalogue import Entry
from pathrec.store.changes import NodeValues
from pathrec.store.connection import Runner
from pathrec.store.cypher import Parameters, cast, quote
from pathrec.store.erasure import TOMBSTONES, tombstone
from pathrec.store.layout import ENTRY, KEY, bind, event_keys, events_property
from pathrec.store.lease import TAKE_TURN
from pathrec.store.reader import pair_ends, tidy_events
from pathrec.store.recording.rows import Event, Update, describing
from pathrec.store.revision import Touched
from pathrec.store.values import Events, Pair

_EDGE = "RETURN [startNode(r).id, endNode(r).id, elementId(r), properties(r)]"


class OutdatedError(Exception):
    """The batch was prepared for another schema or salt, or the data set is not ready for it."""


@dataclass
class Stored:
    """What the database holds of all that a batch names."""

    entry: Entry
    forgotten: set[tuple[str, str]]  # types and ids
    keys: dict[str, list[str]]  # the relation and the nodes of the event that each belongs to
    items: dict[str, NodeValues]  # those that are to be updated
    node_ids: dict[str, dict[str, str]]  # element ids, by type and id
    # The rest is by relation.
    times: dict[str, list[Any]]  # rows of a user, a basket, the user's last time and the basket's
    edge_ids: dict[str, dict[Pair, str]] = field(default_factory=lambda: defaultdict(dict))
    events: dict[str, dict[Pair, Events]] = field(default_factory=lambda: defaultdict(dict))


def shape(schema: Schema) -> object:
    """All but the levels, which follow the data."""
    relations = [{**vars(relation), "levels": None} for relation in schema.relations.values()]
    return schema.node_types, relations, list(schema.interactions)


def stored_pair(relation: Relation, source: str, target: str) -> Pair:
    return (target, source) if relation.symmetric and target < source else (source, target)


class Reading:
    """One query with a subquery for each part of `Stored`."""

    def __init__(self, name: str, schema: Schema, salt: str | None, events: list[Event], updates: list[Update]) -> None:
        self._name, self._schema, self._salt = name, schema, salt
        self._binding, self._values = bind(name, schema), Parameters(name=name)
        self._ids: dict[str, dict[str, None]] = defaultdict(dict)  # all that the batch names, by type and in order
        keys = self._values.add([event.key for event in events if event.key])
        self._parts = {
            ("keys", ""): f"UNWIND {keys} AS key MATCH (p:{quote(event_keys(name).label)} {{key: key}}) "
            "RETURN [key, [p.relation] + p.nodes]"
        }
        self._ask_pairs(events)
        self._ask_times(events)
        if updates:
            self._ask_items(updates)
        for node_type, ids in sorted(self._ids.items()):
            self._parts["nodes", node_type] = f"{self._each(node_type, list(ids))} RETURN [id, elementId(n)]"
        named = [(node_type, id) for node_type, ids in self._ids.items() for id in ids]
        self._hashes = {tombstone(salt, *node): node for node in named} if salt else {}

    def read(self, run: Runner) -> Stored:
        stored, tidy = self._attempt(run)
        if not tidy:  # someone's Cypher left some of the pairs so, and `Touched` stores them again
            ids = {node_type: set(held) for node_type, held in self._ids.items()}
            Touched.of_pairs(run, replace(stored.entry, tidy=False), ids, stored.edge_ids)
            stored, tidy = self._attempt(run)
        if not tidy:
            raise ServerError(f"Some of these edges of {self._name!r} are being edited. Try again.")
        return stored

    def _attempt(self, run: Runner) -> tuple[Stored, bool]:
        """Also tells whether every pair is as pathrec would store it."""
        [(text, moves, salt, marked, *lists)] = run(
            f"{TAKE_TURN} OPTIONAL MATCH {ENTRY} OPTIONAL MATCH {TOMBSTONES} RETURN entry.description, entry.moves, "
            "kept.salt, [hash IN $hashes WHERE hash IN kept.hashes], "
            + ", ".join(f"COLLECT {{ {query} }} AS c{at}" for at, query in enumerate(self._parts.values())),
            hashes=list(self._hashes),
            **self._values,
        )
        if text is None or moves or salt != self._salt:
            raise OutdatedError
        entry = Entry.loads(text)
        if not entry.recording or shape(entry.schema) != shape(self._schema):
            raise OutdatedError
        found: dict[str, dict[str, list[Any]]] = defaultdict(dict)
        for (part, name), rows in zip(self._parts, lists, strict=True):
            found[part][name] = rows
        stored = Stored(
            entry,
            {self._hashes[hash] for hash in marked},
            dict(found["keys"][""]),
            {id: NodeValues(*values) for id, *values in found["items"].get("", ())},
            {node_type: dict(rows) for node_type, rows in found["nodes"].items()},
            found["times"],
        )
        tidy = True
        for name in {*found["pairs"], *found["around"]}:
            relation = self._schema.relations[name]
            edges = {row[2]: row for part in ("pairs", "around") for row in found[part].get(name, ())}
            ends = [(source, target) for source, target, _, _ in edges.values()]
            pairs = [stored_pair(relation, *pair) for pair in ends]
            stored.edge_ids[name] = dict(zip(pairs, edges, strict=True))
            events = tidy_events([row[3] for row in edges.values()], relation) if edges else []
            if events is None or len(set(pairs)) < len(pairs) or pairs != ends:
                tidy = False
            else:
                stored.events[name] = dict(zip(pairs, events, strict=True))
        return stored, tidy

    def _each(self, node_type: str, ids: list[str]) -> str:
        label = self._binding.nodes[node_type].label
        return f"UNWIND {self._values.add(ids)} AS id MATCH (n:{quote(label)} {{id: id}})"

    def _ask_pairs(self, events: list[Event]) -> None:
        asked: dict[str, dict[Pair, None]] = defaultdict(dict)
        for event in events:
            relation = self._schema.relations[event.relation]
            self._ids[relation.source][event.user] = self._ids[relation.target][event.item] = None
            asked[event.relation][stored_pair(relation, event.user, event.item)] = None
        for name, pairs in sorted(asked.items()):
            relation = self._schema.relations[name]
            self._parts["pairs", name] = (
                f"{pair_ends(self._binding, relation, self._values.add(list(pairs)))} "
                f"CALL (a, b) {{ MATCH (a)-[r:{quote(name)}]-{'' if relation.symmetric else '>'}(b) RETURN r }} {_EDGE}"
            )

    def _ask_times(self, events: list[Event]) -> None:
        """For events that bring no time: their user's last position, and the time of their basket."""
        wanted: dict[str, dict[tuple[str, str | None], None]] = defaultdict(dict)
        for event in events:
            relation = self._schema.relations[event.relation]
            if relation.timed and event.time is None and (relation.positions or BASKET in event.columns):
                wanted[event.relation][event.user, event.columns.get(BASKET)] = None
        for name, lines in sorted(wanted.items()):
            label = self._binding.nodes[self._schema.relations[name].source].label
            times, baskets = (
                f"coalesce(r.{quote(events_property(key))}, [r.{quote(key)}])"
                for key in (self._binding.relations[name].time or "", BASKET)
            )
            self._parts["times", name] = (
                f"UNWIND {self._values.add(list(lines))} AS line "
                f"MATCH (:{quote(label)} {{id: line[0]}})-[r:{quote(name)}]->() "
                f"WITH line, {times} AS times, {baskets} AS baskets UNWIND range(0, size(times) - 1) AS i "
                f"WITH line, {cast('times[i]', 'float')} AS time, baskets[i] AS basket "
                "WITH line, max(time) AS last, min(CASE WHEN basket = line[1] THEN time END) AS first "
                "RETURN line + [last, first]"
            )

    def _ask_items(self, updates: list[Update]) -> None:
        """Their values, and their edges in the relations whose neighbours are given."""
        item, other_types = self._schema.main.target, describing(self._schema)
        for update in updates:
            self._ids[item][update.item] = None
            for name, others in update.neighbours.items():
                self._ids[other_types[name]] |= dict.fromkeys(others)
        nodes, kinds = self._binding.nodes[item], self._schema.node_types[item].properties
        given = ", ".join(f"{quote(key)}: {cast(f'n.{quote(nodes.properties[key])}', kinds[key])}" for key in kinds)
        self._parts["items", ""] = (
            f"{self._each(item, [update.item for update in updates])} "
            f"RETURN [id, coalesce({cast(f'n.{KEY}', 'int')}, 0), coalesce({cast('n.name', 'str')}, id), {{{given}}}]"
        )
        for name in sorted({name for update in updates for name in update.neighbours}):
            relation, other = self._schema.relations[name], self._binding.nodes[other_types[name]].label
            back, forth = ("", ">") if relation.source == item else ("<", "")
            self._parts["around", name] = (
                f"{self._each(item, [update.item for update in updates if name in update.neighbours])} "
                f"MATCH (n){back}-[r:{quote(name)}]-{'' if relation.symmetric else forth}(b:{quote(other)}) "
                f"WHERE b.id IS :: STRING NOT NULL {_EDGE}"
            )
