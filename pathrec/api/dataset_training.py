"""Splitting a data set, training and tuning on it, and evaluating.

The jobs are imported inside the methods: they need pydantic, which a similarity query should not wait for.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from pathrec.api.dataset_base import DatasetBase
from pathrec.errors import InputError

if TYPE_CHECKING:
    from pathrec.algorithms.path_counts import PathCounts
    from pathrec.api.run import Evaluation, Run
    from pathrec.jobs.comparing import Comparison
    from pathrec.jobs.job import Job
    from pathrec.jobs.tables import TableSource
    from pathrec.models.base import Model, Range

log = logging.getLogger(__name__)


class Trainable(DatasetBase):
    def train(
        self,
        model: "Model | str",
        *,
        settings: Mapping[str, Any] | None = None,
        run: str | None = None,
        split: str | None = None,
        min_rating: float | None = None,
        core: int | None = None,
        refit: bool | None = None,
        seed: int = 0,
        threads: int | None = None,
        engine: str | None = None,
        device: str = "auto",
        resume: bool = False,
        scheduler: str | None = None,
    ) -> "Run":
        """Train a model, or one given by name with its `settings`; test it; and save it as the run `run`.

        With no `split`, the test rows are the latest where there are times, else a random fifth, and `refit` is on:
        the model then learns again from everything. `resume` goes on from the run's last checkpoint.
        `scheduler` is the address of a Dask scheduler, whose workers take the work that splits.
        """
        job = {"run": run, "split": split, "min_rating": min_rating, "core": core, "refit": refit, "seed": seed}
        job |= {"threads": threads, "engine": engine, "device": device}
        return self._train(model, settings, job, resume, scheduler)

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
        """Search for the best settings on validation rows, then `train` with them. `options` are those of `train`.

        The search ends after `trials` or `minutes`, by default after 20 trials. Settings that are given stay fixed.
        `space` adds to the model's own search space. `parallel` trials are proposed at a time.
        """
        from pathrec.jobs.search_space import plain_space

        tune = {"trials": trials, "minutes": minutes, "space": plain_space(space or {}), "parallel": parallel}
        return self._train(model, settings, {**options, "tune": tune}, resume, scheduler)

    def cross_validate(
        self,
        model: "Model | str",
        *,
        folds: int = 5,
        settings: Mapping[str, Any] | None = None,
        min_rating: float | None = None,
        core: int | None = None,
        seed: int = 0,
        threads: int | None = None,
        engine: str | None = None,
        device: str = "auto",
        scheduler: str | None = None,
    ) -> pd.DataFrame:
        """The test results of each fold, a row each. No run is saved."""
        from pathrec.jobs.folds import cross_validate

        options = {"min_rating": min_rating, "core": core, "seed": seed, "threads": threads}
        counts, made, job = self._job(model, settings, {**options, "engine": engine, "device": device})
        return cross_validate(counts, type(made), job, folds, scheduler)

    def ablate(self, run: "Run | str", *, metric: str | None = None, scheduler: str | None = None) -> "Comparison":
        """A run of this data set beside the same model, trained without each of its paths and features in turn."""
        from pathrec.api.run import Run, open_run
        from pathrec.jobs.ablating import ablate

        run = run if isinstance(run, Run) else open_run(run)
        engine = run.record["job"]["engine"]
        counts = self._counts(engine if engine in self._current() else None)
        return ablate(counts, run._contents, type(run.model), metric, scheduler)

    def _job(
        self, model: "Model | str", settings: Mapping[str, Any] | None, options: Mapping[str, Any]
    ) -> "tuple[PathCounts, Model, Job]":
        from pathrec.jobs.job import Job
        from pathrec.models.registry import given_settings, make_model, model_name

        made, counts = make_model(model, settings or {}), self._counts(options.get("engine"))
        made = made.suited(counts.graph.schema.main.feedback == "rating" and options.get("min_rating") is None)
        named = {"dataset": counts.graph.name, "model": model_name(type(made)), "settings": given_settings(made)}
        return counts, made, Job.checked({**options, **named})

    def _train(
        self,
        model: "Model | str",
        settings: Mapping[str, Any] | None,
        options: Mapping[str, Any],
        resume: bool,
        scheduler: str | None,
    ) -> "Run":
        from pathrec.api.run import Run
        from pathrec.jobs import tombstones
        from pathrec.jobs.training import train
        from pathrec.store.graph import ChangedError

        while True:
            mark = tombstones.mark()
            counts, made, job = self._job(model, settings, options)
            try:
                return Run(*train(counts, made, job, mark, resume, scheduler), mark)
            except ChangedError:
                if not tombstones.since(mark, job.dataset, counts.graph.server):
                    raise
            log.warning("A node was forgotten before training had read all that it needs, so it starts again.")
            resume = False

    def split(
        self, split: str | None = None, *, min_rating: float | None = None, core: int | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """The rows that `train` would use: user, item, rating if any, and part (train, valid or test)."""
        from pathrec.jobs.preparing import make_split
        from pathrec.jobs.split_files import split_rows

        return split_rows(make_split(self._graph, split, seed, min_rating, core))

    def evaluate(
        self,
        *,
        lists: "TableSource | None" = None,
        predictions: "TableSource | None" = None,
        k: int | Sequence[int] | None = None,
        split: str | None = None,
        min_rating: float | None = None,
        core: int | None = None,
        seed: int = 0,
    ) -> "Evaluation":
        """Score another tool's ranked `lists` or rating `predictions` on a split's test rows."""
        from pathrec.jobs.evaluating import evaluate_lists, evaluate_predictions
        from pathrec.jobs.preparing import make_split, training_data
        from pathrec.models.training import Options

        source = predictions if lists is None else lists
        if source is None or (lists is not None and predictions is not None):
            raise InputError("Give either lists or predictions to evaluate.")
        counts = self._counts()
        made = make_split(counts.graph, split, seed, min_rating, core)
        if not len(made.test):
            raise InputError(f"The split {split!r} has no test rows to evaluate on. Choose another.")
        made = made if lists is None else made.likings(min_rating is not None)
        data = training_data(counts, made, Options(seed))
        return evaluate_predictions(data, made, source) if lists is None else evaluate_lists(data, made, source, k)
