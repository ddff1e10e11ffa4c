"""Open runs for a program that lives long, such as a server."""

import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathrec.errors import NotFoundError, choices
from pathrec.runs.files import read_record
from pathrec.runs.record import RunRecord
from pathrec.runs.run import Run, Trust, open_run
from pathrec.runs.storage import RECORD, is_name, locate, present, run_folder, run_names

KEPT = 8


@dataclass(eq=False)
class OpenRun:
    name: str
    run: Run


@dataclass
class _Entry:
    held: OpenRun | None = None
    stamp: tuple[int, ...] = ()
    opening: threading.Lock = field(default_factory=threading.Lock)


class RunCache:
    """The eight most recently used runs, each as it is on disk now. It may be shared between threads.

    `trust` is as for `open_run`. A name, which may be a client's text, is taken for a path only with `folders`.
    """

    def __init__(self, trust: Trust = (), *, folders: bool = False) -> None:
        self._trust, self._folders = trust, folders
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def info(self, name: str) -> RunRecord:
        """A finished run's record. Its model is not read."""
        return read_record(self._located(name)[0])

    def get(self, name: str) -> Run:
        """The same object until the run is trained again."""
        return self._held(name).run

    def _held(self, name: str, used: bool = True) -> OpenRun:
        try:
            folder, stamp = self._located(name)
        except NotFoundError:
            with self._lock:
                self._entries.pop(name, None)
            raise
        with self._lock:
            entry = self._entries.setdefault(name, _Entry())
            if used:
                self._entries.move_to_end(name)
            if len(self._entries) > KEPT:
                self._entries.popitem(last=False)
        with entry.opening:
            if entry.held is None or (entry.stamp != stamp and self._outdated(entry.held, folder)):
                entry.held = None  # so that the old and the new model are not in memory together
                entry.held = self._open(name, folder)
            entry.stamp = stamp
            return entry.held

    def _all_held(self) -> list[OpenRun]:
        with self._lock:
            return [held for entry in self._entries.values() if (held := entry.held)]

    def _open(self, name: str, folder: Path) -> OpenRun:
        return OpenRun(name, open_run(folder, trust=self._trust))

    def _outdated(self, held: OpenRun, folder: Path) -> bool:
        """Whether to read a folder that has been written again."""
        return True

    def _located(self, name: str) -> tuple[Path, tuple[int, ...]]:
        """A run's folder, and a stamp that changes when it is replaced."""
        folder = locate(name) if self._folders else run_folder(name) if is_name(name) else None
        while folder and (place := present(folder)):
            with suppress(FileNotFoundError):  # moved just now, by a replacement
                status = (place / RECORD).stat()
                return folder, (status.st_ino, status.st_mtime_ns, status.st_size)
        finished = [other for other in run_names() if present(run_folder(other))]
        raise NotFoundError(f"There is no finished run {name!r}. {choices(name, finished)}")
