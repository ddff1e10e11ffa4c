"""The same list for everyone: the floor that a ranking model must clear."""

from functools import reduce
from typing import ClassVar

import numpy as np
from pydantic import Field

from pathrec._types import Array, Sparse
from pathrec.errors import InputError
from pathrec.evaluation.significance import paired_test
from pathrec.evaluation.splits import DAY
from pathrec.models.base import Part, Prediction, Settings, Who
from pathrec.models.built_in import ITEM, BuiltIn, Layout
from pathrec.models.change import Change
from pathrec.models.training import Training

_WINDOWS = (1.0, 3.0, 7.0, 14.0, 30.0, 90.0, 180.0, 365.0, 1095.0)  # in days


def popularity(data: Training, days: float | None) -> Array:
    """Each item's users in the last `days`, or ever, each counted by confidence. Above 0 if it has any at all."""
    ever = data.interactions.sum(axis=0)
    if not days or data.now is None:
        return ever
    schema, recent = data.graph.schema, []
    for name, confidence in schema.interactions.items():
        times = data.graph.edges(name).time
        if times is not None and not schema.relations[name].positions:
            recent.append(data.graph.adjacency(name, times > data.now - days * DAY) * confidence)
    # The whole history breaks ties, by less than one user's worth.
    ties = ever.astype(float) / (ever.max() + 1) * min(schema.interactions.values())
    return reduce(lambda first, second: first.maximum(second), recent).sum(axis=0) + ties


def best_window(data: Training) -> float | None:
    """The days that validate best; 0 unless they beat the whole history by more than chance; None without times."""
    if data.now is None:
        return None
    if data.validation is None or not len((evaluator := data.validation.evaluator()).users):
        return 0.0
    ndcgs = {days: evaluator.ndcgs_of_one_list(popularity(data.validation.training, days)) for days in (0.0, *_WINDOWS)}
    best = max(ndcgs, key=lambda days: ndcgs[days].mean())
    return best if paired_test(ndcgs[best], ndcgs[0.0], evaluator.users).low > 0 else 0.0


def popularity_part(score: float, days: float | None) -> Part:
    reason = f"it is popular in the last {'day' if days == 1 else f'{days:g} days'}" if days else None
    return Part("popularity", float(score), reason=reason)


class PopularSettings(Settings):
    days: float | None = Field(None, ge=0)  # of the window before now; 0 is the whole history


class Popular(BuiltIn):
    """An item's score is the number of its users in a window before now, each counted by confidence."""

    name = "popular"
    settings: PopularSettings
    _layout: ClassVar[Layout] = {"counts": (ITEM,)}

    def fit(self, data: Training) -> None:
        if self.settings.days is None and (days := best_window(data)) is not None:
            self.settings = self.settings.model_copy(update={"days": days})
        if self.settings.days and data.now is None:
            raise InputError(f"A window of days needs times, and {data.graph.schema.main.name} has none. Leave it out.")
        self.counts = popularity(data, self.settings.days)

    def refresh(self, data: Training, change: Change) -> None:
        self.counts = popularity(data, self.settings.days)

    def scores(self, users: Array) -> Array:
        return np.tile(self.counts, (len(users), 1))

    def scores_for(self, history: Sparse) -> Array:
        return np.tile(self.counts, (history.shape[0], 1))

    def predict(self, users: Array, items: Array) -> Prediction:
        return Prediction(self.counts[items])

    def _explained(self, who: Who, item: int) -> list[Part]:
        return [popularity_part(self.counts[item], self.settings.days)]
