"""A model's test results, beside the simple baselines', and testing a saved run again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pathrec._types import Array
from pathrec.algorithms.blocks import BlockMap, Threads
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.evaluation.evaluator import Evaluator, padded
from pathrec.evaluation.link_prediction import degree_ranks, filtered_ranks, rank_metrics, with_ranks
from pathrec.evaluation.metrics import DEFAULT_K, Evaluation, cutoffs, measure_ratings
from pathrec.evaluation.splits import Split, both_ways
from pathrec.evaluation.top_k import ScoreFunction
from pathrec.graph_schema.edges import Edges, among
from pathrec.graph_schema.history import Histories
from pathrec.models.base import Sessions
from pathrec.models.baselines.popular import Popular
from pathrec.models.registry import model_class
from pathrec.models.training import State, Training
from pathrec.rules import Rules
from pathrec.runs.scorer import Scorer
from pathrec.runs.shaping import shaped_scores
from pathrec.runs.tables import TableSource, numbered, read_table

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

Cutoffs = int | Sequence[int] | None
BASELINES = {"rating": ["mean", "bias"], "ranking": ["popular"]}


def fit_baselines(task: str, data: Training) -> dict[str, Scorer]:
    scorers = {}
    for name in BASELINES[task] + ["frequent"] * (task == "ranking" and data.options.include_seen):
        model = model_class(name)()
        model.fit(data)
        scorers[name] = Scorer.around(model, data)
    return scorers


def history_at_test(split: Split) -> State | None:
    """Every user's history, where the test knows more of it than training did."""
    if split.history is None:
        return None
    known = Training(PathCounts(split.history))
    return {"events": vars(known.histories), "values": known.interactions}


def _sessions(history: State, users: int) -> Sessions:
    """For this many users. Those past the history's last have no events."""
    events, values = Histories(**history["events"]), history["values"]
    events = replace(events, offsets=np.pad(events.offsets, (0, users - len(events)), mode="edge"))
    return Sessions(events, padded(values, (users, values.shape[1])), np.arange(users))


def _session_scores(scorer: Scorer, sessions: Sessions, users: Array) -> Array:
    return scorer.predict_sessions(sessions.take(users)).score


@dataclass(frozen=True, eq=False)
class Tester:
    """Measures models on the same test rows: their lists at each of `ks`, or without any, their ratings."""

    evaluator: Evaluator
    ks: Sequence[int] | None
    baselines: dict[str, Scorer]
    history: State | None  # as `history_at_test` gives it
    runner: BlockMap

    def ranked_by(self, scorer: Scorer) -> ScoreFunction:
        if self.history is None or scorer.scale:
            return scorer.scores
        return partial(_session_scores, scorer, _sessions(self.history, self.evaluator.left_out.shape[0]))

    def _measure(self, scorer: Scorer) -> Evaluation:
        if self.ks:
            return self.evaluator.ranking(self.ranked_by(scorer), self.ks, self.runner)
        rows = self.evaluator.rows
        answers = scorer.predict(rows.source, rows.target)
        assert answers.rating is not None
        results = measure_ratings(rows, answers.rating, answers.fallback, self.evaluator.activity)
        if rows.time is None:
            return results
        timed = np.asarray(scorer.predict(rows.source, rows.target, rows.time).rating)
        if np.allclose(timed, answers.rating):  # the model reads no times
            return results
        at_time = float(np.sqrt(np.mean((timed - rows.weight) ** 2)))
        return replace(results, metrics=results.metrics | {"rmse_at_time": at_time})

    def beside_baselines(self, name: str, results: Evaluation, fallback: Array) -> Evaluation:
        others = {key: self._measure(one).metrics for key, one in self.baselines.items() if key != name}
        rows, users = self.evaluator.relevant if self.ks else self.evaluator.rows, np.unique(results.details["user"])
        tested = {"rows": len(rows), "users": len(users), "fallbacks": int(fallback.sum())}
        return replace(results, model=name, baselines=others, tested=tested | results.tested)

    def test(self, name: str, scorer: Scorer) -> Evaluation:
        evaluator, results = self.evaluator, self._measure(scorer)
        fallback = ~scorer.knows(evaluator.users) if self.ks else results.details["fallback"]
        results = self.beside_baselines(name, results, fallback)
        if not self.ks or evaluator.known is None:
            return results
        ranks = filtered_ranks(evaluator, self.ranked_by(scorer), scorer.reverse_scores, self.runner)
        asked = () if tuple(self.ks) == DEFAULT_K else self.ks
        degree = {"degree": rank_metrics(degree_ranks(evaluator, self.runner), asked)}
        return replace(with_ranks(results, evaluator, ranks, asked), baselines=degree | results.baselines)


