"""Choosing a model's settings on validation rows. Nothing here looks at a test row."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pathrec._progress import track
from pathrec.algorithms.blocks import BlockMap
from pathrec.errors import InputError, TrainingError
from pathrec.evaluation.evaluator import VALIDATION_K
from pathrec.job import Job
from pathrec.jobs import resources
from pathrec.jobs.experiment import Experiment, job_options, training_data
from pathrec.jobs.search_space import Trial, extremes, plain_space, propose, pruning
from pathrec.models.base import Model
from pathrec.models.training import Training
from pathrec.runs.checkpoint import Checkpointer, read_attempt
from pathrec.runs.files import read_record
from pathrec.runs.record import Tuning
from pathrec.runs.scorer import Scorer
from pathrec.runs.storage import present, run_folder

log = logging.getLogger(__name__)

DEFAULT_TRIALS = 20


class _Order(NamedTuple):
    number: int
    settings: dict[str, Any]
    earlier: list[Trial]
    seconds: float  # left of the budget


class _Interrupted(Exception):
    """Ends a user's own model that goes on recording without asking `should_stop`."""


def _try(experiment: Experiment, order: _Order) -> Trial:
    """Fit without the validation rows, and score on them. A higher `quality` is better."""
    assert experiment.split is not None
    started, pruner, curve = time.perf_counter(), pruning(order.earlier), list[float]()
    trial: Trial = {"trial": order.number, "state": "complete", "quality": None, "settings": order.settings}

    def stopped() -> bool:
        return trial["state"] != "complete"

    def record(point: dict[str, float]) -> None:
        if stopped():
            raise _Interrupted
        if time.perf_counter() - started > order.seconds:
            trial["state"] = "late"
        elif "validation" in point:
            pruner.report(point["validation"], len(curve))
            curve.append(float(point["validation"]))
            if pruner.should_prune():
                trial["state"] = "pruned"

    split = replace(experiment.split, graph=experiment.split.inner, included=False)
    data = training_data(experiment.counts, split, job_options(experiment.job, record=record, should_stop=stopped))
    try:
        model = experiment.model(order.settings)
        resources.check_memory(model, experiment.job.model, data)
        with suppress(_Interrupted):
            model.fit(data)
        trial["quality"] = max(curve, default=None) if stopped() else _quality(model, data)
        if not order.number:
            trial["settings"] = model.settings.model_dump(mode="json")
    except (InputError, TrainingError) as error:
        # In the first trial nothing is ours, so the mistake is the job's own, such as a wrong path.
        if not order.number and isinstance(error, InputError):
            raise
        trial |= {"state": "failed", "error": str(error)}
    return trial | {"curve": curve, "seconds": time.perf_counter() - started}


def _quality(model: Model, data: Training) -> float:
    assert data.validation is not None
    scorer, rows = Scorer.around(model, data), data.validation.rows
    if model.task == "ranking":
        return data.validation.score(scorer.scores)
    errors = np.asarray(scorer.predict(rows.source, rows.target).rating) - rows.weight
    return -float(np.sqrt(np.mean(errors**2)))


class Search:
    """Trial 0 has the job's own settings, so tuning never ends below them on validation.

    The others are proposed in rounds, each from the rounds before it. So the outcome does not depend on where the
    trials run, nor on interruptions.
    """

    def __init__(self, experiment: Experiment) -> None:
        job, split = experiment.job, experiment.split
        assert job.tune is not None and split is not None
        self._experiment, self._tune = experiment, job.tune
        self._most = job.tune.trials or (math.inf if job.tune.minutes else DEFAULT_TRIALS)
        self._budget = 60 * (job.tune.minutes or math.inf)
        self._metric = "rmse" if experiment.task == "rating" else f"ndcg@{VALIDATION_K}"
        usual = {
            key: given for key, given in plain_space(experiment.kind.search_space).items() if key not in job.settings
        }
        self._space = usual | job.tune.space
        if not self._space:
            raise InputError(f"{job.model} has no setting left to tune. Name one with --search KEY=LOW..HIGH.")
        for settings in extremes(self._space):
            experiment.model(settings)
        if not len(split.validation):
            raise InputError(f"The split {job.split!r} leaves too few rows to choose settings on. Use more data.")

    def finished(self) -> dict[str, Any] | None:
        """The progress of a finished search of this name, to add trials to."""
        job, split = self._experiment.job, self._experiment.split
        if job.run is None or read_attempt(job.run) or not present(run_folder(job.run)):
            return None
        record, cure = read_record(run_folder(job.run)), "Leave out --resume to start again."
        if not (tuning := record.tuning):
            raise InputError(f"The run {job.run!r} was not tuned. {cure}")
        if changed := job.differences(tuning.job):
            raise InputError(f"The run {job.run!r} was tuned with other values for: {', '.join(changed)}. {cure}")
        data = self._experiment.counts.graph.version, split and split.fingerprint
        if data != (record.data.version, record.split.fingerprint):
            raise InputError(f"The data or the split has changed since the run {job.run!r} was tuned. {cure}")
        if len(tuning.trials) >= self._most or tuning.seconds >= self._budget:
            raise InputError(f"The search of {job.run!r} has finished. To add to it, raise --trials or --minutes.")
        search = {"trials": tuning.trials, "seconds": tuning.seconds}
        return {"curves": [], "seconds": record.seconds, "search": search}

    def run(self, job: Job, progress: Checkpointer, blocks: BlockMap) -> Tuning:
        saved = progress.job.get("search", {"trials": [], "seconds": 0.0})
        trials, began = {trial["trial"]: trial for trial in saved["trials"]}, time.perf_counter() - saved["seconds"]

        def left() -> float:
            return self._budget - (time.perf_counter() - began) if trials else math.inf

        def orders(start: int, stop: int) -> Iterator[_Order]:
            earlier = [trials[number] for number in range(start)]
            seed = int(np.random.SeedSequence([self._experiment.job.seed, start]).generate_state(1)[0])
            for number, settings in enumerate(propose(self._space, earlier, stop - start, seed), start):
                if number not in trials and number < self._most and (not number or left() > 0):
                    yield _Order(number, settings if number else {}, earlier, left() if number else math.inf)

        start, size = 0, self._tune.parallel
        with track("Tuning", None if math.isinf(self._most) else self._most) as advance:
            advance(len(trials))
            while start < self._most and left() > 0 and all(number in trials for number in range(start)):
                if not all(number in trials for number in range(start, start + size)):
                    for trial in self._experiment.each(blocks, _try, orders(start, start + size)):
                        if trial["state"] != "late":
                            trials[trial["trial"]] = self._noted(trial)
                        saved = {"trials": [trials[n] for n in sorted(trials)], "seconds": time.perf_counter() - began}
                        progress.finish_stage(search=saved, tested=None, curves=[])
                        advance(1)
                start += size
        complete = [trial for trial in saved["trials"] if trial["state"] == "complete"]
        if not complete:
            raise TrainingError(f"No trial finished. The first failed with: {trials[0]['error']}")
        best = max(complete, key=lambda trial: trial["quality"])
        settings = best["settings"] if best["trial"] else {}
        return Tuning(job, self._metric, self._space, best["trial"], settings, **saved)

    def _noted(self, trial: Trial) -> Trial:
        trial["settings"] = {key: trial["settings"][key] for key in self._space if key in trial["settings"]}
        shown = ", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in trial["settings"].items())
        outcome = trial.get("error") or trial["state"]
        if trial["state"] == "complete":
            outcome = f"{self._metric} {abs(trial['quality']):.4f}"
        log.info("Trial %d (%s): %s", trial["trial"], shown, outcome)
        return trial
