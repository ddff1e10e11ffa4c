"""A model's test results, beside the simple baselines', and testing a saved run again."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pathrec._types import Array
from pathrec.algorithms.blocks import BlockMap
from pathrec.errors import InputError
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.masking import among
from pathrec.evaluation.metrics import Evaluation, cutoffs, measure_ratings
from pathrec.evaluation.splits import both_ways
from pathrec.graph_schema.edges import Edges
from pathrec.models.baselines.popular import Popular
from pathrec.models.registry import model_class
from pathrec.models.training import Training
from pathrec.runs.scorer import Scorer
from pathrec.runs.tables import TableSource, numbered, read_table

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

Cutoffs = int | Sequence[int] | None
BASELINES = {"rating": ["mean", "bias"], "ranking": ["popular"]}


def fit_baselines(task: str, data: Training) -> dict[str, Scorer]:
    scorers = {}
    for name in BASELINES[task]:
        model = model_class(name)()
        model.fit(data)
        scorers[name] = Scorer.around(model, data)
    return scorers


def measure(scorer: Scorer, evaluator: Evaluator, ks: Sequence[int] | None, runner: BlockMap) -> Evaluation:
    """Lists at each of `ks`; without any, ratings."""
    if ks:
        return evaluator.ranking(scorer.scores, ks, runner)
    answers = scorer.predict(evaluator.rows.source, evaluator.rows.target)
    assert answers.rating is not None
    return measure_ratings(evaluator.rows, answers.rating, answers.fallback, evaluator.activity)


def summarise(
    model: str, results: Evaluation, baselines: dict[str, Evaluation], rows: Edges, fallback: Array
) -> Evaluation:
    tested = {"rows": len(rows), "users": len(np.unique(results.details["user"])), "fallbacks": int(fallback.sum())}
    return replace(results, model=model, baselines={key: one.metrics for key, one in baselines.items()}, tested=tested)


def beside_baselines(
    name: str,
    scorer: Scorer,
    baselines: dict[str, Scorer],
    evaluator: Evaluator,
    ks: Sequence[int] | None,
    runner: BlockMap,
) -> Evaluation:
    results = measure(scorer, evaluator, ks, runner)
    others = {key: measure(other, evaluator, ks, runner) for key, other in baselines.items() if key != name}
    fallback = ~scorer.knows(evaluator.users) if ks else results.details["fallback"]
    return summarise(name, results, others, evaluator.relevant if ks else evaluator.rows, fallback)


def evaluate_run(run: "Run", k: Cutoffs, test: TableSource | None, runner: BlockMap) -> Evaluation:
    name, scorer, own = run.info.run, run.scorer, Edges(*run.test["rows"])
    rows = own if test is None else _test_rows(run, test)
    ks = cutoffs(k) if k is not None or scorer.scale is None else None
    if ks and run.info.job.min_rating is None:
        rows = rows.take(rows.liked)
    if not len(rows):
        raise InputError(f"There are no test rows to evaluate {name!r} on. Give some with --test FILE.")
    if k is None and test is None:
        return run.info.evaluation
    if ks is None and rows.weight is None:
        raise InputError("The test rows have no ratings. Add a rating column, or give -k to evaluate lists.")
    # A refit has learned from the run's own test rows, so only the fit before it can be measured on those.
    if run.info.job.refit and among(rows.keys, own.keys).any():
        first = run.before_refit()
        if first is None and test is None:
            raise InputError(f"{name!r} was refitted on its test rows. Leave out -k, or give other rows with --test.")
        if first is not None:
            log.info("The refit has learned from some of these rows, so the fit before it is tested.")
            run, scorer = first, first.scorer
    trained = run.test["trained"]
    evaluator = Evaluator(trained, rows, run.test["candidates"], run.one_type)
    if test is not None and (known := len(rows) - len(evaluator.relevant)):
        evaluator.check()
        log.warning("The run was trained on %s of the test pairs. They are left out.", f"{known:,}")
        evaluator = replace(evaluator, rows=evaluator.relevant)
    baselines = {key: Scorer.restored(model_class(key), state) for key, state in run.test["baselines"].items()}
    if ks and "popular" not in baselines:
        popular = Popular()
        popular.restore({"counts": trained.sum(axis=0)})
        baselines = {"popular": Scorer(popular, scorer.personal, 0, 0 * scorer.user_part, popular.counts, None)}
    return beside_baselines(run.info.model, scorer, baselines, evaluator, ks, runner)


def _test_rows(run: "Run", source: TableSource) -> Edges:
    table = read_table(source, ["user", "item"], ["rating"])
    ratings = table["rating"].to_numpy(float) if "rating" in table else None
    rows = Edges(numbered(run.users, table["user"])[0], numbered(run.items, table["item"])[0], ratings)
    rows, least = rows.merged("latest"), run.info.job.min_rating
    if run.info.graph_schema.main.symmetric:
        rows = both_ways(rows, len(run.users))
    return rows if least is None or rows.weight is None else rows.take(rows.weight >= least)
