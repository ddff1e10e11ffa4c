"""A model's test results, beside the simple baselines'."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.algorithms.blocks import BlockMap
from pathrec.errors import InputError
from pathrec.evaluation.judge import Judge
from pathrec.evaluation.metrics import DEFAULT_K, Measured, measure_ratings
from pathrec.evaluation.splits import Split
from pathrec.graph_schema.edges import Edges
from pathrec.jobs.scorer import Scorer
from pathrec.models.registry import model_class
from pathrec.models.training import Training

BASELINES = {"rating": ["mean", "bias"], "ranking": ["popular"]}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Test results. `intervals` are 95% ones; `slices` give the metrics by the user's and the item's activity."""

    model: str
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)
    slices: list[dict[str, Any]] = field(default_factory=list)
    tested: dict[str, int] = field(default_factory=dict)  # counts of rows, users and fallbacks

    def table(self) -> pd.DataFrame:
        """A row for each metric, with its interval and a column for each baseline."""
        rows = [
            {
                "metric": name,
                self.model: value,
                "95% interval": "{:.4f} to {:.4f}".format(*self.intervals[name]) if name in self.intervals else "",
                **{baseline: values[name] for baseline, values in self.baselines.items()},
            }
            for name, value in self.metrics.items()
        ]
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        return self.table().to_string(index=False, float_format="{:.4f}".format) if self.metrics else "No test rows."


def cutoffs(k: int | Sequence[int] | None) -> list[int]:
    ks = sorted({*np.atleast_1d(DEFAULT_K if k is None else k).tolist()})
    if not ks or not all(isinstance(value, int) and 0 < value < 2**31 for value in ks):
        raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
    return ks


def check_ratings(data: Training, split: Split, model: str) -> None:
    """Refuse to predict ratings where there are none to learn from or to compare with."""
    main = data.graph.schema.main
    if main.feedback != "rating" or not len(data.ratings):
        raise InputError(
            f"{model} predicts ratings, and {main.name} holds none. Give the relation a `weight` column with "
            'feedback = "rating" in the manifest, or use a ranking model such as hoprec or ease.'
        )
    for rows in (split.test, split.validation):
        missing = np.arange(len(rows)) if rows.weight is None else np.flatnonzero(np.isnan(rows.weight))
        if len(missing):
            user, item = split.user_ids[rows.source[missing[0]]], split.item_ids[rows.target[missing[0]]]
            raise InputError(
                f"{len(missing):,} held-out pairs have no rating, such as user {user!r} with item {item!r}. "
                "Give the split's files a rating column, or leave such pairs out with --min-rating."
            )


def fit_baselines(task: str, data: Training) -> dict[str, Scorer]:
    scorers = {}
    for name in BASELINES[task]:
        model = model_class(name)()
        model.fit(data)
        scorers[name] = Scorer.around(model, data)
    return scorers


def measure(scorer: Scorer, judge: Judge, ks: Sequence[int] | None, runner: BlockMap) -> Measured:
    """Lists at each of `ks`; without any, ratings."""
    if ks:
        return judge.ranking(scorer.scores, ks, runner)
    answers = scorer.predict(judge.rows.source, judge.rows.target)
    assert answers.rating is not None
    return measure_ratings(judge.rows, answers.rating, answers.fallback, judge.activity)


def summarise(
    model: str, measured: Measured, baselines: dict[str, Measured], rows: Edges, fallback: Array
) -> Evaluation:
    tested = {"rows": len(rows), "users": len(np.unique(measured.details["user"])), "fallbacks": int(fallback.sum())}
    others = {name: result.metrics for name, result in baselines.items()}
    return Evaluation(model, measured.metrics, measured.intervals, others, measured.slices, tested)


def assess(
    name: str,
    scorer: Scorer,
    baselines: dict[str, Scorer],
    judge: Judge,
    ks: Sequence[int] | None,
    runner: BlockMap,
) -> tuple[Evaluation, dict[str, Array]]:
    """The summary, and the results for each user or row."""
    measured = measure(scorer, judge, ks, runner)
    others = {key: measure(other, judge, ks, runner) for key, other in baselines.items() if key != name}
    fallback = ~scorer.knows(judge.users) if ks else measured.details["fallback"]
    return summarise(name, measured, others, judge.relevant if ks else judge.rows, fallback), measured.details
