"""Looking at runs and measuring models."""

import json
import shlex
import textwrap
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import pathrec
from pathrec import _results
from pathrec.cli import output, reports
from pathrec.cli.job_options import parse_settings
from pathrec.cli.options import (
    MODELS,
    DatasetName,
    Out,
    Paths,
    RunName,
    Scheduler,
    Settings,
    Trust,
    connect,
    given,
    job_flags,
    opened,
)
from pathrec.errors import InputError
from pathrec.job import option_names
from pathrec.rules import RULES, Rules


def runs(
    action: Annotated[Literal["list", "show", "remove"], typer.Argument(metavar="[list|show|remove]")] = "list",
    names: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm a removal.")] = False,
    out: Out = None,
) -> None:
    """List the runs, show one, or remove some."""
    names = names or []
    if action == "list" and not names:
        output.show_rows(pathrec.list_runs(), out, empty="No runs yet. Make one with: pathrec train DATASET MODEL")
    elif action == "show" and len(names) == 1:
        record = pathrec.describe_run(names[0])
        output.show(record, *_readable(record))
    elif action == "remove" and names:
        if not yes:
            raise InputError(f"A removed run cannot be brought back. To remove {', '.join(names)}, add --yes.")
        pathrec.remove_runs(*names)
        output.show({"removed": names}, f"Removed {', '.join(names)}.")
    else:
        raise InputError("Write one of: pathrec runs; pathrec runs show RUN; pathrec runs remove RUN... --yes")


def _readable(record: dict[str, Any]) -> list[Any]:
    job, done = record["job"], record["status"] == "done"
    facts = {key: record[key] for key in ("run", "status", "dataset", "model", "created")}
    facts |= {
        key: job[key] for key in ("target", "split", "min_rating", "core", "seed", "refit") if job.get(key) is not None
    }
    facts |= {"repeats": "included"} if job.get("include_seen") else {}
    facts["settings"] = f"\n{'':11}".join(_settings(record.get("settings", job["settings"])))
    if done:
        facts["data"] = "version {version}, {state}".format(**record["data"])
        if refreshed := record.get("refreshed"):
            facts["refreshed"] = f"{refreshed['time']}. {refreshed['drift']['advice']}"
        facts["cost"] = f"{record['seconds']:.1f} s, {record['peak_memory'] / 2**20:,.0f} MiB at the peak"
        facts["versions"] = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
        facts["repeat"] = f"pathrec train --config {shlex.quote(record['folder'] + '/job.toml')}"
    if (attempt := record["attempt"] if done else record) and attempt["status"] == "dead":
        facts["resume"] = f"pathrec {'tune' if attempt['job']['tune'] else 'train'} --run {record['run']} --resume"
    lines = [f"{key:<11}{value}" for key, value in facts.items()]
    return [*lines, "", *reports.training(pathrec.RunRecord.from_json(record))] if done else lines


def _settings(settings: dict[str, Any]) -> list[str]:
    """The plain ones together, then a line for each list or table."""
    texts = {key: f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()}
    long = [texts.pop(key) for key, value in settings.items() if value and isinstance(value, list | dict)]
    return [*textwrap.wrap(" ".join(texts.values()), 100, break_long_words=False), *long]


Metric = Annotated[str | None, typer.Option(help="Such as mae or recall@20. The default is rmse, mrr or ndcg@10.")]


def _show_comparison(comparison: "pathrec.Comparison", out: Path | None) -> None:
    output.show_rows(comparison.table, out, comparison.readable(), "", comparison.legend())


def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Each is tested against the first.")],
    metric: Metric = None,
    out: Out = None,
) -> None:
    """Put runs of one split side by side, with intervals, a paired test, cold and warm slices, and cost."""
    _show_comparison(pathrec.compare(runs, metric=metric), out)


def report(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Those of one split are tested against the first.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .html file to write.")] = Path("report.html"),
    metric: Metric = None,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Also show this user's history and list. Repeat for more.")
    ] = None,
    trust: Trust = None,
) -> None:
    """Write one HTML file to hand on: the data, the split, the results, and how to repeat them."""
    pathrec.report(runs, out=out, metric=metric, users=user or (), trust=trust or ())
    held = "the history of the users that you named" if user else "no user's id or history"
    output.show({"file": str(out), "runs": runs, "users": user or []}, f"Wrote {out}. It holds {held}.")


def ablate(
    run: RunName, metric: Metric = None, scheduler: Scheduler = None, trust: Trust = None, out: Out = None
) -> None:
    """Show what each path or modality adds to a run, by training without it."""
    whole = opened(run, trust)
    with connect() as db:
        _show_comparison(db.dataset(whole.info.dataset).ablate(whole, metric=metric, scheduler=scheduler), out)


