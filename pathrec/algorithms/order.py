"""Order and time in histories, as sparse matrices: what each user took lately, and which item follows which.

Events of equal time are one moment, with no order among them. An event without a time is in no moment.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.errors import InputError
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.timing import Window

MAX_LINKS = 30_000_000


class Transition(NamedTuple):
    """Items by items, as the product of three factors. One large basket would make the product dense."""

    into: Sparse  # items by moments
    across: Sparse  # moments by moments
    out: Sparse  # moments by items

    def reversed(self) -> "Transition":
        return Transition(self.out.T.tocsr(), self.across.T.tocsr(), self.into.T.tocsr())

    def matrix(self) -> Sparse:
        return self.into @ (self.across @ self.out)


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments of all users, user by user, the earliest first."""

    offsets: Array  # user u's moments are those from offsets[u] up to offsets[u + 1]
    user: Array
    time: Array  # NaN where the order alone is known
    of_event: Array  # the moment of each event of the histories, or -1
    events: Sparse  # moments by items: how many events, or the sum of their values

    @classmethod
    def of(cls, histories: Histories, items: int, values: Array | None = None, as_given: bool = False) -> "Moments":
        """`values` says what each event counts for, in place of 1. One that counts for 0 still makes a moment.

        With `as_given`, a history with no times at all is in the order of its events, as a request's is.
        """
        users = np.arange(len(histories)).repeat(np.diff(histories.offsets))
        times = np.full(len(users), np.nan) if histories.time is None else histories.time
        placed = ~np.isnan(times)
        if as_given:
            placed |= np.bincount(users[placed], minlength=len(histories))[users] == 0
        opens = placed & ((np.diff(users, prepend=-1) != 0) | (np.diff(times, prepend=np.nan) != 0))
        of_event = np.where(placed, opens.cumsum() - 1, -1)
        values = np.ones(len(users)) if values is None else values
        entries = values[placed].astype(np.float64), (of_event[placed], histories.item[placed])
        events = sp.csr_array(entries, shape=(int(opens.sum()), items))
        events.eliminate_zeros()
        offsets = np.r_[0, np.bincount(users[opens], minlength=len(histories)).cumsum()]
        return cls(offsets, users[opens], times[opens], of_event, events)

    def __len__(self) -> int:
        return len(self.user)

    @property
    def later(self) -> Array:
        """How many moments of its user follow each one: 0 for the latest."""
        return self.offsets[self.user + 1] - 1 - np.arange(len(self))

    def recency(self, window: Window, now: float | Array | None = None) -> Array:
        """What each moment counts for, looking back from now: one time, or one for each user, or else the last time.

        A moment without a time, or after now, is as fresh as can be.
        """
        now = np.fmax.reduce(self.time, initial=-np.inf) if now is None else now
        age = np.fmax((now[self.user] if isinstance(now, np.ndarray) else now) - self.time, 0)
        later = self.later
        inside = (later < (window.moments or np.inf)) & (age <= (np.inf if window.seconds is None else window.seconds))
        return np.where(inside, window.weights(later, age), 0)

    def recent(self, window: Window, now: float | Array | None = None) -> Sparse:
        """Users by items: the events in a window before now, each with its weight."""
        shape = len(self.offsets) - 1, len(self)
        chosen = sp.csr_array((self.recency(window, now), np.arange(len(self)), self.offsets), shape=shape)
        return chosen @ self.events

    def reach(self, window: Window) -> Array:
        """How many of the moments that follow each one lie in the window."""
        reach = np.minimum(self.later, window.moments or len(self))
        if window.seconds is None:
            return reach
        # Ranks in place of times, so that one sorted key holds the user too.
        times, ranks = np.unique(self.time, return_inverse=True)
        beyond = np.searchsorted(times, self.time + window.seconds, "right")
        base = self.user * (len(times) + 1)
        return np.minimum(reach, np.searchsorted(base + ranks, base + beyond) - 1 - np.arange(len(self)))

    def links(self, window: Window) -> Sparse:
        """Moments by moments: from each to the later ones of its user in the window, with their weights."""
        reach = self.reach(window)
        starts = np.r_[0, reach.cumsum()]
        if starts[-1] > MAX_LINKS:
            raise InputError(
                f"This window holds {starts[-1]:,} pairs of moments; the limit is {MAX_LINKS:,}. "
                "Narrow it, or limit the number of moments too, as in (next 7d, next 20)."
            )
        earlier = np.arange(len(self)).repeat(reach)
        between = np.arange(starts[-1]) - starts[earlier]
        later = earlier + 1 + between
        weights = window.weights(between, np.nan_to_num(self.time[later] - self.time[earlier]))
        return sp.csr_array((weights, later, starts), shape=(len(self), len(self)))

    def next(self, window: Window) -> Transition:
        """From an item to those that the same user took later, within the window. `reversed` gives the previous."""
        return Transition(self.events.T.tocsr(), self.links(window), self.events)

    def together(self) -> Transition:
        """From an item to those of the same moment, itself included."""
        return Transition(self.events.T.tocsr(), sp.eye_array(len(self), format="csr"), self.events)
