"""The `sequence` model: a non-negative sum of paths with order, of a user's own habits, and of trends."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.evaluation.splits import DAY
from pathrec.graph_schema.history import Histories
from pathrec.models.base import Part, Settings, Term, Trace, Who
from pathrec.models.change import Change
from pathrec.models.sequence import reasons
from pathrec.models.sequence.hops import ATTRIBUTES, NEAR, USERS
from pathrec.models.sequence.ordered import Log, Ordered
from pathrec.models.sequence.terms import KNEES, Terms
from pathrec.models.training import State, Training

_Curves = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=1 + len(KNEES), max_length=1 + len(KNEES))]
_RELATING = {NEAR: 1.0, USERS: 0.5, ATTRIBUTES: 0.1}


class SequenceSettings(Settings):
    days: float | None = Field(None, ge=0, description="The period to predict; 0 is each user's next event or basket")
    weights: dict[str, _Curves] | None = Field(None, min_length=1, description="Of each term's curves")


class SequencePaths(Ordered):
    """Walks from a user's latest events, with repeats and trends, weighted on the task that the split sets."""

    name = "sequence"
    settings: SequenceSettings

    def fit(self, data: Training) -> None:
        # Imported here: a saved model answers without it.
        from pathrec.models.sequence.weights import learn

        validation, log = data.validation, Log.of(data)
        if self.settings.days is None:
            period = validation and validation.period
            self.settings = self.settings.model_copy(update={"days": (period or 0) / DAY})
        if self.settings.weights is None:
            inner = Log.of(validation.training) if validation and validation.included else log
            learned = learn(inner, validation, self._period, data.options)
            weights = {name: [round(float(weight), 5) for weight in curves] for name, curves in learned.items()}
            self.settings = self.settings.model_copy(update={"weights": weights})
        self._take_on(log)
        known = self._terms.names(repeats=True)
        if not any(name in known for name in self._weights):
            name = next(iter(self._weights))
            raise InputError(f"sequence has no term {name!r} on this data. {choices(name, known)}")

    @property
    def _period(self) -> float | None:
        return DAY * self.settings.days if self.settings.days else None

    def _take_on(self, log: Log) -> None:
        self.log, self._terms = log, Terms(log, self._period)
        self._weights = {name: np.array(one, np.float32) for name, one in (self.settings.weights or {}).items()}

    def refresh(self, data: Training, change: Change) -> None:
        self._take_on(Log.of(data))

    def restore(self, state: State) -> None:
        self._take_on(Log.restored(state["log"]))

    def _scores(self, histories: Histories) -> Array:
        scores, users = np.empty((len(histories), self.log.items), np.float32), np.arange(len(histories))
        for block in self._terms.blocks(len(users)):
            scores[block] = self._terms.values(histories.take(users[block]), self._weights).total(self._weights).T
        scores -= scores.mean(axis=1, keepdims=True)
        return scores

    def _explained(self, who: Who, item: int) -> list[Part]:
        return reasons.parts(self._terms, self._weights, self._history(who), item)

    def trace(self, who: Who) -> Trace:
        values = self._terms.values(self._history(who), self._weights)
        scores = values.total(self._weights).T
        mean = scores.mean()
        return Trace(scores[0] - mean, partial(reasons.traced, self._terms, self._weights, values, float(mean)))

    def terms(self, who: Who, items: Array) -> list[Term]:
        return self.trace(who).terms(items)

    def related(self, items: Array, by: str | None = None) -> Array:
        start, total = np.zeros((self.log.items, len(items)), np.float32), np.zeros((len(items), self.log.items))
        start[items, np.arange(len(items))] = 1
        for hop, weight in _RELATING.items():
            reached = self._terms.hops.forward(hop, start) * (1 - start)
            total += weight * (reached / reached.max(axis=0).clip(1e-20)).T
        return np.where(total > 0, total, -np.inf)

    def summary(self) -> list[dict[str, Any]]:
        """A term's weight is what it adds where it is at its highest."""
        weights = {name: round(sum(curves), 3) for name, curves in (self.settings.weights or {}).items()}
        return [{"term": name, "weight": weights[name]} for name in sorted(weights, key=lambda name: -weights[name])]

    def memory(self, data: Training) -> tuple[int, str]:
        return 400 * len(data.histories.item) + 2_000 * data.shape[1], "Train on a later part of the events."
