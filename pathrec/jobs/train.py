"""The training job: split, tune if asked, fit, test, refit, and save."""

import copy
import logging
import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from pathrec._progress import plot
from pathrec.algorithms.blocks import BlockMap
from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.evaluator import interacted
from pathrec.evaluation.link_prediction import near_copies
from pathrec.evaluation.metrics import Evaluation
from pathrec.evaluation.splits import MIN_VALIDATION_ROWS, Split, repeat_share
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.history import Histories
from pathrec.job import Job
from pathrec.jobs import resources
from pathrec.jobs.experiment import Experiment, Fit, fit, job_options, job_split, refit_split, training_data, working
from pathrec.models.base import FoldsIn, Model
from pathrec.models.registry import make_model
from pathrec.models.training import State
from pathrec.runs.checkpoint import Checkpointer, checkpointing, choose_name
from pathrec.runs.erase import without_forgotten
from pathrec.runs.evaluate import history_at_test
from pathrec.runs.files import save_run
from pathrec.runs.record import DataRecord, RunRecord, SplitRecord, ValidUse
from pathrec.runs.run import Run
from pathrec.runs.scorer import Scorer
from pathrec.runs.shaping import item_neighbours
from pathrec.runs.storage import changing_runs, run_folder

log = logging.getLogger(__name__)


def train(
    counts: PathCounts, model: Model, job: Job, mark: int, resume: bool, scheduler: str | None, overwrite: bool = True
) -> Run:
    """Train a copy of `model`, which is `job`'s, on one version of the data, and save the run.

    `mark` is that of the tombstones, from before the data was read.
    """
    with ExitStack() as stack:
        started, peak_memory = time.perf_counter(), stack.enter_context(resources.watching_memory())
        if job.run is not None:
            run_folder(job.run)
        stored, graph = counts.graph, counts.graph.targeting(job.target)
        main, split = graph.schema.main, job_split(stored, job, model.task)
        job = job.resolved(str(split.spec))
        # Read before training, so that a change to the data in the meantime cannot cost a finished model.
        users, items, properties = graph.nodes(main.source), graph.nodes(main.target), graph.properties(main.target)
        histories, seen, neighbours = Histories.of(graph), interacted(graph).sorted_indices(), item_neighbours(graph)
        if model.task == "ranking" and main.feedback == "rating" and job.min_rating is None:
            log.info("Every rating above 0 counts as a liking here. To keep only the high ones, add --min-rating.")
        estimate = resources.check_memory(model, job.model, training_data(counts, split, job_options(job)))
        search = tuning = earlier = None
        if job.tune is not None:
            # Imported here: Optuna is slow to load.
            from pathrec.jobs.tune import Search

            search = Search(Experiment(counts, job, type(model), split))
            earlier = search.finished() if resume else None

        blocks, name = stack.enter_context(working(job, scheduler)), choose_name(job, resume)
        job, data = replace(job, run=name), f"{stored.fingerprint}/{split.fingerprint}"
        progress = stack.enter_context(checkpointing(name, job, data, resume, earlier, stored.server, mark, overwrite))
        progress.started = started
        if search is not None:
            tuning = search.run(job, progress, blocks)
            model = make_model(model, tuning.settings)
            job = replace(job, tune=None, settings=job.settings | tuning.settings)
        kept, results, first = _Stages(counts, job, progress, blocks).run(model, split)

        model, state = kept.scorer.model, kept.state()
        record = RunRecord(
            run=name,
            dataset=graph.name,
            **results.to_json(),
            task=model.task,
            settings=model.settings.model_dump(mode="json"),
            summary=model.summary(),
            notes=_notes(graph, split) if graph.link_prediction else [],
            trending=_trending(first or state, kept.scorer),
            job=job,
            split=_split_record(graph, job, split, model),
            data=DataRecord.of(stored),
            schema=graph.schema.to_json(),
            versions=resources.library_versions(),
            fit_seconds=results.seconds,
            tuning=tuning,
            curves=progress.job["curves"],
            seconds=progress.seconds,
            estimated_memory=estimate,
            peak_memory=peak_memory(),
        )
        run = Run(
            folder=run_folder(name),
            info=RunRecord.from_json(record.to_json()),  # as it will be read back
            users=users,
            items=items,
            properties=properties,
            unknown_ids={
                "users": split.user_ids[len(users) :].tolist(),
                "items": split.item_ids[len(items) :].tolist(),
            },
            histories=histories,
            seen=seen,
            neighbours=neighbours,
            state=state.pop("model"),
            test={
                "rows": [split.test.source, split.test.target, split.test.weight],
                "details": results.details,
                "candidates": split.candidates,
                "history": history_at_test(split),
                **state,
            },
            kind=type(model),
            mark=mark,
        )
        with changing_runs():
            save_run(without_forgotten(replace(run, tested=first), progress.forgotten()))
    return run.scoring_with(kept.scorer)


