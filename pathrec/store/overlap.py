"""Telling exports that overlap from an event that happened twice.

Equal timed rows in two files may be either. They are an overlap when they make up most of what one side has in the
period that both cover. Otherwise they count twice, as they would in one load of all the rows.
"""

import logging

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.schema import Relation
from pathrec.store.binding import Binding
from pathrec.store.connection import Run
from pathrec.store.layout import events_property
from pathrec.store.quoting import quote
from pathrec.store.values import edge_arrays

log = logging.getLogger(__name__)


def overlapping(run: Run, binding: Binding, relation: Relation, stored: Edges, new: Edges) -> Array:
    """Which new events are stored already. `stored` has the events of the new ones' pairs."""
    assert new.time is not None
    both = pd.concat([_numbered(stored, relation), _numbered(new, relation)])
    equal = both.duplicated().to_numpy()[len(stored) :]
    count = int(equal.sum())
    if not count or 2 * count > len(new):
        return equal
    time = binding.relations[relation.name].time or ""
    # The one step of an append that reads a whole relation.
    [(held, first, last)] = run(
        f"MATCH (:{quote(binding.nodes[relation.source].label)})-[r:{quote(relation.name)}]->() "
        f"UNWIND coalesce(r.{quote(events_property(time))}, [r.{quote(time)}]) AS time "
        "WITH time WHERE $start <= time <= $end RETURN count(time), min(time), max(time)",
        start=new.time.min(),
        end=new.time.max(),
    )
    if 2 * count > min(held, np.count_nonzero((first <= new.time) & (new.time <= last))):
        return equal
    if relation.repeats != "latest":
        log.warning(
            f"{count:,} new {relation.name} rows equal stored ones, but most rows of that period do not. "
            "They count as further events."
        )
    return np.zeros(len(new), bool)


def _numbered(events: Edges, relation: Relation) -> pd.DataFrame:
    """Equal rows of one side get numbers, so that they stay apart."""
    rows = pd.DataFrame(dict(enumerate([events.keys, *edge_arrays(events, relation).values()])))
    return rows.assign(nth=rows.groupby(list(rows), dropna=False, sort=False).cumcount())
