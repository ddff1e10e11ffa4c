"""Bringing a saved run's model back to life."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from pathrec._versions import DROPPED, noted_version
from pathrec.errors import InputError
from pathrec.jobs.run_folder import Contents
from pathrec.jobs.scorer import Scorer
from pathrec.models.registry import model_class, model_name

log = logging.getLogger(__name__)

Trust = str | type | Sequence[str | type]
_IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.<>]*")


def restore(run: Contents, trust: Trust) -> Scorer:
    """A run folder may come from anyone, so no name in it is imported unless the caller gave it too."""
    given = [trust] if isinstance(trust, str | type) else trust
    trusted = {entry if isinstance(entry, str) else model_name(entry): entry for entry in given}
    name = run.record["model"]
    outside = [model for model in (name, *run.test["baselines"]) if ":" in model]
    settings = [run.model["settings"], run.record["settings"], run.record["job"]["settings"]]
    for needed in [*outside, *_import_paths(settings)]:
        if needed not in trusted:
            raise InputError(
                f"The run {run.record['run']!r} needs the outside code {needed}, which runs only if you name it. "
                f'Add --trust {needed}, or in Python trust="{needed}" or the class itself.'
            )
    kind = trusted.get(name, name)
    found = model_class(kind) if isinstance(kind, str) else kind
    try:
        scorer = Scorer.restored(found, run.model)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"The run {run.record['run']!r} is damaged, or the code of {name} has changed since "
            f"({type(error).__name__}: {error}). Train it again."
        ) from error
    if defect := scorer.model.defect():
        log.warning("The run %r needs training again: %s.", run.record["run"], defect)
    return scorer


def _import_paths(value: Any) -> list[str]:
    """Settings that name code, such as a backbone of the user's own."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [path for entry in inner for path in _import_paths(entry)]
    return [value] if isinstance(value, str) and _IMPORT_PATH.fullmatch(value) else []


def data_state(record: dict[str, Any]) -> str:
    """ "current", "changed" or "dropped", as far as this home has seen; else "unknown"."""
    noted = noted_version(record["data"].get("server"), record["dataset"]) if record["data"]["stored"] else None
    if noted is None:
        return "unknown"
    return "dropped" if noted == DROPPED else "current" if noted == record["data"]["version"] else "changed"


def warn_if_stale(record: dict[str, Any]) -> None:
    happened = {"changed": "has changed", "dropped": "has been dropped"}.get(data_state(record))
    if happened:
        log.warning(
            "The data set %r %s since the run %r was trained. The run answers from the data as it was.",
            record["dataset"],
            happened,
            record["run"],
        )
