"""The errors that pathrec raises on purpose. Each message names the place and the cure."""

import difflib
from collections.abc import Iterable


class PathrecError(Exception):
    """Root of every deliberate error. The command line exits with status 1."""


class InputError(PathrecError, ValueError):
    """The caller's file, path, setting or name is wrong. The command line exits with status 2."""


class NotFoundError(InputError):
    """A node, data set or run does not exist."""


class ServerError(PathrecError):
    """Neo4j cannot be started or reached, or failed while answering."""


class TrainingError(PathrecError):
    """A model could not be trained, for instance because its parameters became NaN."""


def choices(wrong: str, known: Iterable[str], most: int = 12) -> str:
    """The sentence that follows "no such name": the nearest name, then the choices."""
    names = list(known)
    by_lower = {name.lower(): name for name in names}
    near = difflib.get_close_matches(wrong.lower()[:200], by_lower, n=1)
    hint = f"Did you mean {by_lower[near[0]]!r}? " if near else ""
    listed = ", ".join(names[:most]) + (", ..." if len(names) > most else "")
    return f"{hint}Choose from: {listed}." if names else "There are none."


def missing_extra(need: str, extra: str) -> InputError:
    """The error for a feature whose optional libraries are not installed."""
    return InputError(f"{need} needs the {extra!r} extra. In the pathrec folder, run: pip install '.[{extra}]'")
