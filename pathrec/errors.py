"""The errors that pathrec raises on purpose. Each message names the place and the cure."""

import difflib
import errno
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


def check_format(found: object, newest: int, what: str) -> None:
    """Refuse a stored form that a later release wrote."""
    if not isinstance(found, int) or found > newest:
        raise InputError(f"{what} has format {found!r}, and this pathrec reads up to {newest}. Upgrade pathrec.")


def missing_extra(need: str, extra: str) -> InputError:
    """The error for a feature whose optional libraries are not installed."""
    return InputError(f"{need} needs the {extra!r} extra. In the pathrec folder, run: pip install '.[{extra}]'")


def missing_lightfm(need: str) -> InputError:
    return InputError(
        f"{missing_extra(need, 'baselines')}\nOn Windows, on Linux on ARM and from Python 3.14 that leaves out "
        "LightFM, which has no wheels there. Install a C compiler, then run: pip install lightfm-next"
    )


_FREE_SPACE = "Free some space there, or use another disk: PATHREC_HOME says where pathrec keeps its own files."
_OWN_FOLDER = "Use a place that is yours: PATHREC_HOME says where pathrec keeps its own files."
_TOO_LITTLE_MEMORY = "There is not enough memory. Close other programs, or use less data or smaller settings."
_SYSTEM_ERRORS = {
    errno.ENOSPC: ("The disk is full", _FREE_SPACE),
    errno.EDQUOT: ("The disk quota is used up", _FREE_SPACE),
    errno.EFBIG: ("A file has grown past the system's limit", "Raise `ulimit -f`, or use another disk."),
    errno.EROFS: ("The disk is read-only", _OWN_FOLDER),
    errno.EACCES: ("Permission is denied", _OWN_FOLDER),
    errno.EPERM: ("Permission is denied", _OWN_FOLDER),
    errno.ENOTDIR: ("A file stands where a folder is needed", _OWN_FOLDER),
    errno.EMFILE: ("Too many files are open", "Raise `ulimit -n`."),
}


def explained(error: Exception) -> str:
    """What to tell a user of any error, ours or not."""
    if isinstance(error, PathrecError):
        return str(error)
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return _TOO_LITTLE_MEMORY
    if isinstance(error, OSError) and error.errno:
        cause, cure = _SYSTEM_ERRORS.get(error.errno, (f"The system refused: {error.strerror}", ""))
        return f"{cause}{f' at {error.filename}' if error.filename else ''}. {cure}".rstrip()
    return f"This was not expected: {type(error).__name__}: {error}\nAdd --debug to see the traceback."
