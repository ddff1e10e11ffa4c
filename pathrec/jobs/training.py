"""The training job: split, fit, evaluate, refit if asked, and save."""

import copy
import logging
import math
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pathrec._types import Sparse
from pathrec.algorithms.blocks import BlockMap, Threads, cores
from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.judge import Judge, interacted
from pathrec.evaluation.metrics import DEFAULT_K
from pathrec.evaluation.splits import Split
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.jobs import resources
from pathrec.jobs.assessing import Evaluation, assess, fit_baselines, rated_only
from pathrec.jobs.attempt import SavedProgress, attempting, choose_name, now
from pathrec.jobs.job import Job
from pathrec.jobs.preparing import make_split, training_data
from pathrec.jobs.run_folder import Contents, new_record, write_run
from pathrec.jobs.run_places import present, run_folder, swap_in, work_folder
from pathrec.jobs.scorer import Scorer
from pathrec.models.base import Model
from pathrec.models.training import Options

log = logging.getLogger(__name__)


def train(
    counts: PathCounts, model: Model, job: Job, resume: bool = False, blocks: BlockMap | None = None
) -> tuple[Path, Contents, Scorer]:
    """Train a copy of `model`, which is `job`'s, on one version of the data, and save the run."""
    started = time.perf_counter()
    if job.run is not None:
        run_folder(job.run)
    graph, main = counts.graph, counts.graph.schema.main
    split = make_split(graph, job.split, job.seed, job.min_rating, job.core)
    # Read before training, so that a change to the data in the meantime cannot cost a finished model.
    users, items, seen = graph.nodes(main.source), graph.nodes(main.target), interacted(graph)
    properties = graph.properties(main.target)
    if model.task == "rating":
        split = rated_only(split, job.model)
    elif main.feedback == "rating" and job.min_rating is None:
        log.info("Every rating counts as a liking here. To keep only the high ones, add --min-rating.")
    options = Options(job.seed, job.threads or cores(), job.device)
    estimate = resources.check_memory(model, job.model, training_data(counts, split, options))

    name = choose_name(job, resume)
    job, folder = job.model_copy(update={"run": name}), run_folder(name)
    with attempting(name, job, f"{graph.version}/{split.fingerprint}", resume) as progress:
        with threadpool_limits(job.threads) if job.threads else nullcontext():
            stages = _Stages(counts, job, progress, blocks or Threads(job.threads or cores()))
            (scorer, baselines, trained, _), tested = stages.run(model, split)
        record = new_record(
            run=name,
            dataset=graph.name,
            model=job.model,
            task=model.task,
            **{key: value for key, value in tested["evaluation"].items() if key != "model"},
            settings=scorer.model.settings.model_dump(mode="json"),
            job=job.model_dump(),
            split={"spec": job.split, "fingerprint": split.fingerprint, **split.sizes},
            data={"version": graph.version, "stored": not isinstance(graph, MemoryGraph)},
            schema=graph.schema.to_json(),
            versions=resources.library_versions(),
            curves=progress.job["curves"],
            created=now(),
            seconds=time.perf_counter() - started,
            fit_seconds=tested["fit_seconds"],
            estimated_memory=estimate,
            peak_memory=resources.peak_memory(),
        )
        strangers = {"users": split.user_ids[len(users) :].tolist(), "items": split.item_ids[len(items) :].tolist()}
        test = {
            "rows": [split.test.source, split.test.target, split.test.weight],
            "details": tested["details"],
            "trained": trained,
            "candidates": split.candidates,
            "baselines": {key: baseline.state() for key, baseline in baselines.items()},
        }
        run = Contents(record, users, items, properties, strangers, seen, scorer.state(), test)
        draft = work_folder(folder) / f"new-{record['id']}"
        write_run(draft, run)
        if present(folder):
            log.info("Replacing the earlier run %r.", name)
        swap_in(draft, folder)
    return folder, run, scorer


@dataclass(frozen=True, eq=False)
class _Stages:
    counts: PathCounts
    job: Job
    progress: SavedProgress
    blocks: BlockMap

    def run(self, model: Model, split: Split) -> tuple["_Fitted", dict[str, Any]]:
        """The model to keep, and the test results, which are the first fit's."""
        job, tested = self.job, self.progress.job.get("tested")
        if tested is None:
            fitted = self._fit(model, split, "fit")
            tested = self._test(fitted, split)
            if not job.refit or job.split == "none":
                return fitted, tested
            self.progress.finish_stage(tested=tested, chosen=fitted.scorer.model.settings.model_dump(mode="json"))
            del fitted
        log.info("Training again on all the data.")
        model = copy.copy(model)
        model.settings = model.settings_class()(**self.progress.job["chosen"])
        everything = make_split(self.counts.graph, "none", job.seed, job.min_rating, job.core)
        if model.task == "rating":
            everything = rated_only(everything, job.model)
        return self._fit(model, everything, "refit"), tested

    def _fit(self, model: Model, split: Split, stage: str) -> "_Fitted":
        def record(point: dict[str, float]) -> None:
            values = {key: float(value) if math.isfinite(value) else None for key, value in point.items()}
            self.progress.job["curves"].append({"stage": stage, **values})

        job, started = self.job, time.perf_counter()
        options = Options(job.seed, job.threads or cores(), job.device, self.blocks, self.progress, record)
        data = training_data(self.counts, split, options)
        # The caller's model keeps its open settings, so that it can be trained again on other data.
        model = copy.deepcopy(model)
        model.fit(data)
        seconds = time.perf_counter() - started
        scorer = Scorer.around(model, data)
        # With no test rows, nothing else would notice a model that has gone NaN.
        edges = data.graph.edges(data.graph.schema.main.name)
        probe = np.linspace(0, len(edges) - 1, 16).astype(int)
        scorer.predict(edges.source[probe], edges.target[probe])
        return _Fitted(scorer, fit_baselines(model.task, data), interacted(split.graph), seconds)

    def _test(self, fitted: "_Fitted", split: Split) -> dict[str, Any]:
        name, rows = self.job.model, split.test
        evaluation, details = Evaluation(name), dict[str, Any]()
        if len(rows):
            judge = Judge(fitted.trained, rows, split.candidates)
            ks = DEFAULT_K if fitted.scorer.model.task == "ranking" else None
            evaluation, details = assess(name, fitted.scorer, fitted.baselines, judge, ks, self.blocks)
        return {"evaluation": asdict(evaluation), "details": details, "fit_seconds": fitted.seconds}


class _Fitted(NamedTuple):
    scorer: Scorer
    baselines: dict[str, Scorer]
    trained: Sparse
    seconds: float
