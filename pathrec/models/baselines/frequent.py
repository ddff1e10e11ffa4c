"""Each user's own most bought items: the floor that a model of repeats must clear."""

from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.history import Histories
from pathrec.models.base import Evidence, Part, Prediction, Sessions, Who
from pathrec.models.baselines.popular import Popular, popularity_part
from pathrec.models.built_in import ITEM, USER, Layout
from pathrec.models.change import Change
from pathrec.models.training import Training


class Frequent(Popular):
    """An item's score is the number of the user's events with it, each counted by confidence.

    Popularity breaks ties and orders the other items, by less than one event's worth.
    """

    name = "frequent"
    _layout: ClassVar[Layout] = {"own": (USER, ITEM), "confidences": (), "counted": ()}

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

    def _explained(self, who: Who, item: int) -> list[Part]:
        own = float(self._own(who.events)[0, item] if isinstance(who, Sessions) else self.own[who, item])
        rest = popularity_part(self.counts[item], self.settings.days)
        if not own:
            return [rest]
        # Under other confidences the sum is no number of events.
        often = "before" if (self.confidences != 1).any() else "once" if own == 1 else f"{own:g} times"
        return [
            Part("own history", own, [Evidence("item", item, contribution=own)], f"you took {{item}} {often}"),
            rest,
        ]
