"""`pathrec train` and `pathrec tune`."""

from typing import TYPE_CHECKING, Annotated

import typer

from pathrec.cli import job_options as opt
from pathrec.cli import output
from pathrec.cli.run_options import Core, MinRating, Scheduler, Seed, Split, choices_made, given, results, split_made
from pathrec.cli.shared import command, connect, group

if TYPE_CHECKING:
    from pathrec.jobs.job import Job

app = group()


@command(app)
def train(
    dataset: opt.JobDataset = None,
    model: opt.JobModel = None,
    run: opt.NewRun = None,
    path: opt.Paths = None,
    setting: opt.Settings = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="The time budget of auto.")] = None,
    split: Split = None,
    min_rating: MinRating = None,
    core: Core = None,
    refit: opt.Refit = None,
    seed: Seed = None,
    threads: opt.ThreadCount = None,
    engine: opt.JobEngine = None,
    device: opt.Device = None,
    config: opt.Config = None,
    resume: opt.Resume = False,
    scheduler: Scheduler = None,
) -> None:
    """Train a model, test it beside simple baselines, and save it as a run."""
    options = given(dataset=dataset, model=model, run=run, split=split, min_rating=min_rating, core=core)
    options |= given(refit=refit, seed=seed, threads=threads, engine=engine, device=device)
    settings = opt.parse_settings(setting, path) | given(minutes=minutes)
    _carry_out(opt.gather_job(config, resume, options, settings, None), resume, scheduler)


@command(app)
def tune(
    dataset: opt.JobDataset = None,
    model: opt.JobModel = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="How many settings to try. The default is 20.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="Search for this long.")] = None,
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=SPACE", help="Where to look for a setting: 1..50, 0.01..1.0:log or a,b,c."),
    ] = None,
    parallel: Annotated[
        int | None, typer.Option(metavar="N", help="Trials proposed at a time, which a cluster runs at once (4).")
    ] = None,
    run: opt.NewRun = None,
    path: opt.Paths = None,
    setting: opt.Settings = None,
    split: Split = None,
    min_rating: MinRating = None,
    core: Core = None,
    refit: opt.Refit = None,
    seed: Seed = None,
    threads: opt.ThreadCount = None,
    engine: opt.JobEngine = None,
    device: opt.Device = None,
    config: opt.Config = None,
    resume: opt.Resume = False,
    scheduler: Scheduler = None,
) -> None:
    """Choose a model's settings on validation rows, then train and test the best as a run."""
    options = given(dataset=dataset, model=model, run=run, split=split, min_rating=min_rating, core=core)
    options |= given(refit=refit, seed=seed, threads=threads, engine=engine, device=device)
    plan = given(trials=trials, minutes=minutes, parallel=parallel, space=opt.parse_space(search))
    _carry_out(opt.gather_job(config, resume, options, opt.parse_settings(setting, path), plan), resume, scheduler)


def _carry_out(job: "Job", resume: bool, scheduler: str | None) -> None:
    from pathrec.jobs.evaluating import recorded
    from pathrec.models.registry import make_model

    # Made first, so that a wrong name or setting does not wait for the database.
    model = make_model(job.model, job.settings)
    with connect() as db:
        trained = db.dataset(job.dataset)._train(model, None, job.model_dump(), resume, scheduler)
    record = trained.record
    output.show(
        {**record, "folder": str(trained.folder)},
        f"Trained {record['model']} on {record['dataset']} in {record['seconds']:.1f} s, as the run {trained.name}.",
        split_made(record),
        *choices_made(record),
        *results(recorded(record)),
    )
