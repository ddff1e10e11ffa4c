"""Adding and updating rows in one transaction, in time that follows their number and not the data set's size.

Equal timed rows in two files are an overlap of exports, or an event that happened twice. They are an overlap when they
make up most of what one side has in the period that both cover. Otherwise they count twice, as in one load of all rows.
"""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pathrec._progress import Advance, track
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.store import catalogue
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Row, Runner
from pathrec.store.cypher import quote, set_edges
from pathrec.store.erasure import Tombstones
from pathrec.store.holdings import Ledger
from pathrec.store.layout import Binding, NodeBinding, bind, edge_properties, events_property
from pathrec.store.lease import Lease
from pathrec.store.posted import Pending
from pathrec.store.reader import stored_events
from pathrec.store.revision import Touched
from pathrec.store.values import Columns, edge_arrays, edge_values, edges_from, merged, node_values
from pathrec.store.writer import add_indexes, create_edges, create_nodes, edge_batches, node_batches

# One transaction holds them all, in the server's heap.
MAX_APPENDED = 1_000_000
log = logging.getLogger(__name__)


def append(
    lease: Lease, old: Entry, new: Graph, ledger: Ledger, tombstones: Tombstones, pending: Pending, again: bool
) -> tuple[Entry, int]:
    """Merge a graph of new rows into the data set. Also gives the number of rows that it held already."""
    edge_total = sum(map(new.edge_count, new.schema.relations))
    if max(edge_total, sum(map(new.size, new.schema.node_types))) > MAX_APPENDED:
        raise InputError(
            f"One append takes at most {MAX_APPENDED:,} edges and as many nodes. "
            "Append the rows in parts, or load everything again."
        )
    held = Ledger.of(old)
    entry = replace(old, schema=_joined(old.schema, new.schema))
    binding = bind(new.name, entry.schema)
    add_indexes(lease.connection, binding.nodes.values())  # for new types, or after an import that was cut short
    with lease.transaction() as run, track("Appending", edge_total) as advance:
        touched = Touched.by(run, entry, new)
        element_ids, updates, repeated = {}, 0, 0
        for name in new.schema.node_types:
            first_key = entry.next_keys.get(name, 0)
            element_ids[name], added, updated = _merge_nodes(run, new, name, binding.nodes[name], first_key)
            entry, updates = entry.resized(name, added), updates + updated
        for name in new.schema.relations:
            relation, edges = entry.schema.relations[name], new.edges(name)
            ends = element_ids[relation.source], element_ids[relation.target]
            found = _find_edges(run, relation, edges, ends)
            stored, events = _stored_events(edges, relation, found), edges.unmerged()
            # Rows that were recorded as they happened take the place of their events.
            stored, recorded, others = pending.set_aside(new, relation, stored, events)
            events = events.take(others)
            if again or not found:
                known = np.zeros(len(events), bool)
            elif relation.timed:
                known = _overlapping(run, binding, relation, stored, events)
            else:
                # With no ledger, a file is known again only if it made the whole relation.
                whole = not held.digests.get(name) and len(found) == len(edges) == old.edge_counts[name]
                known = np.full(len(events), whole and _is_same(stored, events, relation))
            edges = merged(concatenate([stored, recorded, events.take(~known)]), relation)
            updates += _write_edges(run, relation, edges, found, ends, advance)
            repeated += int(known.sum()) + len(recorded)
        pending.settle(run)
        changed = updates or entry != old
        if changed or not old.tidy or held.appended(ledger) != held:
            tombstones.lift(run, new)
            if changed:
                entry = touched.logged(entry.after(new.version))
            if changed and any(kind.features for kind in new.schema.node_types.values()):
                entry = replace(entry, features_set=entry.position)
            entry = held.appended(ledger).noted(entry)
            catalogue.record(run, entry)
    return entry, repeated


