"""Histories in and out of a run: a request's, as a model takes it, and a known user's, as people read it."""

import logging
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.nodes import as_id
from pathrec.models.base import Sessions
from pathrec.runs.lookup import find_rows
from pathrec.runs.tables import TableSource, listed_times, parsed_times, read_cells

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

# Items in order; items with their ratings; or events, each a mapping of `_COLUMNS`.
History: TypeAlias = TableSource | Mapping[object, float] | Iterable[object]
_COLUMNS = "item", "rating", "user", "time", "relation"
_TICK = 1e-3  # seconds between events that come without times


@dataclass(frozen=True, eq=False)
class Events:
    """A request's events, in the order given. NaN stands for no rating or time."""

    user: Array | None  # the ids, if the history names any
    item: Array  # a row past the last stands for an item that the run lacks
    kind: Array
    rating: Array
    time: Array

    def take(self, which: Array) -> "Events":
        users = None if self.user is None else self.user[which]
        return Events(users, self.item[which], self.kind[which], self.rating[which], self.time[which])


def read_history(run: "Run", history: History) -> Events:
    if isinstance(history, str | os.PathLike | pd.DataFrame):
        columns = _table_columns(history)
    else:
        columns = _listed_columns(history)
    items, absent = columns["item"], np.full(len(columns["item"]), np.nan)
    rows = find_rows(run.items, items, strict=False)
    if len(lacking := np.flatnonzero(rows == len(run.items))):
        first = as_id(items[lacking[0]])
        log.warning("The run lacks %d of the history's items, such as %r. They are left out.", len(lacking), first)
    kinds = {name: kind for kind, name in enumerate(run.info.graph_schema.interactions)}
    relations = [name or next(iter(kinds)) for name in columns.get("relation", [None] * len(items))]
    if wrong := next((str(name) for name in relations if name not in kinds), None):
        raise InputError(f"The history's relation {wrong!r:.200} is none that the run reads. {choices(wrong, kinds)}")
    users = np.array([as_id(user) for user in columns["user"]], object) if "user" in columns else None
    kind = np.array([kinds[name] for name in relations], run.histories.kind.dtype)
    return Events(users, rows, kind, columns.get("rating", absent), columns.get("time", absent))


def _table_columns(source: TableSource) -> dict[str, Any]:
    # Imported here: the readers are slow to load, and a server reads no file.
    from pathrec.loaders.columns import parse_numbers

    table = read_cells(source, _COLUMNS[:1], _COLUMNS[1:])
    file, header = table.attrs["file"], table.attrs["header"]
    if header is None and "user" in table:
        raise InputError(f"{file} has no header, so its columns cannot be told apart. Add: user,item,rating")
    # Under other names, several users would pass for one, and low ratings for likings.
    others = [name for name in header or () if name.lower() != "name"]
    if len(others) > table.shape[1] and (absent := [key for key in ("user", "rating") if key not in table]):
        missing, found = " or ".join(map(repr, absent)), ", ".join(header)
        log.warning("%s has no column %s among %s. If one of these is it, rename it.", file, missing, found)
    columns: dict[str, Any] = {name: table[name].tolist() for name in table}
    if "rating" in table:
        rated = (table["rating"] != "").to_numpy(bool)
        columns["rating"] = np.full(len(table), np.nan)
        columns["rating"][rated] = parse_numbers(table["rating"][rated])
    if "time" in table:
        columns["time"] = parsed_times(table["time"], f"{file}, line")
    return columns


def _listed_columns(history: Mapping[object, float] | Iterable[object]) -> dict[str, Any]:
    """Without pandas, which would take longer than the list does."""
    if isinstance(history, Mapping):
        events: list[Mapping[Any, Any]] = [{"item": item, "rating": rating} for item, rating in history.items()]
    else:
        listed = history if isinstance(history, Iterable) else [history]
        events = [event if isinstance(event, Mapping) else {"item": event} for event in listed]
    if wrong := next((str(key) for event in events for key in event if key not in _COLUMNS), None):
        raise InputError(f"An event of a history has no key {wrong!r:.200}. {choices(wrong, _COLUMNS)}")
    given = {key: [None if _missing(value := event.get(key)) else value for event in events] for key in _COLUMNS}
    columns: dict[str, Any] = {
        key: values for key, values in given.items() if key == "item" or any(one is not None for one in values)
    }
    for key in ("item", "user"):
        if None in columns.get(key, ()):
            raise InputError(
                f"Event {columns[key].index(None) + 1} of the history has no {key}. Give each one its own."
            )
    if "rating" in columns:
        columns["rating"] = np.array(list(map(_rating, columns["item"], columns["rating"])))
    if "time" in columns:
        columns["time"] = listed_times(columns["time"], "The history, event")
    return columns


