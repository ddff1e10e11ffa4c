"""Training for a server's clients: jobs wait in a queue, and each runs in a process of its own."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from pathrec._machine import cores
from pathrec.api.database import Database
from pathrec.api.job_process import GRACE
from pathrec.errors import InputError, NotFoundError, PathrecError, ServerError, choices, explained
from pathrec.job import Job
from pathrec.jobs.untrusted import offered_models, untrusted_job
from pathrec.runs.checkpoint import choose_name, is_live, read_attempt, run_lock
from pathrec.runs.files import read_record
from pathrec.runs.record import now
from pathrec.runs.storage import changing_runs, clear_work, present, run_folder

log = logging.getLogger(__name__)

MOST_WAITING = 16
# Not the lowest priority: a job at times holds locks that the server waits for.
NICENESS = 10
_KEPT_JOBS, _KEPT_NOTES, _KEPT_POINTS = 50, 50, 2000


@dataclass(eq=False)
class _Entry:
    run: str
    job: Job
    replace: bool
    status: str = "queued"
    submitted: str = field(default_factory=now)
    started: str | None = None
    began: float | None = None
    ended: float | None = None
    stages: list[dict[str, Any]] = field(default_factory=list)
    notes: deque[str] = field(default_factory=lambda: deque(maxlen=_KEPT_NOTES))
    curves: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None
    process: subprocess.Popen[str] | None = None

    def state(self) -> dict[str, Any]:
        seconds = None if self.began is None else (self.ended or time.monotonic()) - self.began
        told = {key: getattr(self, key) for key in ("run", "status", "submitted", "stages", "error")}
        told |= {"dataset": self.job.dataset, "model": self.job.model, "job": asdict(self.job), "seconds": seconds}
        return told | {"notes": list(self.notes), "curves": list(self.curves)}

    def take(self, message: dict[str, Any]) -> None:
        self.stages, self.error = message.get("stages", self.stages), message.get("error", self.error)
        if "note" in message:
            self.notes.append(message["note"])
        if "point" in message:
            if len(self.curves) >= _KEPT_POINTS:
                del self.curves[1::2]
            self.curves.append(message["point"])

    def stop(self) -> None:
        if (process := self.process) and process.stdin:
            with suppress(OSError):
                process.stdin.close()
            # Compiled code may keep the process from stopping itself.
            timer = threading.Timer(GRACE + 1, process.kill)
            timer.daemon = True
            timer.start()


class JobQueue:
    """Trains one job at a time, at low priority. A job goes by its run's name. Threads may share a queue.

    Jobs are taken to be a client's, so they can name no code, file or scheduler.
    """

    models = staticmethod(offered_models)

    def __init__(self, database: Database) -> None:
        self._database, self._entries = database, dict[str, _Entry]()
        self._runner, self._closed = ThreadPoolExecutor(1), False
        # The first guards the entries, and the second the choice of a name, which waits for the disk.
        self._lock, self._submitting = threading.Lock(), threading.Lock()

    def submit(self, values: Mapping[str, Any], *, replace: bool = False) -> dict[str, Any]:
        """Queue a job, given by the keys of a job file. Only with `replace` may it take an existing run's name."""
        job = untrusted_job(values)
        self._database.dataset(job.dataset)._graph.targeting(job.target)
        with self._submitting:
            with self._lock:
                active = {entry.run: entry.status for entry in self._entries.values() if entry.ended is None}
            if self._closed:
                raise ServerError("The queue is closed, and takes no more jobs.")
            if sum(status == "queued" for status in active.values()) >= MOST_WAITING:
                raise ServerError(f"{MOST_WAITING} jobs are waiting already. Cancel one, or try again later.")
            if job.run and (job.run in active or is_live(job.run)):
                raise InputError(f"The run {job.run!r} is being trained, or waits to be. Choose another name.")
            if job.run and not replace and (present(run_folder(job.run)) or read_attempt(job.run)):
                raise InputError(f"There is a run {job.run!r} already. Choose another name, or ask to replace it.")
            while (name := choose_name(job, resume=False)) in active:
                pass
            entry = _Entry(name, _for_a_server(job, name), replace and job.run is not None)
            with self._lock:
                self._entries.pop(name, None)
                for old in [one for one in self._entries.values() if one.ended is not None][:-_KEPT_JOBS]:
                    del self._entries[old.run]
                self._entries[name] = entry
                self._runner.submit(self._carry_out, entry)
                return entry.state()

    def jobs(self) -> list[dict[str, Any]]:
        """The newest first."""
        with self._lock:
            return [entry.state() for entry in reversed(self._entries.values())]

    def job(self, run: str) -> dict[str, Any]:
        with self._lock:
            return self._entry(run).state()

    def cancel(self, run: str) -> dict[str, Any]:
        """Drop a job and its checkpoint. One that is running takes a few seconds to stop; one that has ended stays."""
        with self._submitting:
            with self._lock:
                entry = self._entry(run)
                if waiting := entry.status == "queued":
                    entry.status, entry.ended = "cancelled", time.monotonic()
                elif entry.status == "running":
                    entry.status = "cancelling"
                    entry.stop()
                state = entry.state()
            if waiting:
                _clear(entry, checkpoint=True)
        return state

    def close(self) -> None:
        """Drop the jobs that wait, and stop the running one as Ctrl-C would, so that it can be resumed."""
        with self._submitting, self._lock:
            self._closed = True
            for entry in self._entries.values():
                entry.stop()
        self._runner.shutdown()

    def _entry(self, run: str) -> _Entry:
        if run not in self._entries:
            raise NotFoundError(f"This server has had no job for the run {run!r}. {choices(run, self._entries)}")
        return self._entries[run]

    def _carry_out(self, entry: _Entry) -> None:
        with self._lock:
            if entry.status != "queued":
                return
            entry.status, entry.started, entry.began = "running", now(), time.monotonic()
        saved, error = False, None
        try:
            before, status = _saved_training(entry.run), self._train(entry)
            # A job that is told to stop may have saved its run just then.
            saved = status == 0 or (entry.error is None and _saved_training(entry.run) != before)
            error = entry.error or (
                f"The job's process ended with status {status}, and without a word. The system may have killed it "
                "for lack of memory. Use less data or smaller settings, and see the server's standard error."
            )
        except Exception as failure:
            error = explained(failure)
        if not saved:
            _clear(entry, checkpoint=entry.status == "cancelling")
        with self._lock:
            stopped = entry.status == "cancelling" or self._closed
            resume = [note for note in entry.notes if note.endswith("--resume")]
            if entry.status == "cancelling":  # its checkpoint has gone
                entry.notes, resume = deque(note for note in entry.notes if note not in resume), []
            if self._closed and not saved:
                cure = "".join(note.removeprefix("Warning:") for note in resume)
                log.warning("The job for the run %r was stopped.%s", entry.run, cure)
            entry.status = "done" if saved else "cancelled" if stopped else "failed"
            entry.error = error if entry.status == "failed" else None
            entry.stages, entry.process, entry.ended = [], None, time.monotonic()

    def _train(self, entry: _Entry) -> int | None:
        """The exit status of the job's process, if it was started."""
        if self._closed:
            return None
        # This starts pathrec's own server if need be, which would otherwise inherit the job's priority.
        self._database.dataset(entry.job.dataset)
        address = None if self._database._own_server else asdict(self._database._connection.address)
        order = json.dumps({"job": asdict(entry.job), "replace": entry.replace, "address": address})
        with _start_process() as process:
            assert process.stdin and process.stdout
            with suppress(OSError):  # it has ended, which its status will tell
                print(order, file=process.stdin, flush=True)
            with self._lock:
                entry.process = process
                if self._closed or entry.status == "cancelling":
                    entry.stop()
            for line in process.stdout:
                with self._lock, suppress(ValueError):  # a killed process may leave half a line
                    entry.take(json.loads(line))
            return process.wait()


def _for_a_server(job: Job, name: str) -> Job:
    """By default, one core is left to the requests."""
    return replace(job, run=name, threads=job.threads or max(cores() - 1, 1))


def _start_process() -> subprocess.Popen[str]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "pathrec.api.job_process"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        # Out of the reach of Ctrl-C. In a session of its own, Linux would give it a full share whatever its priority.
        process_group=0,
    )
    # It waits for its job, so it has no other threads yet, and they inherit this.
    with suppress(psutil.Error, OSError):
        lower = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", psutil.Process().nice() + NICENESS)  # that is Windows'
        psutil.Process(process.pid).nice(lower)
        # If memory runs out, Linux ends the job, and not the server or Neo4j.
        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
    return process


def _saved_training(name: str) -> str | None:
    with suppress(InputError):
        return read_record(run_folder(name)).training
    return None


def _clear(entry: _Entry, checkpoint: bool) -> None:
    """Free the name of a job that made no run. An earlier job's checkpoint is not this one's to remove."""
    with suppress(PathrecError, OSError, ValueError), run_lock(entry.run), changing_runs():
        attempt = read_attempt(entry.run)
        if attempt is None or (checkpoint and entry.started and attempt["started"] >= entry.started):
            clear_work(run_folder(entry.run))
