"""Open runs that follow their data sets in the background, and reflect a recorded event at once."""

import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from pathrec._deadline import Deadline
from pathrec.api.database import Database
from pathrec.api.dataset import Dataset
from pathrec.api.recent import Event, RecentWrites
from pathrec.api.run_cache import KEPT, OpenRun, RunCache
from pathrec.api.server import local_server
from pathrec.errors import PathrecError, ServerError, explained
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.models.base import FoldsIn
from pathrec.runs import tombstones
from pathrec.runs.files import read_record
from pathrec.runs.lookup import Unknown, find_users
from pathrec.runs.record import RunRecord
from pathrec.runs.run import Run, Trust, open_run, staleness
from pathrec.runs.storage import run_names
from pathrec.store.connection import Commit

log = logging.getLogger(__name__)

Freshness = Literal["current", "behind", "offline", "frozen"]

POLL_SECONDS = 0.5
# Refreshing competes with requests for the CPU, so it rests for a multiple of the time that it took. Under a stream
# of writes it then runs a twentieth of the time, which keeps it out of the 95th percentile of latency.
_REST_IN_A_STREAM, _REST_AFTER_IT = 19, 3
_STREAM_GAP = 2  # seconds without a commit, which end a stream
_SILENCE = 5  # seconds without an answer, after which Neo4j counts as down
_OFFLINE = "Neo4j cannot be reached, so this answer may lack the latest changes."
_FROM_FILES = "It was trained from files, and not from Neo4j."
_OVERFLOW = "Writes arrive faster than this run is refreshed, so this answer may lack some of the latest."


class Asking(NamedTuple):
    history: Sequence[Event] | None
    unknown: Unknown


@dataclass(frozen=True)
class Served:
    """A run at one moment. Use one for all of an answer."""

    name: str
    run: Run  # with the recorded updates of its items
    freshness: Freshness
    lag: float  # seconds since the run was last known to be current
    problem: str | None  # why it is frozen
    warnings: list[str]
    _recent: RecentWrites | None
    _after: int

    @property
    def version(self) -> str:
        """Of the data set, as the run last took it in."""
        return self.run.info.data.version

    def asking(self, users: Sequence[str], cart: Sequence[Event] | None = None, unknown: Unknown = "error") -> Asking:
        """The `history` and `unknown` with which to ask the run about these users, so that their recorded events count.

        `cart` is the request's own history. A new user with recorded events is no error, even if they tell nothing.
        """
        if self._recent is None or self._recent.last == self._after:
            return Asking(cart, unknown)
        run, rows = self.run, find_users(self.run.users, users, strict=False)
        known = set(run.users.ids[rows[rows < len(run.users)]])
        new = {user for user, row in zip(users, rows, strict=True) if row == len(run.users)}
        events = self._recent.events(run, [*known, *new], self._after)
        if not events:
            return Asking(cart, unknown)
        impersonal = new | set(run.users.ids[rows[(rows < len(run.users)) & ~run.scorer.knows(rows)]])
        if unknown == "error" and impersonal <= {event["user"] for event in events}:
            unknown = "fallback"
        # A new item waits for the refresh.
        usable = run.items.rows(event["item"] for event in events) != UNKNOWN
        folds_in = not run.model.lacks(FoldsIn)
        events = [one for one, kept in zip(events, usable, strict=True) if kept and (folds_in or one["user"] in known)]
        if not events:
            return Asking(cart, unknown)
        owner = {"user": users[0]} if len(users) == 1 else {}
        return Asking([*events, *(one if one.get("user") else one | owner for one in cart or ())], unknown)


class Following(NamedTuple):
    database: Literal["up", "down", "unused"]
    refreshing: bool
    caught_up: bool  # each open run has been compared with its data set once
    lags: dict[str, float]  # by run, in seconds


@dataclass(eq=False)
class _Followed(OpenRun):
    saved_version: str  # that of its folder
    current_at: float = field(default_factory=time.monotonic)
    batch: int = 0  # the last of the recent writes that it surely holds
    commit: Commit | None = None  # at which it was last compared with its data set
    error: tuple[str, bool] | None = None  # why that failed, and whether to try again before the next commit
    patched: tuple[Run, int, Run] | None = None  # a run, a batch, and that run with the items' updates up to it
    refreshing: threading.Lock = field(default_factory=threading.Lock)


