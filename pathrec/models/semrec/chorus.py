"""Gathers the voices of all paths, with each one's sharpening, damping and opinions of the known ratings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import LeftOut
from pathrec.algorithms.intensity import POWERS
from pathrec.graph_schema.path import MetaPath
from pathrec.graph_schema.spelling import spell
from pathrec.models.semrec.baseline import Baseline
from pathrec.models.semrec.entry import Entry, entry_of
from pathrec.models.semrec.left_out import own_ratings_heard, similar_users_sums
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.voices import OWN_RATINGS, Heard, OwnRatings, SimilarUsers, Voice
from pathrec.models.semrec.weights import weights_from_gram
from pathrec.models.training import State, Training

# Dampings are tried as these multiples of a voice's median strength, on at most about this many ratings.
_DAMPINGS = (0.1, 0.3, 1.0, 3.0, 10.0)
_SAMPLE = 150_000


class _Tuned(NamedTuple):
    """What takes long to find out about a voice."""

    sharpening: int
    damping: float
    feature: Array
    heard: float  # the share of ratings with an opinion


class Chorus:
    def __init__(
        self,
        data: Training,
        settings: SemRecSettings,
        baseline: Baseline,
        left_out: LeftOut,
        earlier: Sequence[State] = (),
    ) -> None:
        """`earlier` is what `finished` held when the same fit was interrupted."""
        self._data, self._settings, self._baseline, self._left_out = data, settings, baseline, left_out
        self._sample = slice(None, None, max(1, len(data.ratings) // _SAMPLE))
        self.targets: Array = data.ratings.weight - left_out.estimates * settings.centred
        self.voices: list[Voice] = []
        self.features: list[Array] = []
        self.neighbours: list[Sparse | None] = []
        self._heard: list[float] = []
        self.chosen: dict[str, dict[str, Any]] = {"sharpening": {}, "damping": {}, "own_damping": {}}
        self._earlier = {found["path"]: found for found in earlier}
        self.finished: list[State] = []

    def add(self, path: MetaPath) -> None:
        data, settings = self._data, self._settings
        similarity, entry = data.counts.similarity(path), entry_of(data, path.chain)
        found = self._earlier.get(path.long) or self._similar_users(path, entry)
        power, damping = self._join(_Tuned(**found["similar users"]), found["near"])
        self.voices.append(SimilarUsers(path.short, self._baseline, similarity, entry, power, damping))
        self.chosen["sharpening"][path.long], self.chosen["damping"][path.long] = power, damping
        if settings.own_ratings and settings.centred and settings.variant != "single" and entry is not None:
            self._add_own_ratings(path, entry, found)
        self.finished.append(found)

    def _similar_users(self, path: MetaPath, entry: Entry | None) -> State:
        data, settings = self._data, self._settings
        wanted = settings.neighbours * (settings.variant == "regularised" and settings.smoothing != 0)
        sums, near = similar_users_sums(
            data, path, entry, self._baseline.raters, self._left_out.item_shifts, settings.folds, wanted
        )
        power = self._given("sharpening", path, 1)
        options = {one: Heard(sums[:, 0, at], sums[:, 1, at]) for at, one in enumerate(POWERS) if power in (None, one)}
        tuned = self._tuned(options, self._given("damping", path, 0.0))
        return {"path": path.long, "near": near, "similar users": tuned._asdict()}

    def summary(self, weights: Array, smoothed: bool) -> list[dict[str, Any]]:
        """For each voice: its unified weight, its share of ratings with an opinion, and any cut of neighbours."""
        rows = []
        for voice, weight, share, near in zip(self.voices, weights, self._heard, self.neighbours, strict=True):
            rows.append({"path": voice.name, "weight": float(weight), "has an opinion": share})
            if smoothed and near is not None:
                kept = self._settings.neighbours
                rows[-1][f"users held to {kept} neighbours"] = int(np.sum(np.diff(near.indptr) == kept))
        return rows

    def _add_own_ratings(self, path: MetaPath, entry: Entry, found: State) -> None:
        inner = path.chain.part(1, len(path.chain.steps) - 1)
        # Paths that differ only in their conditions on ratings would say the same twice.
        text = spell(self._data.graph.schema, inner.stops, inner.steps, [""] * len(inner.steps), long=False)
        voice = OwnRatings(OWN_RATINGS + text, self._baseline, entry.tail, 0.0)
        if inner.steps and voice.name not in (other.name for other in self.voices):
            if "own ratings" not in found:
                heard = own_ratings_heard(self._data, voice, self._left_out)
                found["own ratings"] = self._tuned({1: heard}, self._given("own_damping", path, 0.0))._asdict()
            _, damping = self._join(_Tuned(**found["own ratings"]), found["near"])
            self.voices.append(replace(voice, damping=damping))
            self.chosen["own_damping"][path.long] = damping

    def _given(self, setting: str, path: MetaPath, as_published: float) -> Any:
        value = getattr(self._settings, setting)
        if isinstance(value, dict):
            value = next((one for text, one in value.items() if self._data.counts.path(text) == path), None)
        return as_published if value is None and not self._settings.centred else value

    def _tuned(self, options: Mapping[int, Heard], damping: float | None) -> _Tuned:
        """With the sharpening and damping that best complete the voices so far."""
        tried = [(power, one) for power, heard in options.items() for one in _dampings(heard, damping)]
        power, damping = tried[0] if len(tried) == 1 else tried[int(np.argmin(self._errors(options, tried)))]
        feature = options[power].opinion(damping, self._silence(slice(None)))
        return _Tuned(power, damping, feature, float(np.mean(options[power].strength > 0)))

    def _join(self, tuned: _Tuned, near: Sparse | None) -> tuple[int, float]:
        self.features.append(tuned.feature)
        self.neighbours.append(near)
        self._heard.append(tuned.heard)
        return tuned.sharpening, tuned.damping

    def _silence(self, rows: slice) -> Array | float:
        return 0.0 if self._settings.centred else self._left_out.estimates[rows]

    def _errors(self, options: Mapping[int, Heard], tried: list[tuple[int, float]]) -> list[float]:
        rows, errors = self._sample, []
        alone = self._settings.variant == "single"
        known = np.array([*(one[rows] for one in self.features if not alone), self.targets[rows], self.targets[rows]])
        gram = known @ known.T
        samples = {power: Heard(one.total[rows].copy(), one.strength[rows].copy()) for power, one in options.items()}
        for power, damping in tried:
            known[-2] = samples[power].opinion(damping, self._silence(rows))
            gram[-2] = gram[:, -2] = known @ known[-2]
            weights = np.r_[1.0 if alone else weights_from_gram(gram[:-1, :-1], gram[-1, :-1], 1.0), -1]
            errors.append(float(weights @ gram @ weights))
        return errors


def _dampings(heard: Heard, given: float | None) -> list[float]:
    if given is not None:
        return [given]
    strengths = heard.strength[:: max(1, len(heard.strength) // 10_000)]
    median = np.median(strengths[strengths > 0]) if strengths.any() else 1.0
    return [float(f"{share * median:.2g}") for share in _DAMPINGS]
