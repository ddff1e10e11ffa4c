"""Testing a saved run again, and testing what another tool made."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.algorithms.blocks import BlockMap
from pathrec.errors import InputError
from pathrec.evaluation.hiding import among
from pathrec.evaluation.judge import Judge
from pathrec.evaluation.metrics import Measured, measure_ratings
from pathrec.evaluation.ranking import NO_ITEM
from pathrec.evaluation.splits import Split, both_ways
from pathrec.graph_schema.edges import Edges, pair_keys
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Schema
from pathrec.jobs.assessing import Evaluation, assess, cutoffs, fit_baselines, measure, rated_only, summarise
from pathrec.jobs.run_folder import Contents, read_run
from pathrec.jobs.scorer import Scorer
from pathrec.jobs.tables import TableSource, label, numbered, read_table
from pathrec.models.popular import Popular
from pathrec.models.registry import model_class
from pathrec.models.training import Training

log = logging.getLogger(__name__)

Cutoffs = int | Sequence[int] | None


def recorded(record: dict[str, Any]) -> Evaluation:
    return Evaluation(**{field.name: record[field.name] for field in fields(Evaluation)})


def _tested_fit(folder: Path, run: Contents, scorer: Scorer) -> tuple[Contents, Scorer] | None:
    """A refitted run as it was before the refit, if it has kept that."""
    stored = read_run(folder, with_model=False, with_tested=True)
    if any(stored.record[key] != run.record[key] for key in ("created", "seconds")):
        raise InputError(f"The run {run.record['run']!r} has been replaced. Open it again.")
    if stored.seen.shape != run.seen.shape:
        raise InputError(f"{folder} still holds a forgotten node. Move it among the runs, and forget the node again.")
    if stored.tested is None:
        return None
    # Settings and baselines can name code, and only the opened run's were checked against `trust`.
    first = Scorer.restored(type(scorer.model), stored.tested["model"] | {"settings": run.model["settings"]})
    baselines = {key: stored.tested["baselines"][key] for key in run.test["baselines"]}
    return replace(run, test=run.test | {"trained": stored.tested["trained"], "baselines": baselines}), first


def evaluate_run(
    folder: Path, run: Contents, scorer: Scorer, k: Cutoffs, test: TableSource | None, runner: BlockMap
) -> Evaluation:
    name, own = run.record["run"], Edges(*run.test["rows"])
    rows = own if test is None else _test_rows(run, test)
    ks = cutoffs(k) if k is not None or scorer.scale is None else None
    if ks and run.record["job"]["min_rating"] is None:
        rows = rows.take(rows.liked)
    if not len(rows):
        raise InputError(f"There are no test rows to evaluate {name!r} on. Give some with --test FILE.")
    if k is None and test is None:
        return recorded(run.record)
    if ks is None and rows.weight is None:
        raise InputError("The test rows have no ratings. Add a rating column, or give -k to evaluate lists.")
    # A refit has learned from the run's own test rows, so only the fit before it can be measured on those.
    if run.record["job"]["refit"] and among(rows.keys, own.keys).any():
        first = _tested_fit(folder, run, scorer)
        if first is None and test is None:
            raise InputError(f"{name!r} was refitted on its test rows. Leave out -k, or give other rows with --test.")
        if first is not None:
            log.info("The refit has learned from some of these rows, so the fit before it is tested.")
            run, scorer = first
    trained = run.test["trained"]
    judge = Judge(trained, rows, run.test["candidates"], run.one_type)
    if test is not None and (known := len(rows) - len(judge.relevant)):
        judge.check()
        log.warning("The run was trained on %s of the test pairs. They are left out.", f"{known:,}")
        judge = replace(judge, rows=judge.relevant)
    baselines = {key: Scorer.restored(model_class(key), state) for key, state in run.test["baselines"].items()}
    if ks and "popular" not in baselines:
        popular = Popular()
        popular.restore({"counts": trained.sum(axis=0)})
        baselines = {"popular": Scorer(popular, scorer.personal, 0, 0 * scorer.user_part, popular.counts, None)}
    return assess(run.record["model"], scorer, baselines, judge, ks, runner)[0]


def _test_rows(run: Contents, source: TableSource) -> Edges:
    table = read_table(source, ["user", "item"], ["rating"])
    ratings = table["rating"].to_numpy(float) if "rating" in table else None
    rows = Edges(numbered(run.users, table["user"])[0], numbered(run.items, table["item"])[0], ratings)
    rows, least = rows.merged("latest"), run.record["job"]["min_rating"]
    if Schema.from_json(run.record["schema"]).main.symmetric:
        rows = both_ways(rows, len(run.users))
    return rows if least is None or rows.weight is None else rows.take(rows.weight >= least)


def _pairs(table: pd.DataFrame, split: Split) -> list[Array]:
    ends = []
    for end, ids in ("user", split.user_ids), ("item", split.item_ids):
        ends.append(numbered(Nodes("", ids, ids), table[end])[0])
        if len(new := table[end][ends[-1] >= len(ids)]):
            log.warning("%d rows name an unknown %s, such as %r.", len(new), end, new.iloc[0])
    return ends


def _warn_of_gaps(source: TableSource, missing: Array, what: str, effect: str) -> None:
    if missing.all():
        raise InputError(
            f"Nothing in {label(source)} is for one of the test {what}. Check its ids, and that --split and "
            "--seed are those that the other tool was trained on."
        )
    if missing.any():
        counts = f"{missing.sum():,} of the {len(missing):,}"
        log.warning("%s test %s are missing from %s. They %s.", counts, what, label(source), effect)


def evaluate_lists(data: Training, split: Split, source: TableSource, k: Cutoffs) -> Evaluation:
    ks, judge = cutoffs(k), split.test_judge()
    judge.check()
    table = read_table(source, ["user", "item"], ["rank", "score"])
    if "rank" in table and (table["rank"] % 1).any():
        raise InputError(f"The ranks in {label(source)} are not whole numbers. If they are scores, head them 'score'.")
    if order := next((column for column in ("rank", "score") if column in table), None):
        table = table.sort_values(order, ascending=order == "rank", kind="stable")
    repeated = table.duplicated(["user", "item"])
    if repeated.any():
        log.warning("%d entries of %s repeat an item of the same list, and are dropped.", repeated.sum(), label(source))
    users, items = _pairs(table[~repeated], split)
    if seen := among(pair_keys(users, items), pair_keys(*judge.trained.tocoo().coords)).sum():
        log.warning("%d entries of %s are training pairs, and count as misses.", seen, label(source))
    place = pd.Series(users).groupby(users).cumcount().to_numpy()
    row = pd.Index(judge.users).get_indexer(pd.Index(users))
    wanted = (row >= 0) & (place < max(ks))
    lists = np.full((len(judge.users), place[wanted].max(initial=0) + 1), NO_ITEM, np.int32)
    lists[row[wanted], place[wanted]] = items[wanted]
    missing = lists[:, 0] == NO_ITEM
    _warn_of_gaps(source, missing, "users", "count as having an empty list")
    measured = judge.lists(lists, ks)
    if not measured.metrics[f"hit_rate@{max(ks)}"]:
        log.warning(
            "No list holds a test item. `pathrec recommend` leaves those out: score a run with `pathrec evaluate RUN`."
        )
    return _beside_baselines("lists", measured, data, judge, ks, missing)


def evaluate_predictions(data: Training, split: Split, source: TableSource) -> Evaluation:
    split = rated_only(split, "A file of predictions")
    names = ["prediction", "rating", "score"]
    table = read_table(source, ["user", "item"], names)
    column = next((name for name in names if name in table), None)
    if column is None:
        raise InputError(f"There are no predictions in {label(source)}. Name their column {' or '.join(names)}.")
    users, items = _pairs(table, split)
    given = Edges(users, items, table[column].to_numpy(float)).merged("latest")
    known, test = data.ratings.weight, split.test
    assert given.weight is not None and known is not None
    at = pd.Index(given.keys).get_indexer(pd.Index(test.keys))
    _warn_of_gaps(source, at < 0, "pairs", "count as predictions of the mean")
    predicted = np.where(at < 0, known.mean(), given.weight[at])
    if (predicted == test.weight).all():
        log.warning("The column %r equals the true ratings. Name the predicted column 'prediction'.", column)
    judge = split.test_judge()
    measured = measure_ratings(test, np.clip(predicted, known.min(), known.max()), at < 0, judge.activity)
    return _beside_baselines("predictions", measured, data, judge, None, at < 0)


def _beside_baselines(
    name: str, measured: Measured, data: Training, judge: Judge, ks: list[int] | None, missing: Array
) -> Evaluation:
    baselines = fit_baselines("ranking" if ks else "rating", data)
    others = {key: measure(scorer, judge, ks, data.options.blocks) for key, scorer in baselines.items()}
    return summarise(name, measured, others, judge.relevant if ks else judge.rows, missing)