def _notes(graph: Graph, split: Split) -> list[str]:
    name, notes = graph.schema.main.name, near_copies(graph)
    if len(split.validation) < MIN_VALIDATION_ROWS:
        notes.append(
            f"{name} has too few edges to validate on: {split.sizes['train']:,} to train on and "
            f"{len(split.validation)} for validation, which needs {MIN_VALIDATION_ROWS}. Settings are defaults or "
            "chosen by chance, and results vary much with the split. Load more edges, or choose another target."
        )
    return notes


def _trending(tested: State, kept: Scorer) -> dict[str, float]:
    baseline = tested["baselines"].get("popular")
    windows = {"baseline": baseline and baseline["settings"].get("days"), "fallback": kept.days}
    return {key: days for key, days in windows.items() if days is not None}


def _split_record(graph: Graph, job: Job, split: Split, model: Model) -> SplitRecord:
    reads_history = split.history is not None and model.task == "ranking" and not model.lacks(FoldsIn)
    use: ValidUse = "learned" if split.included else "history" if reads_history else "left out"
    return SplitRecord(
        str(job.split),
        split.fingerprint,
        **split.sizes,
        reason=split.reason,
        valid_use=use if len(split.validation) else None,
        repeats=repeat_share(graph),
    )


@dataclass(frozen=True, eq=False)
class _Stages:
    counts: PathCounts
    job: Job
    progress: Checkpointer
    blocks: BlockMap

    def run(self, model: Model, split: Split) -> tuple[Fit, Evaluation, State | None]:
        """The fit to keep, the test results and, if it is another, the state of the fit that was tested."""
        job, first = self.job, self.progress.job.get("tested")
        if first is None:
            refit_follows = bool(job.refit) and job.split != "none"
            tested = self._fit(model, split, "fit", refit_follows=refit_follows)
            results = tested.evaluate(job.model, self.blocks)
            if not refit_follows:
                return tested, results, None
            first = {key: getattr(results, key) for key in ("details", "settings", "seconds")}
            first |= {"evaluation": results.to_json(), "fit": tested.state(), "chosen": tested.scorer.model.chosen()}
            self.progress.finish_stage(tested=first)
            del tested
        results = Evaluation(**first["evaluation"], **{key: first[key] for key in ("details", "settings", "seconds")})
        log.info("Training again on all the data.")
        model = copy.copy(model)
        model.settings = model.settings_class()(**results.settings)
        everything = refit_split(self.counts.graph, job, model.task, split)
        return self._fit(model, everything, "refit", chosen=first.get("chosen")), results, first.get("fit")

    def _fit(self, model: Model, split: Split, stage: str, **more: Any) -> Fit:
        def record(point: dict[str, float]) -> None:
            values = {key: float(value) if math.isfinite(value) else None for key, value in point.items()}
            self.progress.job["curves"].append({"stage": stage, **values})
            plot(self.progress.job["curves"][-1])

        options = job_options(self.job, blocks=self.blocks, checkpoints=self.progress, record=record, **more)
        return fit(model, self.counts, split, options)