def _joined(old: Schema, new: Schema) -> Schema:
    """The stored schema with whatever the new rows add to it. What both have must agree."""

    def agree(what: str, stored: object, given: object) -> None:
        if stored != given:
            raise InputError(
                f"Cannot append: {what} is {stored!r} in the data set and {given!r} in the new rows. "
                "Make them agree, or load everything again."
            )

    node_types, relations = dict(old.node_types), dict(old.relations)
    for name, kind in new.node_types.items():
        held = node_types.setdefault(name, kind)
        for key in held.properties.keys() & kind.properties.keys():
            agree(f"the type of {name}.{key}", held.properties[key], kind.properties[key])
        for key in held.features.keys() & kind.features.keys():
            agree(f"the feature {name}.{key}", held.features[key], kind.features[key])
        node_types[name] = replace(
            held, properties={**held.properties, **kind.properties}, features={**held.features, **kind.features}
        )
    for name, given in new.relations.items():
        stored = relations.setdefault(name, given)
        agree(f"whether {name} has a weight", bool(stored.weight), bool(given.weight))
        agree(f"the columns of {name}", sorted(stored.columns), sorted(given.columns))
        for key in ("source", "target", "symmetric", "timed", "positions", "repeats"):
            agree(f"`{key}` of {name}", getattr(stored, key), getattr(given, key))
        if stored.quantiles and stored.bins is None:  # it had no rows to cut
            relations[name] = replace(stored, bins=given.bins)
    return replace(old, node_types=node_types, relations=relations)


def _merge_nodes(run: Runner, new: Graph, name: str, nodes: NodeBinding, first_key: int) -> tuple[Array, int, int]:
    """Each row's element id, and how many nodes were added and updated."""
    ids = new.nodes(name).ids
    keys, element_ids = np.full(len(ids), -1), np.empty(len(ids), object)
    for row, key, element_id in run(
        f"UNWIND range(0, size($ids) - 1) AS i MATCH (n:{quote(nodes.label)} {{{quote(nodes.id)}: $ids[i]}}) "
        f"RETURN i, n.{quote(nodes.key)}, elementId(n)",
        ids=ids.tolist(),
    ):
        keys[row], element_ids[row] = key, element_id
    is_new, updated = keys < 0, 0
    keys[is_new] = first_key + np.arange(is_new.sum())
    for rows in node_batches(new, name):
        columns = node_values(new, name, nodes, keys, rows)
        fresh = np.flatnonzero(is_new[rows])
        if len(fresh):
            created = {key: [values[at] for at in fresh] for key, values in columns.items()}
            element_ids[rows][fresh] = create_nodes(run, [name, nodes.label], created)
        # A name that only repeats the id was not given, and neither was a null: the stored value stays.
        del columns[nodes.key], columns[nodes.id]
        columns["name"] = [None if given == id else given for given, id in zip(columns["name"], ids[rows], strict=True)]
        changes = [
            [element_ids[rows][at], values] for at in np.flatnonzero(~is_new[rows]) if (values := _row(columns, at))
        ]
        if changes:
            updated += run(
                "UNWIND $changes AS change MATCH (n) WHERE elementId(n) = change[0] WITH n, change[1] AS given "
                "WHERE any(key IN keys(given) WHERE n[key] IS NULL OR n[key] <> given[key]) "
                "SET n += given RETURN count(n)",
                changes=changes,
            )[0][0]
    return element_ids, int(is_new.sum()), updated


def _find_edges(run: Runner, relation: Relation, new: Edges, ends: tuple[Array, Array]) -> list[Row]:
    """The place among the new edges, the element id and the properties of each pair that is stored."""
    return [
        row
        for which in edge_batches(np.arange(len(new)))
        for row in run(
            "UNWIND range(0, size($sources) - 1) AS i "
            "MATCH (a) WHERE elementId(a) = $sources[i] MATCH (b) WHERE elementId(b) = $targets[i] "
            f"CALL (a, b) {{ MATCH (a)-[r:{quote(relation.name)}]->(b) RETURN r LIMIT 1 }} "
            "RETURN i + $first, elementId(r), properties(r)",
            sources=ends[0][new.source[which]].tolist(),
            targets=ends[1][new.target[which]].tolist(),
            first=int(which[0]),
        )
    ]


