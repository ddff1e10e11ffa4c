"""Recording events and item updates: one transaction of two queries, which reads only the pairs that it changes.

It takes the data set's lease, so records take turns with each other and with loads, on any number of machines.
The keys, the edges, the change log and the catalogue entry are committed together.
"""

import json
import logging
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pathrec.errors import InputError, NotFoundError, ServerError
from pathrec.graph_schema.schema import BASKET, Relation, Schema
from pathrec.store import catalogue, changes, revision
from pathrec.store.catalogue import Checksum, Entry, edge_checksum, hashed_ids, node_checksum
from pathrec.store.changes import Change, NodeValues
from pathrec.store.connection import Connection, Runner
from pathrec.store.cypher import cast, quote
from pathrec.store.erasure import TOMBSTONES, tombstone
from pathrec.store.events import Event, Source, Update, checked_events, checked_updates, describing, listed, refusal
from pathrec.store.layout import (
    ENTRY,
    KEY,
    bind,
    change_log,
    edge_properties,
    event_keys,
    events_property,
    pending_label,
)
from pathrec.store.lease import TAKE_TURN, leased
from pathrec.store.posted import Kind, Posted, is_set, named, numbers_of
from pathrec.store.reader import tidy_events
from pathrec.store.values import Events, Pair, edge_values, edges_from, merged
from pathrec.store.writer import add_indexes, create_nodes

log = logging.getLogger(__name__)
_TRIES = 5
_SAMPLED, _AGREEING = 1000, 0.9  # edges, and their share, by which a property is known to mirror a relation
_AHEAD = 86_400  # seconds by which a client's clock or time zone may explain a time in the future


@dataclass(frozen=True)
class Recorded:
    """What Neo4j has committed of one batch."""

    version: str
    position: int  # a graph whose `position` is at least this holds the batch
    recorded: int  # events that were counted
    repeated: int  # events whose key had been seen
    forgotten: int  # rows left out because they name a forgotten node
    items: int  # item updates
    events: list[dict[str, Any]] = field(repr=False)  # those counted: user, item, relation, rating and time
    updates: list[dict[str, Any]] = field(repr=False)  # id, name and properties


class _OutdatedError(Exception):
    """The batch was prepared for another schema or salt, or the data set is not ready for it."""


