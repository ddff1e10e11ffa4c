"""Recording events and item updates: one transaction of two queries, which reads only the pairs that it changes.

It takes the data set's lease, so records take turns with each other and with loads, on any number of machines.
The keys, the edges, the change log and the catalogue entry are committed together.
"""

import logging
import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pathrec.errors import InputError, NotFoundError, ServerError
from pathrec.graph_schema.schema import Schema
from pathrec.store import catalogue, revision
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Connection, Runner
from pathrec.store.cypher import quote
from pathrec.store.erasure import TOMBSTONES
from pathrec.store.layout import ENTRY, bind, indexed
from pathrec.store.lease import leased
from pathrec.store.recording.batch import Batch
from pathrec.store.recording.reading import OutdatedError, Reading, shape
from pathrec.store.recording.rows import Event, Source, Update, checked_events, checked_updates, describing, listed
from pathrec.store.recording.writing import Writing
from pathrec.store.writer import add_indexes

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
                recorded = self._connection.commit(partial(_record, Reading(self._name, schema, salt, *batch), *batch))
                _warn_of_the_future(recorded.events, schema)
                return recorded
            except OutdatedError:
                schema, salt = self._prepared()
            except InputError:
                if fresh or shape(schema) == shape((known := self._prepared())[0]):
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
                add_indexes(connection, indexed(name, entry.schema))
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


def _record(reading: Reading, events: list[Event], updates: list[Update], run: Runner) -> Recorded:
    batch = Batch(reading.read(run), events, updates)
    entry = Writing(run, batch).write()
    counted = [
        {"user": e.user, "item": e.item, "relation": e.relation, "rating": e.weight, "time": e.time}
        for e in batch.events
    ]
    values = [{"id": update.item, "name": update.name, "properties": update.properties} for update in batch.updates]
    left_out = len(events) + len(updates) - len(counted) - batch.repeated - len(values)
    return Recorded(entry.version, entry.position, len(counted), batch.repeated, left_out, len(values), counted, values)


def _warn_of_the_future(events: list[dict[str, Any]], schema: Schema) -> None:
    horizon = time.time() + _AHEAD
    if ahead := sum((e["time"] or 0) > horizon and not schema.relations[e["relation"]].positions for e in events):
        log.warning(
            f"The time of {ahead:,} of these events is in the future. Recency is measured from the data's last time, "
            "so all other events now count as older. Check the sender's clock, and correct the time with Cypher."
        )
