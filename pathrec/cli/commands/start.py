"""First steps: the demo, the Neo4j server, and checking the installation."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import pathrec
from pathrec._results import results
from pathrec.cli import output
from pathrec.cli.options import connect, group
from pathrec.errors import InputError

_USER, _MOVIE = "42", "1"
_SAME_RATINGS, _SAME_FANS = "U(i)M(j)U|i=j", "M(>=4)U(>=4)M"
_FIRST_VERSION = "fc4f2326172efc941377fdd1c638e209"  # of the first release's demo, which had other dates


def demo(
    name: Annotated[str, typer.Option(help="The name of the data set.")] = "movies",
    run: Annotated[str, typer.Option(metavar="NAME", help="The name of the run.")] = "demo",
    files: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the CSV files and their manifest here.")
    ] = None,
) -> None:
    """Load a small synthetic film network, query it, train on it, and explain a recommendation."""
    from tempfile import TemporaryDirectory

    with connect() as database, TemporaryDirectory() as scratch:
        manifest = pathrec.demo_files(files or scratch)
        _spare_users_work(database, manifest, name, run)
        movies = database.load(manifest, name=name, replace=True)
        report = movies.report
        assert report is not None
        similar = movies.similar(_SAME_FANS, _MOVIE, k=5)
        trained = movies.train("semrec", run=run)
    lists = trained.recommend([_USER], k=5)
    best = lists["item"][0]
    explanation = trained.explain(_USER, best)

    def step(title: str, *words: str) -> str:
        return f"\n{title}\n$ {shlex.join(['pathrec', *words])}"

    sizes = ", ".join(f"{count:,} {kind}" for kind, count in (report.nodes | report.relations).items())
    output.show(
        {"dataset": name, "synthetic": True, "run": run, "similar": similar, "metrics": trained.metrics}
        | {"baselines": trained.info.baselines, "recommendations": lists, "explanation": vars(explanation)},
        f"Loaded the data set {name} into Neo4j. It is synthetic: no film, person or rating in it is real.\n{sizes}",
        step("1. Which films have the same fans as film 1?", "similar", name, _SAME_FANS, _MOVIE, "-k", "5"),
        similar,
        step("2. Learn which paths predict each user's ratings.", "train", name, "semrec", "--run", run),
        *results(trained.evaluate()),
        step(f"3. What should user {_USER} watch?", "recommend", run, _USER, "-k", "5"),
        lists,
        step("4. Why?", "explain", run, _USER, best),
        repr(explanation),
        step("Next, who rates films as this user does?", "similar", name, _SAME_RATINGS, _USER),
        "Explore in a browser with `pathrec serve`. Neo4j keeps running until `pathrec db stop`.",
    )


def _spare_users_work(database: "pathrec.Database", manifest: Path, name: str, run: str) -> None:
    """The demo replaces only what an earlier demo made."""
    stored = database.datasets()
    record = pathrec.describe_run(run) if run in set(pathrec.list_runs()["run"]) else {}
    if not record and name not in set(stored["name"]):
        return
    versions = [pathrec.read(manifest).version, _FIRST_VERSION]
    if name in set(stored["name"]) - set(stored["name"][stored["version"].isin(versions)]):
        raise InputError(f"The data set {name!r} holds other data. Give the demo another name with --name.")
    for fit in filter(None, (record, record.get("attempt"))):
        job = fit["job"]
        # An unfinished training has recorded no version.
        if not (fit["data"]["version"] in versions if "data" in fit else job["dataset"] == name):
            raise InputError(f"The run {run!r} was trained on other data. Give the demo's another name with --run.")
        if job["model"] != "semrec" or job["settings"] or job["tune"]:
            raise InputError(f"The run {run!r} holds another model. Give the demo's another name with --run.")


def start() -> None:
    """Start pathrec's own Neo4j. Other commands do this when they need it."""
    _show_server(pathrec.start_server())


def stop() -> None:
    """Stop pathrec's own Neo4j. Its data stays."""
    _show_server(pathrec.stop_server())


def status() -> None:
    """Say whether the server runs, and where. Starts nothing."""
    _show_server(pathrec.server_status())


db = group("db", "Start, stop or look at the Neo4j server.", start, stop, status)


def _show_server(status: dict[str, Any]) -> None:
    lines = [
        f"Neo4j is running at {status['uri']}." if status["running"] else status.get("problem", "Neo4j is stopped.")
    ]
    if status["running"] and status["local"]:
        lines.append(f"Sign in as {status['username']}, with the password in {status['password_file']}")
    output.show(status, *lines)


def doctor() -> None:
    """Check Java, the server, memory, the extras and the GPU, and say how to mend each."""
    checks = pathrec.doctor()
    cures = [f"{row.check}: {row.cure}" for row in checks.itertuples() if row.cure]
    output.show(checks, checks.drop(columns="cure"), "", *cures)
    if (checks["status"] == "problem").any():
        raise typer.Exit(1)
