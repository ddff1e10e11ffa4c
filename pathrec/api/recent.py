"""The writes that a server has acknowledged, kept so that its answers reflect them before a run is refreshed."""

import itertools
import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.runs import tombstones
from pathrec.runs.run import Run

Event = dict[str, Any]  # user, item, relation, rating and time, as they were stored
KEPT = 100_000  # events, and as many values of items
# What a run works out once, and an update leaves true.
_WITHOUT_PROPERTIES = "scorer", "transitions", "latest_time", "scale", "wording"


class RecentWrites:
    """One data set's latest batches, numbered from 1. A run asks for those after the last that it surely holds.

    They stay when a run has taken them in, since another run may be opened from an older folder.
    """

    def __init__(self, dataset: str, server: str) -> None:
        self.dataset, self.server = dataset, server
        self.last = 0
        self.last_with_items = 0
        self.last_dropped = 0
        self._events: dict[str, list[tuple[int, Event]]] = {}  # by user
        self._users: deque[str] = deque()  # of each event, the oldest first
        self._values: OrderedDict[tuple[str, str | None], tuple[int, Any]] = OrderedDict()  # a name is under None
        self._mark = tombstones.mark()
        self._lock = threading.Lock()

    def add(self, events: Iterable[Event], items: Iterable[Mapping[str, Any]], mark: int) -> None:
        """`mark` is the tombstones', from before the write: a user may have been forgotten since."""
        with self._lock:
            number = self.last + 1
            for event in events:
                self._events.setdefault(event["user"], []).append((number, event))
                self._users.append(event["user"])
            for item in items:
                name = [] if item.get("name") is None else [(None, item["name"])]
                for key, value in [*name, *(item.get("properties") or {}).items()]:
                    self._values.pop((item["id"], key), None)
                    self._values[item["id"], key] = number, value
                    self.last_with_items = number
            self._drop_oldest()
            self.last, self._mark = number, min(self._mark, mark)

    def _drop_oldest(self) -> None:
        while len(self._users) > KEPT:
            own = self._events[user := self._users.popleft()]
            self.last_dropped = max(self.last_dropped, own.pop(0)[0])
            if not own:
                del self._events[user]
        while len(self._values) > KEPT:
            self.last_dropped = max(self.last_dropped, self._values.popitem(last=False)[1][0])

    def drop_forgotten(self, run: Run) -> None:
        """Whichever process forgot them. Events of a forgotten item need nothing: runs lack it."""
        if (mark := tombstones.mark()) == self._mark:
            return
        with self._lock:
            for one in tombstones.since(self._mark, self.dataset, self.server):
                if one.type == run.users.type and (user := one.find(self._events)) is not None:
                    del self._events[user]
                    self._users = deque(other for other in self._users if other != user)
            self._mark = mark

    def events(self, run: Run, users: Iterable[str], after: int) -> list[Event]:
        """These users' interactions that the run lacks, as it can take them."""
        interactions = run.info.graph_schema.interactions
        with self._lock:
            later = {
                user: [event for number, event in own if number > after and event["relation"] in interactions]
                for user in users
                if (own := self._events.get(user))
            }
        return [_on_scale(run, event) for user, events in later.items() for event in _lacking(run, user, events)]

    def with_items(self, run: Run, after: int) -> Run:
        """The run with its items' latest names and properties."""
        with self._lock:
            later = list(itertools.takewhile(lambda entry: entry[1][0] > after, reversed(self._values.items())))
        columns: dict[str | None, dict[int, Any]] = {}
        for row, ((_, key), (_, value)) in zip(run.items.rows(id for (id, _), _ in later), later, strict=True):
            if row != UNKNOWN and (key is None or key in run.properties):
                columns.setdefault(key, {})[row] = value
        if not columns:
            return run
        items, properties = run.items, run.properties.copy(deep=False)
        for key, values in columns.items():
            column = items.names.copy() if key is None else properties[key].array.copy()
            column[list(values)] = list(values.values())
            if key is None:
                items = replace(items, names=column)
            else:
                properties[key] = column
        updated = replace(run, items=items, properties=properties)
        vars(updated).update({name: vars(run)[name] for name in _WITHOUT_PROPERTIES if name in vars(run)})
        return updated


def _lacking(run: Run, user: str, events: list[Event]) -> list[Event]:
    """A batch that was committed while the run's data was being read may be in it, and must not count twice."""
    if not events or (row := run.users.rows([user])[0]) == UNKNOWN:
        return events
    own, schema = run.histories.of_user(row), run.info.graph_schema
    kinds = list(schema.interactions)

    def is_held(event: Event, item: int) -> bool:
        same = (own.item == item) & (own.kind == kinds.index(event["relation"]))
        if event["time"] is not None and own.time is not None:
            same &= own.time == event["time"]
        if schema.relations[event["relation"]].feedback == "rating" and own.weight is not None:
            same &= np.isclose(own.weight, event["rating"])
        return bool(same.any())

    items = run.items.rows(event["item"] for event in events)
    return [event for event, item in zip(events, items, strict=True) if not is_held(event, item)]


def _on_scale(run: Run, event: Event) -> Event:
    """A run refuses a history's rating beyond those that it has learned from."""
    if run.scale is None or event["rating"] is None or event["relation"] != run.info.graph_schema.main.name:
        return event
    low, high = run.scale
    bounded = run.scorer.scale and run.info.job.min_rating is None
    return event | {"rating": min(max(event["rating"], low if bounded else -np.inf), high)}
