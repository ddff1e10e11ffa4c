"""The runs in memory, each as it is on disk now."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathrec.errors import NotFoundError, choices
from pathrec.runs.run import Run, open_run
from pathrec.runs.storage import RECORD, is_name, present, run_folder, run_names

_KEPT = 8


def finished_run(name: str) -> tuple[Path, tuple[int, ...]]:
    """A run's folder, and a stamp that changes when it is replaced. A client's text is never taken for a path."""
    while is_name(name) and (place := present(run_folder(name))):
        with suppress(FileNotFoundError):  # moved just now, by a replacement
            status = (place / RECORD).stat()
            return run_folder(name), (status.st_ino, status.st_mtime_ns, status.st_size)
    finished = [other for other in run_names() if present(run_folder(other))]
    raise NotFoundError(f"There is no finished run {name!r}. {choices(name, finished)}")


@dataclass
class _Entry:
    run: Run | None = None
    stamp: tuple[int, ...] = ()
    opening: threading.Lock = field(default_factory=threading.Lock)


class OpenRuns:
    def __init__(self, trust: Sequence[str]) -> None:
        self._trust = trust
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, name: str) -> Run:
        try:
            folder, stamp = finished_run(name)
        except NotFoundError:
            with self._lock:
                self._entries.pop(name, None)
            raise
        with self._lock:
            entry = self._entries.setdefault(name, _Entry())
            self._entries.move_to_end(name)
            if len(self._entries) > _KEPT:
                self._entries.popitem(last=False)
        with entry.opening:
            if entry.run is None or entry.stamp != stamp:
                entry.run = None  # so that the old and the new model are not in memory together
                entry.run, entry.stamp = open_run(folder, trust=self._trust), stamp
            return entry.run
