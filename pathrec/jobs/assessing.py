"""A model's test results, beside the simple baselines'."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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

log = logging.getLogger(__name__)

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
    if not ks or not all(isinstance(value, int) and value > 0 for value in ks):
        raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
    if ks[-1] >= 2**31:
        raise InputError(f"k may be at most {2**31 - 1:,}, not {ks[-1]:,}. Any k above the number of items gives all.")
    return ks


def rated_only(split: Split, model: str) -> Split:
    """The split without the held-out pairs that have no rating to compare with."""
    main = split.graph.schema.main
    ratings = split.graph.edges(main.name).weight
    if main.feedback != "rating" or ratings is None or np.isnan(ratings).all():
        raise InputError(
            f"{model} predicts ratings, and {main.name} holds none. Give the relation a `weight` column with "
            'feedback = "rating" in the manifest, or use a ranking model such as hoprec or ease.'
        )
    test, validation = (rows.take(~np.isnan(np.asarray(rows.weight))) for rows in (split.test, split.validation))
    if missing := len(split.test) - len(test):
        if not len(test):
            raise InputError("No test pair has a rating. Give the test file a rating column.")
        log.warning("%s test pairs have no rating, and are left out.", f"{missing:,}")
    return replace(split, test=test, validation=validation)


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
