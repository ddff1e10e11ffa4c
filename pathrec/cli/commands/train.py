"""`pathrec train` and `pathrec tune`: from flags, a job file or an unfinished run to one `Job`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pathrec
from pathrec.cli import output, reports
from pathrec.cli.job_options import parse_settings, parse_space
from pathrec.cli.options import MODELS, Paths, Scheduler, Settings, connect, given, job_flags
from pathrec.errors import InputError
from pathrec.job import Job, Tune, read_job
from pathrec.job import options as options_of

_Dataset = Annotated[str | None, typer.Argument(metavar="DATASET", help="A loaded data set.")]
_Model = Annotated[str | None, typer.Argument(metavar="MODEL", help=MODELS)]
_Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A job file. The other options override it.")]
_Resume = Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")]


@job_flags()
def train(
    dataset: _Dataset = None,
    model: _Model = None,
    path: Paths = None,
    setting: Settings = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="The time budget of auto.")] = None,
    config: _Config = None,
    resume: _Resume = False,
    scheduler: Scheduler = None,
    **options: Any,
) -> None:
    """Train a model, test it beside simple baselines, and save it as a run."""
    options |= given(dataset=dataset, model=model)
    settings = parse_settings(setting, path) | given(minutes=minutes)
    _carry_out(_job(config, resume, options, settings, None), resume, scheduler)


@job_flags()
@job_flags(of=Tune)
def tune(
    dataset: _Dataset = None,
    model: _Model = None,
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=SPACE", help="Where to look for a setting: 1..50, 0.01..1.0:log or a,b,c."),
    ] = None,
    path: Paths = None,
    setting: Settings = None,
    config: _Config = None,
    resume: _Resume = False,
    scheduler: Scheduler = None,
    **options: Any,
) -> None:
    """Choose a model's settings on validation rows, then train and test the best as a run."""
    options |= given(dataset=dataset, model=model)
    plan = {key: options.pop(key) for key in options_of(Tune) if key in options} | {"space": parse_space(search)}
    _carry_out(_job(config, resume, options, parse_settings(setting, path), plan), resume, scheduler)


def _job(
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
    state = pathrec.describe_run(run)
    attempt = state.get("attempt") or state
    if attempt["status"] != "done":
        return attempt["job"]
    if tuning and attempt["tuning"]:
        return attempt["tuning"]["job"] | {"run": run}
    raise InputError(f"The run {run!r} has finished, so there is nothing to resume.")


def _carry_out(job: Job, resume: bool, scheduler: str | None) -> None:
    # Made first, so that a wrong name or setting does not wait for the database.
    model = pathrec.make_model(job.model, job.settings)
    with connect() as db:
        run = db.dataset(job.dataset).run_job(job, model, resume, scheduler)
    done = f"Trained {run.info.model} on {run.info.dataset} in {run.info.seconds:.1f} s, as the run {run.name}."
    output.show({**run.record, "folder": str(run.folder)}, done, *reports.training(run.info))
