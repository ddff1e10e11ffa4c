"""`pathrec compare`, `ablate` and `cross-validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pathrec.cli import job_options as opt
from pathrec.cli import output
from pathrec.cli.run_options import Scheduler, Trust, check_out, opened
from pathrec.cli.shared import DatasetName, Out, RunName, command, connect, group
from pathrec.job import option_names

if TYPE_CHECKING:
    from pathrec.jobs.compare import Comparison

app = group()
Metric = Annotated[str | None, typer.Option(help="Such as mae or recall@20. The default is rmse or ndcg@10.")]


def _show(comparison: "Comparison", out: Path | None) -> None:
    if out is None:
        output.show(comparison.table, comparison.readable(), "", comparison.legend())
    else:
        output.show_rows(comparison.table, out)


@command(app)
def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Each is tested against the first.")],
    metric: Metric = None,
    out: Out = None,
) -> None:
    """Put runs of one split side by side, with intervals, a paired test, cold and warm slices, and cost."""
    from pathrec.jobs.compare import compare

    _show(compare(runs, metric=metric), out)


@command(app)
def ablate(
    run: RunName, metric: Metric = None, scheduler: Scheduler = None, trust: Trust = None, out: Out = None
) -> None:
    """Show what each path or modality adds to a run, by training without it."""
    check_out(out)
    whole = opened(run, trust)
    with connect() as db:
        _show(db.dataset(whole.info.dataset).ablate(whole, metric=metric, scheduler=scheduler), out)


@command(app, "cross-validate")
@opt.job_flags(*option_names("rows", "compute", without=["split"]))
def cross_validate(
    dataset: DatasetName,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=opt.MODELS)],
    folds: Annotated[int, typer.Option(metavar="N", help="How many parts the interactions are dealt into.")] = 5,
    path: opt.Paths = None,
    setting: opt.Settings = None,
    scheduler: Scheduler = None,
    out: Out = None,
    **options: Any,
) -> None:
    """Train and test a model on each fold in turn."""
    from pathrec.models.registry import make_model

    check_out(out)
    made = make_model(model, opt.parse_settings(setting, path))
    with connect() as db:
        rows = db.dataset(dataset).cross_validate(made, folds=folds, scheduler=scheduler, **options)
    if out is not None:
        output.show_rows(rows, out)
        return
    each = rows.set_index("fold").T.add_prefix("fold ")
    table = each.assign(mean=each.mean(axis=1), deviation=each.std(axis=1))
    output.show(rows, table.reset_index(names="metric"))