def _stored_events(new: Edges, relation: Relation, found: list[Row]) -> Edges:
    """What is stored for the new edges, with a row for each event."""
    names, places = edge_properties(relation), np.array([at for at, _, _ in found], np.intp)
    events = [stored_events(values, names) for _, _, values in found]
    return edges_from(events, relation, (new.source[places], new.target[places]))


def _is_same(stored: Edges, new: Edges, relation: Relation) -> bool:
    one, other = (
        pd.DataFrame(dict(enumerate(edge_arrays(side, relation).values())), side.keys).sort_index(kind="stable")
        for side in (stored, new)
    )
    return one.equals(other)


def _write_edges(
    run: Runner, relation: Relation, edges: Edges, found: list[Row], ends: tuple[Array, Array], advance: Advance
) -> int:
    """Write the edges that are new or change, and give their number."""
    places, changed = np.array([at for at, _, _ in found], np.intp), 0
    for which in edge_batches(np.arange(len(found))):
        columns, changes = edge_values(edges, relation, places[which]), []
        for row, number in enumerate(which):
            _, element_id, stored = found[number]
            given = {name: values[row] for name, values in columns.items()}
            if any(_differs(value, stored.get(name)) for name, value in given.items()):
                changes.append([element_id, given])
        if changes:
            run(set_edges("$changes"), changes=changes)
        changed += len(changes)
        advance(len(which))
    fresh = np.setdiff1d(np.arange(len(edges)), places)
    for which in edge_batches(fresh):
        create_edges(run, relation, edges, which, ends)
        advance(len(which))
    return changed + len(fresh)


def _differs(one: object, other: object) -> bool:
    return one != other and repr(one) != repr(other)  # NaN in a list of events equals nothing


def _row(columns: Columns, at: int | np.integer[Any]) -> dict[str, Any]:
    return {name: values[at] for name, values in columns.items() if values[at] is not None}


def _overlapping(run: Runner, binding: Binding, relation: Relation, stored: Edges, new: Edges) -> Array:
    """Which new events are stored already. `stored` has the events of the new ones' pairs."""
    assert new.time is not None
    both = pd.concat([_numbered(stored, relation), _numbered(new, relation)])
    equal = both.duplicated().to_numpy()[len(stored) :]
    count = int(equal.sum())
    if not count or 2 * count > len(new):
        return equal
    time = binding.relations[relation.name].time or ""
    # The one step of an append that reads a whole relation.
    [(held, first, last)] = run(
        f"MATCH (:{quote(binding.nodes[relation.source].label)})-[r:{quote(relation.name)}]->() "
        f"UNWIND coalesce(r.{quote(events_property(time))}, [r.{quote(time)}]) AS time "
        "WITH time WHERE $start <= time <= $end RETURN count(time), min(time), max(time)",
        start=new.time.min(),
        end=new.time.max(),
    )
    if 2 * count > min(held, np.count_nonzero((first <= new.time) & (new.time <= last))):
        return equal
    if relation.repeats != "latest":
        log.warning(
            f"{count:,} new {relation.name} rows equal stored ones, but most rows of that period do not. "
            "They count as further events."
        )
    return np.zeros(len(new), bool)


def _numbered(events: Edges, relation: Relation) -> pd.DataFrame:
    """Equal rows of one side get numbers, so that they stay apart."""
    rows = pd.DataFrame(dict(enumerate([events.keys, *edge_arrays(events, relation).values()])))
    return rows.assign(nth=rows.groupby(list(rows), dropna=False, sort=False).cumcount())
