"""Training each candidate without the validation rows, and the kept ones again with them."""

import logging
import math
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import InputError, TrainingError
from pathrec.models.auto.budget import Budget, train_within
from pathrec.models.auto.candidates import Candidate
from pathrec.models.auto.examples import ndcgs
from pathrec.models.auto.members import member_class, restored, stored
from pathrec.models.base import Model
from pathrec.models.training import State, Training, Validation

log = logging.getLogger(__name__)

NO_TIME = "too slow for the time left"
_MEMBER_SHARE = 0.7  # of the time left, so that those after it get a turn
_WEAKEST_PRIOR = 0.1
_LEAST_WEIGHT = 0.01  # of a path in SemRec


@dataclass(eq=False)
class Trial:
    """A candidate, and what became of it."""

    candidate: Candidate
    model: Model | None = None
    predictions: Array | None = None  # of the validation ratings
    results: Array | None = None  # each validation rating's squared error, or each validation user's NDCG
    alone: float | None = None  # its validation RMSE or NDCG
    added: float | None = None
    seconds: float = 0.0
    note: str | None = None

    def train(self, model: Model, data: Training, budget: Budget, needed: bool = False) -> None:
        """If the model is not `needed`, a lack of time or a failure only leaves a note."""
        started = time.monotonic()
        try:
            if (needed or self.candidate.seconds < budget.left) and train_within(model, data, budget, needed):
                self.model = model
            else:
                self.note = NO_TIME
        except (InputError, TrainingError) as error:
            if needed:
                raise
            log.warning("auto leaves out %s: %s", self.candidate.name, error)
            self.note = str(error)
        self.seconds += time.monotonic() - started

    def measure(self, validation: Validation) -> None:
        model, rows = self.model, validation.rows
        if model is None:
            return
        if model.task == "rating":
            self.predictions = model.predict(rows.source, rows.target).score
            self.results = (self.predictions - rows.weight) ** 2
            self.alone = float(np.sqrt(self.results.mean()))
        else:
            self.results = ndcgs(validation, [model], model.scores)
            self.alone = float(self.results.mean())

    def state(self) -> State:
        model = self.model and stored(self.model)
        return {"candidate": self.candidate.name, "model": model, "seconds": self.seconds, "note": self.note}


def try_all(data: Training, validation: Validation, trials: list[Trial], budget: Budget) -> None:
    """The first is trained however short the time. An interrupted job goes on after the last member that it saved."""
    waiting, checkpoints = [trial for trial in trials if not trial.note], data.options.checkpoints
    saved = {state["candidate"]: state for state in (checkpoints.latest() or {}).get("trials", [])}
    with track("Trying members", len(waiting)) as advance:
        for number, trial in enumerate(waiting):
            if state := saved.get(trial.candidate.name):
                vars(trial).update(state, candidate=trial.candidate, model=state["model"] and restored(state["model"]))
            else:
                _try(data, trial, waiting[:number], budget.share(1 if trial is waiting[-1] else _MEMBER_SHARE))
                checkpoints.offer(partial(_progress, waiting[: number + 1]))
            trial.measure(validation)
            advance(1)


def _progress(trials: list[Trial]) -> State:
    return {"trials": [trial.state() for trial in trials]}


def _try(data: Training, trial: Trial, earlier: list[Trial], budget: Budget) -> None:
    more = {"priors": _priors(earlier)} if trial.candidate.kind == "ease" else {}
    if not trial.candidate.settings.get("interactions", True) and not more["priors"]:
        trial.note = "no attribute predicts much"
        return
    trial.train(trial.candidate.model(**more), data, budget, needed=not earlier)


def _priors(trials: list[Trial]) -> dict[str, float]:
    """How far EASE trusts each kind of attribute: by how well its path does beside the best of the walks."""
    walks, priors = [trial for trial in trials if trial.candidate.kind != "ease"], dict[str, float]()
    best = max((trial.alone or 0 for trial in walks), default=0)
    for trial in walks:
        if (name := trial.candidate.attribute) and trial.alone:
            priors[name] = max(priors.get(name, 0), round(2 * (trial.alone / best) ** 1.5, 3))
    return {name: strength for name, strength in priors.items() if strength >= _WEAKEST_PRIOR}


def train_again(data: Training, kept: list[Trial]) -> None:
    """With the settings that were chosen on the validation rows. The search has left the time for it."""
    with track("Training the kept members on all rows", len(kept)) as advance:
        for trial in kept:
            assert trial.model is not None
            settings = trial.model.settings.model_dump()
            if trial.candidate.kind == "semrec":
                settings = _without_idle_paths(data, settings, trial.model.summary())
            started = time.monotonic()
            trial.model = trained(trial.candidate.kind, settings, data)
            trial.seconds += time.monotonic() - started
            advance(1)


def trained(kind: str, settings: dict[str, Any], data: Training) -> Model:
    """A member whose settings are all chosen, on every row of `data`."""
    model = member_class(kind)(**settings)
    train_within(model, Training(data.counts, data.options), Budget(math.inf))
    return model


def _without_idle_paths(data: Training, settings: dict[str, Any], voices: list[dict[str, Any]]) -> dict[str, Any]:
    """In SemRec's summary, each path is followed by any other voice that comes from it."""
    texts = {data.counts.path(text).short: text for text in settings["paths"]}
    text, idle = None, set(settings["paths"])
    for voice in voices:
        text = texts.get(voice["path"], text)
        if voice["weight"] >= _LEAST_WEIGHT:
            idle.discard(text)
    if len(idle) == len(texts):
        return settings
    by_path = {key: value for key, value in settings.items() if isinstance(value, dict)}
    shortened = {key: {path: one for path, one in value.items() if path not in idle} for key, value in by_path.items()}
    return settings | shortened | {"paths": [text for text in settings["paths"] if text not in idle]}