class Recorder:
    """Threads may share one. It remembers what a batch needs before its first query, and checks that in the query."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name
        self._known: tuple[Schema, str | None] | None = None
        self._mirrored: tuple[Schema, dict[str, str]] | None = None

    def record(self, events: Source, items: Source) -> Recorded:
        fresh, (schema, salt) = self._known is None, self._known or self._prepared()
        rows = listed(events, "events", schema), listed(items, "items", schema)
        for _ in range(_TRIES):
            try:
                mirrors = self._mirrors(schema) if rows[1] else {}
                batch = checked_events(rows[0], schema), checked_updates(rows[1], schema, mirrors)
                recorded = self._connection.commit(lambda run: _Batch(run, self._name, schema, salt, *batch).record())  # noqa: B023
                _warn_of_the_future(recorded.events, schema)
                return recorded
            except _OutdatedError:
                schema, salt = self._prepared()
            except InputError:
                if fresh or _shape(schema) == _shape((known := self._prepared())[0]):
                    raise
                schema, salt = known
            fresh = True
        raise ServerError(f"The data set {self._name!r} keeps being replaced. Try again.")

    def _prepared(self) -> tuple[Schema, str | None]:
        connection, name = self._connection, self._name
        [(text, moves, salt)] = connection.read(
            f"OPTIONAL MATCH {ENTRY} OPTIONAL MATCH {TOMBSTONES} RETURN entry.description, entry.moves, kept.salt",
            name=name,
        )
        if text is None:
            raise NotFoundError(f"The data set {name!r} has been dropped. Load it again.")
        entry = Entry.loads(text)
        if moves or not entry.recording:
            with leased(connection, name) as lease:
                add_indexes(connection, [*bind(name, entry.schema).nodes.values(), change_log(name), event_keys(name)])
                entry = revision.leased_entry(lease)
                catalogue.record(lease.write, replace(entry, notes={**entry.notes, "recording": True}))
        self._known = entry.schema, salt
        return entry.schema, salt

    def _mirrors(self, schema: Schema) -> dict[str, str]:
        """By relation, the items' property that holds their neighbour's id, as when one column was loaded as both."""
        if (known := self._mirrored) and known[0] is schema:
            return known[1]
        nodes, item = bind(self._name, schema).nodes, schema.main.target
        found: dict[str, str] = {}
        texts = [key for key, kind in schema.node_types[item].properties.items() if kind == "str"]
        shares = ", ".join(
            f"avg(toInteger(coalesce(n.{quote(nodes[item].properties[key])} = b.id, false)))" for key in texts
        )
        for name, other in describing(schema).items() if texts else ():
            [agreeing] = self._connection.read(
                f"MATCH {nodes[item].pattern('n')}-[:{quote(name)}]-{nodes[other].pattern('b')} "
                f"WITH n, b LIMIT {_SAMPLED} RETURN {shares}"
            )
            share, key = max(zip((one or 0 for one in agreeing), texts, strict=True))
            found |= {name: key} if share >= _AGREEING else {}
        self._mirrored = schema, found
        return found


def _warn_of_the_future(events: list[dict[str, Any]], schema: Schema) -> None:
    horizon = time.time() + _AHEAD
    if ahead := sum((e["time"] or 0) > horizon and not schema.relations[e["relation"]].positions for e in events):
        log.warning(
            f"The time of {ahead:,} of these events is in the future. Recency is measured from the data's last time, "
            "so all other events now count as older. Check the sender's clock, and correct the time with Cypher."
        )


def _shape(schema: Schema) -> object:
    """All but the levels, which follow the data."""
    relations = [{**vars(relation), "levels": None} for relation in schema.relations.values()]
    return schema.node_types, relations, list(schema.interactions)


class _Parameters(dict[str, Any]):
    def add(self, value: Any) -> str:
        self[name := f"p{len(self)}"] = value
        return f"${name}"


class _Batch:
    def __init__(
        self, run: Runner, name: str, schema: Schema, salt: str | None, events: list[Event], updates: list[Update]
    ) -> None:
        self.run, self.name, self.schema, self.salt, self.events, self.updates = (
            run,
            name,
            schema,
            salt,
            events,
            updates,
        )
        self.binding, self.item_type = bind(name, schema), schema.main.target
        self.ids: dict[str, dict[str, None]] = defaultdict(dict)  # all that the batch names, by type and in order
        self.asked: dict[str, dict[Pair, None]] = defaultdict(dict)  # the events' pairs, by relation
        for event in events:
            relation = schema.relations[event.relation]
            self.ids[relation.source][event.user] = self.ids[relation.target][event.item] = None
            self.asked[event.relation][_pair(relation, event.user, event.item)] = None
        for update in updates:
            self.ids[self.item_type][update.item] = None
            for relation_name, others in update.neighbours.items():
                self.ids[self._other_type(relation_name)] |= dict.fromkeys(others)
        # The new state of what changes, and the nodes that remember it for later loads.
        self.change = Change(defaultdict(dict), defaultdict(dict))
        self.posted: list[dict[str, Any]] = []
        self.made: dict[str, int] = defaultdict(int)  # new nodes, by type
        self.around: dict[str, dict[str, set[str]]] = {}  # by relation, the neighbours that items have so far

    def record(self) -> Recorded:
        if not self._read():
            # Someone's Cypher left some of the pairs untidy.
            ids = {name: list(held) for name, held in self.element_ids.items()}
            pairs = {name: list(pairs) for name, pairs in self.edge_ids.items()}
            revision.Touched(self.run, replace(self.old, tidy=False), ids, pairs)
            if not self._read():
                raise ServerError(f"Some of these edges of {self.name!r} are being edited. Try again.")
        self.entry = self.old
        counted, repeated = self._new_events()
        for event in counted:
            self._add_event(*event)
        updates = [update for update in self.updates if (self.item_type, update.item) not in self.forgotten]
        for update in updates:
            self._add_update(update)
        self._write()
        left_out = len(self.events) + len(self.updates) - len(counted) - repeated - len(updates)
        events = [
            {"user": e.user, "item": e.item, "relation": e.relation, "rating": e.weight, "time": e.time}
            for e, _ in counted
        ]
        values = [{"id": update.item, "name": update.name, "properties": update.properties} for update in updates]
        entry = self.entry
        return Recorded(entry.version, entry.position, len(counted), repeated, left_out, len(updates), events, values)

    def _read(self) -> bool:
        """Take the lease and read all that the batch touches. False if some pair is not as pathrec would store it."""
        values = _Parameters(name=self.name)
        salt, ids = self.salt, self.ids.items()
        hashes = {tombstone(salt, name, id): (name, id) for name, held in ids for id in held} if salt else {}
        keys = [event.key for event in self.events if event.key]
        parts: dict[tuple[str, ...], str] = {
            ("keys",): f"UNWIND {values.add(keys)} AS key MATCH (p:{quote(event_keys(self.name).label)} {{key: key}}) "
            "RETURN [key, [p.relation] + p.nodes]"
        }
        for name, held in sorted(ids):
            parts["nodes", name] = f"{self._each(name, values.add(list(held)))} RETURN [id, elementId(n)]"
        parts |= self._pair_queries(values) | self._update_queries(values) | self._time_queries(values)
        [(text, moves, stored_salt, marked, *found)] = self.run(
            f"{TAKE_TURN} OPTIONAL MATCH {ENTRY} OPTIONAL MATCH {TOMBSTONES} RETURN entry.description, entry.moves, "
            f"kept.salt, [hash IN {values.add(list(hashes))} WHERE hash IN kept.hashes], "
            + ", ".join(f"COLLECT {{ {query} }} AS c{at}" for at, query in enumerate(parts.values())),
            **values,
        )
        if text is None or moves or stored_salt != salt:
            raise _OutdatedError
        self.old = Entry.loads(text)
        if not self.old.recording or _shape(self.old.schema) != _shape(self.schema):
            raise _OutdatedError
        self.forgotten, self.found = {hashes[hash] for hash in marked}, dict(zip(parts, found, strict=True))
        self.element_ids: dict[str, dict[str, str]] = {name: dict(self.found["nodes", name]) for name in self.ids}
        self.before = {id: NodeValues(*rest) for id, *rest in self.found.get(("values",), ())}
        return self._take_pairs()

    def _each(self, node_type: str, ids: str) -> str:
        return f"UNWIND {ids} AS id MATCH (n:{quote(self.binding.nodes[node_type].label)} {{id: id}})"

    def _pair_queries(self, values: _Parameters) -> dict[tuple[str, ...], str]:
        queries: dict[tuple[str, ...], str] = {}
        for name, pairs in sorted(self.asked.items()):
            relation = self.schema.relations[name]
            source, target = (quote(self.binding.nodes[end].label) for end in (relation.source, relation.target))
            queries["pairs", name] = (
                f"UNWIND {values.add(list(pairs))} AS pair "
                f"CALL (pair) {{ MATCH (a:{source} {{id: pair[0]}}) RETURN a }} "
                f"CALL (pair) {{ MATCH (b:{target} {{id: pair[1]}}) RETURN b }} "
                f"CALL (a, b) {{ MATCH (a)-[r:{quote(name)}]-{'' if relation.symmetric else '>'}(b) RETURN r }} {_EDGE}"
            )
        return queries

    def _update_queries(self, values: _Parameters) -> dict[tuple[str, ...], str]:
        if not self.updates:
            return {}
        nodes, kinds = self.binding.nodes[self.item_type], self.schema.node_types[self.item_type].properties
        given = ", ".join(f"{quote(key)}: {cast(f'n.{quote(nodes.properties[key])}', kinds[key])}" for key in kinds)
        queries: dict[tuple[str, ...], str] = {
            ("values",): f"{self._each(self.item_type, values.add([update.item for update in self.updates]))} "
            f"RETURN [id, coalesce({cast(f'n.{KEY}', 'int')}, 0), coalesce({cast('n.name', 'str')}, id), {{{given}}}]"
        }
        for name in sorted({name for update in self.updates for name in update.neighbours}):
            relation, other = self.schema.relations[name], self.binding.nodes[self._other_type(name)].label
            back, forth = ("", ">") if relation.source == self.item_type else ("<", "")
            items = values.add([update.item for update in self.updates if name in update.neighbours])
            queries["around", name] = (
                f"{self._each(self.item_type, items)} "
                f"MATCH (n){back}-[r:{quote(name)}]-{'' if relation.symmetric else forth}(b:{quote(other)}) "
                f"WHERE b.id IS :: STRING NOT NULL {_EDGE}"
            )
        return queries

    def _time_queries(self, values: _Parameters) -> dict[tuple[str, ...], str]:
        """For events that bring no time: their user's last position, and the time of their basket."""
        wanted: dict[str, dict[tuple[str, str | None], None]] = defaultdict(dict)
        for event in self.events:
            relation = self.schema.relations[event.relation]
            if relation.timed and event.time is None and (relation.positions or BASKET in event.columns):
                wanted[event.relation][event.user, event.columns.get(BASKET)] = None
        queries: dict[tuple[str, ...], str] = {}
        for name, lines in sorted(wanted.items()):
            label, stored = self.binding.nodes[self.schema.relations[name].source].label, self.binding.relations[name]
            times, baskets = (
                f"coalesce(r.{quote(events_property(key))}, [r.{quote(key)}])" for key in (stored.time or "", BASKET)
            )
            queries["times", name] = (
                f"UNWIND {values.add(list(lines))} AS line "
                f"MATCH (:{quote(label)} {{id: line[0]}})-[r:{quote(name)}]->() "
                f"WITH line, {times} AS times, {baskets} AS baskets UNWIND range(0, size(times) - 1) AS i "
                f"WITH line, {cast('times[i]', 'float')} AS time, baskets[i] AS basket "
                "WITH line, max(time) AS last, min(CASE WHEN basket = line[1] THEN time END) AS first "
                "RETURN line + [last, first]"
            )
        return queries

    def _take_pairs(self) -> bool:
        self.edge_ids: dict[str, dict[Pair, str]] = defaultdict(dict)
        self.stored: dict[str, dict[Pair, Events]] = defaultdict(dict)
        tidy = True
        for name in {part[1] for part in self.found if part[0] in ("pairs", "around")}:
            relation = self.schema.relations[name]
            rows = {row[2]: row for what in ("pairs", "around") for row in self.found.get((what, name), ())}.values()
            pairs = [_pair(relation, source, target) for source, target, _, _ in rows]
            self.edge_ids[name] = {pair: row[2] for pair, row in zip(pairs, rows, strict=True)}
            for end, ids in zip((relation.source, relation.target), zip(*pairs, strict=True), strict=False):
                self.element_ids[end] = dict.fromkeys(ids, "") | self.element_ids.get(end, {})
            events = tidy_events([row[3] for row in rows], relation) if rows else []
            if events is None or len(set(pairs)) < len(pairs) or pairs != [(row[0], row[1]) for row in rows]:
                tidy = False
            else:
                self.stored[name] = dict(zip(pairs, events, strict=True))
        return tidy

    def _new_events(self) -> tuple[list[tuple[Event, bool]], int]:
        """Those to count, with their times and whether pathrec chose these; and the number that are repeats."""
        seen, counted, repeated, now = dict(self.found["keys",]), [], 0, time.time()
        last: dict[tuple[str, str], float] = {}
        moments: dict[tuple[str, str, str | None], float] = {}
        for name in self.asked:
            for user, basket, latest, first in self.found.get(("times", name), ()):
                last[name, user] = latest or 0.0
                moments |= {} if first is None else {(name, user, basket): first}
        for at, event in enumerate(self.events):
            relation = self.schema.relations[event.relation]
            if (relation.source, event.user) in self.forgotten or (relation.target, event.item) in self.forgotten:
                continue
            if event.key:
                subject = [relation.name, *_named(relation, _pair(relation, event.user, event.item))]
                if seen.get(event.key, subject) != subject:
                    problem = f"the key {event.key!r} belongs to an event of another user or item. Give each its own."
                    raise refusal("events", at, problem)
                if event.key in seen:
                    repeated += 1
                    continue
                seen[event.key] = subject
            moment, user = event.time, (event.relation, event.user)
            if relation.timed:
                if moment is None:
                    moment = last.get(user, 0.0) + 1 if relation.positions else now
                if BASKET in event.columns:  # a basket is one moment
                    moment = moments.setdefault((*user, event.columns[BASKET]), moment)
                last[user] = max(last.get(user, moment), moment)
            counted.append((event._replace(time=moment), relation.timed and event.time is None))
        return counted, repeated

    def _add_event(self, event: Event, clocked: bool) -> None:
        relation = self.schema.relations[event.relation]
        pair = _pair(relation, event.user, event.item)
        before, row = self._events(relation, pair), _row(relation, event.weight, event.time, event.columns)
        self._set_pair(relation, pair, [*before, row])
        was = numbers_of(before[-1], relation) if before and is_set(relation) else None
        self._post(_named(relation, pair), "event", relation.name, pair, numbers_of(row, relation), was, clocked)
        self.posted[-1] |= {"key": event.key, "relation": relation.name}

    def _add_update(self, update: Update) -> None:
        id, subject, nodes = update.item, (self.item_type, update.item), [named(self.item_type, update.item)]
        self._make(*subject)
        node = self.change.nodes[self.item_type].get(id) or self.before[id]
        if update.name not in (None, node.name):
            self._post(nodes, "name", "", subject, update.name, None if node.name == id else node.name)
        for name, value in update.properties.items():
            if value != node.properties.get(name):
                self._post(nodes, "property", name, subject, value, node.properties.get(name))
        after = NodeValues(node.number, update.name or node.name, node.properties | update.properties)
        if after != node:
            self.change.nodes[self.item_type][id] = after
        for name, given in update.neighbours.items():
            relation, other = self.schema.relations[name], self._other_type(name)
            held = self._neighbours(relation, id)
            wanted = {neighbour for neighbour in given if (other, neighbour) not in self.forgotten}
            moment = time.time() if relation.timed and not relation.positions else 0.0
            row = _row(relation, np.nan if relation.feedback == "rating" else 1.0, moment, {})
            for neighbour in sorted(held ^ wanted):
                pair = _pair(relation, *((id, neighbour) if relation.source == self.item_type else (neighbour, id)))
                self._set_pair(relation, pair, [row] if neighbour in wanted else [])
                self.around[name][id] ^= {neighbour}
                if relation.symmetric and neighbour != id:
                    self.around[name][neighbour] ^= {id}
            if held != wanted:
                others = [named(other, neighbour) for neighbour in sorted(held | wanted)]
                self._post(nodes + others, "neighbours", name, subject, sorted(wanted), sorted(held))

    def _neighbours(self, relation: Relation, id: str) -> set[str]:
        if relation.name not in self.around:
            found = self.around[relation.name] = defaultdict(set)
            for pair, events in (self.stored[relation.name] | self.change.pairs[relation.name]).items():
                for end in (0, 1) if relation.symmetric else (int(relation.source != self.item_type),):
                    found[pair[end]] |= {pair[1 - end]} if events else set()
        return set(self.around[relation.name][id])

    def _other_type(self, name: str) -> str:
        relation = self.schema.relations[name]
        return relation.target if relation.source == self.item_type else relation.source

    def _events(self, relation: Relation, pair: Pair) -> Events:
        return self.change.pairs[relation.name].get(pair, self.stored[relation.name].get(pair, []))

    def _set_pair(self, relation: Relation, pair: Pair, events: Events) -> None:
        self._make(relation.source, pair[0])
        self._make(relation.target, pair[1])
        self.change.pairs[relation.name][pair] = events

    def _make(self, node_type: str, id: str) -> None:
        if id not in self.element_ids[node_type] and id not in (nodes := self.change.nodes[node_type]):
            nodes[id] = NodeValues(self.old.next_keys[node_type] + self.made[node_type], id, {})
            self.made[node_type] += 1

    def _post(self, nodes: list[str], kind: Kind, *rest: Any) -> None:
        posted = Posted((self.old.position, len(self.posted)), kind, *rest)
        self.posted.append({"nodes": nodes, "posted": json.dumps(posted)})

    def _write(self) -> None:
        values, lines = _Parameters(name=self.name), [catalogue.COUNT_COMMIT]
        for name, nodes in sorted(self.change.nodes.items()):
            lines += self._write_nodes(name, nodes, values) if nodes else []
        for name, pairs in sorted(self.change.pairs.items()):
            lines += self._write_pairs(self.schema.relations[name], pairs, values) if pairs else []
        if self.change:
            pending, keyed = quote(pending_label(self.name)), quote(event_keys(self.name).label)
            for labels, has_key in {pending: False, f"{pending}:{keyed}": True}.items():
                rows = [row for row in self.posted if bool(row.get("key")) == has_key]
                lines.append(f"UNWIND {values.add(rows)} AS row CREATE (p:{labels}) SET p = row")
            self.entry, logged = changes.logged(
                self.change, self.entry.after(uuid.uuid4().hex), self.old, self.old.stamp
            )
            lines += [changes.statement(self.name), catalogue.WRITE_ENTRY]
            values |= logged | {"description": self.entry.dumps(), "stamp": self.entry.stamp}
        self.run(" ".join(f"CALL () {{ {line} }}" for line in lines), **values)

    def _write_nodes(self, name: str, nodes: dict[str, NodeValues], values: _Parameters) -> list[str]:
        binding = self.binding.nodes[name]
        new = {id: node for id, node in nodes.items() if id not in self.element_ids[name]}
        old = {id: self.before[id] for id in nodes if id not in new}
        self.change.count(_node_sum(name, old), _node_sum(name, nodes))
        changed = [
            [self.element_ids[name][id], {"name": nodes[id].name} | _differences(node, nodes[id], binding.properties)]
            for id, node in old.items()
        ]
        if new:
            columns: dict[str, list[Any]] = {KEY: [node.number for node in new.values()], "id": list(new)}
            columns["name"] = [node.name for node in new.values()]
            for key, stored in binding.properties.items():
                columns[stored] = [node.properties.get(key) for node in new.values()]
            self.element_ids[name] |= zip(new, create_nodes(self.run, [name, binding.label], columns), strict=True)
            self.entry = self.entry.resized(name, len(new))
        if not changed:
            return []
        return [f"UNWIND {values.add(changed)} AS row MATCH (n) WHERE elementId(n) = row[0] SET n += row[1]"]

    def _write_pairs(self, relation: Relation, pairs: dict[Pair, Events], values: _Parameters) -> list[str]:
        name, ends = relation.name, (relation.source, relation.target)
        old, new = (
            merged(edges_from(events, relation), relation)
            for events in ([self.stored[name].get(pair, []) for pair in pairs], list(pairs.values()))
        )
        hashed = [hashed_ids(end, ids) for end, ids in zip(ends, zip(*pairs, strict=True), strict=True)]
        self.change.count(edge_checksum(relation, old, *hashed), edge_checksum(relation, new, *hashed))
        weights = (np.full(len(side), np.nan) if side.weight is None else side.weight for side in (old, new))
        self.entry = self.entry.recounted(name, *weights)

        columns = edge_values(new if relation.has_events else replace(new, events=None), relation, np.arange(len(new)))
        listed_pairs, edge_ids, changed, created = list(pairs), self.edge_ids[name], [], []
        for place, *row in zip(new.source.tolist(), *columns.values(), strict=True):
            pair, properties = listed_pairs[place], dict(zip(columns, row, strict=True))
            if not relation.has_events:  # the log holds no more than the edge does
                pairs[pair] = [
                    [np.nan if properties[key] is None else properties[key] for key in edge_properties(relation)]
                ]
            if pair in edge_ids:
                changed.append([edge_ids[pair], properties])
            else:
                created.append([self.element_ids[ends[0]][pair[0]], self.element_ids[ends[1]][pair[1]], properties])
        lines = [
            f"UNWIND {values.add(changed)} AS row MATCH ()-[r]->() WHERE elementId(r) = row[0] SET r += row[1]",
            f"UNWIND {values.add(created)} AS row MATCH (a) WHERE elementId(a) = row[0] "
            f"MATCH (b) WHERE elementId(b) = row[1] CREATE (a)-[r:{quote(name)}]->(b) SET r = row[2]",
        ]
        if deleted := [edge_ids[pair] for pair, events in pairs.items() if not events and pair in edge_ids]:
            lines.append(f"UNWIND {values.add(deleted)} AS id MATCH ()-[r]->() WHERE elementId(r) = id DELETE r")
        return lines


_EDGE = "RETURN [startNode(r).id, endNode(r).id, elementId(r), properties(r)]"


def _pair(relation: Relation, source: str, target: str) -> Pair:
    return (target, source) if relation.symmetric and target < source else (source, target)


def _named(relation: Relation, pair: Pair) -> list[str]:
    return [named(relation.source, pair[0]), named(relation.target, pair[1])]


def _row(relation: Relation, weight: float | None, moment: float | None, columns: dict[str, str]) -> list[Any]:
    numbers: list[Any] = [weight] * bool(relation.weight) + [moment] * relation.timed
    return numbers + [columns.get(name, "") for name in relation.columns]


def _differences(old: NodeValues, new: NodeValues, stored: Any) -> dict[str, Any]:
    return {stored[key]: value for key, value in new.properties.items() if value != old.properties.get(key)}


def _node_sum(node_type: str, nodes: dict[str, NodeValues]) -> Checksum:
    if not nodes:
        return [0, 0]
    numbers, names, properties = zip(*nodes.values(), strict=True)
    keys = {key for held in properties for key in held}
    columns = {key: np.array([held.get(key) for held in properties], object) for key in keys}
    return node_checksum(hashed_ids(node_type, nodes), numbers, names, columns)
