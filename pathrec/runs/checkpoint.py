"""A run while it is trained: its claim on the name, and its checkpoint."""

import itertools
import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pathrec._files import replacing
from pathrec.errors import InputError, TrainingError, check_format
from pathrec.job import Job
from pathrec.models.training import Checkpoints, State
from pathrec.runs import tombstones
from pathrec.runs.files import DAMAGE, origin
from pathrec.runs.record import now
from pathrec.runs.storage import (
    changing_runs,
    clear_work,
    present,
    read_state,
    run_folder,
    run_names,
    saving,
    work_folder,
    write_state,
)

log = logging.getLogger(__name__)

FORMAT = 1
ATTEMPT = "attempt.json"
CHECKPOINT = "checkpoint.npz"
CHECKPOINT_SECONDS = 5.0


@contextmanager
def run_lock(name: str, wait: float = 1) -> Iterator[None]:
    """The system releases the lock however the process ends, which a stored process id could not promise."""
    folder = run_folder(name)
    with saving(folder):
        try:
            held = FileLock(work_folder(folder).with_name(f".{name}.lock")).acquire(timeout=wait)
        except Timeout:
            raise InputError(f"The run {name!r} is being trained. Wait, stop it, or choose another name.") from None
    with held:
        yield


def is_live(name: str) -> bool:
    try:
        with run_lock(name, wait=0):
            return False
    except InputError:
        return True


def read_attempt(name: str) -> dict[str, Any] | None:
    """What an unfinished run set out to do."""
    try:
        attempt = json.loads((work_folder(run_folder(name)) / ATTEMPT).read_text())
    except FileNotFoundError:
        return None
    check_format(attempt["format"], FORMAT, f"The unfinished run {name!r}")
    return attempt


@dataclass(eq=False)
class Checkpointer(Checkpoints):
    """One file holds the model's checkpoint and the job's own progress, so that the two always agree."""

    file: Path
    forgotten: Callable[[], list[tombstones.Tombstone]]  # since the job read its data
    job: dict[str, Any] = field(default_factory=lambda: {"curves": []})
    model: State | None = None
    started: float = field(default_factory=time.perf_counter)
    _due: float = field(default_factory=lambda: time.monotonic() + CHECKPOINT_SECONDS)

    @property
    def seconds(self) -> float:
        """Spent on this job, in earlier attempts too."""
        return self.job.get("seconds", 0.0) + time.perf_counter() - self.started

    def latest(self) -> State | None:
        return self.model

    def offer(self, state: Callable[[], State | None], now: bool = False) -> None:
        started = time.monotonic()
        if now or started >= self._due:
            try:
                with changing_runs():
                    # A checkpoint cannot be cleared of a node, and the changed data would not resume from it.
                    if not self.forgotten():
                        with replacing(self.file) as draft:
                            write_state(draft, {"job": {**self.job, "seconds": self.seconds}, "model": state()})
            except OSError as error:
                log.warning("Cannot save a checkpoint in %s: %s. Training goes on.", self.file.parent, error.strerror)
            # Saving takes at most a thirtieth of the time, however large the model.
            self._due = time.monotonic() + max(CHECKPOINT_SECONDS, 30 * (time.monotonic() - started))

    def finish_stage(self, **results: Any) -> None:
        self.job, self.model = {**self.job, **results}, None
        self.offer(lambda: None, now=True)


def choose_name(job: Job, resume: bool) -> str:
    if job.run is not None:
        return job.run
    for name in run_names() if resume else []:
        attempt = read_attempt(name)
        if attempt and not job.differences(Job.checked(attempt["job"])) and not is_live(name):
            return name
    stem = re.sub(r"\W+", "-", f"{job.dataset[:24]}-{job.model.rpartition(':')[2][:20]}").strip("-")
    for name in (f"{stem}-{number}" for number in itertools.count(1)):
        folder = run_folder(name)
        with saving(folder), suppress(FileExistsError):
            if not present(folder):
                # Making the folder is what reserves the name against a job that starts at the same moment.
                work_folder(folder).mkdir(parents=True)
                break
    return name


@contextmanager
def checkpointing(
    name: str,
    job: Job,
    data: str,
    resume: bool,
    earlier: dict[str, Any] | None,
    server: str | None,
    mark: int,
    overwrite: bool = True,
) -> Iterator[Checkpointer]:
    """Hold a run's name while it trains. `data` identifies the data and split; `earlier` is progress to build on.

    `mark` is that of the tombstones, from before the data was read.
    """
    folder = run_folder(name)
    work = work_folder(folder)

    def clear(*keep: str) -> None:
        with changing_runs():
            clear_work(folder, keep)

    with run_lock(name):
        with saving(folder), changing_runs():
            if not overwrite and (present(folder) or (work / CHECKPOINT).exists()):
                raise InputError(f"A run {name!r} has been made meanwhile. Choose another name, or ask to replace it.")
            _refuse_other_data(name, job.dataset, server)
            saved = _resumed(name, job, data) if resume and not earlier else None
            clear_work(folder, keep=[CHECKPOINT, ATTEMPT] if saved else [])
        forgotten = partial(tombstones.since, mark, job.dataset, server)
        progress = Checkpointer(work / CHECKPOINT, forgotten, **(saved or {}))
        attempt = {"format": FORMAT, "job": asdict(job), "server": server, "data": data, "started": now()}
        try:
            with saving(folder), changing_runs(), replacing(work / ATTEMPT) as draft:
                work.mkdir(exist_ok=True)
                draft.write_text(json.dumps(attempt))
            if earlier:
                progress.finish_stage(**earlier)
            yield progress
        except BaseException as error:
            # The same job would only go NaN again. Any other failure may pass, and keeps its checkpoint.
            if progress.file.exists() and not isinstance(error, TrainingError):
                command = "tune" if job.tune else "train"
                log.warning("To go on from the last checkpoint: pathrec %s --run %s --resume", command, name)
                clear(CHECKPOINT, ATTEMPT)
            elif not isinstance(error, KeyboardInterrupt):
                clear()
            raise
        clear()


def _refuse_other_data(name: str, dataset: str, server: str | None) -> None:
    """A name replaces only the same data set's run, finished or with a checkpoint."""
    folder, owners = run_folder(name), []
    with suppress(InputError):  # too damaged to be anyone's
        owners += [origin(place)] if (place := present(folder)) else []
    with suppress(*DAMAGE):
        if (work_folder(folder) / CHECKPOINT).exists() and (attempt := read_attempt(name)):
            owners.append((attempt["job"]["dataset"], attempt.get("server")))
    for its_dataset, its_server in owners:
        if its_dataset != dataset or not tombstones.same_server(its_server, server):
            whose = "the data set" if its_dataset != dataset else "another database's"
            raise InputError(
                f"The run {name!r} is of {whose} {its_dataset!r}, and training would replace it. "
                f"Choose another --run, or first: pathrec runs remove {name}"
            )


def _resumed(name: str, job: Job, data: str) -> dict[str, Any] | None:
    attempt, file = read_attempt(name), work_folder(run_folder(name)) / CHECKPOINT
    if attempt is None or not file.exists():
        log.warning("The run %r left no checkpoint, so it starts from the beginning.", name)
        return None
    cure = "Leave out --resume to start it again."
    if changed := job.differences(Job.checked(attempt["job"])):
        raise InputError(f"The run {name!r} was started with other values for: {', '.join(changed)}. {cure}")
    if attempt["data"] != data:
        raise InputError(f"The data or the split has changed since the run {name!r} was started. {cure}")
    log.info("Resuming %r from its last checkpoint.", name)
    return read_state(file)
