"""Whom a request is for: known users, new users with a history, and known users with later events, such as a cart."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.errors import InputError, NotFoundError
from pathrec.evaluation.evaluator import padded
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.models.base import FoldsIn, Sessions, Who
from pathrec.runs.history import Events, History, as_sessions, read_history
from pathrec.runs.lookup import GO_ON, Ids, find_users, id_list, no_such_user
from pathrec.runs.scorer import Answers, Scorer

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

NEW_USER = "new"


@dataclass(frozen=True, eq=False)
class Audience:
    ids: Array
    rows: Array  # a row past the last stands for a user whom the run lacks
    folded: Array  # a mask of those who are scored from a session, and not from what the model holds
    sessions: Sessions | None = None
    named: Sparse | None = None  # the items of each one's events in the request

    @classmethod
    def of(cls, run: "Run", users: Ids | None, history: History | None, strict: bool) -> "Audience":
        """Without `users`: everyone, or else the history's own, who are all new.

        If strict, an id that the run lacks is an error, unless the history gives it an item that the run knows.
        """
        events = None if history is None else read_history(run, history)
        if users is not None:
            ids, rows = _found(run, id_list(users))
        elif events is None:
            ids, rows = run.users.ids[run.users.id_order], run.users.id_order
        else:
            ids = np.array([NEW_USER], object) if events.user is None else pd.unique(events.user)
            rows = np.full(len(ids), len(run.users))
            if strict and not (events.item < len(run.items)).any():
                raise NotFoundError(
                    "The history holds no item that the run knows. Give items by their ids or whole names."
                )
        if events is None:
            audience = cls(ids, rows, np.zeros(len(ids), bool))
        else:
            owners = events.user if users is None or events.user is None else _found(run, list(events.user))[0]
            audience = _with_events(run, ids, rows, owners, events)
        lost = rows == len(run.users)
        if audience.named is not None:
            lost &= np.diff(audience.named.indptr) == 0
        if strict and users is not None and lost.any():
            raise NotFoundError(f"{no_such_user(run.users, ids[lost.argmax()])}\n{GO_ON}")
        return audience

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, which: Array | slice) -> "Audience":
        if self.sessions is None or self.named is None:
            return Audience(self.ids[which], self.rows[which], self.folded[which])
        if np.array_equal(at := np.arange(len(self))[which], np.arange(len(self))):
            return self
        return Audience(self.ids[at], self.rows[at], self.folded[at], self.sessions.take(at), self.named[at])

    def personal(self, scorer: Scorer) -> Array:
        """Whether the model has anything to go on for each."""
        known = scorer.knows(self.rows)
        if self.sessions is None or not scorer.personal.any():  # every user may have been forgotten
            return known
        return known | (self.folded & (np.diff(self.sessions.values.indptr) > 0))

    def unread(self, run: "Run") -> str:
        """For a message about those with nothing to go on: why their histories do not count, if they have some."""
        if self.named is None or not np.diff(self.named.indptr)[~self.personal(run.scorer)].any():
            return ""
        if (least := run.info.job.min_rating) is not None:
            return f" (ratings below {least:g}, the run's --min-rating, do not count)"
        return " (only rated items count)" if run.scorer.scale else " (ratings of 0 or less do not count)"

    def who(self, place: int) -> Who:
        """One of them, as a scorer takes it."""
        if self.sessions is None or not self.folded[place]:
            return int(self.rows[place])
        return self.sessions if len(self) == 1 else self.sessions.take(slice(place, place + 1))

    def scores(self, scorer: Scorer, from_sessions: Answers | None) -> Array:
        """A row of all items for each."""
        if from_sessions is None and len(self):
            return scorer.scores(self.rows)
        scores = np.empty((len(self), len(scorer.item_part)))
        if from_sessions is not None:
            scores[self.folded] = from_sessions.score
        if not self.folded.all():
            scores[~self.folded] = scorer.scores(self.rows[~self.folded])
        return scores

    def left_out(self, run: "Run", include_seen: bool) -> Sparse:
        """The items that each one's list must not hold."""
        shape = len(self), len(run.items)
        if include_seen:
            left_out = sp.csr_array(shape, dtype=bool)
        else:
            left_out = padded(run.seen, (len(run.users) + 1, len(run.items)))[self.rows]
            left_out = left_out if self.named is None else left_out + self.named
        if run.leaves_out_itself:
            own = run.items.rows(self.ids)
            left_out = left_out + _pairs(np.flatnonzero(own != UNKNOWN), own[own != UNKNOWN], shape)
        return left_out

    def from_sessions(self, scorer: Scorer) -> Answers | None:
        """A row of all items for each of the `folded`, if there are any."""
        if self.sessions is None or not self.folded.any():
            return None
        return scorer.predict_sessions(self.sessions if self.folded.all() else self.sessions.take(self.folded))

    def predict(
        self, scorer: Scorer, who: Array, items: Array, from_sessions: Answers | None, times: Array | None = None
    ) -> Answers:
        """The answers for pairs of a place in this audience and an item. A session is scored for now."""
        folded = self.folded[who] & (items < len(scorer.item_part))
        stored = scorer.predict_many(self.rows[who[~folded]], items[~folded], None if times is None else times[~folded])
        if from_sessions is None:
            return stored
        at = (self.folded.cumsum() - 1)[who[folded]], items[folded]
        given = Answers._make(None if column is None else column[at] for column in from_sessions)
        return Answers.joined([stored, given], [np.flatnonzero(~folded), np.flatnonzero(folded)])


