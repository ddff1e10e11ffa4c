"""Models by name. Each is imported only when it is asked for."""

import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pathrec.errors import InputError, choices
from pathrec.models.base import Model

BUILT_IN = {
    name: f"pathrec.models.{place}"
    for name, place in {
        "semrec": "semrec:SemRec",
        "hoprec": "hoprec:HopRec",
        "lattice": "lattice:Lattice",
        "auto": "auto:Auto",
        "factors": "factors:Factors",
        "sequence": "sequence:SequencePaths",
        "rules": "rules:PathRules",
        "pathscore": "path_score:PathScore",
        "mean": "baselines.ratings:Mean",
        "bias": "baselines.ratings:Bias",
        "popular": "baselines.popular:Popular",
        "frequent": "baselines.frequent:Frequent",
        "itemknn": "baselines.item_based:ItemKnn",
        "ease": "baselines.item_based:Ease",
        "rp3beta": "baselines.item_based:Rp3Beta",
        "userknn": "baselines.stepwise:UserKnn",
        "spectral": "baselines.stepwise:Spectral",
        "als": "baselines.third_party:Als",
        "bpr": "baselines.third_party:Bpr",
        "warp": "baselines.third_party:Warp",
        "kos": "baselines.third_party:Kos",
        "mf": "lattice:Mf",
        "ngcf": "lattice:Ngcf",
        "lightgcn": "lattice:LightGcn",
    }.items()
}


def model_class(name: str) -> type[Model]:
    """A built-in model, or the user's own `package.module:Class`, which this imports."""
    if name.lower() in BUILT_IN:
        module, _, attribute = BUILT_IN[name.lower()].partition(":")
        return getattr(importlib.import_module(module), attribute)
    if ":" not in name:
        raise InputError(
            f"There is no model {name!r}. {choices(name, BUILT_IN, 30)} Or name your own as package.module:Class."
        )
    found = import_named(name)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(f"{name} is no model: it must be a subclass of pathrec.Model.")
    if inspect.isabstract(found):
        raise InputError(f"{name} must still implement: {', '.join(sorted(found.__abstractmethods__))}.")
    return found


def import_named(name: str) -> object:
    """What `package.module:Name` names, from the installed packages or else the current folder."""
    module, _, attribute = name.partition(":")
    if not all(piece.isidentifier() for piece in [*module.split("."), attribute]):
        raise InputError(f"Cannot import {name!r}. Write it as package.module:Class.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot import {name}: {error}. Its module must be installed, on PYTHONPATH or in the current folder."
        ) from error


def model_name(kind: type) -> str:
    """What `model_class` takes. A subclass of a built-in model is the user's own, whatever its `name`."""
    if issubclass(kind, Model) and kind.__module__.startswith("pathrec.") and kind.name in BUILT_IN:
        return kind.name
    return f"{kind.__module__}:{kind.__qualname__}"


def make_model(model: object, settings: Mapping[str, Any]) -> Model:
    """A model from its name or its class, or one that exists, with these settings on top of its own."""
    if isinstance(model, Model):
        return type(model)(**given_settings(model) | dict(settings)) if settings else model
    if isinstance(model, str):
        return model_class(model)(**settings)
    if isinstance(model, type) and issubclass(model, Model):
        return model(**settings)
    raise InputError(f"{model!r} is no model. Give a name such as 'semrec', or a pathrec.Model.")


def given_settings(model: Model) -> dict[str, Any]:
    return model.settings.model_dump(mode="json", exclude_unset=True)
