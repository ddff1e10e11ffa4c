"""Loading and appending, which `Database.load` describes."""

import logging
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from pathrec.api.server import local_server
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.nodes import as_id
from pathrec.loaders.build import dataset_name, read_graph
from pathrec.loaders.opening import ManifestSource
from pathrec.loaders.report import Report
from pathrec.store import appender, bulk_load, loader, revision
from pathrec.store.catalogue import Entry
from pathrec.store.erasure import Tombstones
from pathrec.store.graph import StoredGraph
from pathrec.store.holdings import Comparison, Holdings, Ledger
from pathrec.store.lease import Lease, leased, sweep_leftovers
from pathrec.store.local.importer import importer_turn
from pathrec.store.posted import Pending

if TYPE_CHECKING:
    from pathrec.api.database import Database

log = logging.getLogger(__name__)


def load(
    db: "Database",
    source: ManifestSource,
    *,
    append: bool,
    replace: bool,
    again: bool,
    readmit: Collection[object],
    rejects: str | PathLike[str] | None,
    **options: Any,
) -> Report:
    """`options` are those of `read_graph`."""
    target = dataset_name(source, name=options["name"], preset=options["preset"])
    db._refuse_attached(target)
    forgotten = _tombstones(db, target, readmit)
    options |= {"rejects": rejects, "forgotten": forgotten, "finish": False}
    if append:
        db._registry.open(target)
        # Read under the lease, or two tries of one job could each find its file new.
        with leased(db._connection, target) as lease:
            old = revision.leased_entry(lease)
            stored = Holdings(db._connection, old)
            graph, report = read_graph(source, append=True, stored=stored, again=again, **options)
            loader.check_storable(graph)
            report._finish(rejects, append=True, forgotten=forgotten)
            entry, repeated = _appended(db, lease, old, graph, Ledger.read(report), forgotten, again)
        report.repeated, report.changed = report.repeated + repeated, entry.version != old.version
    else:
        graph, report = read_graph(source, **options)
        loader.check_storable(graph)
        sweep_leftovers(db._connection)
        finish = partial(report._finish, rejects, forgotten=forgotten)
        entry = _imported(db, graph, report, finish, forgotten) or _stored(
            db, graph, report, finish, forgotten, replace
        )
    report.nodes, report.relations = dict(entry.sizes), dict(entry.edge_counts)
    return report


def _imported(
    db: "Database", graph: MemoryGraph, report: Report, finish: Callable[[], None], forgotten: Tombstones
) -> Entry | None:
    """Small loads take their turn too: during another's import, they would undo it."""
    if not db._own_server:
        return None
    with importer_turn(server := local_server()) as folder:
        if not bulk_load.pays(db._connection, graph):
            return None
        # A later forget finds the rejected rows written, and its tombstone ends the import as any write does.
        with leased(db._connection, graph.name) if report.rows["rejected"] else nullcontext():
            forgotten.check_unchanged()
            finish()
        return bulk_load.load(db._connection, server, folder, graph, Ledger.read(report))


def _stored(
    db: "Database", graph: MemoryGraph, report: Report, finish: Callable[[], None], forgotten: Tombstones, replace: bool
) -> Entry:
    with leased(db._connection, graph.name) as lease:
        forgotten.check_unchanged()
        held = db._held(graph.name)
        pending, whole = _with_recorded(db, held, graph)
        graph = graph if replace else whole
        ledger = Ledger.read(report) if replace else _compared(held, graph, report)
        finish()
        entry = loader.store(lease, held, graph, report._given_letters, ledger, forgotten, not replace, report._banded)
        pending.settle(lease.write, dropping=replace)
    if pending.carried:
        done = "were dropped" if replace else "stay until an export holds them"
        log.info(f"{pending.carried:,} recorded events and values that the files lack {done}.")
    report.changed = held is None or entry.stamp != held.entry.stamp
    return entry


def dry_run(
    db: "Database", source: ManifestSource, *, replace: bool, readmit: Collection[object], **options: Any
) -> tuple[MemoryGraph, Report]:
    """Read as `load` would, and refuse what it would refuse for what is stored."""
    target = dataset_name(source, name=options.get("name"), preset=options.get("preset"))
    db._refuse_attached(target)
    stored = Holdings(db._connection, db._registry.open(target).entry) if options["append"] else None
    forgotten = _tombstones(db, target, readmit)
    graph, report = read_graph(source, stored=stored, forgotten=forgotten, dry_run=True, **options)
    if not (stored or replace or (report.bad_rows and not options.get("skip_bad_rows"))):
        held = db._held(target)
        _compared(held, _with_recorded(db, held, graph)[1], report)
    return graph, report


def write(db: "Database", graph: MemoryGraph, given_letters: Collection[str] | None) -> None:
    loader.check_storable(graph)
    sweep_leftovers(db._connection)
    letters = graph.schema.node_types if given_letters is None else given_letters
    with leased(db._connection, graph.name) as lease:
        loader.store(lease, db._held(graph.name), graph, letters, Ledger(), _tombstones(db, graph.name))


def add(db: "Database", graph: MemoryGraph) -> None:
    loader.check_storable(graph)
    with leased(db._connection, graph.name) as lease:
        _appended(db, lease, revision.leased_entry(lease), graph, Ledger(), _tombstones(db, graph.name), again=False)


def _appended(
    db: "Database", lease: Lease, old: Entry, graph: MemoryGraph, ledger: Ledger, forgotten: Tombstones, again: bool
) -> tuple[Entry, int]:
    pending = Pending(db._connection, None if again else old, graph)
    graph = pending.carried_into(graph, cache(lambda: db._registry.open(old.name)))
    return appender.append(lease, old, graph, ledger, forgotten, pending, again)


def _with_recorded(db: "Database", held: StoredGraph | None, graph: MemoryGraph) -> tuple[Pending, MemoryGraph]:
    """The graph of a load's files, with what was recorded and is not in them."""
    pending = Pending(db._connection, held.entry if held else None)
    return pending, pending.carried_into(graph, lambda: held or graph)


def _tombstones(db: "Database", name: str, readmit: Collection[object] = ()) -> Tombstones:
    ids = [readmit] if isinstance(readmit, str | int) else readmit
    return Tombstones(db._connection, name, [as_id(id) for id in ids])


def _compared(held: StoredGraph | None, graph: Graph, report: Report) -> Ledger:
    """Refuse a graph that lacks some of what is held. Gives the ledger to store with it."""
    ledger = Ledger.read(report)
    if held is None or (held.version == graph.version and held.entry.tidy):
        return ledger
    comparison = Comparison(held, graph, Ledger.of(held.entry), ledger, report._banded)
    comparison.check()
    return ledger if comparison.lowers_sums else ledger.covering(comparison.old_ledger)
