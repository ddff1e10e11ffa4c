"""The shell's commands. Those about paths are the command line's own, less their first argument."""

import functools
import inspect
from typing import TYPE_CHECKING, Annotated

import typer

from pathrec.cli import output
from pathrec.cli.commands import datasets, similar
from pathrec.cli.run_options import Where
from pathrec.cli.shared import Command, Out, RunName, TopK, command, group
from pathrec.cli.shell.runs import Runs
from pathrec.errors import InputError

if TYPE_CHECKING:
    from pathrec.api.dataset import Dataset
    from pathrec.runs.run import Run


def shell_app(name: str, data: "Dataset", runs: Runs) -> typer.Typer:
    app = group(add_completion=False)
    for function in (similar.similar, similar.why, similar.paths, similar.export, datasets.schema):
        command(app)(_on_dataset(function, name))

    def run_and_rest(words: list[str], usage: str) -> "tuple[Run, list[str]]":
        needed = len(usage.split())
        if len(words) - needed not in (0, 1):
            raise InputError(f"Give [RUN] {usage}. Put quotes around a name that has spaces.")
        return runs.open(words[0] if len(words) > needed else None), words[-needed:]

    @command(app)
    def path(path: similar.MetaPath) -> None:
        """Describe a meta path."""
        found = data.path(path)
        output.show(vars(found), repr(found))

    @command(app)
    def find(
        node_type: Annotated[str, typer.Argument(metavar="TYPE", help="A node type's name or letter.")],
        text: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]", help="An id, or parts of a name.")] = None,
        k: TopK = 10,
    ) -> None:
        """List the nodes that fit part of a name."""
        rows = data.find(node_type, " ".join(text or []), k)
        heading = ["Nothing fits. Did you mean:"] if rows["near"].any() else []
        output.show(rows, *heading, rows[["id", "name"]] if len(rows) else "Nothing fits.")

    @command(app)
    def recommend(
        words: Annotated[list[str], typer.Argument(metavar="[RUN] USER", help="An id or a name.")],
        k: TopK = 10,
        where: Where = None,
        include_seen: Annotated[bool, typer.Option("--include-seen", help="Also the user's own items.")] = False,
        out: Out = None,
    ) -> None:
        """List the best items that a user has not seen."""
        run, user = run_and_rest(words, "USER")
        rows = run.recommend(user, k, where=where, include_seen=include_seen)
        output.show_rows(rows, out, empty="There is nothing to recommend.")

    @command(app)
    def explain(words: Annotated[list[str], typer.Argument(metavar="[RUN] USER ITEM", help="Ids or names.")]) -> None:
        """Take a user's score for an item apart."""
        run, (user, item) = run_and_rest(words, "USER ITEM")
        explanation = run.explain(user, item)
        output.show(vars(explanation), repr(explanation))

    @command(app)
    def use(run: RunName) -> None:
        """Choose the run for recommend and explain."""
        chosen = runs.choose(run)
        output.show({"run": chosen.name}, repr(chosen))

    return app


def _on_dataset(function: Command, name: str) -> Command:
    @functools.wraps(function)
    def bound(**arguments: object) -> None:
        function(name, **arguments)

    signature = inspect.signature(function)
    bound.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    return bound
