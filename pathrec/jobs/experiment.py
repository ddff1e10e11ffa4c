"""One fit and its test, and many of them here or on a cluster: what every kind of job is made of."""

import copy
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pathrec._progress import track
from pathrec._types import Array
from pathrec.algorithms.blocks import Block, BlockMap, Result, Threads, cores, running
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.evaluation.default_split import default_split
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.holdout import parse_split
from pathrec.evaluation.metrics import DEFAULT_K, Evaluation
from pathrec.evaluation.splits import Split, split_graph
from pathrec.graph_schema.graph import Graph, MemoryGraph, View
from pathrec.job import Job
from pathrec.jobs import resources
from pathrec.jobs.split_files import read_parts
from pathrec.models.base import Model
from pathrec.models.registry import make_model
from pathrec.models.training import Options, State, Training, Validation
from pathrec.runs.evaluate import Tester, fit_baselines, history_at_test
from pathrec.runs.scorer import Scorer

log = logging.getLogger(__name__)


def make_split(
    graph: Graph,
    split: str | None,
    seed: int = 0,
    min_rating: float | None = None,
    core: int | None = None,
    include_seen: bool = False,
) -> Split:
    main = graph.schema.main
    if include_seen and not main.timed:
        log.warning("%s has no times, so a repeated pair is one event, and no held-out row is a repeat.", main.name)
    if split is None:
        made = default_split(graph, seed, min_rating, core, include_seen)
        log.info("Splitting by %s.", made.spec)
        return made
    spec = parse_split(split)
    parts = read_parts(graph, spec.value, include_seen and main.timed) if spec.kind == "files" else None
    test = spec.kind != "none"
    if not test and main.timed:
        # With no test to mirror, the validation rows are those of a refit after the default split.
        with suppress(InputError):
            spec = default_split(graph, seed, min_rating, core, include_seen).spec
    return split_graph(graph, spec, seed, min_rating, core, parts, test, include_seen)


@dataclass(eq=False)
class _ValidationScore:
    split: Split
    options: Options

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.split.validation_evaluator().sampled(self.options.seed)

    def __call__(self, scores: Callable[[Array], Array]) -> float:
        # Always on this machine: a model in training changes between calls, and may not be able to travel.
        return self.evaluator.ndcg(scores, Threads(self.options.threads))


def training_data(counts: PathCounts, split: Split, options: Options) -> Training:
    options = replace(options, include_seen=split.include_seen)
    outer = counts if split.graph is counts.graph else counts.on(split.graph)
    if not len(split.validation):
        return Training(outer, options)
    inner = Training(counts.on(split.inner) if split.included else outer, options)
    score = _ValidationScore(split, options)
    validation = Validation(
        inner, split.validation, split.included, score, lambda: score.evaluator, ahead=split.ahead, period=split.period
    )
    return Training(outer, options, validation)


def prepare(
    counts: PathCounts,
    split: str | None = None,
    seed: int = 0,
    *,
    min_rating: float | None = None,
    core: int | None = None,
    options: Options | None = None,
) -> tuple[Training, Split]:
    """What to fit a model on, and the split, whose `test` holds the test rows."""
    options = options or Options(seed=seed)
    made = make_split(counts.graph, split, seed, min_rating, core, options.include_seen)
    return training_data(counts, made, options), made


class Fit(NamedTuple):
    scorer: Scorer
    baselines: dict[str, Scorer]
    evaluator: Evaluator
    seconds: float
    history: State | None  # as `history_at_test` gives it

    def state(self) -> State:
        """All that testing it again needs, beside the test rows."""
        baselines = {key: baseline.state() for key, baseline in self.baselines.items()}
        return {"model": self.scorer.state(), "trained": self.evaluator.trained, "baselines": baselines}

    def evaluate(self, name: str, blocks: BlockMap) -> Evaluation:
        model, results = self.scorer.model, Evaluation(name)
        if len(self.evaluator.rows):
            ks = DEFAULT_K if model.task == "ranking" else None
            results = Tester(self.evaluator, ks, self.baselines, self.history, blocks).test(name, self.scorer)
        return replace(results, settings=model.settings.model_dump(mode="json"), seconds=self.seconds)


