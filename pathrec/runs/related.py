"""Lists around items: the closest in the model, or those that users took next or together."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._types import Array
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.order import Moments, Transition
from pathrec.errors import InputError, choices
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.timing import Window
from pathrec.models.base import RelatesItems
from pathrec.runs.history import likings
from pathrec.runs.lookup import Ids, find_items
from pathrec.runs.recommend import list_rows
from pathrec.runs.shaping import Shaper

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_COUNTED = "next", "together"


def views(run: "Run") -> list[str]:
    counted = _COUNTED if run.info.graph_schema.main.timed and run.histories.time is not None else ()
    return list(dict.fromkeys([*run.scorer.model.related_by(), *counted]))


def transitions(run: "Run") -> dict[str, Transition]:
    """How often an item's moment is followed by another's, and how often two share one, among the target's likings."""
    events, target = run.histories.events(), run.histories.kind == 0
    liked = target & np.isin(events.keys, likings(run, events.take(target)).keys)
    moments = Moments.of(Histories.ordered(len(run.histories), events.take(liked)), len(run.items))
    moments = replace(moments, events=moments.events.sign())
    return {"next": moments.next(Window(moments=1)), "together": moments.together()}


def _closeness(run: "Run", items: Array, by: str | None) -> Array:
    if by is None or by in run.scorer.model.related_by():
        return run.scorer.related(items, by)
    into, across, out = run.transitions[by]
    counts = (into[items] @ across @ out).toarray()
    return np.where(counts > 0, counts, -np.inf)


def related(run: "Run", items: Ids, k: int, shaper: Shaper, by: str | None, combine: bool = False) -> pd.DataFrame:
    if by is not None and by not in (known := views(run)):
        if by in _COUNTED:
            raise InputError(
                f"{run.info.graph_schema.main.name} has no times, so nothing comes {by}. "
                "Name its `time` or `position` in the manifest, then load and train again."
            )
        raise InputError(f"{run.info.model} cannot relate items by {by!r}. {choices(by, known)}")
    if by is None and views(run) and (reason := run.scorer.model.lacks(RelatesItems)):
        raise InputError(f"{reason} This run can answer with --by {' or '.join(views(run))}.")
    rows, size = find_items(run, items), len(run.items)
    if not len(rows):
        raise InputError("Name at least one item.")

    def listed(ids: Array, scores: Array, starts: Array, sources: Array) -> pd.DataFrame:
        itself = sp.csr_array((np.ones(len(sources), bool), sources, starts), shape=scores.shape)
        return list_rows("source", ids, run.items, *shaper.lists(scores, itself, k), shaper.skipped)

    if not combine:
        blocks = [rows[block] for block in row_blocks(len(rows), 8 * size)]
        frames = [listed(run.items.ids[one], _closeness(run, one, by), np.arange(len(one) + 1), one) for one in blocks]
        return pd.concat(frames, ignore_index=True)
    rows, total, reached = pd.unique(rows), np.zeros(size), np.zeros(size, bool)
    for block in row_blocks(len(rows), 8 * size):
        checkpoint()
        closeness = _closeness(run, rows[block], by)
        total += closeness.sum(axis=0, where=closeness != -np.inf)
        reached |= (closeness != -np.inf).any(axis=0)
    source = np.array([", ".join(run.items.ids[rows])], object)
    return listed(source, np.where(reached, total, -np.inf)[None], np.array([0, len(rows)]), np.sort(rows))
