"""`pathrec train` and `pathrec tune`."""

from typing import Annotated, Any

import typer

from pathrec.cli import job_options as opt
from pathrec.cli import output
from pathrec.cli.run_options import Scheduler, given, report
from pathrec.cli.shared import command, connect, group
from pathrec.job import Job, Tune
from pathrec.job import options as options_of

app = group()


@command(app)
@opt.job_flags()
def train(
    dataset: opt.JobDataset = None,
    model: opt.JobModel = None,
    path: opt.Paths = None,
    setting: opt.Settings = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="The time budget of auto.")] = None,
    config: opt.Config = None,
    resume: opt.Resume = False,
    scheduler: Scheduler = None,
    **options: Any,
) -> None:
    """Train a model, test it beside simple baselines, and save it as a run."""
    options |= given(dataset=dataset, model=model)
    settings = opt.parse_settings(setting, path) | given(minutes=minutes)
    _carry_out(opt.gather_job(config, resume, options, settings, None), resume, scheduler)


@command(app)
@opt.job_flags()
@opt.job_flags(of=Tune)
def tune(
    dataset: opt.JobDataset = None,
    model: opt.JobModel = None,
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=SPACE", help="Where to look for a setting: 1..50, 0.01..1.0:log or a,b,c."),
    ] = None,
    path: opt.Paths = None,
    setting: opt.Settings = None,
    config: opt.Config = None,
    resume: opt.Resume = False,
    scheduler: Scheduler = None,
    **options: Any,
) -> None:
    """Choose a model's settings on validation rows, then train and test the best as a run."""
    options |= given(dataset=dataset, model=model)
    plan = {key: options.pop(key) for key in options_of(Tune) if key in options} | {"space": opt.parse_space(search)}
    _carry_out(opt.gather_job(config, resume, options, opt.parse_settings(setting, path), plan), resume, scheduler)


def _carry_out(job: Job, resume: bool, scheduler: str | None) -> None:
    from pathrec.models.registry import make_model

    # Made first, so that a wrong name or setting does not wait for the database.
    model = make_model(job.model, job.settings)
    with connect() as db:
        run = db.dataset(job.dataset).run_job(job, model, resume, scheduler)
    done = f"Trained {run.info.model} on {run.info.dataset} in {run.info.seconds:.1f} s, as the run {run.name}."
    output.show({**run.record, "folder": str(run.folder)}, done, *report(run.info))
