"""The `pathrec` command, and its exit statuses."""

import importlib
import os
import pkgutil
import sys

from pathrec.cli import commands, output
from pathrec.cli.shared import group
from pathrec.errors import InputError, PathrecError

app = group(
    add_completion=False,
    help='Keep a network in Neo4j, ask "what is like this, and why?", and train recommenders on it.',
)
for _module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{_module.name}").app)


def main() -> None:
    try:
        app(prog_name="pathrec")
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if output.mode.debug:
            raise
        known = isinstance(error, PathrecError)
        message = str(error) if known else f"{type(error).__name__}: {error}\nAdd --debug to see the traceback."
        print(f"Error: {output.printable(message)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
