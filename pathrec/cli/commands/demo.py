"""`pathrec demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pathrec.cli import output
from pathrec.cli.run_options import results
from pathrec.cli.shared import command, connect, group
from pathrec.errors import InputError

if TYPE_CHECKING:
    from pathrec.api.database import Database

app = group()
_USER, _MOVIE = "42", "1"
_SAME_RATINGS, _SAME_FANS = "U(i)M(j)U|i=j", "M(>=4)U(>=4)M"


@command(app)
def demo(
    name: Annotated[str, typer.Option(help="The name of the data set.")] = "movies",
    run: Annotated[str, typer.Option(metavar="NAME", help="The name of the run.")] = "demo",
    files: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the CSV files and their manifest here.")
    ] = None,
) -> None:
    """Load a small synthetic film network, query it, train on it, and explain a recommendation."""
    from tempfile import TemporaryDirectory

    from pathrec.loaders.build import read_graph
    from pathrec.loaders.demo import demo_files

    with connect() as db, TemporaryDirectory() as scratch:
        graph, report = read_graph(demo_files(files or scratch), name=name)
        _spare_users_work(db, graph.version, name, run)
        movies = db._write(graph)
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


def _spare_users_work(db: "Database", version: str, name: str, run: str) -> None:
    """The demo replaces only what an earlier demo made."""
    from pathrec.runs.catalogue import describe_run, list_runs

    stored = db.datasets()
    if name in set(stored["name"]) - set(stored["name"][stored["version"] == version]):
        raise InputError(f"The data set {name!r} holds other data. Give the demo another name with --name.")
    if run in set(list_runs()["run"]) and describe_run(run).get("data", {}).get("version", version) != version:
        raise InputError(f"The run {run!r} was trained on other data. Give the demo's another name with --run.")