class LiveRuns(RunCache):
    """A `RunCache` whose runs are refreshed in memory, on a thread of its own, between `start` and `close`.

    That thread writes nothing to Neo4j or to a run's folder, and does not start pathrec's own server.
    """

    def __init__(self, database: Database, trust: Trust = ()) -> None:
        super().__init__(trust)
        self._database = database
        self._datasets: dict[str, Dataset] = {}
        self._recent: dict[str, RecentWrites] = {}
        self._thread = threading.Thread(target=self._follow, name="pathrec-refresh", daemon=True)
        self._deadline, self._closed, self._wake = Deadline(10**9), False, threading.Event()
        self._opening = False
        self._commit: Commit | None = None  # the latest that was seen
        self._down, self._asking_since = False, math.inf
        self._last_change = self._last_work = -math.inf
        self._work_seconds = 0.0

    def start(self) -> None:
        self._opening = True
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._deadline.cancel()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(_SILENCE)

    def get(self, name: str) -> Run:
        return self.served(name).run

    def served(self, name: str) -> Served:
        """The run as it is now. This never waits for Neo4j or for a refresh."""
        held = cast(_Followed, self._held(name))
        # The run comes last: a refresh replaces it first, so it holds at least what the others say.
        freshness, lag, after, run = self._freshness(held), self._lag(held), held.batch, held.run.current()
        problem = held.error[0] if held.error else None if run.info.data.stored else _FROM_FILES
        warnings = [_OFFLINE] if freshness == "offline" else []
        # Posted events count at once, so a run that only waits to take those in is not stale.
        if freshness == "frozen" or (freshness != "current" and self._last_batch(held) == after):
            warnings += staleness(run.info)
        if recent := self._recent_for(run.info):
            recent.drop_forgotten(run)
            if (batch := recent.last_with_items) > after:
                if (patched := held.patched) is None or patched[:2] != (run, batch):
                    patched = held.patched = run, batch, recent.with_items(run, after)
                run = patched[2]
            if recent.last_dropped > after and not problem:
                warnings.append(_OVERFLOW)
        return Served(name, run, freshness, lag, problem, warnings, recent, after)

    def following(self) -> Following:
        followed = self._followed()
        return Following(
            "unused" if not followed else "down" if self._offline else "up",
            any(held.refreshing.locked() for held in followed),
            not self._opening and (self._offline or all(held.commit for held in followed)),
            {held.name: self._lag(held) for held in followed},
        )

    def record(self, dataset: str, events: Sequence[Mapping[str, Any]], items: Sequence[Mapping[str, Any]] = ()) -> Any:
        """As `Dataset.record`. From its return on, `served` reflects the events and the items' updates."""
        opened, mark = self._dataset(dataset), tombstones.mark()
        if dataset not in self._recent:
            self._recent.setdefault(dataset, RecentWrites(dataset, self._database._connection.identity()))
        recorded = opened.record(events, items)
        self._recent[dataset].add(recorded.events, recorded.updates, mark)
        return recorded

    def refresh(self, name: str) -> Run:
        """Refresh a run now, and save it."""
        held = cast(_Followed, self._held(name))
        self._catch_up(held, self._note(self._database._connection.last_commit()), save=True)
        return held.run

    def _open(self, name: str, folder: Path) -> _Followed:
        run = open_run(folder, trust=self._trust, stale_ok=True)
        self._wake.set()
        return _Followed(name, run, run.info.data.version)

    def _outdated(self, held: OpenRun, folder: Path) -> bool:
        """Saving a refresh and forgetting write the folder too, and must not take the run in memory back in time."""
        assert isinstance(held, _Followed)
        ours, saved = held.run.info, read_record(folder)
        no_later = held.refreshing.locked() or saved.data.version in (held.saved_version, ours.data.version)
        return not (ours.refreshed and no_later and saved.training == ours.training)

    def _followed(self) -> list[_Followed]:
        return [cast(_Followed, held) for held in self._all_held() if held.run.info.data.stored]

    def _dataset(self, name: str) -> Dataset:
        if name not in self._datasets:
            self._datasets[name] = self._database.dataset(name)
        return self._datasets[name]

    def _recent_for(self, info: RunRecord) -> RecentWrites | None:
        recent = self._recent.get(info.dataset) if info.data.stored else None
        return recent if recent and tombstones.same_server(info.data.server, recent.server) else None

    def _last_batch(self, held: _Followed) -> int:
        return recent.last if (recent := self._recent_for(held.run.info)) else 0

    @property
    def _offline(self) -> bool:
        return self._down or time.monotonic() - self._asking_since > _SILENCE

    def _freshness(self, held: _Followed) -> Freshness:
        if not held.run.info.data.stored:
            return "frozen"
        if self._offline:
            return "offline"
        if held.error:
            return "frozen"
        current = held.commit is not None and held.commit == self._commit and held.batch == self._last_batch(held)
        return "current" if current else "behind"

    def _lag(self, held: _Followed) -> float:
        behind = held.run.info.data.stored and self._freshness(held) != "current"
        return time.monotonic() - held.current_at if behind else 0.0

    def _follow(self) -> None:
        with self._deadline.applied():
            self._open_newest()
            while not self._closed:
                self._look()
                self._wake.wait(POLL_SECONDS)
                self._wake.clear()

    def _open_newest(self) -> None:
        """Each data set's newest run, so that it is current before the first request asks for it."""
        records = {}
        for name in run_names():
            with suppress(PathrecError, OSError):
                records[name] = self.info(name)
        by_age = sorted(records, key=lambda name: records[name].created)
        newest = {records[name].dataset: name for name in by_age if records[name].data.stored}
        for name in list(newest.values())[-KEPT:]:
            with suppress(Exception):  # a request for it is told why
                self._held(name)
        self._opening = False

    def _look(self) -> None:
        for held in self._followed():
            with suppress(Exception):  # this drops a run that was removed, and opens one that was trained again
                self._held(held.name, used=False)
        followed, asked = self._followed(), time.monotonic()
        if not followed or (commit := self._last_commit()) is None:
            return
        rest = _REST_IN_A_STREAM if asked - self._last_change < _STREAM_GAP else _REST_AFTER_IT
        rested = asked - self._last_work >= rest * self._work_seconds
        due = []
        for held in followed:
            if self._freshness(held) == "current":
                held.current_at = asked
            elif held.commit is None or (rested and (held.commit != commit or not held.error or held.error[1])):
                due.append(held)
        for held in due:
            self._try_to_catch_up(held, commit)
        if due:
            self._last_work = time.monotonic()
            self._work_seconds = self._last_work - asked + (0 if rested else self._work_seconds)

    def _last_commit(self) -> Commit | None:
        """None while Neo4j is down. One small query tells whether anyone has written anything."""
        self._asking_since = time.monotonic()
        try:
            if self._database._own_server and not local_server().running():
                raise ServerError("It is stopped. Start it with: pathrec db start")
            return self._note(self._database._connection.last_commit())
        except (PathrecError, OSError) as error:
            if not (self._down or self._closed):
                log.warning("Runs answer from what they have until Neo4j is back. %s", explained(error))
            self._down = True
            return None
        finally:
            self._asking_since = math.inf

    def _note(self, commit: Commit) -> Commit:
        if self._down:
            log.info("Neo4j is back.")
        if commit != self._commit:
            self._last_change = time.monotonic()
        self._down, self._commit = False, commit
        return commit

    def _try_to_catch_up(self, held: _Followed, commit: Commit) -> None:
        try:
            self._catch_up(held, commit, save=False)
        except Exception as error:  # a model's own code may raise anything, and the other runs must go on
            passing = isinstance(error, ServerError)
            if self._closed or (passing and self._last_commit() is None):
                return
            problem = explained(error)
            if not held.error or problem != held.error[0]:
                log.warning("The run %r is served as it is, since it cannot be refreshed. %s", held.name, problem)
            held.commit, held.error = commit, (problem, passing)

    def _catch_up(self, held: _Followed, commit: Commit, save: bool) -> None:
        """The commit and the batch are known before the data is read, so the refreshed run surely holds both."""
        with held.refreshing:
            batch, started = self._last_batch(held), time.monotonic()
            before, dataset = held.run.info, self._dataset(held.run.info.dataset)
            # On the same data, a refresh would take in the test rows. That is for the user to ask.
            needed = save or before.refreshed or dataset.version != before.data.version
            run = dataset.refresh(held.run, save=save) if needed else held.run
            if run is not held.run or held.commit is None:
                _warm_up(run, held.run)
            held.run = run
            held.batch, held.commit, held.current_at, held.error, held.patched = batch, commit, started, None, None
            if save:
                held.saved_version = run.info.data.version
        if (now := run.info.refreshed) and now.drift.train and not (before.refreshed and before.refreshed.drift.train):
            log.warning("The run %r has drifted. %s", held.name, now.drift.advice)


def _warm_up(run: Run, earlier: Run) -> None:
    """A run's first list builds indexes and loads compiled code, which no request should wait for."""
    run = run.current()
    known = run.users.ids[np.flatnonzero(run.scorer.knows(np.arange(len(run.users))))[:1]]
    cart = run.recommend(known, 1)["item"]
    if len(cart) and run.scorer.scale is None and not run.model.lacks(FoldsIn):
        run.recommend(known, 1, history=cart.tolist())
    # Worked out anew only if requests have needed them.
    if "transitions" in vars(earlier.current()):
        _ = run.transitions
