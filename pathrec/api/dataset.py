"""A data set, in Neo4j or in memory.

A similarity query must start quickly, so the code that trains or writes is imported only by the methods that do.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.queries import Engines, PathQueries, check_whole
from pathrec.errors import InputError
from pathrec.graph_schema import lookup
from pathrec.graph_schema.graph import Graph
from pathrec.job import Job, option_names, with_options

if TYPE_CHECKING:
    import networkx as nx

    from pathrec.evaluation.metrics import Evaluation
    from pathrec.evaluation.splits import Split
    from pathrec.jobs.compare import Comparison
    from pathrec.loaders.report import Report
    from pathrec.models.base import Model, Range
    from pathrec.runs.run import Run
    from pathrec.runs.tables import TableSource
    from pathrec.store.recorder import Recorded
    from pathrec.store.recording.rows import Source

log = logging.getLogger(__name__)


class Dataset(PathQueries):
    """Comes from `Database.load`, `Database.dataset` or `pathrec.read`."""

    report: "Report | None" = None  # what reading found, on a data set that was just loaded or read

    def __init__(
        self, current: Callable[[], Engines], record: "Callable[[Source, Source], Recorded] | None" = None
    ) -> None:
        super().__init__(current)
        self._record = record

    @property
    def name(self) -> str:
        return self._graph.name

    @property
    def version(self) -> str:
        """Changes whenever the data does."""
        return self._graph.version

    def snapshot(self) -> "Dataset":
        """The data set as it is now, which does not follow later changes."""
        engines = self._current()
        return Dataset(lambda: engines)

    def record(self, events: "Source" = None, items: "Source" = None) -> "Recorded":
        """Store events and item updates in one transaction, and return once Neo4j has committed it.

        Each is a dict, a list of them, a DataFrame or a file. An event has `user` and `item`, and may have `relation`,
        `rating`, `time`, `basket` and a `key`, by which a retry counts once. An update has `item`, and any of `name`,
        the properties, and the item's neighbours under the name of their relation or node type.
        """
        if self._record is None:
            raise InputError("Only a data set in Neo4j takes events, and not a snapshot. Use db.dataset or db.load.")
        return self._record(events, items)

    def schema(self) -> dict[str, Any]:
        """Node types and relations with their counts, as `pathrec schema --json` prints them."""
        from pathrec.api.summaries import describe

        return describe(self._graph)

    def distributions(self, relation: str) -> dict[str, Any]:
        """Histograms of the `degrees` at each end of a relation (one end, if it is symmetric) and of its `values`."""
        from pathrec.api.summaries import distributions

        return distributions(self._graph, relation)

    def nodes(self, node_type: str) -> pd.DataFrame:
        """The id and name of every node of a type, in order of id."""
        graph = self._graph
        nodes = graph.nodes(graph.schema.node_type(node_type).name)
        return pd.DataFrame({"id": nodes.ids[nodes.id_order], "name": nodes.names[nodes.id_order]}, dtype="str")

    def find(self, node_type: str, text: object = "", k: int = 10) -> pd.DataFrame:
        """Up to k nodes with this id or these parts of a name, in any letter case; else near misses, marked `near`."""
        check_whole("k", k)
        graph = self._graph
        return lookup.matches(graph.nodes(graph.schema.node_type(node_type).name), text, k)

    @with_options(option_names())
    def train(
        self,
        model: "Model | str",
        *,
        settings: Mapping[str, Any] | None = None,
        resume: bool = False,
        scheduler: str | None = None,
        **options: Any,
    ) -> "Run":
        """Train a model, or one given by name with its `settings`; test it; and save it as the run `run`.

        With no `split`, the test rows are the latest where there are times, else a random fifth, and `refit` is on:
        the model then learns again from everything. `resume` goes on from the run's last checkpoint.
        `scheduler` is the address of a Dask scheduler, whose workers take the work that splits.
        """
        return self.run_job(self._job(options), _made(model, settings), resume, scheduler)

    @with_options(option_names())
    def tune(
        self,
        model: "Model | str",
        *,
        trials: int | None = None,
        minutes: float | None = None,
        space: "Mapping[str, Range | Sequence[Any]] | None" = None,
        parallel: int = 4,
        settings: Mapping[str, Any] | None = None,
        resume: bool = False,
        scheduler: str | None = None,
        **options: Any,
    ) -> "Run":
        """Search for the best settings on validation rows, then `train` with them.

        The search ends after `trials` or `minutes`, by default after 20 trials. Settings that are given stay fixed.
        `space` adds to the model's own search space. `parallel` trials are proposed at a time.
        """
        from pathrec.jobs.search_space import plain_space

        tune = {"trials": trials, "minutes": minutes, "space": plain_space(space or {}), "parallel": parallel}
        return self.run_job(self._job(options | {"tune": tune}), _made(model, settings), resume, scheduler)

    def run_job(
        self, job: Job, model: "Model", resume: bool = False, scheduler: str | None = None, overwrite: bool = True
    ) -> "Run":
        """What `train`, `tune` and their commands share."""
        from pathrec.jobs.train import train
        from pathrec.runs import tombstones
        from pathrec.store.graph import ChangedError

        while True:
            mark = tombstones.mark()
            counts, model, job = self._prepared(job, model)
            try:
                run = train(counts, model, job, mark, resume, scheduler, overwrite)
                return replace(run, source=self).scoring_with(run.scorer)
            except ChangedError:
                if not tombstones.since(mark, job.dataset, counts.graph.server):
                    raise
            log.warning("A node was forgotten before training had read all that it needs, so it starts again.")
            resume = False

    @with_options(option_names("rows", "compute", without=["split"]))
    def cross_validate(
        self,
        model: "Model | str",
        *,
        folds: int = 5,
        settings: Mapping[str, Any] | None = None,
        scheduler: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """The test results of each fold, a row each. The folds ignore time. No run is saved."""
        from pathrec.jobs.experiment import cross_validate

        counts, made, job = self._prepared(self._job(options), _made(model, settings))
        return cross_validate(counts, type(made), job, folds, scheduler)

    def refresh(self, run: "Run", *, save: bool = True) -> "Run":
        """A run of this data set at its present state, as `Run.refresh` makes it. `run` answers as it did.

        With `save` the run's folder is replaced too. A run that lacks nothing is given back.
        """
        from pathrec.runs.refresh import refresh

        return refresh(run, lambda: self._counts_for(run), save)

    def ablate(self, run: "Run | str", *, metric: str | None = None, scheduler: str | None = None) -> "Comparison":
        """A run of this data set beside the same model, trained without each of its paths and features in turn."""
        from pathrec.jobs.compare import ablate
        from pathrec.runs.run import Run, open_run

        run = (run if isinstance(run, Run) else open_run(run)).current()
        return ablate(self._counts_for(run), run, metric, scheduler)

    @with_options(option_names("rows", without=["split"]))
    def split(self, split: str | None = None, **options: Any) -> pd.DataFrame:
        """The rows that `train` would use: user, item, rating if any, and part (train, valid or test).

        With `include_seen` a row is an event, and has its time.
        """
        from pathrec.jobs.split_files import split_rows

        return split_rows(_split(self._graph.in_id_order(), self._job(options | {"split": split})))

    @with_options(option_names("rows"))
    def evaluate(
        self,
        *,
        lists: "TableSource | None" = None,
        predictions: "TableSource | None" = None,
        k: int | Sequence[int] | None = None,
        **options: Any,
    ) -> "Evaluation":
        """Score another tool's ranked `lists` or rating `predictions` on a split's test rows."""
        from pathrec.jobs.evaluate import evaluate_lists, evaluate_predictions
        from pathrec.jobs.experiment import job_options, training_data

        source, job = predictions if lists is None else lists, self._job(options)
        if source is None or (lists is not None and predictions is not None):
            raise InputError("Give either lists or predictions to evaluate.")
        counts = self._counts()
        made = _split(counts.graph, job)
        if not len(made.test):
            raise InputError(f"The split {job.split!r} has no test rows to evaluate on. Choose another.")
        made = made if lists is None else made.likings(job.min_rating is not None)
        data = training_data(counts, made, job_options(job))
        return evaluate_predictions(data, made, source) if lists is None else evaluate_lists(data, made, source, k)

    def dump(self, folder: str | PathLike[str]) -> Path:
        """Write everything to Parquet in a new folder, and give the manifest that loads it back equal."""
        from pathrec.loaders.exports import new_folder, write_parquet
        from pathrec.loaders.manifest import MANIFEST

        with new_folder(Path(folder)) as draft:
            write_parquet(self._graph.in_id_order(), draft)
        return Path(folder, MANIFEST)

    def to_recbole(self, folder: str | PathLike[str]) -> Path:
        """Write RecBole's atomic files to a new folder. They take its name, as RecBole expects."""
        from pathrec.loaders.exports import new_folder, write_recbole

        with new_folder(Path(folder)) as draft:
            write_recbole(self._graph.in_id_order(), draft, Path(folder).resolve().name)
        return Path(folder)

    def to_networkx(self) -> "nx.MultiDiGraph[tuple[str, str]]":
        """Nodes are (type, id), and an edge's key is its relation. Symmetric edges go both ways."""
        from pathrec.loaders.exports import to_networkx

        return to_networkx(self._graph.in_id_order())

    @with_options(option_names("rows", without=["split"]))
    def to_pyg(self, split: str | None = None, **options: Any) -> Any:
        """PyTorch Geometric's `HeteroData`, with every edge, and masks for a published split.

        With a `split` it has only what `train` would learn from, and the held-out pairs as labels.
        """
        from pathrec.loaders.pyg import to_pyg

        graph = self._graph.in_id_order()
        if split is None and not options:
            return to_pyg(graph, {})
        made = _split(graph, self._job(options | {"split": split}))
        return to_pyg(made.inner, {"val": made.validation, "test": made.test})

    def __repr__(self) -> str:
        graph = self._graph
        nodes = ", ".join(f"{graph.size(name):,} {name}" for name in graph.schema.node_types)
        edges = ", ".join(f"{graph.edge_count(name):,} {name}" for name in graph.schema.relations)
        return f"<Dataset {self.name!r}: {nodes}; {edges}>"

    def _repr_html_(self) -> str:
        from pathrec.api.summaries import dataset_html

        return dataset_html(self._graph)

    def _counts_for(self, run: "Run") -> PathCounts:
        """By the run's own engine, if this data set has it."""
        engines = self._current()
        return engines.get(run.info.job.engine or "") or next(iter(engines.values()))

    def _held_counts(self, engine: str | None = None) -> PathCounts:
        """As `_counts`, with all tables in memory, so that long work outlasts any change to the data set."""
        from pathrec.store.graph import ChangedError

        with suppress(ChangedError):
            (counts := self._counts(engine)).graph.read_tables()
            return counts
        (counts := self._counts(engine)).graph.read_tables()
        return counts

    @staticmethod
    def _job(options: Mapping[str, Any]) -> Job:
        return Job.checked({**options, "dataset": "", "model": ""})

    def _prepared(self, job: Job, model: "Model") -> "tuple[PathCounts, Model, Job]":
        """One snapshot of the data, the model as it suits that, and the job with both named."""
        from pathrec.models.registry import given_settings, model_name

        counts = self._held_counts(job.engine)
        target = counts.graph.targeting(job.target).schema.main
        model = model.suited(target.feedback == "rating" and job.min_rating is None)
        name, settings = model_name(type(model)), given_settings(model)
        return counts, model, replace(job, dataset=counts.graph.name, model=name, settings=settings)


def _split(graph: Graph, job: Job) -> "Split":
    from pathrec.jobs.experiment import make_split

    return make_split(graph.targeting(job.target), job.split, job.seed, job.min_rating, job.core, job.include_seen)


def _made(model: "Model | str", settings: Mapping[str, Any] | None) -> "Model":
    from pathrec.models.registry import make_model

    return make_model(model, settings or {})
