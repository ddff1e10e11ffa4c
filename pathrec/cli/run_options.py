"""Options and displays that the commands around runs share."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pathrec.cli import output

if TYPE_CHECKING:
    from pathrec.api.run import Evaluation, Run

Split = Annotated[
    str | None,
    typer.Option(
        metavar="S",
        help="random:0.2, per-user:0.2, last:N, last-basket:N, time:DATE, kfold:1/5, cold-items:0.2, cold-users:0.2, "
        "column:NAME, files:TRAIN,[VALID,]TEST or none. The default tests on the latest rows if there are times, "
        "else on a random fifth.",
    ),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Fixes all that is random. The default is 0.")]
MinRating = Annotated[float | None, typer.Option(metavar="R", help="Keep only the ratings of R and up.")]
Core = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Keep only users and items with N interactions or more.")
]
Trust = Annotated[list[str] | None, typer.Option(metavar="MODULE:CLASS", help="Outside code that the run may import.")]
Where = Annotated[
    str | None, typer.Option(metavar="EXPR", help="Only items whose properties fit, such as 'year >= 2000'.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers take the work that splits.")
]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave, so that the API's defaults hold for the rest."""
    return {key: value for key, value in options.items() if value is not None}


def check_out(out: Path | None) -> None:
    """Before the work, so that it is not lost to a wrong file name."""
    from pathrec._row_files import check_destination

    if out is not None:
        check_destination(out)


def opened(run: str, trust: list[str] | None) -> "Run":
    from pathrec.api.run import open_run

    return open_run(run, trust=trust or ())


def results(evaluation: "Evaluation") -> list[Any]:
    """The readable form of test results."""
    if not evaluation.metrics:
        return ["No rows were held out, so there are no test results."]
    counts = "Tested on {rows:,} rows of {users:,} users; fallbacks: {fallbacks:,}.".format(**evaluation.tested)
    return [counts, "", evaluation.table()]


def split_made(record: dict[str, Any]) -> str:
    split, job = record["split"], record["job"]
    reason = f", since {split['reason']}" if split.get("reason") else ""
    refit = " After the test, the run learned from every row." if job["refit"] and record["metrics"] else ""
    return f"The split is {split['spec']}{reason}.{refit}"


def choices_made(record: dict[str, Any]) -> list[Any]:
    """The paths taken, the best trials of a search, and the table in which a model sums up what it kept."""
    import pandas as pd

    from pathrec.graph_schema.parse import parse_path
    from pathrec.graph_schema.schema import Schema
    from pathrec.jobs.catalogue import trial_rows
    from pathrec.models.registry import BUILT_IN

    pieces: list[Any] = []
    if record["model"] in BUILT_IN and (paths := record["settings"].get("paths")):
        schema = Schema.from_json(record["schema"])
        pieces.append("Paths: " + "   ".join(parse_path(path, schema).short for path in paths))
    if tuning := record["tuning"]:
        rows, metric = trial_rows(record), tuning["metric"]
        best = rows.dropna(subset=metric).sort_values(metric, ascending=metric == "rmse", kind="stable")
        states = rows["state"].replace("best", "complete").value_counts()
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        shown = pd.concat([best[:5], best[5:].query("trial == 0")]).drop(columns="state")
        pieces += [f"Trials: {counts}. The best on the validation rows (trial 0 is untuned):", shown, ""]
    return [*pieces, pd.DataFrame(record["summary"]), ""] if record["summary"] else pieces


def show_evaluation(evaluation: "Evaluation") -> None:
    import pandas as pd

    slices = pd.DataFrame(evaluation.slices)
    wide = slices.columns.str.match("precision|map|hit_rate")
    output.show(asdict(evaluation), *results(evaluation), "", "By training interactions:", slices.loc[:, ~wide])
