"""The manual against the code: what it shows exists and stays, and the reference shows all that is public."""

import ast
import inspect
import re

import pytest

import pathrec
from pathrec.models.registry import BUILT_IN
from tests import interface
from tests.interface import PAGES, REFERENCE

COMMANDS = interface.commands()
# The first cell of each row in the reference's table of commands.
TABLE = REFERENCE[REFERENCE.index("| command |") : REFERENCE.index("| every command |")]
USAGES = [f"pathrec {usage}" for cell in re.findall(r"^\|(.*?)\|", TABLE, re.M) for usage in interface.code(cell)]


def parsed(line):
    """A command line's command, and its further words up to a comment or a pipe."""
    words = re.split(r" [#|&>]", re.sub(r"'[^']*'", "QUOTED", line))[0].split()
    length = max(count for count in range(1, len(words) + 1) if " ".join(words[:count]) in COMMANDS)
    return " ".join(words[:length]), words[length:]


def command_fault(line):
    name, rest = parsed(line)
    if hasattr(COMMANDS[name], "list_commands") and rest and rest[0][0].islower():
        return f"{line}: no such command"
    unknown = {word for word in rest if re.match("--?[a-z]", word)} - {*interface.flags(COMMANDS[name]), "--help"}
    return f"{line}: no {min(unknown)}" if unknown else None


def call_fault(text, owner, name, exact):
    """With `exact`, a name in an argument's place must be that argument's."""
    call = ast.parse(text, mode="eval").body
    receiver = [None] if inspect.isclass(owner) else []
    try:
        signature = inspect.signature(getattr(owner, name))
        bind = signature.bind if exact else signature.bind_partial
        bind(*receiver, *call.args, **{one.arg: one for one in call.keywords})
    except (AttributeError, TypeError) as error:
        return f"{text}: {error}"
    for given, real in zip(call.args, list(signature.parameters)[len(receiver) :], strict=False):
        if exact and not isinstance(given, ast.Constant) and ast.unparse(given).lstrip("*") != real:
            return f"{text}: the argument is {real}"
    return None


def test_the_pinned_lines_are_what_the_manual_shows():
    current = interface.current()
    pinned = interface.pinned(current)
    assert pinned - current == set(), "Gone from the code or from the manual"
    assert current - pinned == set(), "Run: python -m tests.interface"


def test_help_lists_every_command(cli):
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", cli("--help").out, re.MULTILINE)
    assert set(listed) == {name.split()[1] for name in COMMANDS if " " in name}


def test_the_reference_shows_every_command_model_and_exported_name():
    assert {parsed(usage)[0] for usage in USAGES} == set(COMMANDS) - {"pathrec", "pathrec db"}
    assert {*BUILT_IN, *pathrec.__all__} - interface.words(REFERENCE) == set()


def test_the_references_commands_take_the_arguments_shown():
    for usage in USAGES:
        assert command_fault(usage) is None
        name, rest = parsed(usage)
        given = " ".join(rest).partition("--")[0].split()
        taken = [one for one in COMMANDS[name].params if one.param_type_name == "argument"]
        assert len(given) >= sum(one.required for one in taken), usage
        assert len(given) <= len(taken) or taken[-1].nargs == -1, usage


def test_the_references_classes_have_the_members_shown():
    assert [(kind, name) for kind, name in interface.shown_members() if name not in interface.members(kind)] == []


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_calls_exist_as_shown(page):
    faults = [command_fault(line) for line in interface.code(PAGES[page]) if line.startswith("pathrec ")]
    faults += [call_fault(*call, exact=page == "reference") for call in interface.calls(PAGES[page])]
    assert list(filter(None, faults)) == []


def test_wrong_commands_and_calls_are_noticed():
    assert command_fault("pathrec trian movies")
    assert command_fault("pathrec db stop --force")
    assert call_fault("data.find(text)", pathrec.Dataset, "find", exact=True)
    assert call_fault("db.drop(name, force=True)", pathrec.Database, "drop", exact=False)
