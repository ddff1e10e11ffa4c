"""Where pathrec keeps things on disk, out of other accounts' reach, and writing a file whole or not at all."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from pathrec.errors import InputError

_FOLDERS = ("attached", "copies", "neighbours", "neo4j", "rejected", "runs", "versions")
_SHELL_HISTORY = "shell_history"
_ENTRIES = {*_FOLDERS, _SHELL_HISTORY, "downloads"}  # the last holds only what is public
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def home() -> Path:
    """State: the local database, the runs and the kept counts."""
    named = os.environ.get("PATHREC_HOME") or platformdirs.user_data_dir("pathrec")
    try:
        folder = Path(named).expanduser().resolve()
    except RuntimeError as error:
        raise InputError(f"PATHREC_HOME cannot be {named!r}: {error} Give the folder's whole path.") from None
    # Whoever writes there reports a folder that cannot be used.
    with suppress(OSError):
        if not folder.exists() or _is_open(folder):
            inside = [folder / name for name in _FOLDERS]
            # An earlier release's runs are closed too, so that they stay private if they are moved.
            # Only once: a folder with other uses stays open, and every request comes by here.
            runs = [record.parent for record in folder.glob("runs/*/run.json")] if _is_open(folder / "runs") else []
            for private in [*runs, *([*filter(Path.is_dir, inside), folder] if _is_ours(folder) else inside)]:
                _make_private(private)
    return folder


def shell_history() -> Path:
    return home() / _SHELL_HISTORY


def downloads() -> Path:
    """Things that can be fetched or computed again, shared by every home."""
    return _make_private(platformdirs.user_cache_path("pathrec"))


def _is_open(folder: Path) -> bool:
    return folder.exists() and bool(folder.stat().st_mode & _OTHERS)


def _is_ours(folder: Path) -> bool:
    """False for a folder that serves other purposes too, such as $HOME or /tmp, whose mode must stay."""
    if not folder.exists():
        return True
    status = folder.stat()
    with suppress(RuntimeError):  # an account with no home
        if status.st_mode & stat.S_ISVTX or folder == Path.home().resolve():
            return False
    # An account may write to a folder of another's, such as a mounted volume, and yet not change its mode.
    owned = not hasattr(os, "geteuid") or status.st_uid == os.geteuid()
    return owned and all(entry.name in _ENTRIES for entry in folder.iterdir())


def _make_private(folder: Path) -> Path:
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (mode := folder.stat().st_mode) & _OTHERS:
            folder.chmod(stat.S_IMODE(mode) & ~_OTHERS)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same ending; it replaces `path` if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
