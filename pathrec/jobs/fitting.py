"""One fit and its test, and many of them here or on a cluster: what every kind of job is made of."""

import copy
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pathrec._types import Array
from pathrec.algorithms.blocks import Block, BlockMap, Result, Threads, cores, running
from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.judge import Judge
from pathrec.evaluation.metrics import DEFAULT_K
from pathrec.evaluation.splits import Split, split_graph
from pathrec.graph_schema.graph import Graph, MemoryGraph, View
from pathrec.jobs import resources
from pathrec.jobs.assessing import Evaluation, assess, fit_baselines, rated_only
from pathrec.jobs.job import Job
from pathrec.jobs.preparing import make_split, training_data
from pathrec.jobs.scorer import Scorer
from pathrec.models.base import Model
from pathrec.models.registry import make_model
from pathrec.models.training import Options, State


class Fitted(NamedTuple):
    scorer: Scorer
    baselines: dict[str, Scorer]
    judge: Judge
    seconds: float

    def state(self) -> State:
        """All that testing it again needs, beside the test rows."""
        baselines = {key: baseline.state() for key, baseline in self.baselines.items()}
        return {"model": self.scorer.state(), "trained": self.judge.trained, "baselines": baselines}


class Tested(NamedTuple):
    evaluation: Evaluation
    details: dict[str, Array]
    settings: dict[str, Any]  # with those that the model chose
    seconds: float


@contextmanager
def working(job: Job, scheduler: str | None) -> Iterator[BlockMap]:
    with running(scheduler, job.threads) as blocks, threadpool_limits(job.threads) if job.threads else nullcontext():
        yield blocks


def job_split(graph: Graph, job: Job, task: str, spec: str | None = None) -> Split:
    """The job's split, or another one under the job's seed and filters."""
    return _for_task(make_split(graph, spec or job.split, job.seed, job.min_rating, job.core), job, task)


def refit_split(graph: Graph, job: Job, task: str, tested: Split) -> Split:
    return _for_task(split_graph(graph, tested.spec, job.seed, job.min_rating, job.core, test=False), job, task)


def _for_task(split: Split, job: Job, task: str) -> Split:
    return rated_only(split, job.model) if task == "rating" else split.likings(job.min_rating is not None)


def job_options(job: Job, **more: Any) -> Options:
    threads = job.threads or cores()
    return Options(job.seed, threads, job.device, **{"blocks": Threads(threads), **more})


def fit(model: Model, counts: PathCounts, split: Split, options: Options) -> Fitted:
    started, data = time.perf_counter(), training_data(counts, split, options)
    # The caller's model keeps its open settings, so that it can be trained again on other data.
    model = copy.deepcopy(model)
    model.fit(data)
    seconds = time.perf_counter() - started
    scorer = Scorer.around(model, data)
    # With no test rows, nothing else would notice a model that has gone NaN.
    edges = data.graph.edges(data.graph.schema.main.name)
    probe = np.linspace(0, len(edges) - 1, 16).astype(int)
    scorer.predict(edges.source[probe], edges.target[probe])
    return Fitted(scorer, fit_baselines(model.task, data), split.test_judge(), seconds)


def tested(name: str, fitted: Fitted, split: Split, blocks: BlockMap) -> Tested:
    model = fitted.scorer.model
    evaluation, details = Evaluation(name), dict[str, Array]()
    if len(split.test):
        ks = DEFAULT_K if model.task == "ranking" else None
        evaluation, details = assess(name, fitted.scorer, fitted.baselines, fitted.judge, ks, blocks)
    return Tested(evaluation, details, model.settings.model_dump(mode="json"), fitted.seconds)


@dataclass(frozen=True, eq=False)
class Bench:
    """What several fits of one job share, path counts above all."""

    counts: PathCounts
    job: Job
    kind: type[Model]
    split: Split | None = None

    def model(self, settings: Mapping[str, Any]) -> Model:
        return make_model(self.kind, {**self.job.settings, **settings})

    @property
    def task(self) -> str:
        return self.model({}).task

    def fit_and_test(self, settings: Mapping[str, Any], split: Split) -> Tested:
        model, options = self.model(settings), job_options(self.job)
        resources.check_memory(model, self.job.model, training_data(self.counts, split, options))
        return tested(self.job.model, fit(model, self.counts, split, options), split, options.blocks)

    def each(
        self, runner: BlockMap, work: Callable[["Bench", Block], Result], blocks: Iterable[Block]
    ) -> Iterator[Result]:
        """A whole fit for each block: here in turn, each with all threads; on a cluster side by side."""
        if not isinstance(runner, Threads):
            yield from runner.map(work, self._portable, blocks)
            return
        for block in blocks:
            with _without_notes():
                result = work(self, block)
            yield result

    @cached_property
    def _portable(self) -> "Bench":
        """With the graph in memory, since workers reach no database. The matrix engine gives the same counts."""
        graph, split = _in_memory(self.counts.graph), self.split
        if split is not None:
            views = {
                id(g): View(graph, g.visible) if isinstance(g, View) else graph for g in (split.graph, split.inner)
            }
            split = replace(split, graph=views[id(split.graph)], inner=views[id(split.inner)])
        return Bench(
            PathCounts(graph), self.job.model_copy(update={"threads": self.job.threads or 1}), self.kind, split
        )


def _in_memory(graph: Graph) -> MemoryGraph:
    types = graph.schema.node_types
    return MemoryGraph(
        graph.name,
        graph.schema,
        {name: graph.nodes(name) for name in types},
        {name: graph.edges(name) for name in graph.schema.relations},
        {name: graph.properties(name) for name in types},
        {(name, feature): graph.feature(name, feature) for name, kind in types.items() for feature in kind.features},
    )


@contextmanager
def _without_notes() -> Iterator[None]:
    """Each fit would say again which paths it takes."""
    logger = logging.getLogger("pathrec.models")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
