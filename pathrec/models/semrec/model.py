"""The SemRec model: a bias estimate, the voices of its paths, and their weights."""

from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Threads, row_blocks
from pathrec.models.base import Model, Part, Prediction, Range, Table
from pathrec.models.erasure import Erasure
from pathrec.models.semrec import saving
from pathrec.models.semrec.baseline import fit_baseline
from pathrec.models.semrec.chorus import Chorus
from pathrec.models.semrec.explaining import baseline_parts, voice_part
from pathrec.models.semrec.paths import counted_ahead, default_paths, given_paths
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.voices import Asking, Heard, SimilarUsers, Voice
from pathrec.models.semrec.weighing import learn_weights
from pathrec.models.training import State, Training

CHECKPOINT_FORMAT = 1
_FEW_PAIRS = 1000  # these take less time than finding the BLAS libraries does


class _Verdict(NamedTuple):
    value: Array
    rating: Array  # the value, within the scale
    doubt: Array
    silent: Array


def _checkpoint(penalties: dict[str, float], chorus: Chorus) -> State:
    """Without the biases and the path counts, which are quick to get again and would make it much larger."""
    return {"format": CHECKPOINT_FORMAT, "penalties": penalties, "paths": chorus.finished}


class SemRec(Model):
    """Predicts a rating from what similar users gave, along several meta paths that each user weighs differently."""

    name = "semrec"
    task = "rating"
    settings: SemRecSettings
    search_space: ClassVar[dict[str, Any]] = {
        "penalty": Range(0.01, 300.0, log=True),
        "smoothing": Range(0.03, 300.0, log=True),
        "neighbours": (10, 20, 50, 100),
        "own_ratings": (True, False),
    }
    _blocks = Threads()

    def fit(self, data: Training) -> None:
        settings, self._blocks = self.settings, Threads(data.options.threads)
        paths = default_paths(data) if settings.paths is None else given_paths(data, settings.paths)
        checkpoints = data.options.checkpoints
        saved = checkpoints.latest_up_to(CHECKPOINT_FORMAT) or {"penalties": {}, "paths": []}
        # The blocks fill the cores already, and BLAS's own threads would only spin beside them.
        with (
            threadpool_limits(1, "blas"),
            track("SemRec", len(paths) + 2) as advance,
            counted_ahead(data, paths) as counted,
        ):
            self._baseline, left_out, penalties = fit_baseline(data, settings.model_copy(update=saved["penalties"]))
            chosen = {f"{name}_penalty": value for name, value in penalties._asdict().items()}
            chorus = Chorus(data, settings, self._baseline, left_out, saved["paths"])
            for number, path in enumerate(counted, 1):
                advance(1)
                chorus.add(path)
                if number > len(saved["paths"]):
                    checkpoints.offer(partial(_checkpoint, chosen, chorus))
            advance(1)
            self._unified, self._personal, penalty, smoothing = learn_weights(data, settings, chorus)
        self._voices: list[Voice] = chorus.voices
        chosen |= chorus.chosen | {"paths": [path.long for path in paths], "penalty": penalty, "smoothing": smoothing}
        self.settings = SemRecSettings(**settings.model_dump() | chosen)
        self._summary = chorus.summary(self._unified, bool(smoothing) and settings.variant == "regularised")

    def summary(self) -> list[dict[str, Any]]:
        return self._summary

    def memory(self, data: Training) -> tuple[int, str]:
        paths = len(self.settings.paths or range(5))
        needed = len(data.ratings) * (300 + 70 * paths) + data.shape[0] * paths * (
            20 * self.settings.neighbours + 150 * paths
        )
        return needed, "Use fewer paths, or lower the setting neighbours."

    def _weights(self, users: Array) -> Array:
        return np.tile(self._unified[:, None], len(users)) if self._personal is None else self._personal[:, users]

    def _verdict(self, estimates: Array, weights: Iterable[Array], heard: Iterable[Heard]) -> _Verdict:
        baseline = self._baseline
        value, silence = (estimates.copy(), 0.0) if baseline.centred else (np.zeros_like(estimates), estimates)
        support, silent = np.zeros_like(estimates), np.ones(estimates.shape, bool)
        shares = (self._unified + 1e-9) * [isinstance(voice, SimilarUsers) for voice in self._voices]
        for voice, share, weight, one in zip(self._voices, shares / shares.sum(), weights, heard, strict=True):
            value += weight * one.opinion(voice.damping, silence)
            support += share * one.support
            silent &= (one.strength == 0) | (weight == 0)
        doubt = self.settings.caution * baseline.spread / np.sqrt(1 + support)
        return _Verdict(value, value.clip(*baseline.scale), doubt, silent)

    def _on_pairs(self, users: Array, items: Array) -> _Verdict:
        heard = (voice.on_pairs(users, items, self._blocks) for voice in self._voices)
        return self._verdict(self._baseline.biases.of(users, items), self._weights(users), heard)

    def predict(self, users: Array, items: Array) -> Prediction:
        order = np.argsort(users, kind="stable")
        with threadpool_limits(1, "blas") if len(users) > _FEW_PAIRS else nullcontext():
            verdict, back = self._on_pairs(users[order], items[order]), np.argsort(order)
        return Prediction((verdict.rating - verdict.doubt)[back], verdict.silent[back], verdict.rating[back])

    def _on_all_items(self, ratings: Sparse, biases: Array, selves: Array | None, weights: Array) -> Prediction:
        scores, predicted, known = np.empty(ratings.shape), np.empty(ratings.shape), self._baseline.biases
        for rows in row_blocks(len(scores), 64 * max(self._baseline.ratings.shape), most=32):
            asking = Asking(ratings[rows], biases[rows], None if selves is None else selves[rows])
            heard = (voice.on_all_items(asking) for voice in self._voices)
            verdict = self._verdict(known.mean + biases[rows, None] + known.items, weights[:, rows, None], heard)
            scores[rows], predicted[rows] = verdict.rating - verdict.doubt, verdict.rating
        return Prediction(scores, rating=predicted)

    def scores(self, users: Array) -> Array:
        ratings, biases = self._baseline.ratings[users], self._baseline.biases.users[users]
        return self._on_all_items(ratings, biases, users, self._weights(users)).score

    def scores_for(self, history: Sparse) -> Array:
        return self._for_new_users(history).score

    def predict_for(self, history: Sparse) -> Prediction:
        found = self._for_new_users(history)
        # A subclass's own scores still decide its lists.
        return found if type(self).scores_for is SemRec.scores_for else found._replace(score=self.scores_for(history))

    def _for_new_users(self, history: Sparse) -> Prediction:
        assert self.settings.user_penalty is not None
        biases = self._baseline.biases.for_new_users(history, self.settings.user_penalty)
        return self._on_all_items(history.astype(float), biases, None, np.tile(self._unified[:, None], len(biases)))

    def explain(self, user: int, item: int) -> list[Part]:
        users, baseline = np.array([user]), self._baseline
        value, rating, doubt, _ = (float(one[0]) for one in self._on_pairs(users, np.array([item])))
        weights = self._weights(users)[:, 0]
        spoken = [voice_part(voice, weight, user, item) for voice, weight in zip(self._voices, weights, strict=True)]
        parts = baseline_parts(baseline, user, item, value - sum(part.contribution for part in spoken))
        parts += sorted((part for part in spoken if part.evidence), key=lambda part: -abs(part.contribution))
        closing = [Part("limit of the scale", rating - value), Part("caution, for ranking only", -doubt)]
        return parts + [part for part in closing if part.contribution]

    def tables(self) -> dict[str, Table]:
        names, users = [voice.name for voice in self._voices], np.arange(self._baseline.ratings.shape[0])
        return {
            "weights": Table("user", names, self._weights(users).T),
            "unified_weights": Table("model", names, self._unified),
        }

    def state(self) -> State:
        weights = {"unified": self._unified, "personal": self._personal}
        return saving.stored(self._baseline, self._voices) | weights | {"summary": self._summary}

    def restore(self, state: State) -> None:
        self._baseline, self._voices = saving.restored(state)
        self._unified, self._personal = state["unified"], state["personal"]
        self._summary = state["summary"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        saving.forget(state, node)
        if state["personal"] is not None:
            node.erase(state["personal"], None, node.user)
