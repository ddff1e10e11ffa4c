"""Splitting a data set, training and tuning on it, and evaluating.

The jobs are imported inside the methods: they need pydantic, which a similarity query should not wait for.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from pathrec.api.dataset_base import DatasetBase
from pathrec.errors import InputError
from pathrec.job import Job, option_names, with_options

if TYPE_CHECKING:
    from pathrec.algorithms.path_counts import PathCounts
    from pathrec.evaluation.metrics import Evaluation
    from pathrec.evaluation.splits import Split
    from pathrec.jobs.compare import Comparison
    from pathrec.models.base import Model, Range
    from pathrec.runs.run import Run
    from pathrec.runs.tables import TableSource

log = logging.getLogger(__name__)


class Trainable(DatasetBase):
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

    def run_job(self, job: Job, model: "Model", resume: bool = False, scheduler: str | None = None) -> "Run":
        """What `train`, `tune` and their commands share."""
        from pathrec.jobs.train import train
        from pathrec.runs import tombstones
        from pathrec.store.graph import ChangedError

        while True:
            mark = tombstones.mark()
            counts, model, job = self._prepared(job, model)
            try:
                return train(counts, model, job, mark, resume, scheduler)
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
        """The test results of each fold, a row each. No run is saved."""
        from pathrec.jobs.experiment import cross_validate

        counts, made, job = self._prepared(self._job(options), _made(model, settings))
        return cross_validate(counts, type(made), job, folds, scheduler)

    def ablate(self, run: "Run | str", *, metric: str | None = None, scheduler: str | None = None) -> "Comparison":
        """A run of this data set beside the same model, trained without each of its paths and features in turn."""
        from pathrec.jobs.compare import ablate
        from pathrec.runs.run import Run, open_run

        run = (run if isinstance(run, Run) else open_run(run)).current()
        engine = run.info.job.engine
        return ablate(self._counts(engine if engine in self._current() else None), run, metric, scheduler)

    @with_options(option_names("rows", without=["split"]))
    def split(self, split: str | None = None, **options: Any) -> pd.DataFrame:
        """The rows that `train` would use: user, item, rating if any, and part (train, valid or test)."""
        from pathrec.jobs.split_files import split_rows

        return split_rows(self._split(self._job(options | {"split": split}))[1])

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
        counts, made = self._split(job)
        if not len(made.test):
            raise InputError(f"The split {job.split!r} has no test rows to evaluate on. Choose another.")
        made = made if lists is None else made.likings(job.min_rating is not None)
        data = training_data(counts, made, job_options(job))
        return evaluate_predictions(data, made, source) if lists is None else evaluate_lists(data, made, source, k)

    @staticmethod
    def _job(options: Mapping[str, Any]) -> Job:
        return Job.checked({**options, "dataset": "", "model": ""})

    def _prepared(self, job: Job, model: "Model") -> "tuple[PathCounts, Model, Job]":
        """One snapshot of the data, the model as it suits that, and the job with both named."""
        from pathrec.models.registry import given_settings, model_name

        counts = self._counts(job.engine)
        target = counts.graph.targeting(job.target).schema.main
        model = model.suited(target.feedback == "rating" and job.min_rating is None)
        name, settings = model_name(type(model)), given_settings(model)
        return counts, model, replace(job, dataset=counts.graph.name, model=name, settings=settings)

    def _split(self, job: Job) -> "tuple[PathCounts, Split]":
        from pathrec.jobs.experiment import make_split

        counts = self._counts()
        return counts, make_split(counts.graph, job.split, job.seed, job.min_rating, job.core)


def _made(model: "Model | str", settings: Mapping[str, Any] | None) -> "Model":
    from pathrec.models.registry import make_model

    return make_model(model, settings or {})
