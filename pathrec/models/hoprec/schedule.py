"""How long HOP-Rec trains: a steady step while validation improves, then a step that falls to nothing."""

import logging
from dataclasses import asdict, dataclass

from pathrec._progress import track
from pathrec.models.hoprec.choosing import richness
from pathrec.models.hoprec.descent import Descent
from pathrec.models.hoprec.routes import Walker
from pathrec.models.hoprec.settings import HopRecSettings
from pathrec.models.training import State, Training

log = logging.getLogger(__name__)

# Walks for each interaction. Small data sets count as having _FEW.
_FIRST_CHECK, _USUAL, _MOST = 4, 20, 100
_FEW = 5_000
_GROWTH = 1.6  # checks grow apart, so that they cost little however long training is
_PROGRESS = 1.02
_POINTS = 10  # on the learning curve of a run whose length is known
_LEAST_RATE = 1e-4


@dataclass
class _Plan:
    walks: int | None  # None while validation still improves
    best: float = 0.0


class Schedule:
    def __init__(self, data: Training, settings: HopRecSettings) -> None:
        self._data, self._settings = data, settings
        self._size = round(max(data.interactions.nnz, _FEW) * richness(settings.path_confidences or []))
        self.descent = Descent(data.shape, settings, data.options)
        self.plan = _Plan(settings.walks or (None if data.validation else _USUAL * self._size))
        if saved := data.options.checkpoints.latest():
            self.descent.users[:], self.descent.items[:] = saved["users"], saved["items"]
            self.descent.walked, self.plan = saved["walked"], _Plan(**saved["plan"])
        else:
            unaware = data.validation.training if data.validation and not settings.walks else data
            self.descent.start(unaware.interactions)

    def _state(self) -> State:
        descent = self.descent
        return {"users": descent.users, "items": descent.items, "walked": descent.walked, "plan": asdict(self.plan)}

    def _point(self, walker: Walker, validate: bool) -> dict[str, float]:
        point = {"step": self.descent.walked, "loss": self.descent.loss(walker)}
        if validate and self._data.validation:
            point["validation"] = self._data.validation.score(self.descent.scores)
        self._data.options.record(point)
        return point

    def find_length(self, walker: Walker) -> None:
        """Train at the full step, on a walker that does not know the validation rows, until they stop improving."""
        descent, plan, settings, validation = self.descent, self.plan, self._settings, self._data.validation
        assert validation is not None
        with track("Walking while validation improves") as advance:
            while plan.walks is None:
                until = max(_FIRST_CHECK * self._size, round(descent.walked * _GROWTH))
                descent.walk(walker, until, lambda walked: settings.learning_rate, advance)
                score = self._point(walker, validate=True)["validation"]
                if score <= plan.best * _PROGRESS or until >= _MOST * self._size or validation.late:
                    # Falling takes at least a third of the run: the validation rows are learned there.
                    plan.walks = round(until / min(max(settings.steady, 1 / 3), 2 / 3))
                    log.info("Validation levelled off after %s walks, of %s in all.", f"{until:,}", f"{plan.walks:,}")
                plan.best = score
                self._data.options.checkpoints.offer(self._state)

    def finish(self, walker: Walker) -> int:
        """Make the remaining walks, and return how many there were in all."""
        descent, walks, settings, validation = self.descent, self.plan.walks, self._settings, self._data.validation
        assert walks is not None

        def rate(walked: int) -> float:
            return settings.learning_rate * min(1, max((1 - walked / walks) / (1 - settings.steady), _LEAST_RATE))

        with track("Walking", walks) as advance:
            advance(descent.walked)
            for point in range(1, _POINTS + 1):
                if (until := walks * point // _POINTS) > descent.walked:
                    descent.walk(walker, until, rate, advance)
                    # Rows that are being learned say nothing about quality.
                    self._point(walker, validate=validation is not None and not validation.included)
                    self._data.options.checkpoints.offer(self._state)
        return walks
