"""Options that many commands take, their database, and the registry of commands."""

import functools
import gc
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pathrec.cli import output

if TYPE_CHECKING:
    from pathrec.api.database import Database

DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="A loaded data set.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's name, or the path of its folder.")]
TopK = Annotated[int, typer.Option("-k", min=1, help="How many results to give.")]
Engine = Annotated[str, typer.Option(help="Where paths are counted: cypher or matrix.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows to a .csv or .parquet file.")]

_Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
_Debug = Annotated[bool, typer.Option("--debug", help="Show a traceback on failure.")]

Command = Callable[..., None]


def connect() -> "Database":
    # Searching the libraries for garbage, as they load and again at the exit, takes a fifth of a short command's time.
    gc.disable()
    try:
        from pathrec.api import database
    finally:
        gc.freeze()
        gc.enable()
    return database.connect()


def group(**settings: Any) -> typer.Typer:
    # Plain help: rich's costs more than all the rest of `--help`, and reads [brackets] as markup.
    return typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False, **settings)


def command(app: typer.Typer, name: str | None = None) -> Callable[[Command], Command]:
    """Register a command, adding --json and --debug to it."""

    def register(function: Command) -> Command:
        @functools.wraps(function)
        def run(*, json: bool, debug: bool, **arguments: Any) -> None:
            output.mode.json, output.mode.debug = json, debug
            output.report_to_terminal()
            function(**arguments)

        signature = inspect.signature(function)
        added = {"json": _Json, "debug": _Debug}
        keyword = inspect.Parameter.KEYWORD_ONLY
        extra = [inspect.Parameter(key, keyword, default=False, annotation=kind) for key, kind in added.items()]
        run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *extra])  # type: ignore[attr-defined]
        run.__annotations__ = {**function.__annotations__, **added}
        app.command(name)(run)
        return function

    return register
