"""Which candidates to keep and how to weigh them, found on the validation rows within a time budget."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import InputError, TrainingError
from pathrec.evaluation.evaluator import VALIDATION_K
from pathrec.models.auto.candidates import Candidate, is_wide
from pathrec.models.auto.ensemble import KNEES, Bands, Ensemble, clearly_better, counts_of
from pathrec.models.auto.members import member_class, restored, stored
from pathrec.models.auto.stacking import (
    FOLDS,
    Examples,
    Fit,
    fit_weights,
    ndcgs,
    ranking_examples,
    rating_examples,
    shuffled,
)
from pathrec.models.base import Model, unreached
from pathrec.models.training import Checkpoints, State, Training, Validation

log = logging.getLogger(__name__)

NO_TIME = "too slow for the time left"
_TOO_FEW = "too few validation rows to weigh it"
_FEWEST = 4 * FOLDS  # validation rows, or their users, on which weights are learned
# By the number of later fits: the share of the budget for trying candidates, and that of the rest for stacking.
_SHARES = ((0.75, 0.8), (0.5, 0.4), (0.3, 0.2))
_CANDIDATE_SHARE = 0.7  # of the time left, so that those after it get a turn
_GROWTH = 1.2  # a later fit has more rows
_ANYTIME = {"factors", "lstm", "rules"}  # of use after any number of steps
# Slow, and made to find new pairs. They are not tried where `sequence` leads the walks by this factor on repeats.
_BLIND_TO_REPEATS = {"rules", "ease", "itemknn", "userknn", "spectral", "als", "hoprec", "lattice", "lightgcn"}
_CLEAR_LEAD = 1.2
# For a member to join one that reads order. Such runs follow live data, and each member slows that.
_LEAST_GAIN = 1.002
_WEAKEST_PRIOR = 0.1
_TERMS, _TERMS_SHOWN = {"sequence": "term", "rules": "rule"}, 8  # the key in each one's summary
_BY_RULES = "the rules serve this target alone"
_LEAST_WEIGHT = 0.01  # of a path in SemRec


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


class Search:
    def __init__(self, data: Training, task: str, candidates: list[Candidate], seconds: float) -> None:
        self._data, self._rating, self._budget = data, task == "rating", Budget(seconds)
        self._candidates = candidates
        validation = data.validation
        self._mean = _mean(validation.training if validation else data) if self._rating else None
        self._later_fits = bool(validation and validation.included) + data.options.refit_follows
        self._kept: list[Candidate] = []
        self._stacked: float | None = None  # the validation result of the ensemble
        self._paths: list[dict[str, Any]] = []  # SemRec's, as they were tried

    def run(self) -> tuple[dict[str, Model], Ensemble]:
        """The members by name, and their ensemble."""
        data, validation, budget = self._data, self._data.validation, self._budget
        if validation is None or self._size(validation) < _FEWEST:
            first, *others = (one for one in self._candidates if not one.note)
            for candidate in others:
                candidate.note = _TOO_FEW
            _train(first, first.untrained(), Training(data.counts, data.options), budget, needed=True)
            self._kept, ensemble = [first], Ensemble.of_one(self._mean)
        else:
            trying, stacking = _SHARES[self._later_fits]
            _try_all(data, validation, self._candidates, budget.share(trying))
            ensemble = self._choose(validation, budget.share(stacking))
            self._paths = [row for one in _models(self._candidates) if one.name == "semrec" for row in one.summary()]
            for candidate in set(self._candidates) - set(self._kept):
                candidate.model = None
            if validation.included:
                _train_again(data, self._kept)
        if [candidate.kind for candidate in self._kept] == ["rules"]:
            ensemble = Ensemble.of_one(None)._replace(plain=True)
        return {candidate.name: candidate.model for candidate in self._kept if candidate.model}, ensemble

    def rows(self) -> list[dict[str, Any]]:
        """The kept members in the order in which they joined, then the others, then the ensemble."""
        rows = []
        for candidate in sorted(self._candidates, key=lambda one: (one not in self._kept, self._rank(one))):
            kept = candidate in self._kept
            rows.append(_row(candidate.name, kept, candidate.alone, candidate.added, candidate.seconds, candidate.note))
            if candidate.kind == "semrec":
                used = {row["path"] for row in candidate.model.summary()} if candidate.model else set()
                for row in self._paths:
                    note = f"weight {row['weight']:.2f}"
                    rows.append(_row(f"semrec: {row['path']}", row["path"] in used, None, None, None, note))
            if candidate.kind in _TERMS and candidate.model:
                for row in candidate.model.summary()[:_TERMS_SHOWN]:
                    part = f"{candidate.kind}: {row[_TERMS[candidate.kind]]}"
                    rows.append(_row(part, True, None, None, None, f"weight {row['weight']:.2f}"))
        measure = f"validation {'RMSE' if self._rating else f'NDCG@{VALIDATION_K}'}"
        return [*rows, _row("all together", True, self._stacked, None, self._budget.spent, measure)]

    def _size(self, validation: Validation) -> int:
        return len(validation.rows if self._rating else validation.evaluator().users)

    def _rank(self, candidate: Candidate) -> float:
        return np.inf if candidate.alone is None else candidate.alone if self._rating else -candidate.alone

    def _quality(self, results: Array) -> float:
        """Higher is better."""
        return float(-np.sqrt(results.mean()) if self._rating else results.mean())

    def _affordable(self, kept: Sequence[Candidate]) -> bool:
        """Whether the time left is enough to train these members as often as is still to come."""
        return self._later_fits * _GROWTH * sum(candidate.seconds for candidate in kept) <= self._budget.left

    def _choose(self, validation: Validation, budget: Budget) -> Ensemble:
        candidates = sorted((one for one in self._candidates if one.alone is not None), key=self._rank)
        if _rules_lead(self._data, self._candidates):
            self._kept, self._stacked = self._candidates[:1], self._candidates[0].alone
            return Ensemble.of_one(None)
        self._kept, ensemble, results = candidates[:1], Ensemble.of_one(self._mean), np.asarray(candidates[0].results)
        if budget.left and (examples := self._examples(validation, candidates)):
            fit = self._admit(candidates, examples, budget)
            learned = Ensemble(fit.weights, examples.users, examples.items, self._mean)
            kept = [candidates[at - 1] for at in fit.terms[1:]]
            stacked = self._results(validation, fit, learned, _models(kept))
            if self._quality(stacked) > self._quality(results):
                self._kept, ensemble, results = kept, learned, stacked
            else:
                for candidate in kept[1:]:
                    candidate.added, candidate.note = None, "the ensemble was no better than its best member"
        else:
            for candidate in candidates[1:]:
                candidate.note = _TOO_FEW if budget.left else NO_TIME
        return self._in_bands(validation, candidates, ensemble, results.copy())

    def _examples(self, validation: Validation, candidates: list[Candidate]) -> Examples | None:
        data, models = validation.training, _models(candidates)
        if self._mean is not None:
            predictions = [np.asarray(one.predictions) for one in candidates]
            return rating_examples(data, validation.rows, predictions, self._mean)
        # After a cut in time many users are new. The ensemble does not make their lists, so they must not shape it.
        users = validation.evaluator().users
        users = users[~unreached(models, users, counts_of(data)[0][users])]
        if len(users) < _FEWEST:
            return None
        qualities = np.array([candidate.alone for candidate in candidates]) + 1e-9
        return ranking_examples(validation, users, models, (qualities / qualities[0]) ** 3)

    def _results(self, validation: Validation, fit: Fit, ensemble: Ensemble, models: list[Model]) -> Array:
        """The ensemble's, in the order of a candidate's."""
        if self._rating:
            return fit.results[np.argsort(shuffled(validation.training, len(fit.results)))]
        # On all the items, since the weights were learned on a sample.
        users, items = counts_of(validation.training)
        return ndcgs(validation, models, lambda u: ensemble.total((m.scores(u) for m in models), users[u, None], items))

    def _in_bands(
        self, validation: Validation, candidates: list[Candidate], ensemble: Ensemble, results: Array
    ) -> Ensemble:
        """The few very active users hardly count in the loss, so each band is checked for itself."""
        counts = counts_of(validation.training)[0]
        bands, weights = Bands.among(counts), list(ensemble.weights)
        band_of = bands.of(counts[validation.rows.source if self._rating else validation.evaluator().users])
        alone, each = list(bands.alone), np.array([candidate.results for candidate in candidates])
        for band in range(len(alone)):
            inside = band_of == band
            best = clearly_better((each[:, inside] - results[inside]) * (-1 if self._rating else 1))
            if best is None:
                continue
            if (candidate := candidates[best]) not in self._kept:
                if not self._affordable([*self._kept, candidate]):
                    continue
                self._kept.append(candidate)
                weights.append(np.zeros((1, 3)))
            candidate.note = "serves a band of activity alone"
            alone[band], results[inside] = self._kept.index(candidate) + 1, each[best, inside]
        self._stacked = abs(self._quality(results))
        return ensemble._replace(weights=weights, bands=bands._replace(alone=alone))

    def _admit(self, candidates: list[Candidate], examples: Examples, budget: Budget) -> Fit:
        """Members join from the best down, each if it makes the rows of the other folds likelier."""
        nothing = np.zeros((1 if self._rating else 1 + len(KNEES), 3))
        first = np.eye(1, 3) if self._rating else nothing
        fit = fit_weights(examples, [0, 1], [np.zeros((1, 3)), first], first)
        sparing = candidates[0].kind in ("sequence", "lstm")
        with track("Stacking", len(candidates) - 1) as advance:
            for term, candidate in enumerate(candidates[1:], 2):
                terms = [*fit.terms, term]
                if not budget.left or not self._affordable([candidates[at - 1] for at in terms[1:]]):
                    candidate.note = NO_TIME
                elif not (wider := fit_weights(examples, terms, [*fit.weights, nothing], first)).beats(fit):
                    candidate.note = "adds nothing beyond noise"
                elif sparing and self._quality(wider.results) < _LEAST_GAIN * self._quality(fit.results):
                    candidate.note = "adds too little to be worth its time in each answer"
                else:
                    candidate.added, fit = self._quality(wider.results) - self._quality(fit.results), wider
                self._data.options.record({"step": term, "loss": float(fit.losses.mean())})
                advance(1)
        return fit


def train_within(model: Model, data: Training, budget: Budget, needed: bool = False) -> bool:
    """Fits without the validation rows. A search on them ends at half of the budget.

    False if the model was cut short and is of no use so. One that is `needed` is not cut short unless it stays of use.
    """
    anytime, stopped = model.name in _ANYTIME, False

    def should_stop() -> bool:
        nonlocal stopped
        stopped = (anytime or not needed) and not budget.left
        return stopped

    options = replace(data.options, checkpoints=Checkpoints(), record=lambda point: None, should_stop=should_stop)
    if (validation := data.validation) is None:
        model.fit(Training(data.counts, options))
    else:
        inner, halfway = Training(validation.training.counts, options), budget.share(0.5).deadline
        validation = replace(validation, training=inner, included=False, deadline=halfway)
        model.fit(Training(inner.counts, options, validation))
    return anytime or not stopped


def _train(candidate: Candidate, model: Model, data: Training, budget: Budget, needed: bool) -> None:
    """If the model is not `needed`, a lack of time or a failure only leaves a note."""
    started = time.monotonic()
    try:
        if (needed or candidate.least_seconds < budget.left) and train_within(model, data, budget, needed):
            candidate.model = model
        else:
            candidate.note = NO_TIME
    except (InputError, TrainingError) as error:
        if needed:
            raise
        log.warning("auto leaves out %s: %s", candidate.name, error)
        candidate.note = str(error)
    candidate.seconds += time.monotonic() - started


def _measure(candidate: Candidate, validation: Validation) -> None:
    model, rows = candidate.model, validation.rows
    if model is None:
        return
    if model.task == "rating":
        candidate.predictions = model.predict(rows.source, rows.target).score
        candidate.results = (candidate.predictions - rows.weight) ** 2
        candidate.alone = float(np.sqrt(candidate.results.mean()))
    else:
        candidate.results = ndcgs(validation, [model], model.scores)
        candidate.alone = float(candidate.results.mean())


def _try_all(data: Training, validation: Validation, candidates: list[Candidate], budget: Budget) -> None:
    """The first is trained however short the time. An interrupted job goes on after the last one that it saved."""
    waiting, checkpoints = [candidate for candidate in candidates if not candidate.note], data.options.checkpoints
    saved = {state["candidate"]: state for state in (checkpoints.latest() or {}).get("trials", [])}
    with track("Trying candidates", len(waiting)) as advance:
        for number, candidate in enumerate(waiting):
            if state := saved.get(candidate.name):
                candidate.model = state["model"] and restored(state["model"])
                candidate.seconds, candidate.note = state["seconds"], state["note"]
            else:
                share = 1 if candidate is waiting[-1] else _CANDIDATE_SHARE
                _try(data, candidate, waiting[:number], budget.share(share))
                checkpoints.offer(partial(_progress, waiting[: number + 1]))
            _measure(candidate, validation)
            advance(1)


def _progress(candidates: list[Candidate]) -> State:
    states = [
        {"candidate": one.name, "model": one.model and stored(one.model), "seconds": one.seconds, "note": one.note}
        for one in candidates
    ]
    return {"trials": states}


def _try(data: Training, candidate: Candidate, earlier: list[Candidate], budget: Budget) -> None:
    if _rules_lead(data, earlier):
        candidate.note = _BY_RULES
        return
    if data.options.include_seen and candidate.kind in _BLIND_TO_REPEATS and _order_leads(earlier):
        candidate.note = "cannot learn repeats, which say far more here"
        return
    more = {"priors": _priors(earlier)} if candidate.kind == "ease" else {}
    if not candidate.settings.get("interactions", True) and not more["priors"]:
        candidate.note = "no attribute predicts much"
        return
    _train(candidate, candidate.untrained(**more), data, budget, needed=not earlier)


def _rules_lead(data: Training, candidates: list[Candidate]) -> bool:
    """Whether a named target is a matter for rules, and not for the models of users and items.

    Those see few relations, and take the two ends for different nodes. A knowledge graph suits them in neither way.
    Where they are unsuited in one way, RP3beta must be clearly better to bring them in; else it must only come near.
    """
    if [one.kind for one in candidates[:2] if one.alone is not None] != ["rules", "rp3beta"]:
        return False
    rules, walks = (np.asarray(one.results) for one in candidates[:2])
    wide, one_type = is_wide(data), data.user_type == data.item_type
    if data.graph.schema.main.timed and not wide:
        return False
    if wide or one_type:
        return (wide and one_type) or clearly_better((walks - rules)[None]) is None
    return bool(rules.mean() > _CLEAR_LEAD * walks.mean())


def _walks(candidates: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.kind in ("rp3beta", "pathscore")]


def _order_leads(candidates: list[Candidate]) -> bool:
    best = max((walk.alone or 0 for walk in _walks(candidates)), default=0)
    return any((one.alone or 0) > _CLEAR_LEAD * best > 0 for one in candidates if one.kind == "sequence")


def _priors(candidates: list[Candidate]) -> dict[str, float]:
    """How far EASE trusts each kind of attribute: by how well its path does beside the best of the walks."""
    walks, priors = _walks(candidates), dict[str, float]()
    best = max((candidate.alone or 0 for candidate in walks), default=0)
    for candidate in walks:
        if (name := candidate.attribute) and candidate.alone:
            priors[name] = max(priors.get(name, 0), round(2 * (candidate.alone / best) ** 1.5, 3))
    return {name: strength for name, strength in priors.items() if strength >= _WEAKEST_PRIOR}


def _train_again(data: Training, kept: list[Candidate]) -> None:
    """With the settings that were chosen on the validation rows. The search has left the time for it."""
    with track("Training the kept members on all rows", len(kept)) as advance:
        for candidate in kept:
            assert candidate.model is not None
            settings = candidate.model.settings.model_dump()
            if candidate.kind == "semrec":
                settings = _without_idle_paths(data, settings, candidate.model.summary())
            started = time.monotonic()
            candidate.model = trained(candidate.kind, settings, data)
            candidate.seconds += time.monotonic() - started
            advance(1)


def trained(kind: str, settings: dict[str, Any], data: Training) -> Model:
    """A member whose settings are all chosen, on every row of `data`."""
    model = member_class(kind)(**settings)
    train_within(model, Training(data.counts, data.options), Budget(math.inf))
    return model


def _without_idle_paths(data: Training, settings: dict[str, Any], summary: list[dict[str, Any]]) -> dict[str, Any]:
    """In SemRec's summary, each path is followed by its item-based predictor, if it has one."""
    texts = {data.counts.path(text).short: text for text in settings["paths"]}
    text, idle = None, set(settings["paths"])
    for row in summary:
        text = texts.get(row["path"], text)
        if row["weight"] >= _LEAST_WEIGHT:
            idle.discard(text)
    if len(idle) == len(texts):
        return settings
    by_path = {key: value for key, value in settings.items() if isinstance(value, dict)}
    shortened = {key: {path: one for path, one in value.items() if path not in idle} for key, value in by_path.items()}
    return settings | shortened | {"paths": [text for text in settings["paths"] if text not in idle]}


def carried_over(ensemble: Ensemble, data: Training) -> Ensemble:
    """For members that have learned from `data`, whose mean rating and users' activity differ from the search's."""
    bands = Bands.among(counts_of(data)[0], ensemble.bands.alone) if ensemble.bands.edges else ensemble.bands
    return ensemble._replace(mean=None if ensemble.mean is None else _mean(data), bands=bands)


def _mean(data: Training) -> float:
    return float(np.mean(np.asarray(data.ratings.weight)))


def _models(candidates: Sequence[Candidate]) -> list[Model]:
    return [candidate.model for candidate in candidates if candidate.model]


def _row(
    part: str, kept: bool, alone: float | None, added: float | None, seconds: float | None, note: str | None
) -> dict[str, Any]:
    figures = {"alone": alone and round(alone, 5), "added": added and round(added, 5)}
    return {"part": part, "kept": kept, **figures, "seconds": seconds and round(seconds, 1), "note": note}
