"""`pathrec train`."""

import json
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from pathrec.cli import output
from pathrec.cli.run_options import Core, MinRating, Seed, Split, given, results
from pathrec.cli.shared import command, group
from pathrec.errors import InputError

app = group()
_MODELS = (
    "semrec, hoprec, lattice; a baseline (mean, bias, popular, itemknn, ease, rp3beta, als, bpr, warp, kos, "
    "mf, ngcf, lightgcn); or your own package.module:Class."
)


def parse_settings(pairs: list[str] | None, paths: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs or []:
        key, equals, text = (piece.strip() for piece in pair.partition("="))
        if not key or not equals:
            raise InputError(f"Cannot read --set {pair}. Write it as --set KEY=VALUE.")
        settings[key.replace("-", "_")] = _value(text)
    return settings | given(paths=paths or None)


def _value(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    return text


@command(app)
def train(
    dataset: Annotated[str | None, typer.Argument(metavar="DATASET", help="A loaded data set.")] = None,
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help=_MODELS)] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="The run's name. An earlier one is replaced.")] = None,
    path: Annotated[list[str] | None, typer.Option(metavar="P", help="A meta path. Repeat for more.")] = None,
    setting: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the model. Repeat for more.")
    ] = None,
    split: Split = None,
    min_rating: MinRating = None,
    core: Core = None,
    refit: Annotated[bool | None, typer.Option(help="After the test, train again on everything.")] = None,
    seed: Seed = None,
    threads: Annotated[int | None, typer.Option(metavar="N", help="The default is one for each core.")] = None,
    engine: Annotated[str | None, typer.Option(help="Where paths are counted: cypher or matrix.")] = None,
    device: Annotated[str | None, typer.Option(help="For torch models: auto, cpu or cuda.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A job file. The other options override it.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")] = False,
) -> None:
    """Train a model, test it beside simple baselines, and save it as a run."""
    from pathrec.api.database import connect
    from pathrec.api.run import describe_run
    from pathrec.jobs.evaluating import recorded
    from pathrec.jobs.job import Job, read_job
    from pathrec.models.registry import make_model

    values = read_job(config) if config else {}
    if resume and run and not (dataset or config):
        state = describe_run(run)
        attempt = state.get("attempt") or state
        if attempt["status"] == "done":
            raise InputError(f"The run {run!r} has finished, so there is nothing to resume.")
        values = attempt["job"]
    values |= given(dataset=dataset, model=model, run=run, split=split, min_rating=min_rating, core=core)
    values |= given(refit=refit, seed=seed, threads=threads, engine=engine, device=device)
    job = Job.checked(values | {"settings": values.get("settings", {}) | parse_settings(setting, path)})
    # Made first, so that a wrong name or setting does not wait for the database.
    made = make_model(job.model, job.settings)
    with connect() as db:
        options = job.model_dump(exclude={"dataset", "model", "settings"})
        trained = db.dataset(job.dataset).train(made, resume=resume, **options)
    record = trained.record
    output.show(
        {**record, "folder": str(trained.folder)},
        f"Trained {record['model']} on {record['dataset']} in {record['seconds']:.1f} s, as the run {trained.name}.",
        *[f"Paths: {', '.join(record['settings']['paths'])}"] if record["settings"].get("paths") else [],
        *results(recorded(record)),
    )
