"""A Neo4j database and the data sets in it.

Asking questions must start quickly, so the code that writes is imported only by the methods that do.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from pathrec._files import home
from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.dataset import Dataset
from pathrec.api.queries import Engines, check_whole
from pathrec.api.server import local_server
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.job import with_options
from pathrec.rules import RULES, Rules
from pathrec.store import catalogue
from pathrec.store.address import Address, configured_address
from pathrec.store.connection import Connection
from pathrec.store.graph import StoredGraph, file_name
from pathrec.store.layout import check_dataset_name
from pathrec.store.path_counter import CypherCounter
from pathrec.store.publications import publications, tagged
from pathrec.store.registry import DatasetRegistry
from pathrec.store.writer import warn_of_missing_indexes

if TYPE_CHECKING:
    from pathrec.loaders.opening import ManifestSource
    from pathrec.runs.run import Run
    from pathrec.store.recorder import Recorded, Recorder
    from pathrec.store.recording.rows import Source

MAX_TAG = 200


def connect(
    uri: str | None = None,
    *,
    username: str | None = None,
    password: str | None = None,
    database: str | None = None,
) -> "Database":
    """Use the server that the arguments or the NEO4J_* variables name, or else pathrec's own.

    Nothing is started or opened until it is needed.
    """
    return Database(configured_address(uri, username, password, database))


class Database:
    """Made by `connect`. Closing it closes its connections, and leaves the server running."""

    def __init__(self, address: Address | None) -> None:
        self._connection = Connection((lambda: address) if address else local_server().start)
        server = file_name(f"{address.uri} {address.database or 'neo4j'}") if address else "local"
        self._registry = DatasetRegistry(self._connection, home(), server)
        self._counted: dict[str, Engines] = {}
        self._recorders: dict[str, Recorder] = {}
        self._own_server = address is None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def interrupt(self) -> None:
        """End, in Neo4j too, the queries that any thread is asking through this object."""
        self._connection.interrupt()

    def dataset(self, name: str) -> Dataset:
        """Open a loaded or attached data set. It follows later changes."""
        self._engines(name)
        return Dataset(lambda: self._engines(name), partial(self._record, name))

    def datasets(self) -> pd.DataFrame:
        """A row for each data set. An attached one has no counts here, since they would mean reading it."""
        rows: list[tuple[Any, ...]] = []
        for name in self._registry.names():
            if self._registry.attachment(name):
                rows.append((name, "attached", None, None, None))
            elif held := self._held(name):
                entry = held.entry
                rows.append((name, "loaded", sum(entry.sizes.values()), sum(entry.edge_counts.values()), entry.version))
        table = pd.DataFrame(rows, columns=["name", "kind", "nodes", "edges", "version"])
        return table.astype({"nodes": "Int64", "edges": "Int64"})

    def query(
        self,
        cypher: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        time_limit: float = 60,
        max_rows: int = 10_000,
    ) -> pd.DataFrame:
        """The rows of a Cypher query that only reads. Neo4j refuses any other, and ends it after `time_limit` seconds.

        Rows past `max_rows` are left out, with a warning and `attrs["truncated"]`. Nodes, edges and paths are dicts.
        """
        from pathrec.store.query import query

        check_whole("max_rows", max_rows)
        return query(self._connection, cypher, parameters or {}, time_limit, max_rows)

    def load(
        self,
        source: "ManifestSource" = None,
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

        `source`, `preset` and `frames` are as in `pathrec.read`, so a DataFrame needs no manifest. The result's
        `report` says what was read.

        A load that would drop stored data raises `InputError`, unless `replace`. An append leaves out rows that the
        data set holds already, unless `again`. Both leave out forgotten nodes, but for the ids in `readmit`.
        """
        from pathrec.api.load import load

        check_mode(append, replace, again)
        options: dict[str, Any] = {"name": name, "preset": preset, "frames": frames, "skip_bad_rows": skip_bad_rows}
        options |= {"append": append, "replace": replace, "again": again, "readmit": readmit, "rejects": rejects}
        report = load(self, source, **options)
        dataset = self.dataset(report.dataset)
        dataset.report = report
        return dataset

    def attach(
        self,
        name: str,
        *,
        labels: Sequence[str] = (),
        keys: Mapping[str, str] | None = None,
        names: Mapping[str, str] | None = None,
        letters: Mapping[str, str] | None = None,
        relations: Sequence[str] = (),
        ratings: Mapping[str, str] | None = None,
        weights: Mapping[str, str] | None = None,
        times: Mapping[str, str] | None = None,
        symmetric: Sequence[str] = (),
        interactions: str | None = None,
    ) -> Dataset:
        """Use the graph that is already in the database as a data set, in place. Nothing is written there.

        `keys`, `names` and `letters` are by label. `ratings`, `weights` (implicit feedback) and `times` give a
        property for a relation. Whatever is left open is guessed, and attaching again replaces the choices.
        """
        from pathrec.store.attached.survey import Choices, Survey, choose

        check_dataset_name(name)
        if catalogue.find(self._connection, name):
            raise InputError(f"{name!r} is a loaded data set. Attach under another name.")
        given = Choices(
            labels=labels,
            keys=keys or {},
            names=names or {},
            letters=letters or {},
            relations=relations,
            ratings=ratings or {},
            weights=weights or {},
            times=times or {},
            symmetric=symmetric,
            interactions=interactions,
        )
        earlier = self._registry.attachment(name)
        attachment = choose(name, Survey(self._connection, labels), given, earlier.schema if earlier else None)
        self._registry.attach(attachment)
        warn_of_missing_indexes(self._connection, attachment.binding.nodes.values())
        return self.dataset(name)

    def forget(self, name: str, node: object, *, node_type: str | None = None) -> dict[str, Any]:
        """Erase a user, or a node of `node_type`, from the database and from the runs, copies and rejected rows here.

        `node` is an id, or else an exact name. Later loads leave it out. Returns its `type` and `id`, the numbers of
        its `edges` and `rejected` rows, the `runs` that held it, those in `training`, which will be saved without
        it, those that `failed` and may still hold it, and `notes`. Raises `NotFoundError` if nothing held it.
        """
        from pathrec.api.forget import forget

        return forget(self, name, node, node_type)

    def drop(self, name: str, *, dry_run: bool = False) -> dict[str, Any]:
        """Delete a loaded data set with all that is published in it, or detach an attached one. Runs stay.

        Returns whether it was `attached`, the counts of the `nodes` and `relations` that go, and its `published` tags.
        """
        from pathrec.store.lease import leftovers
        from pathrec.store.loader import drop

        attached = self._registry.attachment(name) is not None
        published = [held.tag for held in publications(self._connection, name)]
        going = {"attached": attached, "nodes": {}, "relations": {}, "published": published}
        if not attached and (catalogue.find(self._connection, name) or name not in leftovers(self._connection)):
            entry = self._registry.open(name).entry
            going |= {"nodes": entry.sizes, "relations": entry.edge_counts}
        if not dry_run:
            if not attached:
                drop(self._connection, name)
            self._registry.remove(name)
            self._counted.pop(name, None)
        return going

    @with_options(RULES, of=Rules)
    def publish(
        self,
        run: "Run | str | PathLike[str]",
        what: str | Sequence[str] = "recommendations",
        *,
        k: int = 10,
        tag: str | None = None,
        dataset: str | None = None,
        write_attached: bool = False,
        **rules: Any,
    ) -> dict[str, Any]:
        """Write a run's "recommendations", "weights", "similar" items or "embeddings" beside its data set.

        They replace, in one step, all that `tag` (by default the run's name) held. Returns the `tag`, `dataset`
        and `run`, and for each part its number of `edges` and the `cypher` that reads it.
        """
        from pathrec.evaluation.metrics import cutoffs
        from pathrec.runs.publish import publish
        from pathrec.runs.run import Run, open_run

        run = run if isinstance(run, Run) else open_run(run)
        tag = run.name if tag is None else tag
        if not (0 < len(tag) <= MAX_TAG and tag.isprintable()):
            raise InputError(f"{tag[:MAX_TAG]!r} cannot be a tag. Use 1 to {MAX_TAG} printable characters.")
        dataset = dataset or run.info.dataset
        _check_consent(dataset, self._registry.attachment(dataset) is not None, write_attached)
        return publish(
            self._registry.open(dataset),
            run.current(),
            name=run.name,
            tag=tag,
            what=[what] if isinstance(what, str) else what,
            k=cutoffs([k])[0],
            **rules,
        )

    def unpublish(self, tag: "Run | str", *, dataset: str | None = None, write_attached: bool = False) -> str:
        """Remove all that is published under a tag, which by default was the run's name. Returns its data set."""
        from pathrec.store.publishing import unpublish

        tag = tag if isinstance(tag, str) else tag.name
        tags = [row for row in tagged(self._connection) if dataset in (None, row[1])]
        found = {name: attached for held, name, attached in tags if held == tag}
        if not found:
            raise NotFoundError(f"Nothing is published as {tag!r}. {choices(tag, sorted({row[0] for row in tags}))}")
        if len(found) > 1:
            raise InputError(f"{tag!r} is published in {' and '.join(sorted(found))}. Choose one with --dataset.")
        [(name, attached)] = found.items()
        _check_consent(name, attached, write_attached)
        unpublish(self._connection, name, tag)
        return name

    def published(self) -> pd.DataFrame:
        """A row for each published part: its `tag`, `dataset`, `run`, `created`, `part` and `cypher`."""
        rows = [
            (held.tag, held.dataset, held.run, held.created, *part)
            for held in publications(self._connection)
            for part in held.cypher.items()
        ]
        return pd.DataFrame(rows, columns=["tag", "dataset", "run", "created", "part", "cypher"])

    def _write(self, graph: MemoryGraph, given_letters: Collection[str] | None = None) -> Dataset:
        """Replace a data set with a graph, whatever it held."""
        from pathrec.api.load import write

        write(self, graph, given_letters)
        return self.dataset(graph.name)

    def _append(self, graph: MemoryGraph) -> Dataset:
        from pathrec.api.load import add

        add(self, graph)
        return self.dataset(graph.name)

    def _record(self, name: str, events: "Source", items: "Source") -> "Recorded":
        from pathrec.store.recorder import Recorder

        if name not in self._recorders:
            self._refuse_attached(name)
            self._recorders[name] = Recorder(self._connection, name)
        recorded = self._recorders[name].record(events, items)
        if recorded.recorded or recorded.items:
            self._registry.note_change(name)
        return recorded

    def _refuse_attached(self, name: str) -> None:
        if self._registry.attachment(name):
            raise InputError(
                f"{name!r} is attached, and pathrec does not write to an attached graph. "
                "Change it with Cypher, which its answers follow, or load a data set under another name."
            )

    def _held(self, name: str) -> StoredGraph | None:
        try:
            return self._registry.open(name)
        except NotFoundError:
            return None

    def _engines(self, name: str) -> Engines:
        graph, engines = self._registry.open(name), self._counted.get(name)
        if engines is None or engines["cypher"].graph is not graph:
            cypher = PathCounts(graph, CypherCounter(graph), graph.folder / "cypher")
            engines = self._counted[name] = {"cypher": cypher, "matrix": PathCounts(graph)}
        return engines


def check_mode(append: bool, replace: bool, again: bool) -> None:
    if append and replace:
        raise InputError("Choose one of --append and --replace.")
    if again and not append:
        raise InputError("--again (again=True) is for an append. Add --append, or leave it out.")


def _check_consent(dataset: str, attached: bool, write_attached: bool) -> None:
    if attached and not write_attached:
        raise InputError(
            f"{dataset!r} is an attached graph, which pathrec writes to only if you say so. "
            "Add --write-attached (write_attached=True)."
        )
