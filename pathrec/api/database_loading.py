"""Loading and appending.

Asking questions must start quickly, so the code that writes is imported only by the methods that do.
"""

from collections.abc import Callable, Collection, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from pathrec.api.dataset import Dataset
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.nodes import as_id
from pathrec.store import catalogue
from pathrec.store.connection import Connection
from pathrec.store.lease import leased
from pathrec.store.registry import DatasetRegistry
from pathrec.store.tombstones import Tombstones

if TYPE_CHECKING:
    from pathrec.loaders.report import Report
    from pathrec.store.graph import StoredGraph
    from pathrec.store.holdings import Ledger

Source = str | PathLike[str] | Mapping[str, Any] | None


def check_mode(append: bool, replace: bool, again: bool) -> None:
    if append and replace:
        raise InputError("Choose one of --append and --replace.")
    if again and not append:
        raise InputError("--again (again=True) is for an append. Add --append, or leave it out.")


class Loading:
    _connection: Connection
    _registry: DatasetRegistry
    dataset: Callable[[str], Dataset]

    def load(
        self,
        source: str | PathLike[str] | Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        preset: str | None = None,
        frames: Mapping[str, Any] | None = None,
        append: bool = False,
        replace: bool = False,
        again: bool = False,
        readmit: Collection[object] = (),
        skip_bad_rows: bool = False,
        rejects: str | PathLike[str] | None = None,
    ) -> Dataset:
        """Make a manifest's files the data set in one step, or with `append` merge them into it.

        `source` is a manifest's path or content or, with `preset`, a folder. `frames` gives a DataFrame or a path
        in place of the file of a relation or node type. The result's `report` says what was read.

        A load that would drop stored data raises `InputError`, unless `replace`. An append leaves out rows that the
        data set holds already, unless `again`. Both leave out forgotten nodes, but for the ids in `readmit`.
        """
        from pathrec.loaders.build import dataset_name, read_graph
        from pathrec.store import appending, loading, revising
        from pathrec.store.holdings import Holdings, Ledger
        from pathrec.store.sweeping import sweep_leftovers

        check_mode(append, replace, again)
        target = dataset_name(source, name=name, preset=preset)
        self._refuse_attached(target)
        forgotten = self._tombstones(target, readmit)
        options: dict[str, Any] = {"name": name, "preset": preset, "frames": frames, "skip_bad_rows": skip_bad_rows}
        options |= {"rejects": rejects, "forgotten": forgotten, "finish": False}
        if append:
            self._registry.open(target)
            # Read under the lease, or two tries of one job could each find its file new.
            with leased(self._connection, target) as lease:
                old = revising.leased_entry(lease)
                stored = Holdings(self._connection, old)
                graph, report = read_graph(source, append=True, stored=stored, again=again, **options)
                loading.check_storable(graph)
                report._finish(rejects, append=True, forgotten=forgotten)
                entry, repeated = appending.append(lease, old, graph, Ledger.read(report), forgotten, again)
            report.repeated, report.changed = report.repeated + repeated, entry.version != old.version
        else:
            graph, report = read_graph(source, **options)
            loading.check_storable(graph)
            sweep_leftovers(self._connection)
            with leased(self._connection, target) as lease:
                forgotten.check_unchanged()
                held = self._held(target)
                ledger = Ledger.read(report) if replace else _compared(held, graph, report)
                report._finish(rejects, forgotten=forgotten)
                entry = loading.store(lease, held, graph, report._given_letters, ledger, forgotten)
            self._keep(graph, entry)
            report.changed = held is None or entry.stamp != held.entry.stamp
        report.nodes, report.relations = dict(entry.sizes), dict(entry.edge_counts)
        dataset = self.dataset(target)
        dataset.report = report
        return dataset

    def _check(
        self, source: Source, *, replace: bool, readmit: Collection[object], **options: Any
    ) -> tuple[MemoryGraph, "Report"]:
        """Read as `load` would, and refuse what it would refuse for what is stored."""
        from pathrec.loaders.build import dataset_name, read_graph
        from pathrec.store.holdings import Holdings

        target = dataset_name(source, name=options.get("name"), preset=options.get("preset"))
        self._refuse_attached(target)
        stored = Holdings(self._connection, self._registry.open(target).entry) if options["append"] else None
        forgotten = self._tombstones(target, readmit)
        graph, report = read_graph(source, stored=stored, forgotten=forgotten, dry_run=True, **options)
        if not (stored or replace or (report.bad_rows and not options.get("skip_bad_rows"))):
            _compared(self._held(target), graph, report)
        return graph, report

    def _write(self, graph: MemoryGraph, given_letters: Collection[str] | None = None) -> Dataset:
        """Replace a data set with a graph, whatever it held."""
        from pathrec.store.holdings import Ledger
        from pathrec.store.loading import check_storable, store
        from pathrec.store.sweeping import sweep_leftovers

        check_storable(graph)
        sweep_leftovers(self._connection)
        letters = graph.schema.node_types if given_letters is None else given_letters
        with leased(self._connection, graph.name) as lease:
            entry = store(lease, self._held(graph.name), graph, letters, Ledger(), self._tombstones(graph.name))
        self._keep(graph, entry)
        return self.dataset(graph.name)

    def _append(self, graph: MemoryGraph) -> Dataset:
        from pathrec.store.appending import append
        from pathrec.store.holdings import Ledger
        from pathrec.store.loading import check_storable
        from pathrec.store.revising import leased_entry

        check_storable(graph)
        with leased(self._connection, graph.name) as lease:
            append(lease, leased_entry(lease), graph, Ledger(), self._tombstones(graph.name), again=False)
        return self.dataset(graph.name)

    def _held(self, name: str) -> "StoredGraph | None":
        try:
            return self._registry.open(name)
        except NotFoundError:
            return None

    def _keep(self, graph: Graph, entry: catalogue.Entry) -> None:
        if (stored := self._registry.open(graph.name)).entry.stamp == entry.stamp:
            stored.keep(graph)

    def _tombstones(self, name: str, readmit: Collection[object] = ()) -> Tombstones:
        ids = [readmit] if isinstance(readmit, str | int) else readmit
        return Tombstones(self._connection, name, [as_id(id) for id in ids])

    def _refuse_attached(self, name: str) -> None:
        if self._registry.attachment(name):
            raise InputError(
                f"{name!r} is attached, and pathrec does not write to an attached graph. "
                "Change it with Cypher, or use another name."
            )


def _compared(held: "StoredGraph | None", graph: Graph, report: "Report") -> "Ledger":
    """Refuse a graph that lacks some of what is held. Gives the ledger to store with it."""
    from pathrec.store.holdings import Ledger
    from pathrec.store.losses import Comparison

    ledger = Ledger.read(report)
    if held is None or (held.version == graph.version and held.entry.tidy):
        return ledger
    comparison = Comparison(held, graph, Ledger.of(held.entry), ledger, report._banded)
    comparison.check()
    return ledger if comparison.lowers_sums else ledger.covering(comparison.old_ledger)
