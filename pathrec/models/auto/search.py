"""Which members to keep and how to weigh them, found on the validation rows within a time budget."""

from typing import Any

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.evaluation.judge import VALIDATION_K
from pathrec.models.auto.blend import KNEES, Blend
from pathrec.models.auto.budget import Budget
from pathrec.models.auto.candidates import Candidate
from pathrec.models.auto.examples import FOLDS, Examples, counts_of, held_out, ranking_examples, rating_examples
from pathrec.models.auto.trials import NO_TIME, Trial, train_again, try_all
from pathrec.models.auto.weighing import Fit, fit_weights
from pathrec.models.base import Model
from pathrec.models.training import Training, Validation

_FEWEST = 4 * FOLDS  # validation rows, or their users, on which weights are learned


class Search:
    def __init__(self, data: Training, task: str, candidates: list[Candidate], seconds: float) -> None:
        self._data, self._rating, self._budget = data, task == "rating", Budget(seconds)
        self._trials = [Trial(candidate, note=candidate.obstacle) for candidate in candidates]
        self._mean = float(np.mean(np.asarray(data.ratings.weight))) if self._rating else None
        self._kept: list[Trial] = []
        self._blended: float | None = None  # the validation result of the blend
        self._paths: list[dict[str, Any]] = []  # SemRec's, as they were tried

    def run(self) -> tuple[dict[str, Model], Blend]:
        """The members by name, and their blend."""
        data, validation, budget = self._data, self._data.validation, self._budget
        if validation is None or self._size(validation) < _FEWEST:
            first, *others = (trial for trial in self._trials if not trial.note)
            for trial in others:
                trial.note = "too few validation rows to weigh it"
            first.train(first.candidate.model(), Training(data.counts, data.options), budget, needed=True)
            self._kept, blend = [first], Blend.of_one(self._mean)
        else:
            try_all(data, self._trials, budget.share(0.5 if validation.included else 0.75))
            blend = self._choose(validation, budget.share(0.4 if validation.included else 0.8))
            self._paths = [
                row for t in self._trials if t.model and t.model.name == "semrec" for row in t.model.summary()
            ]
            for trial in set(self._trials) - set(self._kept):
                trial.model = None
            if validation.included:
                train_again(data, self._kept, budget)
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
        if self._rating:
            return len(validation.rows)
        return int(np.count_nonzero(np.diff(held_out(validation.training, validation.rows).indptr)))

    def _rank(self, trial: Trial) -> float:
        return np.inf if trial.alone is None else trial.alone if self._rating else -trial.alone

    def _quality(self, results: Array) -> float:
        """Higher is better."""
        return float(-np.sqrt(results.mean()) if self._rating else results.mean())

    def _choose(self, validation: Validation, budget: Budget) -> Blend:
        trials = sorted((trial for trial in self._trials if trial.alone is not None), key=self._rank)
        models, data = [trial.model for trial in trials if trial.model], validation.training
        self._kept, self._blended = trials[:1], trials[0].alone
        if not budget.left:
            for trial in trials[1:]:
                trial.note = NO_TIME
            return Blend.of_one(self._mean)
        if self._mean is None:
            qualities = np.array([trial.alone for trial in trials]) + 1e-9
            examples = ranking_examples(data, held_out(data, validation.rows), models, (qualities / qualities[0]) ** 3)
        else:
            examples = rating_examples(data, validation.rows, [np.asarray(t.predictions) for t in trials], self._mean)
        fit = self._admit(trials, examples, budget)
        blend, kept = Blend(fit.weights, examples.users, examples.items, self._mean), [at - 1 for at in fit.terms[1:]]
        if self._rating:
            quality = self._quality(fit.results)
        else:  # on all the items, since the weights were learned on a sample
            users, items = counts_of(data)
            quality = validation.score(
                lambda u: blend.total((models[m].scores(u) for m in kept), users[u, None], items)
            )
        if quality <= -self._rank(trials[0]):
            for at in kept[1:]:
                trials[at].added, trials[at].note = None, "the blend was no better than its best member"
            return Blend.of_one(self._mean)
        self._kept, self._blended = [trials[at] for at in kept], abs(quality)
        return blend

    def _admit(self, trials: list[Trial], examples: Examples, budget: Budget) -> Fit:
        """Members join from the best down, each if it makes the rows of the other folds likelier."""
        nothing = np.zeros((1 if self._rating else 1 + len(KNEES), 3))
        first = np.eye(1, 3) if self._rating else nothing
        fit = fit_weights(examples, [0, 1], [np.zeros((1, 3)), first], first)
        with track("Blending", len(trials) - 1) as advance:
            for term, trial in enumerate(trials[1:], 2):
                if not budget.left:
                    trial.note = NO_TIME
                elif (wider := fit_weights(examples, [*fit.terms, term], [*fit.weights, nothing], first)).beats(fit):
                    trial.added, fit = self._quality(wider.results) - self._quality(fit.results), wider
                else:
                    trial.note = "adds nothing beyond noise"
                self._data.options.record({"step": term, "loss": float(fit.losses.mean())})
                advance(1)
        return fit


def _row(
    part: str, kept: bool, alone: float | None, added: float | None, seconds: float | None, note: str | None
) -> dict[str, Any]:
    figures = {"alone": alone and round(alone, 5), "added": added and round(added, 5)}
    return {"part": part, "kept": kept, **figures, "seconds": seconds and round(seconds, 1), "note": note}
