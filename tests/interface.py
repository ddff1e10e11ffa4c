"""The public interface as lines of text: whatever the code has and the manual shows.

`python -m tests.interface` adds new lines to the pinned list. A line leaves it by hand, with its step in CHANGELOG.md.
"""

import inspect
import re
from pathlib import Path

import typer

import pathrec
from pathrec import testing
from pathrec.cli.main import app
from pathrec.models.registry import BUILT_IN, model_class
from pathrec.web.app import Options, create_app

ROOT = Path(__file__).parent.parent
PINNED = ROOT / "tests" / "fixtures" / "interface.txt"
PAGES = {page.stem: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
del PAGES["architecture"]  # it describes private code
REFERENCE = PAGES["reference"]
# What the manual calls the objects whose methods it shows.
RECEIVERS = {
    "pathrec": pathrec,
    "pathrec.testing": testing,
    "db": pathrec.Database,
    "data": pathrec.Dataset,
    "dataset": pathrec.Dataset,
    "run": pathrec.Run,
}


def code(text):
    """The lines of fenced blocks, and the spans between backticks."""
    found = re.findall(r"^```(.*?)\n((?s:.*?))^```$|`([^`\n]+)`", text, re.MULTILINE)
    pieces = [block or span for fence, block, span in found if fence != "text output"]
    return [line for piece in pieces for line in piece.replace("\\\n", " ").splitlines()]


def words(text):
    """The names and flags in a text's code. A flag also stands for its twin in Python."""
    found = set(re.findall(r"-*\w[\w-]*", "\n".join(code(text))))
    return found | {word.lstrip("-").replace("-", "_") for word in found}


SHOWN = words("\n".join(PAGES.values()))


def calls(text):
    """Each span such as `db.drop(name)`, with its receiver and its function's name."""
    for found in re.finditer(r"`(([\w.]+)\.(\w+)\([^`]*\))`", text):
        if found[2] in RECEIVERS:
            yield found[1], RECEIVERS[found[2]], found[3]


def members(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("pathrec")]
    return {key for base in own for key in [*vars(base), *inspect.get_annotations(base)] if not key.startswith("_")}


def shown_members():
    """Those that the reference calls or lists beside their class, and those that a model of one's own meets."""
    found = {(owner, name) for _, owner, name in calls(REFERENCE) if inspect.isclass(owner)}
    for kind, listed in re.findall(r"^\| `([A-Z]\w+)` \|[^|]*\|(.*)\|$", REFERENCE, re.MULTILINE):
        found |= {(getattr(pathrec, kind), name) for name in code(listed)}
    for kind in (pathrec.Model, pathrec.Training):
        found |= {(kind, name) for name in members(kind) & words(PAGES["own-models"])}
    return found


def arguments(name, function):
    """A call keeps working while each argument keeps its name, its place and its right to be left out."""
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        positional = f" at {place}" if one.kind in (one.POSITIONAL_OR_KEYWORD, one.VAR_POSITIONAL) else ""
        optional = one.default is not one.empty or one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        if one.name in SHOWN:
            yield f"{name}({one.name}){positional}{'' if optional else ' required'}"


def python_names():
    public = {name: getattr(pathrec, name) for name in pathrec.__all__} | {"testing.check_model": testing.check_model}
    public |= {f"{kind.__name__}.{name}": getattr(kind, name, None) for kind, name in shown_members()}
    for name, thing in public.items():
        yield f"pathrec.{name}"
        if inspect.isfunction(thing):
            yield from (line for line in arguments(f"pathrec.{name}", thing) if "(self)" not in line)


def commands(command=None, name="pathrec"):
    """Every command by its words, groups included."""
    command = command or typer.main.get_command(app)
    found = {name: command}
    for word in command.list_commands(None) if hasattr(command, "list_commands") else []:
        found |= commands(command.get_command(None, word), f"{name} {word}")
    return found


def flags(command):
    options = [one for one in command.params if one.param_type_name != "argument"]
    return {flag: one for one in options for flag in one.opts + one.secondary_opts}


def command_lines():
    for name, command in commands().items():
        yield name
        for place, one in enumerate(one for one in command.params if one.param_type_name == "argument"):
            yield f"{name} argument {place}{' required' if one.required else ''}"
        for flag, one in flags(command).items():
            if flag in SHOWN:
                yield f"{name} {flag}{' required' if one.required else ''}"


def settings():
    for model in SHOWN.intersection(BUILT_IN):
        yield f"model {model}"
        yield from (f"model {model} {key}" for key in model_class(model).settings_class().model_fields if key in SHOWN)


def routes():
    shown = words(PAGES["serving"])
    for path, methods in create_app(pathrec.connect(), Options()).openapi()["paths"].items():
        for method, route in methods.items() if words(f"`{path}`") <= shown else []:
            yield f"{method.upper()} {path}"
            for one in route.get("parameters", []):
                if one["in"] == "query" and one["name"] in shown:
                    yield f"{method.upper()} {path}?{one['name']}{' required' if one['required'] else ''}"


def current():
    return {*python_names(), *command_lines(), *settings(), *routes()}


def pinned(now):
    """The pinned lines. What was required may have become optional."""
    lines = PINNED.read_text().splitlines()
    return {optional if (optional := line.removesuffix(" required")) in now else line for line in lines}


if __name__ == "__main__":
    now = current()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned(now) | now)))