def _found(run: "Run", asked: list[str]) -> tuple[Array, Array]:
    """The users' ids, where some were given by name, and their rows."""
    ids, rows = np.array(asked, object), find_users(run.users, asked, strict=False)
    known = rows < len(run.users)
    ids[known] = run.users.ids[rows[known]]
    return ids, rows


def _pairs(rows: Array, columns: Array, shape: tuple[int, int]) -> Sparse:
    return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def _with_events(run: "Run", ids: Array, rows: Array, owners: Array | None, events: Events) -> Audience:
    """Events of users who were not asked for are ignored."""
    distinct = {id: place for place, id in enumerate(dict.fromkeys(ids))}
    if len(distinct) < len(ids):
        places = np.array([distinct[id] for id in ids])
        first = np.unique(places, return_index=True)[1]
        return _with_events(run, ids[first], rows[first], owners, events).take(places)
    if owners is None and len(events.item) and len(ids) > 1:
        raise InputError("The history does not say whose each event is. Name one user, or give it a `user` column.")
    owner = np.array([0] * len(events.item) if owners is None else [distinct.get(id, -1) for id in owners], int)
    if len(owner) and (owner < 0).all():
        log.warning("The history is of other users than those asked for, so it changes nothing.")
    usable = (owner >= 0) & (owner < len(ids)) & (events.item < len(run.items))
    owner, events = owner[usable], events.take(usable)
    named = _pairs(owner, events.item, (len(ids), len(run.items)))
    telling = _telling(run, events, rows[owner] < len(run.users))
    folded = np.bincount(owner[telling], minlength=len(ids)) > 0
    return Audience(ids, rows, folded, as_sessions(run, rows, owner[telling], events.take(telling)), named)


def _telling(run: "Run", events: Events, of_known: Array) -> Array:
    """A mask of the events that the model can read. The others only keep their items out of the list."""
    telling = np.ones(len(of_known), bool)
    if of_known.any() and (reason := run.scorer.model.lacks(FoldsIn)):
        log.warning("%s Known users keep their scores.", reason)
        telling = ~of_known
    if run.scale is None:
        return telling
    (low, high), rating, rates = run.scale, np.where(events.kind == 0, events.rating, np.nan), bool(run.scorer.scale)
    if (unrated := np.isnan(rating) & rates).any():
        if unrated.all() and not of_known.any() and (events.kind == 0).any():
            raise InputError(
                f"{run.info.model} predicts ratings, so give each item of the history a rating. "
                "In a table, name that column 'rating'."
            )
        log.warning("%s predicts ratings, so %d events without one change no score.", run.info.model, unrated.sum())
    # Under a threshold, ratings below the scale are dropped as they were in training. For rankings, 0 is a dislike.
    too_low = (rating < low) & (rates and run.info.job.min_rating is None)
    if len(wrong := np.flatnonzero(too_low | (rating > high))):
        item = run.items.ids[events.item[wrong[0]]]
        raise InputError(
            f"The history rates {item!r} {rating[wrong[0]]:g}. The run's ratings go from {low:g} to {high:g}."
        )
    return telling & ~unrated
