"""Options and displays that the commands around runs share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pathrec.cli import output

if TYPE_CHECKING:
    from pathrec.evaluation.metrics import Evaluation
    from pathrec.runs.record import RunRecord
    from pathrec.runs.run import Run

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
    from pathrec.runs.run import open_run

    return open_run(run, trust=trust or ())


def results(evaluation: "Evaluation") -> list[Any]:
    """The readable form of test results."""
    if not evaluation.metrics:
        return ["No rows were held out, so there are no test results."]
    counts = "Tested on {rows:,} rows of {users:,} users; fallbacks: {fallbacks:,}.".format(**evaluation.tested)
    return [counts, "", evaluation.table()]


def report(record: "RunRecord") -> list[Any]:
    """The split, the paths taken, the best trials of a search, what the model kept, and the test results."""
    import pandas as pd

    from pathrec.graph_schema.parse import parse_path
    from pathrec.models.registry import BUILT_IN

    reason = f", since {record.split.reason}" if record.split.reason else ""
    refit = " After the test, the run learned from every row." if record.job.refit and record.metrics else ""
    pieces: list[Any] = [f"The split is {record.split.spec}{reason}.{refit}"]
    if record.model in BUILT_IN and (paths := record.settings.get("paths")):
        pieces.append("Paths: " + "   ".join(parse_path(path, record.graph_schema).short for path in paths))
    if record.tuning:
        rows, metric = record.trials(), record.tuning.metric
        best = rows.dropna(subset=metric).sort_values(metric, ascending=metric == "rmse", kind="stable")
        states = rows["state"].replace("best", "complete").value_counts()
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        shown = pd.concat([best[:5], best[5:].query("trial == 0")]).drop(columns="state")
        pieces += [f"Trials: {counts}. The best on the validation rows (trial 0 is untuned):", shown, ""]
    if record.summary:
        pieces += [pd.DataFrame(record.summary), ""]
    return [*pieces, *results(record.evaluation)]


def show_evaluation(evaluation: "Evaluation") -> None:
    import pandas as pd

    slices = pd.DataFrame(evaluation.slices)
    wide = slices.columns.str.match("precision|map|hit_rate")
    output.show(evaluation.to_json(), *results(evaluation), "", "By training interactions:", slices.loc[:, ~wide])
