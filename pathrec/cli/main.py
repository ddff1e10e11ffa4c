"""The `pathrec` command, and its exit statuses."""

import importlib
import os
import pkgutil
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pathrec.cli import commands, output
from pathrec.cli.shared import group
from pathrec.errors import InputError, explained

_SECTIONS = {
    "Start": "demo db doctor",
    "Data": "init load attach datasets schema dump forget drop",
    "Explore": "paths similar why export shell serve",
    "Train and evaluate": "train tune runs compare ablate cross-validate split evaluate reproduce",
    "Use a run": "recommend predict related explain weights publish published unpublish",
}


class _ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in names.split()])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pathrec {version('pathrec')}")
        raise typer.Exit


def _pathrec(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Keep a network in Neo4j, ask "what is like this, and why?", and train recommenders on it."""


app = group(cls=_ByTask, callback=_pathrec, add_completion=False, context_settings={"max_content_width": 120})
for _module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{_module.name}").app)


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
        print(f"Error: {output.printable(explained(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
