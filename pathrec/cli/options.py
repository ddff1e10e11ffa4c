"""The options that many commands take, and how a function becomes a command."""

import functools
import gc
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer
import typer.main
from typer.core import TyperGroup

import pathrec
from pathrec.cli import output
from pathrec.job import Job, options
from pathrec.rules import ITEM_LISTS


def _writable(out: Path | None) -> Path | None:
    """Checked before the work, so that it is not lost to a wrong file name."""
    if out is not None:
        from pathrec._row_files import check_destination

        check_destination(out)
    return out


Measure = Literal["pathsim", "count", "pcrw", "hetesim", "dwpc"]
MEASURES = get_args(Measure)
MODELS = (
    "semrec, hoprec, lattice, sequence, rules, auto; a baseline (mean, bias, factors, popular, frequent, itemknn, "
    "userknn, ease, rp3beta, spectral, pathscore, als, bpr, warp, kos, mf, ngcf, lightgcn); or your own "
    "package.module:Class."
)
DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="A loaded data set.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's name, or the path of its folder.")]
TopK = Annotated[int, typer.Option("-k", min=1, help="How many results to give.")]
Engine = Annotated[str, typer.Option(help="Where paths are counted: cypher or matrix.")]
Out = Annotated[
    Path | None, typer.Option(metavar="FILE", callback=_writable, help="Write the rows to a .csv or .parquet file.")
]
Trust = Annotated[list[str] | None, typer.Option(metavar="MODULE:CLASS", help="Outside code that the run may import.")]
IncludeSeen = Annotated[
    bool | None, typer.Option(help="Also the user's own items. [default: as in training]", show_default=False)
]
Reasons = Annotated[bool, typer.Option("--why", help="Add each row's reason, in words.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers take the work that splits.")
]
Paths = Annotated[list[str] | None, typer.Option("--path", metavar="P", help="A meta path. Repeat for more.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the model. Repeat for more.")
]

_Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
_Debug = Annotated[bool, typer.Option("--debug", help="Show a traceback on failure.")]

Command = Callable[..., None]
_job_flags: dict[Command, dict[str, Any]] = {}


def job_flags(*names: str, of: type = Job) -> Callable[[Command], Command]:
    """Give a command a flag for each of these options, or for all. Those that the user gives reach its `**options`."""

    def decorate(function: Command) -> Command:
        _job_flags.setdefault(function, {}).update({k: v for k, v in options(of).items() if k in names or not names})
        return function

    return decorate


def build(function: Command, *leading: object) -> Any:
    """The function as a command, with its job flags, --json and --debug. `leading` fills its first arguments."""
    flags = _job_flags.get(function, {})

    @functools.wraps(function)
    def run(*, json: bool, debug: bool, **arguments: Any) -> None:
        from pathrec.cli.terminal import install

        output.mode.json, output.mode.debug = json, debug
        install()
        arguments = {key: value for key, value in arguments.items() if value is not None or key not in flags}
        for key in arguments.keys() & flags.keys() & set(ITEM_LISTS):
            arguments[key] = [item for entry in arguments[key] for item in _items(entry)]
        function(*leading, **arguments)

    added = {
        key: (Annotated[kind | None, typer.Option(metavar=option.metavar, help=option.help)], None)
        for key, (kind, option) in flags.items()
    } | {"json": (_Json, False), "debug": (_Debug, False)}
    own = [one for one in inspect.signature(function).parameters.values() if one.kind != one.VAR_KEYWORD]
    keyword = inspect.Parameter.KEYWORD_ONLY
    more = [inspect.Parameter(key, keyword, annotation=kind, default=value) for key, (kind, value) in added.items()]
    run.__signature__ = inspect.Signature(own[len(leading) :] + more)  # type: ignore[attr-defined]
    run.__annotations__ = function.__annotations__ | {one.name: one.annotation for one in more}
    app = application()
    app.command()(run)
    return typer.main.get_command(app)


def _items(entry: str) -> list[str]:
    """An entry of --allow, --deny or --after is a file of items, or else one item."""
    # A mistyped file name must not pass for an item, or a deny list would be ignored.
    is_file = entry.lower().endswith((".csv", ".tsv", ".txt", ".parquet", ".gz")) or (
        len(entry.encode()) < 256 and Path(entry).is_file()
    )
    return pathrec.read_ids(entry) if is_file else [entry]


def group(name: str, help: str, *functions: Command) -> TyperGroup:
    commands = {function.__name__: build(function) for function in functions}
    return TyperGroup(name=name, commands=commands, help=help, no_args_is_help=True, rich_markup_mode=None)


def application(**settings: Any) -> typer.Typer:
    # Plain help: rich's costs more than all the rest of `--help`, and reads [brackets] as markup.
    return typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False, **settings)


def connect() -> "pathrec.Database":
    # Searching the libraries for garbage, as they load and again at the exit, takes a fifth of a short command's time.
    gc.disable()
    try:
        return pathrec.connect()
    finally:
        gc.freeze()
        gc.enable()


def opened(run: str, trust: list[str] | None) -> "pathrec.Run":
    return pathrec.open_run(run, trust=trust or ())


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave, so that the API's defaults hold for the rest."""
    return {key: value for key, value in options.items() if value is not None}
