"""Cross-validation: one model tested on each fold in turn."""

import pandas as pd

from pathrec._progress import track
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.jobs.fitting import Bench, job_split, working
from pathrec.jobs.job import Job
from pathrec.models.base import Model

MAX_FOLDS = 100


def cross_validate(counts: PathCounts, kind: type[Model], job: Job, folds: int, scheduler: str | None) -> pd.DataFrame:
    if not isinstance(folds, int) or not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"There must be from 2 to {MAX_FOLDS} folds, not {folds!r}.")
    rows: list[dict[str, float]] = []
    with working(job, scheduler) as blocks, track("Training on each fold", folds) as advance:
        specs = [f"kfold:{fold}/{folds}" for fold in range(1, folds + 1)]
        for results in Bench(counts, job, kind).each(blocks, _test_fold, specs):
            rows.append({"fold": len(rows) + 1, **results})
            advance(1)
    return pd.DataFrame(rows)


def _test_fold(bench: Bench, spec: str) -> dict[str, float]:
    result = bench.fit_and_test({}, job_split(bench.counts.graph, bench.job, bench.task, spec))
    return {**result.evaluation.metrics, "seconds": result.seconds}
