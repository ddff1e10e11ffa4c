"""Each user's own most bought items: the floor that a model of repeats must clear."""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.history import Histories
from pathrec.models.base import Evidence, Part, Prediction, Sessions
from pathrec.models.baselines.popular import Popular, popularity_part
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training


class Frequent(Popular):
    """An item's score is the number of the user's events with it, each counted by confidence.

    Popularity breaks ties and orders the other items, by less than one event's worth.
    """

    name = "frequent"

    def fit(self, data: Training) -> None:
        super().fit(data)
        self._take_on(data)

    def refresh(self, data: Training, change: Change) -> None:
        super().refresh(data, change)
        self._take_on(data)

    def _take_on(self, data: Training) -> None:
        schema = data.graph.schema
        self.confidences = np.array(list(schema.interactions.values()), float)
        self.counted = np.array([schema.relations[name].repeats == "count" for name in schema.interactions])
        self.counts = self.counts.astype(float) / (self.counts.max() + 1) * self.confidences.min()
        self.own = self._own(data.histories)

    def _own(self, histories: Histories) -> Sparse:
        events = histories.events()
        worth = self.confidences[histories.kind]
        if events.weight is not None:  # without times, one event of a counted relation stands for all of its pair's
            worth = worth * np.where(self.counted[histories.kind], np.nan_to_num(events.weight, nan=1), events.liked)
        return sp.csr_array((worth, (events.source, events.target)), shape=(len(histories), len(self.counts)))

    def scores(self, users: Array) -> Array:
        return self.own[users].toarray() + self.counts

    def scores_for(self, history: Sparse) -> Array:
        return history.toarray() + self.counts

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        return Prediction(self.scores_for(self._own(sessions.events)))

    def predict(self, users: Array, items: Array) -> Prediction:
        return Prediction(self.own[users, items] + self.counts[items] if len(users) else np.zeros(0))

    def explain(self, user: int, item: int) -> list[Part]:
        return self._parts(float(self.own[user, item]), item)

    def explain_session(self, session: Sessions, item: int) -> list[Part]:
        return self._parts(float(self._own(session.events)[0, item]), item)

    def _parts(self, own: float, item: int) -> list[Part]:
        rest = popularity_part(self.counts[item], self.settings.days)
        if not own:
            return [rest]
        # Under other confidences the sum is no number of events.
        often = "before" if (self.confidences != 1).any() else "once" if own == 1 else f"{own:g} times"
        return [
            Part("own history", own, [Evidence("item", item, contribution=own)], f"you took {{item}} {often}"),
            rest,
        ]

    def state(self) -> State:
        return {**super().state(), "own": self.own, "confidences": self.confidences, "counted": self.counted}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.own, self.confidences, self.counted = state["own"], state["confidences"], state["counted"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        node.erase(state["own"], node.user, node.item)
