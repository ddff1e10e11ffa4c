"""Which candidates to keep and how to weigh them, found on the validation rows within a time budget."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import InputError, TrainingError
from pathrec.evaluation.evaluator import VALIDATION_K
from pathrec.models.auto.bands import Bands, clearly_better
from pathrec.models.auto.blend import KNEES, Blend
from pathrec.models.auto.candidates import Candidate
from pathrec.models.auto.examples import FOLDS, Examples, counts_of, ndcgs, ranking_examples, rating_examples, shuffled
from pathrec.models.auto.members import member_class, restored, stored, unreached
from pathrec.models.auto.weighing import Fit, fit_weights
from pathrec.models.base import Model
from pathrec.models.training import Checkpoints, OutOfTime, State, Training, Validation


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


_FEWEST = 4 * FOLDS  # validation rows, or their users, on which weights are learned
_TOO_FEW = "too few validation rows to weigh it"
# By the number of later fits: the share of the budget for trying members, and that of the rest for weighing them.
_SHARES = ((0.75, 0.8), (0.5, 0.4), (0.3, 0.2))
_GROWTH = 1.2  # a later fit has more rows


class Search:
    def __init__(self, data: Training, task: str, candidates: list[Candidate], seconds: float) -> None:
        self._data, self._rating, self._budget = data, task == "rating", Budget(seconds)
        self._trials = [Trial(candidate, note=candidate.obstacle) for candidate in candidates]
        validation = data.validation
        self._mean = _mean(validation.training if validation else data) if self._rating else None
        self._later_fits = bool(validation and validation.included) + data.options.refit_follows
        self._kept: list[Trial] = []
        self._blended: float | None = None  # the validation result of the blend
        self._paths: list[dict[str, Any]] = []  # SemRec's, as they were tried

    def run(self) -> tuple[dict[str, Model], Blend]:
        """The members by name, and their blend."""
        data, validation, budget = self._data, self._data.validation, self._budget
        if validation is None or self._size(validation) < _FEWEST:
            first, *others = (trial for trial in self._trials if not trial.note)
            for trial in others:
                trial.note = _TOO_FEW
            first.train(first.candidate.model(), Training(data.counts, data.options), budget, needed=True)
            self._kept, blend = [first], Blend.of_one(self._mean)
        else:
            trying, weighing = _SHARES[self._later_fits]
            try_all(data, validation, self._trials, budget.share(trying))
            blend = self._choose(validation, budget.share(weighing))
            self._paths = [
                row for t in self._trials if t.model and t.model.name == "semrec" for row in t.model.summary()
            ]
            for trial in set(self._trials) - set(self._kept):
                trial.model = None
            if validation.included:
                train_again(data, self._kept)
        return {trial.candidate.name: trial.model for trial in self._kept if trial.model}, blend

    def rows(self) -> list[dict[str, Any]]:
        """The kept members in the order in which they joined, then the others, then the blend."""
        rows = []
        for trial in sorted(self._trials, key=lambda trial: (trial not in self._kept, self._rank(trial))):
            kept = trial in self._kept
            rows.append(_row(trial.candidate.name, kept, trial.alone, trial.added, trial.seconds, trial.note))
            if trial.candidate.kind == "semrec":
                used = {row["path"] for row in trial.model.summary()} if trial.model else set()
                for row in self._paths:
                    note = f"weight {row['weight']:.2f}"
                    rows.append(_row(f"semrec: {row['path']}", row["path"] in used, None, None, None, note))
        measure = f"validation {'RMSE' if self._rating else f'NDCG@{VALIDATION_K}'}"
        return [*rows, _row("all together", True, self._blended, None, self._budget.spent, measure)]

    def _size(self, validation: Validation) -> int:
        return len(validation.rows if self._rating else validation.evaluator().users)

    def _rank(self, trial: Trial) -> float:
        return np.inf if trial.alone is None else trial.alone if self._rating else -trial.alone

    def _quality(self, results: Array) -> float:
        """Higher is better."""
        return float(-np.sqrt(results.mean()) if self._rating else results.mean())

    def _affordable(self, kept: Sequence[Trial]) -> bool:
        """Whether the time left is enough to train these members as often as is still to come."""
        return self._later_fits * _GROWTH * sum(trial.seconds for trial in kept) <= self._budget.left

    def _choose(self, validation: Validation, budget: Budget) -> Blend:
        trials = sorted((trial for trial in self._trials if trial.alone is not None), key=self._rank)
        self._kept, blend, results = trials[:1], Blend.of_one(self._mean), np.asarray(trials[0].results)
        if budget.left and (examples := self._examples(validation, trials)):
            fit = self._admit(trials, examples, budget)
            learned = Blend(fit.weights, examples.users, examples.items, self._mean)
            kept = [trials[at - 1] for at in fit.terms[1:]]
            blended = self._results(validation, fit, learned, _models(kept))
            if self._quality(blended) > self._quality(results):
                self._kept, blend, results = kept, learned, blended
            else:
                for trial in kept[1:]:
                    trial.added, trial.note = None, "the blend was no better than its best member"
        else:
            for trial in trials[1:]:
                trial.note = _TOO_FEW if budget.left else NO_TIME
        return self._in_bands(validation, trials, blend, results.copy())

    def _examples(self, validation: Validation, trials: list[Trial]) -> Examples | None:
        data, models = validation.training, _models(trials)
        if self._mean is not None:
            return rating_examples(data, validation.rows, [np.asarray(t.predictions) for t in trials], self._mean)
        # After a cut in time many users are new. The blend does not make their lists, so they must not shape it.
        users = validation.evaluator().users
        users = users[~unreached(models, users, counts_of(data)[0][users])]
        if len(users) < _FEWEST:
            return None
        qualities = np.array([trial.alone for trial in trials]) + 1e-9
        return ranking_examples(validation, users, models, (qualities / qualities[0]) ** 3)

    def _results(self, validation: Validation, fit: Fit, blend: Blend, models: list[Model]) -> Array:
        """The blend's, in the order of a trial's."""
        if self._rating:
            return fit.results[np.argsort(shuffled(validation.training, len(fit.results)))]
        # On all the items, since the weights were learned on a sample.
        users, items = counts_of(validation.training)
        return ndcgs(validation, models, lambda u: blend.total((m.scores(u) for m in models), users[u, None], items))

    def _in_bands(self, validation: Validation, trials: list[Trial], blend: Blend, results: Array) -> Blend:
        """The few very active users hardly count in the loss, so each band is checked for itself."""
        counts = counts_of(validation.training)[0]
        bands, weights = Bands.among(counts), list(blend.weights)
        band_of = bands.of(counts[validation.rows.source if self._rating else validation.evaluator().users])
        alone, each = list(bands.alone), np.array([trial.results for trial in trials])
        for band in range(len(alone)):
            inside = band_of == band
            best = clearly_better((each[:, inside] - results[inside]) * (-1 if self._rating else 1))
            if best is None:
                continue
            if (trial := trials[best]) not in self._kept:
                if not self._affordable([*self._kept, trial]):
                    continue
                self._kept.append(trial)
                weights.append(np.zeros((1, 3)))
            trial.note = "serves a band of activity alone"
            alone[band], results[inside] = self._kept.index(trial) + 1, each[best, inside]
        self._blended = abs(self._quality(results))
        return blend._replace(weights=weights, bands=bands._replace(alone=alone))

    def _admit(self, trials: list[Trial], examples: Examples, budget: Budget) -> Fit:
        """Members join from the best down, each if it makes the rows of the other folds likelier."""
        nothing = np.zeros((1 if self._rating else 1 + len(KNEES), 3))
        first = np.eye(1, 3) if self._rating else nothing
        fit = fit_weights(examples, [0, 1], [np.zeros((1, 3)), first], first)
        with track("Blending", len(trials) - 1) as advance:
            for term, trial in enumerate(trials[1:], 2):
                if not budget.left or not self._affordable([*(trials[at - 1] for at in fit.terms[1:]), trial]):
                    trial.note = NO_TIME
                elif (wider := fit_weights(examples, [*fit.terms, term], [*fit.weights, nothing], first)).beats(fit):
                    trial.added, fit = self._quality(wider.results) - self._quality(fit.results), wider
                else:
                    trial.note = "adds nothing beyond noise"
                self._data.options.record({"step": term, "loss": float(fit.losses.mean())})
                advance(1)
        return fit


def carried_over(blend: Blend, data: Training) -> Blend:
    """For members that have learned from `data`, whose mean rating and users' activity differ from the search's."""
    bands = Bands.among(counts_of(data)[0], blend.bands.alone) if blend.bands.edges else blend.bands
    return blend._replace(mean=None if blend.mean is None else _mean(data), bands=bands)


def _mean(data: Training) -> float:
    return float(np.mean(np.asarray(data.ratings.weight)))


def _models(trials: Sequence[Trial]) -> list[Model]:
    return [trial.model for trial in trials if trial.model]


def _row(
    part: str, kept: bool, alone: float | None, added: float | None, seconds: float | None, note: str | None
) -> dict[str, Any]:
    figures = {"alone": alone and round(alone, 5), "added": added and round(added, 5)}
    return {"part": part, "kept": kept, **figures, "seconds": seconds and round(seconds, 1), "note": note}
