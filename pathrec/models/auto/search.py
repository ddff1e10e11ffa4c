"""Training the candidates without the validation rows, and choosing among them on those rows."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.evaluation.judge import VALIDATION_K
from pathrec.models.auto.blend import KNEES, Blend
from pathrec.models.auto.budget import Budget, train_within
from pathrec.models.auto.candidates import Candidate
from pathrec.models.auto.examples import FOLDS, Examples, counts_of, held_out, ranking_examples, rating_examples
from pathrec.models.auto.weighing import fit_weights
from pathrec.models.base import Model
from pathrec.models.training import Training

_NO_TIME = "too slow for the time left"
_FEWEST = 4 * FOLDS  # validation rows, or their users, on which weights are learned


@dataclass(eq=False)
class Trial:
    """A candidate, and what became of it."""

    candidate: Candidate
    model: Model | None = None
    kept: bool = False
    alone: float | None = None
    added: float | None = None
    seconds: float = 0.0
    note: str | None = None

    def row(self) -> dict[str, Any]:
        figures = {key: value and round(value, 5) for key, value in [("alone", self.alone), ("added", self.added)]}
        part = {"part": self.candidate.name, "kept": self.kept}
        return part | figures | {"seconds": round(self.seconds, 1), "note": self.note}


class Search:
    def __init__(self, data: Training, task: str, candidates: list[Candidate], budget: Budget) -> None:
        self._data, self._rating, self._budget = data, task == "rating", budget
        self._trials = [Trial(candidate, note=candidate.obstacle) for candidate in candidates]
        self._blended: float | None = None  # the validation result of the blend
        self._predictions: dict[Trial, Array] = {}
        self._mean = float(np.mean(np.asarray(data.ratings.weight))) if self._rating else None

    def run(self) -> tuple[dict[str, Model], Blend]:
        """The members by name, and their blend."""
        data, validation = self._data, self._data.validation
        if validation is None or self._evidence() < _FEWEST:
            first, *others = (trial for trial in self._trials if not trial.note)
            for trial in others:
                trial.note = "too few validation rows to weigh it"
            self._train(first, Training(data.counts, data.options), self._budget, needed=True)
            kept, blend = [first], Blend.of_one(self._mean)
        else:
            self._try_all(self._budget.share(0.5 if validation.included else 0.8))
            kept, blend = self._choose(self._budget.share(0.4 if validation.included else 0.9))
            if validation.included:
                self._train_again(kept)
        for trial in kept:
            trial.kept = True
        return {trial.candidate.name: trial.model for trial in kept if trial.model}, blend

    def rows(self) -> list[dict[str, Any]]:
        """The kept members in the order in which they joined, then the others, then the blend."""
        trials = sorted(self._trials, key=lambda trial: (not trial.kept, self._rank(trial)))
        measure = f"validation {'RMSE' if self._rating else f'NDCG@{VALIDATION_K}'}"
        seconds = self._budget.spent
        whole = Trial(Candidate("all together", "", {}), None, True, self._blended, None, seconds, measure)
        return [trial.row() for trial in [*trials, whole]]

    def _rank(self, trial: Trial) -> float:
        return np.inf if trial.alone is None else trial.alone if self._rating else -trial.alone

    def _evidence(self) -> int:
        validation = self._data.validation
        assert validation is not None
        if self._rating:
            return len(validation.rows)
        return int(np.count_nonzero(np.diff(held_out(validation.training, validation.rows).indptr)))

    def _train(self, trial: Trial, data: Training, budget: Budget, needed: bool) -> None:
        started, model = time.monotonic(), trial.candidate.model()
        if (needed or trial.candidate.seconds < budget.left) and train_within(model, data, budget, needed):
            trial.model = model
        else:
            trial.note = _NO_TIME
        trial.seconds = time.monotonic() - started

    def _try_all(self, budget: Budget) -> None:
        validation, waiting = self._data.validation, [trial for trial in self._trials if not trial.note]
        assert validation is not None
        rows = validation.rows
        with track("Trying members", len(waiting)) as advance:
            for trial in waiting:
                self._train(trial, self._data, budget.share(1 if trial is waiting[-1] else 0.7), trial is waiting[0])
                if trial.model is not None and self._rating:
                    self._predictions[trial] = trial.model.predict(rows.source, rows.target).score
                    trial.alone = float(np.sqrt(np.mean((self._predictions[trial] - rows.weight) ** 2)))
                elif trial.model is not None:
                    trial.alone = validation.score(trial.model.scores)
                advance(1)

    def _examples(self, trials: list[Trial], models: list[Model]) -> Examples:
        validation = self._data.validation
        assert validation is not None
        data, rows = validation.training, validation.rows
        if self._mean is not None:
            return rating_examples(data, rows, [self._predictions[trial] for trial in trials], self._mean)
        qualities = np.array([trial.alone for trial in trials]) + 1e-9
        return ranking_examples(data, held_out(data, rows), models, (qualities / qualities[0]) ** 3)

    def _quality(self, results: Array) -> float:
        """Higher is better."""
        return float(-np.sqrt(results.mean()) if self._rating else results.mean())

    def _choose(self, budget: Budget) -> tuple[list[Trial], Blend]:
        """Members join from the best down, each if it makes the rows of the other folds likelier."""
        validation = self._data.validation
        assert validation is not None
        trials = sorted((t for t in self._trials if t.alone is not None), key=self._rank)
        models = [trial.model for trial in trials if trial.model]
        examples, alone = self._examples(trials, models), Blend.of_one(self._mean)
        empty = np.zeros((1 if self._rating else 1 + len(KNEES), 3))
        centre = alone.weights[1] if self._rating else empty
        fit = fit_weights(examples, [0, 1], [alone.weights[0], centre], centre)
        with track("Blending", len(trials) - 1) as advance:
            for term, trial in enumerate(trials[1:], 2):
                if not budget.left:
                    trial.note = _NO_TIME
                elif (wider := fit_weights(examples, [*fit.terms, term], [*fit.weights, empty], centre)).beats(fit):
                    trial.added, fit = self._quality(wider.results) - self._quality(fit.results), wider
                    self._data.options.record({"step": len(fit.terms) - 1, "loss": float(fit.losses.mean())})
                else:
                    trial.note = "adds nothing beyond noise"
                advance(1)
        kept = [trials[term - 1] for term in fit.terms[1:]]
        blend = Blend(fit.weights, examples.users, examples.items, self._mean)
        if self._rating:
            quality = self._quality(fit.results)
        else:
            members, (users, items) = [models[term - 1] for term in fit.terms[1:]], counts_of(validation.training)
            quality = validation.score(lambda at: blend.total((m.scores(at) for m in members), users[at, None], items))
        if quality <= -self._rank(trials[0]):
            self._blended = trials[0].alone
            for trial in kept[1:]:
                trial.added, trial.note = None, "the blend was no better than its best member"
            return kept[:1], alone
        self._blended = abs(quality)
        return kept, blend

    def _train_again(self, kept: list[Trial]) -> None:
        """With the validation rows too, and the settings chosen on them. The best members go first."""
        data = Training(self._data.counts, self._data.options)
        with track("Training the kept members on all rows", len(kept)) as advance:
            for trial in kept:
                assert trial.model is not None
                started, model = time.monotonic(), type(trial.model)(**trial.model.settings.model_dump())
                if trial.seconds < self._budget.left and train_within(model, data, self._budget):
                    trial.model = model
                else:
                    trial.note = "no time was left to learn the validation rows too"
                trial.seconds += time.monotonic() - started
                advance(1)
