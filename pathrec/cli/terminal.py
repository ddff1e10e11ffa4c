"""Progress bars and warnings on standard error."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pathrec import _progress
from pathrec.cli.output import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


class _Bars:
    """One live display for every stage that is under way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: Progress | None = None

    @contextmanager
    def __call__(self, description: str, total: float | None) -> Iterator[_progress.Advance]:
        with self._lock:
            live = self._live = self._live or self._start()
            task = live.add_task(printable(description), total=total)
        try:
            yield lambda amount: live.advance(task, amount)
        finally:
            with self._lock:
                live.remove_task(task)
                if not live.tasks:
                    live.stop()
                    self._live = None

    @staticmethod
    def _start() -> "Progress":
        from rich import progress
        from rich.console import Console

        live = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        live.start()
        return live


def install() -> None:
    logger = logging.getLogger("pathrec")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Notes()]
    logger.propagate = False
    if sys.stderr.isatty():
        _progress.install(_Bars())