def evaluate_run(run: "Run", k: Cutoffs, test: TableSource | None, rules: Rules) -> Evaluation:
    """With `rules`, the lists that they shape stand beside the run's own."""
    run, shaped = run.as_trained() if test is None else run, rules != Rules()
    name, scorer, own = run.info.run, run.scorer, Edges(*run.test["rows"])
    rows = own if test is None else _test_rows(run, test)
    ks = cutoffs(k) if k is not None or scorer.scale is None or shaped else None
    if ks and run.info.job.min_rating is None:
        rows = rows.take(rows.liked)
    if not len(rows):
        raise InputError(f"There are no test rows to evaluate {name!r} on. Give some with --test FILE.")
    if k is None and test is None and not shaped:
        return run.info.evaluation
    if ks is None and rows.weight is None:
        raise InputError("The test rows have no ratings. Add a rating column, or give -k to evaluate lists.")
    history = None if run.info.job.refit else run.test.get("history")
    # A refit has learned from the run's own test rows, so only the fit before it can be measured on those.
    if run.info.job.refit and among(rows.keys, own.keys).any():
        first = run.before_refit()
        if first is None and test is None:
            raise InputError(f"{name!r} was refitted on its test rows. Leave out -k, or give other rows with --test.")
        if first is not None:
            log.info("The refit has learned from some of these rows, so the fit before it is tested.")
            run, scorer, history = first, first.scorer, first.test.get("history")
    trained = run.test["trained"]
    true = run.seen if run.info.job.target else None
    evaluator = Evaluator(trained, rows, run.test["candidates"], run.one_type, run.info.job.include_seen, true)
    if test is not None and (known := len(rows) - len(evaluator.relevant)):
        evaluator.check()
        log.warning("The run was trained on %s of the test pairs. They are left out.", f"{known:,}")
        evaluator = replace(evaluator, rows=evaluator.relevant)
    baselines = {key: Scorer.restored(model_class(key), state) for key, state in run.test["baselines"].items()}
    if ks and "popular" not in baselines:
        popular = Popular()
        popular.restore({"counts": trained.sum(axis=0)})
        baselines = {"popular": Scorer(popular, scorer.personal, 0, 0 * scorer.user_part, popular.counts, None)}
    tester = Tester(evaluator, ks, baselines, history, Threads())
    plain = tester.test(run.info.model, scorer)
    if not (shaped and ks):
        return plain
    scores = shaped_scores(run, rules, tester.ranked_by(scorer), evaluator, max(ks))
    others = {plain.model: plain.metrics, **plain.baselines}
    return replace(evaluator.ranking(scores, ks, tester.runner), model="shaped", baselines=others, tested=plain.tested)


def _test_rows(run: "Run", source: TableSource) -> Edges:
    table = read_table(source, ["user", "item"], ["rating"])
    ratings = table["rating"].to_numpy(float) if "rating" in table else None
    rows = Edges(numbered(run.users, table["user"])[0], numbered(run.items, table["item"])[0], ratings)
    rows, least = rows.merged("latest"), run.info.job.min_rating
    if run.info.graph_schema.main.symmetric:
        rows = both_ways(rows, len(run.users))
    return rows if least is None or rows.weight is None else rows.take(rows.weight >= least)
