"""A job from a client, which may name no code, file or scheduler. Whatever is not listed here is refused."""

import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pathrec._machine import cores
from pathrec.errors import InputError, choices
from pathrec.job import Job
from pathrec.models.lattice.settings import BACKBONES
from pathrec.models.registry import BUILT_IN, make_model, model_class
from pathrec.runs.storage import run_folder

_KEYS = "dataset model run target split min_rating core include_seen refit seed threads engine device settings tune"
_SPLITS = "random per-user last last-basket leave-one-out time kfold cold-items cold-users column none"
# The settings whose text is looked up in the data set's schema. Any other text must be one of its setting's choices.
_OF_THE_SCHEMA = ("paths", "features", "properties")
_LONGEST, _DEEPEST = 64_000, 8


def untrusted_job(values: Mapping[str, Any]) -> Job:
    _check_size(values)
    for key in values:
        _among(key, _KEYS.split(), "have the key")
    _among(values.get("model"), BUILT_IN, "name the model")
    if (split := values.get("split")) is not None:  # before `Job` resolves any file's name
        _among(str(split).partition(":")[0].strip(), _SPLITS.split(), "have a split of the kind")
    job = Job.checked(values)
    if job.run is not None:
        run_folder(job.run)
    _among(job.engine or "cypher", ["cypher", "matrix"], "name the engine")
    _among(re.sub(r"^cuda:[0-9]{1,2}\Z", "cuda", job.device), ["auto", "cpu", "cuda"], "name the device")
    if (job.threads or 1) > cores():
        raise InputError(f"The job cannot have threads = {job.threads}: this server has {cores()} cores.")
    known = _settings(job.model)
    for name, value in [*job.settings.items(), *(job.tune.space.items() if job.tune else ())]:
        if name not in known:
            raise InputError(f"{job.model} has no setting {name!r}. {choices(name, known, 30)}")
        for text in [] if name in _OF_THE_SCHEMA else _leaves(value):
            if isinstance(text, str):
                _among(text, known[name]["choices"], f"set {name} to the text")
    make_model(job.model, job.settings)
    return job


def _check_size(values: Mapping[str, Any]) -> None:
    list(_leaves(dict(values)))
    try:
        size = len(json.dumps(values, ensure_ascii=False, allow_nan=False).encode())
    except (TypeError, ValueError):
        raise InputError("A job may hold only what JSON can: finite numbers, and text that is valid Unicode.") from None
    if size > _LONGEST:
        raise InputError(f"The job has {size:,} bytes; the limit is {_LONGEST:,}.")


def _leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    if depth > _DEEPEST:
        raise InputError(f"A job's values may be nested at most {_DEEPEST} deep.")
    if not isinstance(value, dict | list | tuple):
        yield value
        return
    for entry in value.values() if isinstance(value, dict) else value:
        yield from _leaves(entry, depth + 1)


def _among(value: object, allowed: Collection[str], doing: str) -> None:
    if not (isinstance(value, str) and value in allowed):
        cure = choices(str(value), allowed, 30) if allowed else "This setting takes no text."
        raise InputError(
            f"A job sent to a server cannot {doing} {repr(value)[:200]}. {cure} "
            "For your own code or files, use `pathrec train` on the server."
        )


@functools.cache
def _settings(model: str) -> dict[str, dict[str, Any]]:
    kind, described = model_class(model).settings_class(), {}
    for name, schema in kind.model_json_schema()["properties"].items():
        field = kind.model_fields[name]
        described[name] = {
            "name": name,
            "default": field.get_default(call_default_factory=True),
            "description": field.description,
            "choices": sorted(BACKBONES) if name == "backbone" else list(dict.fromkeys(_choices(schema))),
        }
    return described


def _choices(schema: Any) -> Iterator[str]:
    """The texts that a JSON Schema lists for values, at any depth."""
    if isinstance(schema, dict):
        yield from (value for value in [schema.get("const"), *schema.get("enum", ())] if isinstance(value, str))
        for inner in [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]:
            yield from _choices(inner)


def offered_models() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "description": (model_class(name).__doc__ or "").partition("\n")[0],
            "settings": list(_settings(name).values()),
        }
        for name in BUILT_IN
    ]
