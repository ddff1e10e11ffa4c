"""Reading lines and answering them."""

import sys
import traceback
from collections.abc import Iterator
from typing import Any

import typer.main

from pathrec._files import shell_history
from pathrec.api.database import Database
from pathrec.cli import output
from pathrec.cli.commands.similar import held_open
from pathrec.cli.shell.commands import shell_app
from pathrec.cli.shell.runs import Runs
from pathrec.cli.shell.words import words_of
from pathrec.errors import InputError, choices, explained

_INTERRUPTED = 130
_HELP = """\
similar PATH NODE          the nodes most like NODE along a meta path
why [PATH] NODE OTHER      why two nodes are alike; with no PATH, which paths join them
recommend [RUN] USER       the best items for a user
explain [RUN] USER ITEM    a score, taken apart
use RUN                    choose the run for those two (by default, the newest)
paths                      the meta paths; narrow them with --from TYPE and --to TYPE
path PATH                  what one path means
find TYPE TEXT             nodes by part of a name
schema                     node types and relations
export PATH --out F.npz    the scores of all pairs
help [COMMAND]             this list, or a command's options
exit                       or Ctrl-D

Tab completes commands, the next step of a path, and names. Ctrl-R searches the history. Ctrl-C ends a query."""


class Session:
    def __init__(self, db: Database, name: str, run: str | None, trust: list[str]) -> None:
        self._db, self._name, self._data = db, name, db.dataset(name)
        self._runs = Runs(name, trust)
        if run is not None:
            self._runs.choose(run)
        app: Any = typer.main.get_command(shell_app(name, self._data, self._runs))
        self._commands = app.commands
        # The shell's own --json and --debug hold for every line.
        self._flags = ["--json"] * output.mode.json + ["--debug"] * output.mode.debug

    def serve(self) -> int:
        """Answer until the input ends. For lines from a file or a pipe, the status is that of the last failure."""
        typed, status = sys.stdin.isatty(), 0
        held_open[self._name] = self._data
        try:
            for line in self._prompted() if typed else sys.stdin:
                words = [word.text for word in words_of(line.strip())]
                if words in (["exit"], ["quit"]):
                    break
                if words and not words[0].startswith("#"):
                    status = self._answer(words) or status
                    sys.stdout.flush()
                    if status == _INTERRUPTED and not typed:
                        break
        finally:
            del held_open[self._name]
        return 0 if typed else status

    def _answer(self, words: list[str]) -> int:
        try:
            self._run(words)
        except (KeyboardInterrupt, SystemExit) as stop:
            status = int(stop.code or 0) if isinstance(stop, SystemExit) else _INTERRUPTED
            if status == _INTERRUPTED:
                # Wherever Ctrl-C landed, and whichever thread was asking.
                self._db._connection.interrupt()
                print("\nStopped.", file=sys.stderr)
            return status
        except BrokenPipeError:
            raise
        except Exception as error:
            if output.mode.debug:
                traceback.print_exc()
            else:
                print(f"Error: {output.printable(explained(error))}", file=sys.stderr)
            return 2 if isinstance(error, InputError) else 1
        return 0

    def _run(self, words: list[str]) -> None:
        name, *rest = words
        if name in ("help", "?") and not rest:
            print(_HELP)
            return
        if name in ("help", "?"):
            name, rest = rest[0], ["--help"]
        if name not in self._commands:
            raise InputError(f"There is no command {name!r}. {choices(name, [*self._commands, 'help', 'exit'])}")
        self._commands[name].main([*self._flags, *rest], prog_name=name)

    def _prompted(self) -> Iterator[str]:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
        from prompt_toolkit.completion import ThreadedCompleter
        from prompt_toolkit.history import FileHistory

        from pathrec.cli.shell.completing import ShellCompleter

        history = shell_history()
        history.touch(mode=0o600)
        prompt: PromptSession[str] = PromptSession(
            [("bold", output.printable(self._name)), ("", "> ")],
            history=FileHistory(history),
            auto_suggest=AutoSuggestFromHistory(),
            completer=ThreadedCompleter(ShellCompleter(self._data, self._runs, self._commands)),
            complete_while_typing=False,
        )
        graph = self._data._graph
        types = ", ".join(f"{t.letter} {t.name} ({graph.size(t.name):,})" for t in graph.schema.node_types.values())
        print(output.printable(f"{types}\nTab completes. Type help for the commands, and exit to leave."))
        while True:
            try:
                yield prompt.prompt()
            except KeyboardInterrupt:
                continue
            except EOFError:
                return
