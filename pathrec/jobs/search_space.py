"""Where tuning looks, and what Optuna makes of the trials so far.

Trials are plain records. Each study is built from them anew, so a search resumes exactly and stores no library's state.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from pathrec.errors import InputError
from pathrec.models.base import Range

# For each setting, a list of choices or {"low": 1, "high": 100, "log": true}.
Space = dict[str, Any]
Trial = dict[str, Any]

_RANDOM_TRIALS = 8
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def plain_space(space: Mapping[str, Any]) -> Space:
    return {
        key: asdict(given) if isinstance(given, Range) else list(given) if isinstance(given, tuple) else given
        for key, given in space.items()
    }


def _distribution(key: str, given: Any) -> BaseDistribution:
    try:
        if isinstance(given, list):
            # By number, since a choice may be a list itself, such as one of paths.
            return CategoricalDistribution(range(len(given)))
        span = Range(**given)
        if isinstance(span.low, int) and isinstance(span.high, int):
            return IntDistribution(span.low, span.high, span.log)
        return FloatDistribution(float(span.low), float(span.high), span.log)
    except (TypeError, ValueError):
        raise InputError(
            f"Cannot search {key} in {given!r}. Give a list of choices, or a range from a low to a high number, "
            "which on a log scale must be above 0."
        ) from None


def extremes(space: Space) -> list[dict[str, Any]]:
    """Each choice and each end of a range, alone: what a model must accept for the space to be of use."""
    for key, given in space.items():
        _distribution(key, given)
    return [
        {key: value}
        for key, given in space.items()
        for value in (given if isinstance(given, list) else [given["low"], given["high"]])
    ]


def _inside(space: Space, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as Optuna's parameters. The model's own choices may lie outside the space."""
    found: dict[str, Any] = {}
    for key, given in space.items():
        value = settings.get(key)
        if isinstance(given, list) and value in given:
            found[key] = given.index(value)
        elif isinstance(given, dict) and isinstance(value, int | float) and given["low"] <= value <= given["high"]:
            found[key] = value
    return found


def _study(space: Space, trials: Sequence[Trial], **parts: Any) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", **parts)
    for trial in (trial for trial in trials if trial["state"] in _STATES):
        params = _inside(space, trial["settings"])
        study.add_trial(
            optuna.trial.create_trial(
                state=_STATES[trial["state"]],
                value=trial["quality"],
                params=params,
                distributions={key: _distribution(key, space[key]) for key in params},
                intermediate_values=dict(enumerate(trial["curve"])),
            )
        )
    return study


def propose(space: Space, trials: Sequence[Trial], count: int, seed: int) -> list[dict[str, Any]]:
    """Settings for the next trials, which keep apart from each other."""
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed, constant_liar=True)
    study = _study(space, trials, sampler=sampler)
    distributions = {key: _distribution(key, given) for key, given in space.items()}
    return [
        {key: space[key][value] if isinstance(space[key], list) else value for key, value in asked.params.items()}
        for asked in (study.ask(distributions) for _ in range(count))
    ]


def pruning(trials: Sequence[Trial]) -> optuna.Trial:
    """A new trial, which should be pruned once its curve is below the median of the finished ones."""
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1, n_min_trials=3)
    return _study({}, trials, pruner=pruner, sampler=optuna.samplers.RandomSampler(0)).ask()