def _missing(value: Any) -> bool:
    return value is None or pd.isna(value) is True


def _rating(item: object, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if value is None or math.isfinite(float(value)):
            return math.nan if value is None else float(value)
    raise InputError(f"The history's rating of {as_id(item)!r:.200} is not a number.")


def as_sessions(run: "Run", users: Array, owner: Array, events: Events) -> Sessions:
    """For each of `users`, the stored events if the run has any, and those of `events` whose `owner` it is.

    As in training, a pair's events are merged by their relation's rule, and dropped if that leaves no liking.
    """
    schema, stored = run.info.graph_schema, run.histories
    known = np.flatnonzero(users < len(stored))
    starts, ends = stored.offsets[users[known]], stored.offsets[users[known] + 1]
    at = np.arange((ends - starts).sum()) + np.repeat(ends - (ends - starts).cumsum(), ends - starts)
    weight, time = (np.full(len(at), np.nan) if one is None else one[at] for one in (stored.weight, stored.time))
    before = Edges(known.repeat(ends - starts), stored.item[at], weight, time)
    counted = np.array([schema.relations[name].repeats == "count" for name in schema.interactions])
    weight = np.where(counted[events.kind] & np.isnan(events.rating), 1.0, events.rating)
    added = Edges(owner, events.item, weight, _placed(run, before, owner, events.time, len(users)))
    whole = Histories.ordered(len(users), concatenate([before, added]), np.r_[stored.kind[at], events.kind])

    everything = whole.events()
    liked, values = np.zeros(len(everything), bool), sp.csr_array((len(users), len(run.items)), dtype=np.float32)
    for kind in np.unique(whole.kind).tolist():
        own = np.flatnonzero(whole.kind == kind)
        pairs = likings(run, replace(everything, time=None).take(own), kind)
        liked[own] = np.isin(everything.keys[own], pairs.keys)
        if run.scorer.scale is None or kind == 0:
            confidence = np.full(len(pairs), list(schema.interactions.values())[kind], np.float32)
            entries = confidence if run.scorer.scale is None else pairs.weight, (pairs.source, pairs.target)
            found = sp.csr_array(entries, shape=values.shape)
            values = values.maximum(found) if values.nnz else found
    weighted = stored.weight is not None or not np.isnan(events.rating).all()
    kept = replace(
        everything, weight=whole.weight if weighted else None, time=None if stored.time is None else whole.time
    )
    ordered = Histories.ordered(len(users), kept.take(liked), whole.kind[liked])
    return Sessions(ordered, values, np.where(users < len(stored), users, -1))


def likings(run: "Run", events: Edges, kind: int = 0) -> Edges:
    """The pairs that a model would learn from, among these events of one relation."""
    schema, least = run.info.graph_schema, run.info.job.min_rating
    rule = schema.relations[list(schema.interactions)[kind]].repeats
    pairs = replace(events.merged("sum" if rule == "count" else rule), events=None)
    if pairs.weight is None:
        return pairs
    if kind == 0 and run.scorer.scale is not None:
        return pairs.take(pairs.weight >= (-np.inf if least is None else least))
    return pairs.take(pairs.liked if kind or least is None else ~(pairs.weight < least))


def _placed(run: "Run", stored: Edges, owner: Array, given: Array, users: int) -> Array:
    """A time for each event. Those without one follow all others, each a moment of its own, so they count as recent."""
    assert stored.time is not None
    # Where the run has no clock, a request's times only order its own events.
    clocked = run.has_clock
    order = np.lexsort((given, owner))
    owners, times = owner[order], given[order]
    opens = (np.diff(times, prepend=np.nan) != 0) | (np.diff(owners, prepend=-1) != 0)
    steps = np.isnan(times) if clocked else opens
    done = steps.cumsum()
    number = done - (done - steps)[np.searchsorted(owners, owners)]
    last, placed = np.full(users, run.latest_time if clocked else 0.0), np.empty(len(owner))
    if clocked:
        np.fmax.at(last, owner, given)
        placed[order] = np.where(steps, last[owners] + number * np.maximum(_TICK, 2 * np.spacing(last[owners])), times)
    else:
        np.fmax.at(last, stored.source, stored.time)
        placed[order] = last[owners] + number
    return placed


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
