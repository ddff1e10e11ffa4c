"""The words of a line in the shell, and what Tab offers: commands, options, the next step of a path, and nodes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

import pathrec
from pathrec.cli.options import MEASURES
from pathrec.cli.output import printable
from pathrec.errors import InputError, PathrecError

# A quote counts only at the start of a word. Brackets and backticks, which paths use, may hold spaces.
_WORD = re.compile(r"""(?s)(?P<mark>["'])(?P<quoted>.*?)(?:(?P=mark)(?=\s|$)|$)|(?:\{[^}]*\}|\([^()]*\)|`[^`]*`|\S)+""")

Offers = list[tuple[str, str, str]]  # what to insert, what to show, and a note beside it
_NODES_OFFERED = 20


class Word(NamedTuple):
    text: str
    start: int
    end: int


def words_of(line: str) -> list[Word]:
    """Cut so that neither `U(i)M(j)U|i=j` nor "Ocean's" needs quotes."""
    words = [Word(found["quoted"] if found["mark"] else found[0], *found.span()) for found in _WORD.finditer(line)]
    # After `query` and its options, Cypher that is not in quotes is the rest of the line.
    at = 1 if words and words[0].text == "query" else len(words)
    while at < len(words) and (word := words[at].text).startswith("--"):
        at += 1 if "=" in word or word in ("--json", "--debug", "--help") else 2
    if at < len(words) and line[words[at].start] not in "\"'-":
        words[at:] = [Word(line[words[at].start :], words[at].start, len(line))]
    return words


def quoted(text: str) -> str | None:
    """The text as one word, if it can be written as one."""
    ways = text, f'"{text}"', f"'{text}'"
    return next((way for way in ways if [word.text for word in words_of(f"{way} x")] == [text, "x"]), None)


class ShellCompleter(Completer):
    def __init__(self, data: "pathrec.Dataset", runs: Callable[[], list[str]], commands: Mapping[str, Any]) -> None:
        """`runs` gives the names of the runs."""
        self._data, self._runs, self._commands = data, runs, commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.text_before_cursor
        words = words_of(line)
        last = words.pop() if words and words[-1].end == len(line) else Word("", len(line), len(line))
        # A line that is wrong so far has no completions; Enter will say what is wrong.
        with suppress(PathrecError):
            for text, shown, note in self._offers([word.text for word in words], last.text):
                yield Completion(text, last.start - len(line), printable(shown), printable(note))

    def _offers(self, before: list[str], typed: str) -> Offers:
        if before in ([], ["help"]):
            return _beginning(typed, [*self._commands, "help", "exit"])
        if before[0] not in self._commands:
            return []
        options = {name: one for one in self._commands[before[0]].params for name in one.opts if name[0] == "-"}
        valued = {name for name, option in options.items() if not option.is_flag}
        if before[-1] in valued:
            return self._values(before[-1], typed)
        if typed.startswith("-"):
            return _beginning(typed, options)
        pairs = pairwise(before)
        return self._arguments(before[0], [w for led, w in pairs if w not in options and led not in valued], typed)

    def _values(self, option: str, typed: str) -> Offers:
        if option == "--path":
            return self._steps(typed)
        types = self._types()
        known = {"--measure": MEASURES, "--engine": ("cypher", "matrix"), "--from": types, "--to": types}
        return _beginning(typed, known.get(option, ()))

    def _arguments(self, command: str, given: list[str], typed: str) -> Offers:
        match command, given:
            case (("similar" | "path" | "export"), []):
                return self._steps(typed)
            case "why", []:
                return self._steps(typed) or self._nodes(self._types(), typed)
            case "similar", [path, *_]:
                return self._nodes(self._data.path(path).types[:1], typed)
            case "why", [first]:
                with suppress(InputError):
                    return self._nodes(self._data.path(first).types[:1], typed)
                return self._nodes(self._types(), typed)
            case "why", [path, _]:
                return self._nodes(self._data.path(path).types[-1:], typed)
            case "find", []:
                return _beginning(typed, self._types())
            case "use", []:
                return _beginning(typed, self._runs())
            case (("recommend" | "explain"), _):
                runs = self._runs()
                place = len(given) - bool(given and given[0] in runs)
                ends = self._ends()[: 1 + (command == "explain")]
                return self._nodes(ends[place : place + 1], typed) + _beginning(typed, [] if given else runs)
        return []

    def _types(self) -> list[str]:
        return [kind["name"] for kind in self._data.schema()["node_types"]]

    def _ends(self) -> list[str]:
        """The node types of users and of items."""
        schema = self._data.schema()
        main = next(one for one in schema["relations"] if one["name"] == next(iter(schema["interactions"])))
        return [main["source"], main["target"]]

    def _steps(self, typed: str) -> Offers:
        steps = self._data.next_steps(typed).fillna({"relation": ""})
        return [
            (quoted(text) or text, text, f"{node_type}, by {relation}" if relation else node_type)
            for text, node_type, relation in zip(steps["text"], steps["type"], steps["relation"], strict=True)
        ]

    def _nodes(self, node_types: Iterable[str], typed: str) -> Offers:
        found = {node_type: self._data.find(node_type, typed, _NODES_OFFERED) for node_type in node_types}
        fitting = {node_type: rows[~rows["near"]] for node_type, rows in found.items() if not rows["near"].all()}
        offers = []
        for node_type, rows in (fitting or found).items():
            nodes = self._data.nodes(node_type)
            for id, name in zip(rows["id"], rows["name"], strict=True):
                # The name is inserted only where it can mean no other node.
                sure = name.isprintable() and name[:1] != "-" and (nodes["name"] == name).sum() == 1
                sure = sure and (name == id or not (nodes["id"] == name).any())
                if id.isprintable() and (text := (sure and quoted(name)) or quoted(id)):
                    offers.append((text, name, node_type if name == id else f"{node_type} {id}"))
        return offers


def _beginning(typed: str, names: Iterable[str]) -> Offers:
    return [(quoted(name) or name, name, "") for name in names if name.casefold().startswith(typed.casefold())]
