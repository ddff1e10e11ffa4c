"""Histories in and out of a run: a request's, as a model takes it, and a known user's, as people read it."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.history import Histories
from pathrec.runs.recommend import find_rows, id_list
from pathrec.runs.tables import TableSource, read_table

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

History: TypeAlias = TableSource | Mapping[object, float] | Iterable[object]
NEW_USER = "new"
_SHOWN_WITH_ITEMS = ("name", "time")  # as `own_items` gives them


def read_history(run: "Run", history: History, strict: bool) -> tuple[Array, Sparse, Sparse]:
    """The users' ids; their ratings or confidences; and all the items that they named.

    If strict, a history without any known item is an error.
    """
    table = _table(history)
    users, ids = pd.factorize(table["user"]) if "user" in table else (np.zeros(len(table), int), pd.Index([NEW_USER]))
    items = find_rows(run.items, table["item"], strict=False)
    known = items < len(run.items)
    if strict and not known.any():
        raise NotFoundError("The history holds no item that the run knows. Give items by their ids or whole names.")
    if not known.all():
        first = table["item"][~known].iloc[0]
        log.warning("The run lacks %d of the history's items, such as %r. They are left out.", (~known).sum(), first)
    ratings = table["rating"].to_numpy(float) if "rating" in table else None
    named = Histories.ordered(len(ids), Edges(users, items, ratings).take(known)).pairs("latest")
    values = _values(run, named)
    least = run.info.job.min_rating
    kept = (
        named.liked | (run.scorer.scale is not None) if least is None or named.weight is None else named.weight >= least
    )
    shape = len(ids), len(run.items)
    return (
        np.asarray(ids, object),
        sp.csr_array((values[kept], (named.source[kept], named.target[kept])), shape=shape),
        sp.csr_array((np.ones(len(named), bool), (named.source, named.target)), shape=shape),
    )


def _table(history: History) -> pd.DataFrame:
    if isinstance(history, str | os.PathLike | pd.DataFrame):
        table = read_table(history, ["item"], ["rating", "user"])
        file, header = table.attrs["file"], table.attrs["header"]
        if header is None and "user" in table:
            raise InputError(f"{file} has no header, so its columns cannot be told apart. Add: user,item,rating")
        # Under other names, several users would pass for one, and low ratings for likings.
        others = [name for name in header or () if name.lower() not in _SHOWN_WITH_ITEMS]
        if len(others) > table.shape[1] and (absent := [key for key in ("user", "rating") if key not in table]):
            missing, found = " or ".join(map(repr, absent)), ", ".join(header)
            log.warning("%s has no column %s among %s. If one of these is it, rename it.", file, missing, found)
        return table
    table = pd.DataFrame({"item": id_list(history)})
    if isinstance(history, Mapping):
        table["rating"] = pd.to_numeric(list(history.values()), errors="coerce")
        if len(wrong := table["item"][table["rating"].isna()]):
            raise InputError(f"The history's rating of {wrong.iloc[0]!r} is not a number.")
    return table


def _values(run: "Run", named: Edges) -> Array:
    if run.scorer.scale is None or not len(named):
        return np.full(len(named), next(iter(run.info.graph_schema.interactions.values())), np.float32)
    low, high = run.scorer.scale
    if named.weight is None:
        raise InputError(
            f"{run.info.model} predicts ratings, so give each item of the history a rating. "
            "In a table, name that column 'rating'."
        )
    # Under a threshold, ratings below the scale are dropped as they were in training.
    too_low = (named.weight < low) & (run.info.job.min_rating is None)
    if len(wrong := np.flatnonzero(too_low | ~(named.weight <= high))):
        item, rating = run.items.ids[named.target[wrong[0]]], named.weight[wrong[0]]
        raise InputError(f"The history rates {item!r} {rating:g}. The run's ratings go from {low:g} to {high:g}.")
    return named.weight


def own_items(run: "Run", user: int) -> pd.DataFrame:
    """A row for each item, with the merged rating and the latest time of the target's events."""
    main, items = run.info.graph_schema.main, run.seen.indices[slice(*run.seen.indptr[user : user + 2])]
    pairs = run.histories.of_user(user).pairs(main.repeats)
    given = {"rating": pairs.weight if main.weight else None, "time": pairs.time if main.timed else None}
    values = {
        key: pd.Series(one, pairs.target).reindex(items).to_numpy() for key, one in given.items() if one is not None
    }
    rows = pd.DataFrame({"item": run.items.ids[items], "name": run.items.names[items]}, dtype="str")
    rows = rows.assign(rating=np.nan).assign(**values)
    if "time" in rows:
        rows["time"] = pd.to_datetime(rows["time"], unit="s", utc=True)
    return rows.sort_values([*values, "item"], ascending=[False] * len(values) + [True], ignore_index=True)
