"""What a batch of events and item updates changes, worked out in memory from what is stored."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from pathrec.graph_schema.schema import BASKET, Relation
from pathrec.store.changes import Change, NodeValues
from pathrec.store.posted import Kind, Posted, is_set, named, numbers_of
from pathrec.store.recording.reading import Stored, stored_pair
from pathrec.store.recording.rows import Event, Update, describing, refusal
from pathrec.store.values import Events, Pair


class Batch:
    def __init__(self, stored: Stored, events: list[Event], updates: list[Update]) -> None:
        self.stored = stored
        self._schema, self._item_type = stored.entry.schema, stored.entry.schema.main.target
        self._made: Counter[str] = Counter()  # new nodes, by type
        self._around: dict[str, dict[str, set[str]]] = {}  # by relation, the neighbours that items have so far
        self.change = Change(defaultdict(dict), defaultdict(dict))
        self.posted: list[dict[str, Any]] = []  # the nodes that remember the change for later loads
        self.repeated = 0
        self.events = [self._add_event(*counted) for counted in self._new_events(events)]
        self.updates = [update for update in updates if (self._item_type, update.item) not in stored.forgotten]
        for update in self.updates:
            self._add_update(update)

    def _new_events(self, events: list[Event]) -> Iterator[tuple[Event, bool]]:
        """Those to count, with their times, and whether pathrec chose these."""
        seen, forgotten, now = dict(self.stored.keys), self.stored.forgotten, time.time()
        last: dict[tuple[str, str], float] = {}
        moments: dict[tuple[str, str, str | None], float] = {}
        for name, rows in self.stored.times.items():
            for user, basket, latest, first in rows:
                last[name, user] = latest or 0.0
                moments |= {} if first is None else {(name, user, basket): first}
        for at, event in enumerate(events):
            relation = self._schema.relations[event.relation]
            if (relation.source, event.user) in forgotten or (relation.target, event.item) in forgotten:
                continue
            if event.key:
                subject = [relation.name, *_named(relation, stored_pair(relation, event.user, event.item))]
                if seen.get(event.key, subject) != subject:
                    problem = f"the key {event.key!r} belongs to an event of another user or item. Give each its own."
                    raise refusal("events", at, problem)
                if event.key in seen:
                    self.repeated += 1
                    continue
                seen[event.key] = subject
            moment, user = event.time, (event.relation, event.user)
            if relation.timed:
                if moment is None:
                    moment = last.get(user, 0.0) + 1 if relation.positions else now
                if BASKET in event.columns:  # a basket is one moment
                    moment = moments.setdefault((*user, event.columns[BASKET]), moment)
                last[user] = max(last.get(user, moment), moment)
            yield event._replace(time=moment), relation.timed and event.time is None

    def _add_event(self, event: Event, clocked: bool) -> Event:
        name, relation = event.relation, self._schema.relations[event.relation]
        pair = stored_pair(relation, event.user, event.item)
        row = _row(relation, event.weight, event.time, event.columns)
        before = self.change.pairs[name].get(pair, self.stored.events[name].get(pair, []))
        self._set_pair(relation, pair, [*before, row])
        was = numbers_of(before[-1], relation) if before and is_set(relation) else None
        self._post(_named(relation, pair), "event", name, pair, numbers_of(row, relation), was, clocked)
        self.posted[-1] |= {"key": event.key, "relation": name}
        return event

    def _add_update(self, update: Update) -> None:
        id, subject = update.item, (self._item_type, update.item)
        self._make(*subject)
        node = self.change.nodes[self._item_type].get(id) or self.stored.items[id]
        if update.name not in (None, node.name):
            self._post([named(*subject)], "name", "", subject, update.name, None if node.name == id else node.name)
        for name, value in update.properties.items():
            if value != node.properties.get(name):
                self._post([named(*subject)], "property", name, subject, value, node.properties.get(name))
        after = NodeValues(node.number, update.name or node.name, node.properties | update.properties)
        if after != node:
            self.change.nodes[self._item_type][id] = after
        for name, given in update.neighbours.items():
            self._set_neighbours(self._schema.relations[name], id, given)

    def _set_neighbours(self, relation: Relation, id: str, given: list[str]) -> None:
        subject, other = (self._item_type, id), describing(self._schema)[relation.name]
        around = self._neighbours(relation)
        held = around[id]
        wanted = {neighbour for neighbour in given if (other, neighbour) not in self.stored.forgotten}
        if held == wanted:
            return
        moment = time.time() if relation.timed and not relation.positions else 0.0
        row = _row(relation, np.nan if relation.feedback == "rating" else 1.0, moment, {})
        for neighbour in sorted(held ^ wanted):
            ends = (id, neighbour) if relation.source == self._item_type else (neighbour, id)
            self._set_pair(relation, stored_pair(relation, *ends), [row] if neighbour in wanted else [])
            if relation.symmetric and neighbour != id:
                around[neighbour] ^= {id}
        around[id] = set(wanted)
        nodes = [named(*subject), *(named(other, neighbour) for neighbour in sorted(held | wanted))]
        self._post(nodes, "neighbours", relation.name, subject, sorted(wanted), sorted(held))

    def _neighbours(self, relation: Relation) -> dict[str, set[str]]:
        if relation.name not in self._around:
            found = self._around[relation.name] = defaultdict(set)
            for pair, events in (self.stored.events[relation.name] | self.change.pairs[relation.name]).items():
                for end in (0, 1) if relation.symmetric else (int(relation.source != self._item_type),):
                    found[pair[end]] |= {pair[1 - end]} if events else set()
        return self._around[relation.name]

    def _set_pair(self, relation: Relation, pair: Pair, events: Events) -> None:
        if events:
            self._make(relation.source, pair[0])
            self._make(relation.target, pair[1])
        self.change.pairs[relation.name][pair] = events

    def _make(self, node_type: str, id: str) -> None:
        if id not in self.stored.node_ids[node_type] and id not in (nodes := self.change.nodes[node_type]):
            nodes[id] = NodeValues(self.stored.entry.next_keys[node_type] + self._made[node_type], id, {})
            self._made[node_type] += 1

    def _post(self, nodes: list[str], kind: Kind, *rest: Any) -> None:
        posted = Posted((self.stored.entry.position, len(self.posted)), kind, *rest)
        self.posted.append({"nodes": nodes, "posted": json.dumps(posted)})


def _named(relation: Relation, pair: Pair) -> list[str]:
    return [named(relation.source, pair[0]), named(relation.target, pair[1])]


def _row(relation: Relation, weight: float | None, moment: float | None, columns: dict[str, str]) -> list[Any]:
    numbers: list[Any] = [weight] * bool(relation.weight) + [moment] * relation.timed
    return numbers + [columns.get(name, "") for name in relation.columns]
