import re
from pathlib import Path

import typer

import pathrec
from pathrec.cli.main import app
from tests import interface

COMMANDS = typer.main.get_command(app).commands


def test_nothing_public_has_gone_and_everything_new_is_pinned():
    current, pinned = interface.current(), interface.pinned()
    # What was required may become optional.
    assert {line for line in pinned - current if line.removesuffix(" required") not in current} == set()
    assert current - pinned == set(), "Run: python -m tests.interface"


def test_help_lists_every_command(cli):
    assert set(re.findall(r"^  ([a-z][a-z-]+)  ", cli("--help").out, re.MULTILINE)) == set(COMMANDS)


def test_the_reference_names_every_command_and_public_name():
    reference = (Path(__file__).parent.parent / "docs" / "reference.md").read_text()
    assert {*COMMANDS, *pathrec.__all__} - set(re.findall(r"[`.]([\w-]+)", reference)) == set()