@contextmanager
def working(job: Job, scheduler: str | None) -> Iterator[BlockMap]:
    with running(scheduler, job.threads) as blocks, threadpool_limits(job.threads) if job.threads else nullcontext():
        yield blocks


def job_split(graph: Graph, job: Job, task: str, spec: str | None = None) -> Split:
    """The job's split, or another one under the job's seed and filters."""
    graph = graph.targeting(job.target)
    made = make_split(graph, spec or job.split, job.seed, job.min_rating, job.core, job.include_seen)
    return _for_task(made, job, task)


def refit_split(graph: Graph, job: Job, task: str, tested: Split) -> Split:
    graph = graph.targeting(job.target)
    spec = tested.like or tested.spec
    made = split_graph(graph, spec, job.seed, job.min_rating, job.core, test=False, include_seen=job.include_seen)
    return _for_task(made, job, task)


def _for_task(split: Split, job: Job, task: str) -> Split:
    return split.rated(job.model) if task == "rating" else split.likings(job.min_rating is not None)


def job_options(job: Job, **more: Any) -> Options:
    threads = job.threads or cores()
    return Options(
        job.seed, threads, job.device, **{"blocks": Threads(threads), "include_seen": job.include_seen, **more}
    )


def fit(model: Model, counts: PathCounts, split: Split, options: Options) -> Fit:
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
    return Fit(scorer, fit_baselines(model.task, data), split.test_evaluator(), seconds, history_at_test(split))


@dataclass(frozen=True, eq=False)
class Experiment:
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

    def fit_and_test(self, settings: Mapping[str, Any], split: Split) -> Evaluation:
        model, options = self.model(settings), job_options(self.job)
        resources.check_memory(model, self.job.model, training_data(self.counts, split, options))
        return fit(model, self.counts, split, options).evaluate(self.job.model, options.blocks)

    def each(
        self, runner: BlockMap, work: Callable[["Experiment", Block], Result], blocks: Iterable[Block]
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
    def _portable(self) -> "Experiment":
        """With the graph in memory, since workers reach no database. The matrix engine gives the same counts."""
        graph, split = MemoryGraph.of(self.counts.graph), self.split
        if split is not None:
            views = {
                id(g): View(graph.targeting(self.job.target), g.visible) if isinstance(g, View) else graph
                for g in (split.graph, split.inner, split.at_test)
            }
            history = split.history and views[id(split.history)]
            split = replace(split, graph=views[id(split.graph)], inner=views[id(split.inner)], history=history)
        return Experiment(PathCounts(graph), replace(self.job, threads=self.job.threads or 1), self.kind, split)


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


MAX_FOLDS = 100


def cross_validate(counts: PathCounts, kind: type[Model], job: Job, folds: int, scheduler: str | None) -> pd.DataFrame:
    if not isinstance(folds, int) or not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"There must be from 2 to {MAX_FOLDS} folds, not {folds!r}.")
    if (main := counts.graph.targeting(job.target).schema.main).timed:
        log.warning(
            "The folds ignore the order of %s, so each model learns from events later than those that it is tested "
            "on, and may score far higher than in use. `pathrec train` without --split tests on later rows only.",
            main.name,
        )
    rows: list[dict[str, float]] = []
    with working(job, scheduler) as blocks, track("Training on each fold", folds) as advance:
        specs = [f"kfold:{fold}/{folds}" for fold in range(1, folds + 1)]
        for results in Experiment(counts, job, kind).each(blocks, _test_fold, specs):
            rows.append({"fold": len(rows) + 1, **results})
            advance(1)
    return pd.DataFrame(rows)


def _test_fold(experiment: Experiment, spec: str) -> dict[str, float]:
    result = experiment.fit_and_test({}, job_split(experiment.counts.graph, experiment.job, experiment.task, spec))
    return {**result.metrics, "seconds": result.seconds}
