"""Splitting a data set, training on it and evaluating.

The jobs are imported inside the methods: they need pydantic, which a similarity query should not wait for.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from pathrec.api.dataset_base import DatasetBase
from pathrec.errors import InputError
from pathrec.evaluation.split_spec import DEFAULT_SPLIT

if TYPE_CHECKING:
    from pathrec.api.run import Evaluation, Run
    from pathrec.jobs.tables import TableSource
    from pathrec.models.base import Model


class Trainable(DatasetBase):
    def train(
        self,
        model: "Model | str",
        *,
        settings: Mapping[str, Any] | None = None,
        run: str | None = None,
        split: str = DEFAULT_SPLIT,
        min_rating: float | None = None,
        core: int | None = None,
        refit: bool = False,
        seed: int = 0,
        threads: int | None = None,
        engine: str | None = None,
        device: str = "auto",
        resume: bool = False,
    ) -> "Run":
        """Train a model, or one given by name with its `settings`; test it; and save it as the run `run`.

        `refit` trains again on everything after the test. `resume` goes on from the run's last checkpoint.
        """
        from pathrec.api.run import Run
        from pathrec.jobs.job import Job
        from pathrec.jobs.training import train
        from pathrec.models.registry import given_settings, make_model, model_name

        model = make_model(model, settings or {})
        counts = self._counts(engine)
        job = Job.checked(
            dict(  # noqa: C408
                dataset=counts.graph.name,
                model=model_name(type(model)),
                settings=given_settings(model),
                run=run,
                split=split,
                min_rating=min_rating,
                core=core,
                refit=refit,
                seed=seed,
                threads=threads,
                engine=engine,
                device=device,
            )
        )
        return Run(*train(counts, model, job, resume))

    def split(
        self, split: str = DEFAULT_SPLIT, *, min_rating: float | None = None, core: int | None = None, seed: int = 0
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
        split: str = DEFAULT_SPLIT,
        min_rating: float | None = None,
        core: int | None = None,
        seed: int = 0,
    ) -> "Evaluation":
        """Score another tool's ranked `lists` or rating `predictions` on a split's test rows."""
        from pathrec.jobs.evaluating import evaluate_lists, evaluate_predictions
        from pathrec.jobs.preparing import prepare

        source = predictions if lists is None else lists
        if source is None or (lists is not None and predictions is not None):
            raise InputError("Give either lists or predictions to evaluate.")
        data, made = prepare(self._counts(), split, seed, min_rating=min_rating, core=core)
        if not len(made.test):
            raise InputError(f"The split {split!r} has no test rows to evaluate on. Choose another.")
        return evaluate_predictions(data, made, source) if lists is None else evaluate_lists(data, made, source, k)
