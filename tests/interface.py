"""The public interface as lines of text. `python -m tests.interface` appends new lines to the pinned list."""

import inspect
from pathlib import Path

import typer

import pathrec
from pathrec import testing
from pathrec.cli.main import app
from pathrec.models.registry import BUILT_IN, model_class
from pathrec.web.app import Options, create_app

PINNED = Path(__file__).parent / "fixtures" / "interface.txt"


def arguments(name, function):
    """A call keeps working while each argument keeps its name, its place and its right to be left out."""
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if one.name != "self":
            positional = f" at {place}" if one.kind in (one.POSITIONAL_OR_KEYWORD, one.VAR_POSITIONAL) else ""
            optional = one.default is not one.empty or one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
            yield f"{name}({one.name}){positional}{'' if optional else ' required'}"


def python_names():
    public = {f"pathrec.{name}": getattr(pathrec, name) for name in pathrec.__all__}
    for name, thing in (public | {"pathrec.testing.check_model": testing.check_model}).items():
        yield name
        if not inspect.isclass(thing):
            yield from arguments(name, thing)
            continue
        # What every model inherits is listed once.
        own = [kind for kind in thing.__mro__ if kind.__module__.startswith("pathrec")]
        if issubclass(thing, pathrec.Model) and thing is not pathrec.Model:
            continue
        for member in {key for kind in own for key in [*vars(kind), *inspect.get_annotations(kind)]}:
            if not member.startswith(("_", "model_")):
                yield f"{name}.{member}"
                if inspect.isfunction(method := getattr(thing, member, None)):
                    yield from arguments(f"{name}.{member}", method)


def commands(command=None, name="pathrec"):
    command = command or typer.main.get_command(app)
    yield name
    positional = [one for one in command.params if one.param_type_name == "argument"]
    for place, one in enumerate(positional):
        yield f"{name} argument {place}{' required' if one.required else ''}"
    for one in command.params:
        if one not in positional:
            yield from (f"{name} {flag}{' required' if one.required else ''}" for flag in one.opts + one.secondary_opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def settings():
    for model in BUILT_IN:
        yield f"model {model}"
        yield from (f"model {model} {key}" for key in model_class(model).settings_class().model_fields)


def routes():
    for path, methods in create_app(pathrec.connect(), Options()).openapi()["paths"].items():
        for method, route in methods.items():
            yield f"{method.upper()} {path}"
            for one in route.get("parameters", []):
                if one["in"] == "query":
                    yield f"{method.upper()} {path}?{one['name']}{' required' if one['required'] else ''}"


def current():
    return {*python_names(), *commands(), *settings(), *routes()}


def pinned():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | current())))
