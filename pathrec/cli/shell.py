"""`pathrec shell`: questions about one data set, with its caches kept warm."""

import functools
import logging
import sys
import traceback
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.history import FileHistory

import pathrec
from pathrec._files import shell_history
from pathrec.cli import output
from pathrec.cli.commands import explore
from pathrec.cli.commands.data import schema
from pathrec.cli.completion import ShellCompleter, words_of
from pathrec.cli.options import Command, IncludeSeen, Out, Reasons, RunName, TopK, build, job_flags
from pathrec.errors import InputError, choices
from pathrec.rules import Rules

log = logging.getLogger(__name__)

_INTERRUPTED = 130
_HELP = """\
similar PATH NODE          the nodes most like NODE along a meta path; with --combine, like several
why [PATH] NODE OTHER      why two nodes are alike; with no PATH, which paths join them
recommend [RUN] USER       the best items for a user; with --why, their reasons
explain [RUN] USER ITEM    why an item is in that list, or is not
use RUN                    choose the run for those two (by default, the newest)
paths                      the meta paths; narrow them with --from TYPE and --to TYPE
path PATH                  what one path means
find TYPE TEXT             nodes by part of a name, slips forgiven
schema                     node types and relations
export PATH --out F.npz    the scores of all pairs
query CYPHER               the rows of a query that only reads; options go first
help [COMMAND]             this list, or a command's options
exit                       or Ctrl-D

Tab completes commands, the next step of a path, and names. Ctrl-R searches the history. Ctrl-C ends a query."""


class Runs:
    """The runs that a shell has open."""

    def __init__(self, dataset: str, trust: list[str]) -> None:
        self.chosen: str | None = None
        self._dataset, self._trust = dataset, trust
        self._announced: set[str] = set()

    @functools.cached_property
    def _cache(self) -> "pathrec.RunCache":
        # On first use, since the models are slow to import.
        return pathrec.RunCache(self._trust, folders=True)

    def names(self) -> list[str]:
        """The data set's finished runs, newest first."""
        runs = pathrec.list_runs()
        ours = runs[(runs["dataset"] == self._dataset) & (runs["status"] == "done")]
        return ours.sort_values("created", ascending=False)["run"].tolist()

    def choose(self, name: str) -> "pathrec.Run":
        run = self.open(name)
        self.chosen = name
        return run

    def open(self, name: str | None = None) -> "pathrec.Run":
        """The named run, else the chosen one, else the newest. A run that was trained again is read again."""
        name = name or self.chosen or next(iter(self.names()), None)
        if name is None:
            raise InputError(f"{self._dataset} has no run yet. Train one, as with: pathrec train {self._dataset} auto")
        run = self._cache.get(name)
        if run.info.id not in self._announced:
            self._announced.add(run.info.id)
            log.info("Opened the run %s (%s).", run.name, run.info.model)
        return run


def shell_commands(name: str, data: "pathrec.Dataset", runs: Runs) -> dict[str, Any]:
    """Those about paths are the command line's own, less their first argument."""

    def run_and_rest(words: list[str], usage: str) -> "tuple[pathrec.Run, list[str]]":
        needed = len(usage.split())
        if len(words) - needed not in (0, 1):
            raise InputError(f"Give [RUN] {usage}. Put quotes around a name that has spaces.")
        return runs.open(words[0] if len(words) > needed else None), words[-needed:]

    def path(path: explore.MetaPath) -> None:
        """Describe a meta path."""
        found = data.path(path)
        output.show(vars(found), repr(found))

    def find(
        node_type: Annotated[str, typer.Argument(metavar="TYPE", help="A node type's name or letter.")],
        text: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]", help="An id, or parts of a name.")] = None,
        k: TopK = 10,
    ) -> None:
        """List the nodes that fit part of a name, or nearly do."""
        rows = data.find(node_type, " ".join(text or []), k)
        heading = ["Did you mean:"] if rows["near"][:1].any() else []
        output.show(rows, *heading, rows[["id", "name"]] if len(rows) else "Nothing fits.")

    @job_flags(of=Rules)
    def recommend(
        words: Annotated[list[str], typer.Argument(metavar="[RUN] USER", help="An id or a name.")],
        k: TopK = 10,
        include_seen: IncludeSeen = None,
        why: Reasons = False,
        out: Out = None,
        **rules: Any,
    ) -> None:
        """List the best items for a user."""
        run, user = run_and_rest(words, "USER")
        rows = run.recommend(user, k, include_seen=include_seen, why=why, **rules)
        output.show_rows(rows, out, empty="There is nothing to recommend.", words=run.info.words)

    @job_flags(of=Rules)
    def explain(
        words: Annotated[list[str], typer.Argument(metavar="[RUN] USER ITEM", help="Ids or names.")],
        k: TopK = 10,
        include_seen: IncludeSeen = None,
        **rules: Any,
    ) -> None:
        """Say why an item is in a user's list, or why it is not."""
        run, (user, item) = run_and_rest(words, "USER ITEM")
        explanation = run.explain(user, item, k, include_seen=include_seen, **rules)
        output.show(vars(explanation), repr(explanation))

    def use(run: RunName) -> None:
        """Choose the run for recommend and explain."""
        chosen = runs.choose(run)
        output.show({"run": chosen.name}, repr(chosen))

    borrowed = (explore.similar, explore.why, explore.paths, explore.export, schema)
    own: list[Command] = [explore.query, path, find, recommend, explain, use]
    built = [*(build(function, name) for function in borrowed), *map(build, own)]
    return {command.name: command for command in built}


class Session:
    def __init__(self, db: "pathrec.Database", name: str, run: str | None, trust: list[str]) -> None:
        self._db, self._name, self._data = db, name, db.dataset(name)
        self._runs = Runs(name, trust)
        if run is not None:
            self._runs.choose(run)
        self._commands = shell_commands(name, self._data, self._runs)
        # The shell's own --json and --debug hold for every line.
        self._flags = ["--json"] * output.mode.json + ["--debug"] * output.mode.debug

    def serve(self) -> int:
        """Answer until the input ends. For lines from a file or a pipe, the status is that of the last failure."""
        typed, status = sys.stdin.isatty(), 0
        explore.held_open[self._name] = self._data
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
            del explore.held_open[self._name]
        return 0 if typed else status

    def _answer(self, words: list[str]) -> int:
        try:
            self._run(words)
        except (KeyboardInterrupt, SystemExit) as stop:
            status = int(stop.code or 0) if isinstance(stop, SystemExit) else _INTERRUPTED
            if status == _INTERRUPTED:
                # Wherever Ctrl-C landed, and whichever thread was asking.
                self._db.interrupt()
                print("\nStopped.", file=sys.stderr)
            return status
        except BrokenPipeError:
            raise
        except Exception as error:
            if output.mode.debug:
                traceback.print_exc()
            return output.failed(error)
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
        history = shell_history()
        history.touch(mode=0o600)
        prompt: PromptSession[str] = PromptSession(
            [("bold", output.printable(self._name)), ("", "> ")],
            history=FileHistory(history),
            auto_suggest=AutoSuggestFromHistory(),
            completer=ThreadedCompleter(ShellCompleter(self._data, self._runs.names, self._commands)),
            complete_while_typing=False,
        )
        types = ", ".join("{letter} {name} ({count:,})".format(**kind) for kind in self._data.schema()["node_types"])
        print(output.printable(f"{types}\nTab completes. Type help for the commands, and exit to leave."))
        while True:
            try:
                yield prompt.prompt()
            except KeyboardInterrupt:
                continue
            except EOFError:
                return
