"""Tuning, training and testing a protocol's models, each only once."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pathrec._files import replacing
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, TrainingError
from pathrec.evaluation.metrics import Evaluation
from pathrec.evaluation.splits import Split
from pathrec.job import Job
from pathrec.jobs import resources
from pathrec.jobs.experiment import fit, job_options, job_split, training_data, working
from pathrec.jobs.reproduce.protocols import Contender
from pathrec.models.registry import make_model
from pathrec.models.training import Checkpoints, State, hill_climb
from pathrec.runs.files import DAMAGE
from pathrec.runs.storage import read_state, write_state

log = logging.getLogger(__name__)

_MULTIPLES = (1 / 10, 1 / 3, 1, 3, 10)  # of a setting's default, among which tuning climbs


class _Shared(Checkpoints):
    """Hands one fit's last checkpoint to the next fit."""

    _state: State | None = None

    def latest(self) -> State | None:
        return self._state

    def offer(self, state: Callable[[], State]) -> None:
        self._state = state()


@dataclass(eq=False)
class Fits:
    """With a `folder`, each test and each trial of tuning is a file there, named by all that decides it."""

    counts: PathCounts
    task: str
    folder: Path | None
    _done: dict[str, State] = field(default_factory=dict)
    _split: tuple[Job, Split] | None = None

    def split(self, job: Job) -> Split:
        if self._split is None or self._split[0] != job:
            self._split = job, job_split(self.counts.graph, job, self.task)
        if not len(self._split[1].test):
            raise InputError(f"The split {job.split!r} has no test rows to evaluate on. Choose another.")
        return self._split[1]

    def tests(self, job: Job, contenders: Sequence[Contender], train: bool) -> Iterator[tuple[Contender, Evaluation]]:
        """On the job's split. Without `train`, only those that were kept."""
        shared = _Shared()
        for one in [c for c in contenders if not c.shares] + [c for c in reversed(contenders) if c.shares]:
            test = partial(self._test, job, one, shared if one.shares else Checkpoints())
            if found := self._once("test", job, one, test if train else None):
                yield one, Evaluation(**found)

    def _test(self, job: Job, contender: Contender, checkpoints: Checkpoints) -> State:
        settings = self._tuned(replace(job, seed=0), contender) if contender.tuned else contender.settings
        model, split = make_model(contender.model, settings), self.split(job)
        options = job_options(job, checkpoints=checkpoints)
        with working(job, None):
            resources.check_memory(model, contender.model, training_data(self.counts, split, options))
            return asdict(fit(model, self.counts, split, options).evaluate(contender.model, options.blocks))

    def _tuned(self, job: Job, contender: Contender) -> dict[str, Any]:
        """Hill climbing on one setting after another, from the model's defaults."""
        chosen = dict(contender.settings)

        def trial(settings: State) -> State:
            one = contender._replace(settings=settings, tuned=())
            return self._once("trial", job, one, partial(self._trial, job, one)) or {}

        for key in contender.tuned:
            start = trial(chosen)["settings"][key]
            grid = [chosen if m == 1 else chosen | {key: type(start)(float(f"{start * m:.2g}"))} for m in _MULTIPLES]
            chosen = hill_climb(grid, _MULTIPLES.index(1), lambda settings: trial(settings)["quality"])
        return trial(chosen)["settings"]

    def _trial(self, job: Job, contender: Contender) -> State:
        """Fit without the validation rows, and score on them."""
        split, model, quality = self.split(job), make_model(contender.model, contender.settings), None
        data = training_data(self.counts, replace(split, graph=split.inner, included=False), job_options(job))
        if data.validation is not None:
            with working(job, None), suppress(TrainingError):
                model.fit(data)
                quality = data.validation.score(model.scores)
        log.info("Tuning %s: validation NDCG %s for %s", contender.label, quality and f"{quality:.4f}", model)
        return {"quality": quality, "settings": model.settings.model_dump(mode="json")}

    def _once(self, kind: str, job: Job, contender: Contender, make: Callable[[], State] | None) -> State | None:
        graph = self.counts.graph
        # A split's files can change under the same names.
        rows = self.split(job).fingerprint if str(job.split).startswith("files:") else job.split
        decides = (
            version("pathrec"),
            graph.fingerprint,
            rows,
            job.seed,
            job.min_rating,
            job.core,
            contender[1:3],
            contender.tuned,
        )
        digest = hashlib.sha256(json.dumps(decides, sort_keys=True, default=str).encode()).hexdigest()[:16]
        name = re.sub(r"\W+", "-", f"{graph.name[:40]} {contender.label} seed {job.seed} {kind} {digest}") + ".npz"
        if name not in self._done and self.folder is not None:
            with suppress(*DAMAGE):  # it is only made again
                self._done[name] = read_state(self.folder / name)
        if name not in self._done and make is not None:
            self._done[name] = make() if self.folder is None else _saved(self.folder / name, make)
        return self._done.get(name)


def _saved(file: Path, make: Callable[[], State]) -> State:
    try:
        # A test holds each user's results, so the folder is private.
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot keep results in {file.parent}: {error.strerror}. Name another folder.") from None
    state = make()
    try:
        with replacing(file) as draft:
            write_state(draft, state)
    except OSError as error:
        log.warning("Cannot keep a result in %s: %s. The work goes on.", file.parent, error.strerror)
    return state
