"""The options that describe a job, and the job that they make together with a file or an unfinished run."""

import functools
import inspect
import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from pathrec.cli.run_options import given
from pathrec.cli.shared import Command
from pathrec.errors import InputError
from pathrec.job import Job, options, read_job

MODELS = (
    "semrec, hoprec, lattice, auto; a baseline (mean, bias, factors, popular, itemknn, ease, rp3beta, pathscore, "
    "als, bpr, warp, kos, mf, ngcf, lightgcn); or your own package.module:Class."
)
JobDataset = Annotated[str | None, typer.Argument(metavar="DATASET", help="A loaded data set.")]
JobModel = Annotated[str | None, typer.Argument(metavar="MODEL", help=MODELS)]
Paths = Annotated[list[str] | None, typer.Option("--path", metavar="P", help="A meta path. Repeat for more.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the model. Repeat for more.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A job file. The other options override it.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")]

_RANGE = re.compile(r"(-?[\d.]+?(?:e-?\d+)?)\.\.(-?[\d.]+(?:e-?\d+)?)(:log)?")


def job_flags(*names: str, of: type = Job) -> Callable[[Command], Command]:
    """Give a command a flag for each of these options, or for all. Those that the user gives reach its `**options`."""

    def decorate(function: Command) -> Command:
        flags = {
            key: Annotated[kind | None, typer.Option(metavar=option.metavar, help=option.help)]
            for key, (kind, option) in options(of).items()
            if key in names or not names
        }

        @functools.wraps(function)
        def with_given(**arguments: Any) -> None:
            function(**{key: value for key, value in arguments.items() if value is not None or key not in flags})

        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
        added = [inspect.Parameter(key, keyword, default=None, annotation=kind) for key, kind in flags.items()]
        with_given.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        with_given.__annotations__ = {**function.__annotations__, **flags}
        return with_given

    return decorate


def _pairs(option: str, pairs: list[str] | None) -> dict[str, str]:
    found = {}
    for pair in pairs or []:
        key, equals, text = (piece.strip() for piece in pair.partition("="))
        if not key or not equals:
            raise InputError(f"Cannot read {option} {pair}. Write it as {option} KEY=VALUE.")
        found[key.replace("-", "_")] = text
    return found


def _value(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    return text


def parse_settings(pairs: list[str] | None, paths: list[str] | None) -> dict[str, Any]:
    return {key: _value(text) for key, text in _pairs("--set", pairs).items()} | given(paths=paths or None)


def parse_space(pairs: list[str] | None) -> dict[str, Any]:
    """`LOW..HIGH`, `LOW..HIGH:log`, or choices as `A,B` or `[A, B]`."""
    space: dict[str, Any] = {}
    for key, text in _pairs("--search", pairs).items():
        if span := _RANGE.fullmatch(text):
            space[key] = {"low": _value(span[1]), "high": _value(span[2]), "log": bool(span[3])}
        else:
            listed = _value(text)
            space[key] = listed if isinstance(listed, list) else [_value(piece.strip()) for piece in text.split(",")]
    return space


def gather_job(
    config: Path | None, resume: bool, flags: dict[str, Any], settings: dict[str, Any], tune: dict[str, Any] | None
) -> Job:
    """The options that were given, on top of the job file or of the job to resume."""
    values = read_job(config) if config else {}
    if resume and "run" in flags and not ("dataset" in flags or config):
        values = _job_to_resume(flags["run"], tuning=tune is not None)
    values |= flags | {"settings": values.get("settings", {}) | settings}
    if tune is not None:
        before = values.get("tune") or {}
        # A new budget of either kind replaces the old one.
        budget = {"trials": None, "minutes": None} if {"trials", "minutes"} & set(tune) else {}
        values["tune"] = before | budget | tune | {"space": before.get("space", {}) | tune["space"]}
    return Job.checked(values)


def _job_to_resume(run: str, tuning: bool) -> dict[str, Any]:
    from pathrec.runs.catalogue import describe_run

    state = describe_run(run)
    attempt = state.get("attempt") or state
    if attempt["status"] != "done":
        return attempt["job"]
    if tuning and attempt["tuning"]:
        return attempt["tuning"]["job"] | {"run": run}
    raise InputError(f"The run {run!r} has finished, so there is nothing to resume.")
