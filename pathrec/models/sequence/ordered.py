"""What the models that read order share: they keep the histories, and score any history in the same way."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.algorithms.order import Moments
from pathrec.evaluation.splits import DAY
from pathrec.graph_schema.history import Histories
from pathrec.models.base import Prediction, Sessions, Who
from pathrec.models.built_in import BuiltIn
from pathrec.models.erasure import Erasure
from pathrec.models.graph_features import column_type, described, tf_idf
from pathrec.models.training import State, Training

LONG_AGO = -1e18  # the time of events that have none: they are one moment, before all others
_FEW = 30  # events
_MOST_ATTRIBUTES = 8  # kinds


@dataclass(frozen=True, eq=False)
class Log:
    """All users' events, and what is known of the items."""

    histories: Histories
    items: int
    confidences: Array  # of each kind of event
    attributes: dict[str, Sparse]  # items by the values of each kind
    now: float | None  # None without a clock that all users share

    @classmethod
    def of(cls, data: Training, attributes: bool = True) -> "Log":
        kinds = described(data, data.item_type, features=False).items() if attributes else ()
        distinct: dict[bytes, tuple[str, Sparse]] = {}
        for name, matrix in ((name, tf_idf(kind)) for name, kind in kinds):
            if matrix.count_nonzero():  # a column that is both a property and a node type counts once
                distinct.setdefault(_likeness(matrix), (name, matrix))
        held = dict(islice(distinct.values(), _MOST_ATTRIBUTES))
        confidences = np.array(list(data.graph.schema.interactions.values()), float)
        return cls(replace(data.histories, weight=None), data.shape[1], confidences, held, _now(data))

    def moments_of(self, histories: Histories) -> Moments:
        times = np.full(len(histories.item), np.nan) if histories.time is None else histories.time
        placed = replace(histories, time=np.nan_to_num(times, nan=LONG_AGO))
        moments = Moments.of(placed, self.items, self.confidences[histories.kind])
        moments.events.data = np.log2(1 + moments.events.data)  # ten of a kind at once are not ten choices
        return moments

    @cached_property
    def moments(self) -> Moments:
        return self.moments_of(self.histories)

    def state(self) -> State:
        held = {"histories": dict(vars(self.histories)), "attributes": [list(pair) for pair in self.attributes.items()]}
        return held | {"items": self.items, "confidences": self.confidences, "now": self.now}

    @classmethod
    def restored(cls, state: State) -> "Log":
        histories, attributes = Histories(**state["histories"]), dict(state["attributes"])
        return cls(histories, state["items"], state["confidences"], attributes, state["now"])


def _now(data: Training) -> float | None:
    """The last time, unless a few events lie far past the rest: they must not make all others old."""
    times = data.histories.time
    if data.now is None or times is None or len(times := times[~np.isnan(times)]) < 20 * _FEW:
        return data.now
    before, few = np.partition(times, [-20 * _FEW, -_FEW])[[-20 * _FEW, -_FEW]]
    return min(data.now, float(few + max(few - before, DAY)))


def _likeness(attributes: Sparse) -> bytes:
    """The same for two kinds that join the same items, in whatever order their values stand."""
    return (attributes.sign() @ (np.arange(1, attributes.shape[0] + 1) @ attributes.sign())).tobytes()


class Ordered(BuiltIn):
    """A user's scores have the mean 0, so that a part of one says what sets the item apart."""

    log: Log

    @abstractmethod
    def _scores(self, histories: Histories) -> Array: ...

    def scores(self, users: Array) -> Array:
        return self._scores(self.log.histories.take(users))

    def scores_for(self, history: Sparse) -> Array:
        """Without order, the items are one moment: now."""
        kinds, times = np.zeros(history.nnz, np.uint8), np.full(history.nnz, self.log.now or 0.0)
        return self._scores(Histories(history.indptr, history.indices, kinds, None, times))

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        return Prediction(self._scores(sessions.events))

    def predict(self, users: Array, items: Array) -> Prediction:
        # Users without events all have the same scores, and there may be very many of them.
        idle = np.diff(self.log.histories.offsets)[users] == 0
        return super().predict(np.where(idle, users[idle][:1].sum(), users), items)

    def _history(self, who: Who) -> Histories:
        return who.events if isinstance(who, Sessions) else self.log.histories.of_user(who)

    def state(self) -> State:
        return {"log": self.log.state(), **super().state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.log = Log.restored(state["log"])

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        histories = Histories(**state["log"]["histories"])
        events = histories.events()
        own = (events.source == node.row) & (node.type == node.user)
        own |= (events.target == node.row) & (node.type == node.item)
        state["log"]["histories"] = dict(vars(histories.where(~own)))
        for name, attributes in state["log"]["attributes"]:
            node.erase(attributes, node.item, column_type(node.schema, node.item, name))
