"""The `pathrec` command: where each subcommand is, and the exit statuses."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pathrec.cli import output
from pathrec.cli.options import application, build

# By section of the help, the modules of `commands` and their functions.
_SECTIONS = {
    "Start": {"start": "demo db doctor"},
    "Data": {"data": "init load record attach datasets schema dump forget drop"},
    "Explore": {"explore": "paths similar why examples export query", "serve": "shell serve mcp"},
    "Train and evaluate": {
        "train": "train tune",
        "runs": "refresh",
        "evaluate": "runs compare report ablate cross-validate split evaluate reproduce",
    },
    "Use a run": {"runs": "recommend predict related explain weights publish published unpublish"},
}
_MODULES = {name: module for held in _SECTIONS.values() for module, names in held.items() for name in names.split()}


def _function(name: str) -> Any:
    return getattr(importlib.import_module(f"pathrec.cli.commands.{_MODULES[name]}"), name.replace("-", "_"))


def _summary(found: Any) -> str:
    text = found.help if isinstance(found, TyperGroup) else found.__doc__
    return (text or "").partition("\n")[0]


class _Commands(Mapping[str, Any]):
    """Each is built when it is asked for: building them all would take most of the time of `--help`."""

    def __getitem__(self, name: str) -> Any:
        found = _function(name)
        return found if isinstance(found, TyperGroup) else build(found)

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


class _ByTask(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, held in _SECTIONS.items():
            with formatter.section(title):
                names = " ".join(held.values()).split()
                formatter.write_dl([(name, _summary(_function(name))) for name in names])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pathrec {version('pathrec')}")
        raise typer.Exit


def _pathrec(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Keep a network in Neo4j, ask "what is like this, and why?", and train recommenders on it."""


app = application(cls=_ByTask, callback=_pathrec, no_args_is_help=True, context_settings={"max_content_width": 120})


def main() -> None:
    output.allow_any_text()
    try:
        app(prog_name="pathrec")
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if output.mode.debug:
            raise
        sys.exit(output.failed(error))
