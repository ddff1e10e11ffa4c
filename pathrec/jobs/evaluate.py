"""Testing what another tool made."""

import logging

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.evaluation.metrics import Evaluation, cutoffs, measure_ratings
from pathrec.evaluation.splits import Split
from pathrec.evaluation.top_k import NO_ITEM
from pathrec.graph_schema.edges import Edges, among, pair_keys
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.training import Training
from pathrec.runs.evaluate import Cutoffs, Tester, fit_baselines, history_at_test
from pathrec.runs.tables import TableSource, label, numbered, read_table

log = logging.getLogger(__name__)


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
    ks, evaluator = cutoffs(k), split.test_evaluator()
    evaluator.check()
    table = read_table(source, ["user", "item"], ["rank", "score"])
    if "rank" in table and (table["rank"] % 1).any():
        raise InputError(f"The ranks in {label(source)} are not whole numbers. If they are scores, head them 'score'.")
    if order := next((column for column in ("rank", "score") if column in table), None):
        table = table.sort_values(order, ascending=order == "rank", kind="stable")
    repeated = table.duplicated(["user", "item"])
    if repeated.any():
        log.warning("%d entries of %s repeat an item of the same list, and are dropped.", repeated.sum(), label(source))
    users, items = _pairs(table[~repeated], split)
    if seen := among(pair_keys(users, items), pair_keys(*evaluator.left_out.tocoo().coords)).sum():
        log.warning("%d entries of %s are training pairs, and count as misses.", seen, label(source))
    place = pd.Series(users).groupby(users).cumcount().to_numpy()
    row = pd.Index(evaluator.users).get_indexer(pd.Index(users))
    wanted = (row >= 0) & (place < max(ks))
    lists = np.full((len(evaluator.users), place[wanted].max(initial=0) + 1), NO_ITEM, np.int32)
    lists[row[wanted], place[wanted]] = items[wanted]
    missing = lists[:, 0] == NO_ITEM
    _warn_of_gaps(source, missing, "users", "count as having an empty list")
    measured = evaluator.lists(lists, ks)
    if not measured.metrics[f"hit_rate@{max(ks)}"]:
        log.warning(
            "No list holds a test item. `pathrec recommend` leaves those out: score a run with `pathrec evaluate RUN`."
        )
    return _beside_baselines("lists", measured, data, split, ks, missing)


def evaluate_predictions(data: Training, split: Split, source: TableSource) -> Evaluation:
    split = split.rated("A file of predictions")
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
    activity = split.test_evaluator().activity
    measured = measure_ratings(test, np.clip(predicted, known.min(), known.max()), at < 0, activity)
    return _beside_baselines("predictions", measured, data, split, None, at < 0)


def _beside_baselines(
    name: str, measured: Evaluation, data: Training, split: Split, ks: list[int] | None, missing: Array
) -> Evaluation:
    baselines = fit_baselines("ranking" if ks else "rating", data)
    tester = Tester(split.test_evaluator(), ks, baselines, history_at_test(split), data.options.blocks)
    return tester.beside_baselines(name, measured, missing)
