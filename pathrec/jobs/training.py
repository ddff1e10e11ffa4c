"""The training job: split, tune if asked, fit, evaluate, refit if asked, and save."""

import copy
import logging
import math
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pathrec.algorithms.blocks import BlockMap
from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.splits import Split
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.jobs import resources
from pathrec.jobs.attempt import SavedProgress, attempting, choose_name, now
from pathrec.jobs.erasing import without_forgotten
from pathrec.jobs.fitting import Bench, Fitted, fit, job_options, job_split, refit_split, tested, working
from pathrec.jobs.job import Job
from pathrec.jobs.preparing import training_data
from pathrec.jobs.run_folder import Contents, new_record, save_run
from pathrec.jobs.run_places import changing_runs, run_folder
from pathrec.jobs.scorer import Scorer
from pathrec.jobs.seen import seen_by_users
from pathrec.models.base import Model
from pathrec.models.registry import make_model

log = logging.getLogger(__name__)


def train(
    counts: PathCounts, model: Model, job: Job, mark: int, resume: bool = False, scheduler: str | None = None
) -> tuple[Path, Contents, Scorer]:
    """Train a copy of `model`, which is `job`'s, on one version of the data, and save the run.

    Nodes forgotten since the tombstones' `mark` are not saved, but are still in what is returned.
    """
    with ExitStack() as stack:
        started, peak_memory = time.perf_counter(), stack.enter_context(resources.watching_memory())
        if job.run is not None:
            run_folder(job.run)
        graph, main = counts.graph, counts.graph.schema.main
        split = job_split(graph, job, model.task)
        job = job.resolved(str(split.spec))
        # Read before training, so that a change to the data in the meantime cannot cost a finished model.
        known = graph.nodes(main.source), graph.nodes(main.target), graph.properties(main.target)
        seen = seen_by_users(graph)
        if model.task == "ranking" and main.feedback == "rating" and job.min_rating is None:
            log.info("Every rating above 0 counts as a liking here. To keep only the high ones, add --min-rating.")
        estimate = resources.check_memory(model, job.model, training_data(counts, split, job_options(job)))
        search = tuning = earlier = None
        if job.tune is not None:
            # Imported here: Optuna is slow to load.
            from pathrec.jobs.tuning import Search

            search = Search(Bench(counts, job, type(model), split))
            earlier = search.finished() if resume else None

        blocks, name = stack.enter_context(working(job, scheduler)), choose_name(job, resume)
        job = job.model_copy(update={"run": name})
        data = f"{graph.version}/{split.fingerprint}"
        progress = stack.enter_context(attempting(name, job, data, resume, earlier, graph.server, mark))
        progress.started = started
        if search is not None:
            tuning = {"job": job.model_dump(), **search.run(progress, blocks)}
            model = make_model(model, tuning["settings"])
            job = job.model_copy(update={"tune": None, "settings": job.settings | tuning["settings"]})
        fitted, results = _Stages(counts, job, progress, blocks).run(model, split)

        record = new_record(
            **_described(job, graph, split, fitted.scorer.model, results),
            tuning=tuning,
            curves=progress.job["curves"],
            seconds=progress.seconds,
            estimated_memory=estimate,
            peak_memory=peak_memory(),
        )
        strangers = {
            "users": split.user_ids[len(known[0]) :].tolist(),
            "items": split.item_ids[len(known[1]) :].tolist(),
        }
        kept = fitted.state()
        test = {
            "rows": [split.test.source, split.test.target, split.test.weight],
            "details": results["details"],
            "trained": kept["trained"],
            "candidates": split.candidates,
            "baselines": kept["baselines"],
        }
        run = Contents(record, *known, strangers, *seen, kept["model"], test, results.get("fit"))
        with changing_runs():
            save_run(run_folder(name), without_forgotten(run, progress.forgotten()))
    return run_folder(name), replace(run, tested=None), fitted.scorer


def _described(job: Job, graph: Graph, split: Split, model: Model, results: dict[str, Any]) -> dict[str, Any]:
    return {
        "run": job.run,
        "dataset": graph.name,
        **results["evaluation"],
        "model": job.model,
        "task": model.task,
        "settings": model.settings.model_dump(mode="json"),
        "summary": model.summary(),
        "job": job.model_dump(),
        "split": {"spec": job.split, "reason": split.reason, "fingerprint": split.fingerprint, **split.sizes},
        "data": {"version": graph.version, "stored": not isinstance(graph, MemoryGraph), "server": graph.server},
        "schema": graph.schema.to_json(),
        "versions": resources.library_versions(),
        "created": now(),
        "fit_seconds": results["seconds"],
    }


@dataclass(frozen=True, eq=False)
class _Stages:
    counts: PathCounts
    job: Job
    progress: SavedProgress
    blocks: BlockMap

    def run(self, model: Model, split: Split) -> tuple[Fitted, dict[str, Any]]:
        """The model to keep, and the test results, which are the first fit's."""
        job, results = self.job, self.progress.job.get("tested")
        if results is None:
            refit_follows = bool(job.refit) and job.split != "none"
            fitted = self._fit(model, split, "fit", refit_follows=refit_follows)
            found = tested(job.model, fitted, split, self.blocks)
            results = found._asdict() | {"evaluation": asdict(found.evaluation)}
            if not refit_follows:
                return fitted, results
            results |= {"fit": fitted.state(), "chosen": fitted.scorer.model.chosen()}
            self.progress.finish_stage(tested=results)
            del fitted
        log.info("Training again on all the data.")
        model = copy.copy(model)
        model.settings = model.settings_class()(**results["settings"])
        everything = refit_split(self.counts.graph, job, model.task, split)
        return self._fit(model, everything, "refit", chosen=results.get("chosen")), results

    def _fit(self, model: Model, split: Split, stage: str, **more: Any) -> Fitted:
        def record(point: dict[str, float]) -> None:
            values = {key: float(value) if math.isfinite(value) else None for key, value in point.items()}
            self.progress.job["curves"].append({"stage": stage, **values})

        options = job_options(self.job, blocks=self.blocks, checkpoints=self.progress, record=record, **more)
        return fit(model, self.counts, split, options)
