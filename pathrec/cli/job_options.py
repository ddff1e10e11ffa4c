"""The options that describe a job, and the job that they make together with a file or an unfinished run."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pathrec.cli.run_options import given
from pathrec.errors import InputError

if TYPE_CHECKING:
    from pathrec.jobs.job import Job

MODELS = (
    "semrec, hoprec, lattice, auto; a baseline (mean, bias, factors, popular, itemknn, ease, rp3beta, pathscore, "
    "als, bpr, warp, kos, mf, ngcf, lightgcn); or your own package.module:Class."
)
JobDataset = Annotated[str | None, typer.Argument(metavar="DATASET", help="A loaded data set.")]
JobModel = Annotated[str | None, typer.Argument(metavar="MODEL", help=MODELS)]
NewRun = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The run's name. It replaces this data set's run of that name."),
]
Paths = Annotated[list[str] | None, typer.Option("--path", metavar="P", help="A meta path. Repeat for more.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the model. Repeat for more.")
]
Refit = Annotated[
    bool | None, typer.Option(help="After the test, train again on everything. On unless --split is given.")
]
ThreadCount = Annotated[int | None, typer.Option(metavar="N", help="The default is one for each core.")]
JobEngine = Annotated[str | None, typer.Option(help="Where paths are counted: cypher or matrix.")]
Device = Annotated[str | None, typer.Option(help="For torch models: auto, cpu or cuda.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A job file. The other options override it.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")]

_RANGE = re.compile(r"(-?[\d.]+?(?:e-?\d+)?)\.\.(-?[\d.]+(?:e-?\d+)?)(:log)?")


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
    config: Path | None, resume: bool, options: dict[str, Any], settings: dict[str, Any], tune: dict[str, Any] | None
) -> "Job":
    """The options that were given, on top of the job file or of the job to resume."""
    from pathrec.jobs.job import Job, read_job

    values = read_job(config) if config else {}
    if resume and "run" in options and not ("dataset" in options or config):
        values = _job_to_resume(options["run"], tuning=tune is not None)
    values |= options | {"settings": values.get("settings", {}) | settings}
    if tune is not None:
        before = values.get("tune") or {}
        # A new budget of either kind replaces the old one.
        budget = {"trials": None, "minutes": None} if {"trials", "minutes"} & set(tune) else {}
        values["tune"] = before | budget | tune | {"space": before.get("space", {}) | tune["space"]}
    return Job.checked(values)


def _job_to_resume(run: str, tuning: bool) -> dict[str, Any]:
    from pathrec.api.run import describe_run

    state = describe_run(run)
    attempt = state.get("attempt") or state
    if attempt["status"] != "done":
        return attempt["job"]
    if tuning and attempt["tuning"]:
        return attempt["tuning"]["job"] | {"run": run}
    raise InputError(f"The run {run!r} has finished, so there is nothing to resume.")
