"""The process that trains one job of a `JobQueue`.

It reads the job and the database's address as a line of JSON, and writes a line for each thing that happens.
When its input ends, as it does however the queue's process ends, it stops as after Ctrl-C.
"""

import json
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pathrec import _progress
from pathrec.errors import PathrecError, explained

GRACE = 5  # seconds from the request to stop until the process is ended
_BETWEEN_REPORTS = 0.25  # seconds


class _Reports(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        # What libraries print goes to standard error instead.
        self._pipe = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        self._stages: dict[object, dict[str, Any]] = {}
        self._sent, self._sending = 0.0, threading.RLock()

    def send(self, **message: Any) -> None:
        with self._sending, suppress(OSError):
            print(json.dumps(message), file=self._pipe, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        self.send(note=("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())

    @contextmanager
    def stage(self, name: str, total: float | None) -> Iterator[_progress.Advance]:
        key, stage = object(), {"name": name, "done": 0.0, "total": None if total is None else float(total)}

        def advance(amount: float) -> None:
            with self._sending:
                stage["done"] += float(amount)  # type: ignore[operator]
                if not amount or time.monotonic() > self._sent + _BETWEEN_REPORTS:
                    self._sent = time.monotonic()
                    self.send(stages=list(self._stages.values()))

        self._stages[key] = stage
        advance(0)
        try:
            yield advance
        finally:
            del self._stages[key]
            advance(0)


def _stop_when_input_ends() -> None:
    os.read(0, 1)
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # this one ends a wait for Neo4j too
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(GRACE)
    os._exit(1)


def _train(order: dict[str, Any]) -> None:
    from pathrec.api.database import Database
    from pathrec.job import Job
    from pathrec.models.registry import make_model
    from pathrec.store.address import Address

    job = Job.checked(order["job"])
    with Database(order["address"] and Address(**order["address"])) as db:
        db.dataset(job.dataset).run_job(job, make_model(job.model, job.settings), overwrite=order["replace"])


def main() -> int:
    reports, log = _Reports(), logging.getLogger("pathrec")
    log.handlers, log.propagate = [reports], False
    log.setLevel(logging.INFO)
    _progress.install(reports.stage, lambda point: reports.send(point=point))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a server in the background inherits "ignore"
    try:
        if line := sys.stdin.readline():
            threading.Thread(target=_stop_when_input_ends, daemon=True).start()
            _train(json.loads(line))
            return 0
    except KeyboardInterrupt:
        pass
    except Exception as error:
        if not isinstance(error, PathrecError):
            traceback.print_exc()
        reports.send(error=explained(error).replace("Add --debug to see", "The server's standard error has"))
    return 1


if __name__ == "__main__":
    os._exit(main())  # without waiting for the threads of an interrupted job
