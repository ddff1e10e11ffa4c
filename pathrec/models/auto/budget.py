"""The time budget, and how a member is made to keep to it."""

import time
from collections.abc import Callable
from dataclasses import replace

from pathrec._types import Array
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
    """The data without its validation rows. Past half of the budget they seem not to improve, which ends a search."""

    def record(point: dict[str, float]) -> None:
        if stop and not budget.left:
            raise OutOfTime

    options = replace(data.options, checkpoints=Checkpoints(), record=record, deadline=budget.deadline)
    validation = data.validation
    if validation is None:
        return Training(data.counts, options)
    asked = 0

    def score(scores: Callable[[Array], Array]) -> float:
        nonlocal asked
        asked += 1
        late = asked > 1 and budget.left < budget.seconds / 2
        return 0.0 if late else validation.score(scores)

    inner = Training(validation.training.counts, options)
    return Training(inner.counts, options, replace(validation, training=inner, included=False, score=score))