@job_flags(*option_names("rows", "compute", without=["split"]))
def cross_validate(
    dataset: DatasetName,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODELS)],
    folds: Annotated[int, typer.Option(metavar="N", help="How many parts the interactions are dealt into.")] = 5,
    path: Paths = None,
    setting: Settings = None,
    scheduler: Scheduler = None,
    out: Out = None,
    **options: Any,
) -> None:
    """Train and test a model on each fold in turn."""
    made = pathrec.make_model(model, parse_settings(setting, path))
    with connect() as db:
        rows = db.dataset(dataset).cross_validate(made, folds=folds, scheduler=scheduler, **options)
    each = rows.set_index("fold").T.add_prefix("fold ")
    table = each.assign(mean=each.mean(axis=1), deviation=each.std(axis=1))
    output.show_rows(rows, out, table.reset_index(names="metric"))


@job_flags(*option_names("rows"))
def split(
    dataset: DatasetName,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|FOLDER",
            help="A .csv or .parquet file with a `part` column, or a folder for train.csv, valid.csv and test.csv.",
        ),
    ] = None,
    **splitting: Any,
) -> None:
    """Write the rows of a split, for other tools."""
    from pathrec._row_files import write_rows

    with connect() as db:
        rows = db.dataset(dataset).split(**splitting)
    if out is None or (out.suffix and not out.is_dir()):
        output.show_rows(rows, out)
        return
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}. Name another.") from error
    parts = {part: rows[rows["part"] == part].drop(columns="part") for part in ("train", "valid", "test")}
    _spare_other_files([out / f"{part}.csv" for part in parts])
    for part, table in parts.items():
        write_rows(table, out / f"{part}.csv")
    files = [{"part": part, "rows": len(table), "file": str(out / f"{part}.csv")} for part, table in parts.items()]
    output.show(files, *("Wrote {rows:,} rows to {file}.".format(**file) for file in files))


def _spare_other_files(files: list[Path]) -> None:
    """Only an earlier split is replaced. A folder's own train.csv may be the data itself."""

    def is_part(file: Path) -> bool:
        with file.open("rb") as text:
            return text.readline(100).strip().removesuffix(b",time") in (b"user,item", b"user,item,rating")

    there = [file for file in files if file.exists()]
    if there and not (there == files and all(map(is_part, files))):
        raise InputError(f"{there[0]} exists, and is not from an earlier split. Name another folder.")


@job_flags(*RULES, of=Rules)
@job_flags(*option_names("rows"))
def evaluate(
    name: Annotated[
        str, typer.Argument(metavar="RUN|DATASET", help="A run; with --lists or --predictions, a data set.")
    ],
    k: Annotated[list[int] | None, typer.Option("-k", min=1, help="A list length. Repeat for more.")] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Test the run on these rows: user, item and any rating.")
    ] = None,
    lists: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another tool's lists: user, item, and rank or score.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another tool's ratings: user, item and prediction.")
    ] = None,
    trust: Trust = None,
    **splitting: Any,
) -> None:
    """Score a run, or the lists or predictions that another tool made."""
    rules = {key: splitting.pop(key) for key in RULES if key in splitting}
    if lists is None and predictions is None:
        if splitting:
            raise InputError("A run is evaluated on its own split. To use other rows, give --test FILE.")
        run = opened(name, trust)
        protocol = _results.protocol(run.info) if test is None else []
        reports.show_evaluation(run.evaluate(k=k or None, test=test, **rules), *protocol, words=run.info.words)
        return
    if rules:
        raise InputError("Rules shape a run's lists. Name a run, or leave them out.")
    if test is not None:
        raise InputError("--test is for a run. For lists or predictions, give --split files:TRAIN,TEST.")
    with connect() as db:
        reports.show_evaluation(
            db.dataset(name).evaluate(lists=lists, predictions=predictions, k=k or None, **splitting)
        )


@job_flags("threads", "device")
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="semrec, hoprec or lattice.")],
    data: Annotated[Path, typer.Argument(metavar="DIR|MANIFEST", help="The unpacked data, or a manifest.")],
    seeds: Annotated[int, typer.Option(metavar="N", help="How many times each model is trained.")] = 3,
    published: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the paper's data sets this is, such as amazon-book.")
    ] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="The folder's layout, if it is not found.")] = None,
    split: Annotated[str | None, typer.Option(metavar="S", help="Only this split, such as random:0.2.")] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Only this model. Repeat for more.")] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep each finished result here, and go on from those.")
    ] = None,
    train: Annotated[bool, typer.Option(help="With --no-train, show only what --keep holds.")] = True,
    path: Paths = None,
    setting: Settings = None,
    out: Out = None,
    **options: Any,
) -> None:
    """Run a paper's protocol, and print its figures beside ours."""
    from pathrec._row_files import write_rows

    options |= given(published=published, preset=preset, split=split, only=only, keep=keep, train=train)
    found = pathrec.reproduce(paper, data, seeds=seeds, settings=parse_settings(setting, path), **options)
    output.show(vars(found), found.readable(), "", found.notes())
    if out is not None:
        write_rows(found.table, out)
