"""The time budget, and how a member is made to keep to it."""

import time
from dataclasses import replace

from pathrec.models.base import Model
from pathrec.models.training import Checkpoints, OutOfTime, Training


class Budget:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._start = seconds, time.monotonic()
        self.deadline = self._start + seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self._start

    @property
    def left(self) -> float:
        return max(self.seconds - self.spent, 0)

    def share(self, share: float) -> "Budget":
        """Of what is left."""
        return Budget(share * self.left)


def train_within(model: Model, data: Training, budget: Budget, needed: bool = False) -> bool:
    """False if time ran out. A model that is `needed` is hurried, but never stopped."""
    try:
        model.fit(_hurried(data, budget, stop=not needed))
    except OutOfTime:
        return False
    return True


def _hurried(data: Training, budget: Budget, stop: bool) -> Training:
    """The data without its validation rows. A search on them ends at half of the budget."""

    def record(point: dict[str, float]) -> None:
        if stop and not budget.left:
            raise OutOfTime

    options = replace(data.options, checkpoints=Checkpoints(), record=record, deadline=budget.deadline)
    validation = data.validation
    if validation is None:
        return Training(data.counts, options)
    inner, halfway = Training(validation.training.counts, options), budget.share(0.5).deadline
    return Training(inner.counts, options, replace(validation, training=inner, included=False, deadline=halfway))
