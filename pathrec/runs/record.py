"""What a run says of itself: `run.json`."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pydantic

from pathrec._versions import DROPPED, noted_version
from pathrec.errors import InputError
from pathrec.evaluation.metrics import Evaluation
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.readings import target_words
from pathrec.graph_schema.schema import Schema
from pathrec.job import Job
from pathrec.models.registry import BUILT_IN
from pathrec.runs.drift import Refreshed

# Format 1 kept one merged event for each pair, where 2 keeps histories.
FORMAT = 2
# What became of the validation rows: "learned" from, given as "history" at the test, or "left out" of both.
ValidUse = Literal["learned", "history", "left out"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class SplitRecord:
    spec: str
    fingerprint: str
    train: int
    valid: int
    test: int
    reason: str | None = None  # why it was chosen, if the job named none
    valid_use: ValidUse | None = None
    repeats: float = 0.0  # the share of the data's events that repeat an earlier pair


@dataclass(frozen=True)
class DataRecord:
    version: str
    stored: bool  # in a database, and not read from files
    server: str | None = None

    @classmethod
    def of(cls, graph: Graph) -> "DataRecord":
        return cls(graph.version, not isinstance(graph, MemoryGraph), graph.server)


@dataclass(frozen=True)
class Tuning:
    job: Job  # as it was before the search filled in the settings
    metric: str
    space: dict[str, Any]
    best: int
    settings: dict[str, Any]
    trials: list[dict[str, Any]]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    format: int = FORMAT
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells a reader that the folder was replaced
    run: str
    dataset: str
    model: str
    # The test results, as `Evaluation` has them.
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    baselines: dict[str, dict[str, float]]
    slices: list[dict[str, Any]]
    tested: dict[str, int]
    task: Literal["rating", "ranking"]
    settings: dict[str, Any]  # with those that the model chose
    summary: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)  # what a reader of the results should know about a named target
    # With times: the days in which the "baseline" `popular` and the "fallback" count users. 0 is the whole history.
    trending: dict[str, float] = field(default_factory=dict)
    job: Job
    split: SplitRecord
    data: DataRecord
    schema: dict[str, Any]
    versions: dict[str, str]
    created: str = field(default_factory=now)
    fit_seconds: float
    tuning: Tuning | None
    curves: list[dict[str, Any]]
    seconds: float
    estimated_memory: int
    peak_memory: int
    refreshed: Refreshed | None = None  # then `data` and `schema` are those of the latest refresh

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "RunRecord":
        return _adapter().validate_python(stored)

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self), default=np.generic.item))

    @cached_property
    def graph_schema(self) -> Schema:
        return Schema.from_json(self.schema)

    @cached_property
    def words(self) -> dict[str, str]:
        return target_words(self.graph_schema)

    @property
    def training(self) -> str:
        """Tells the run from an earlier one of its name. Unlike `id`, it stays the same through a refresh."""
        return f"{self.created} {self.seconds}"

    @property
    def paths(self) -> list[str]:
        """The meta paths of a built-in model, in their short form."""
        paths = self.settings.get("paths") if self.model in BUILT_IN else None
        return [parse_path(path, self.graph_schema).short for path in paths or ()]

    @property
    def evaluation(self) -> Evaluation:
        results = self.metrics, self.intervals, self.baselines, self.slices, self.tested
        return Evaluation(self.model, *results, settings=self.settings, seconds=self.fit_seconds)

    @property
    def data_state(self) -> str:
        """ "current", "changed" or "dropped", as far as this home has seen; else "unknown"."""
        noted = noted_version(self.data.server, self.dataset) if self.data.stored else None
        if noted is None:
            return "unknown"
        return "dropped" if noted == DROPPED else "current" if noted == self.data.version else "changed"

    def trials(self) -> pd.DataFrame:
        if not (tuning := self.tuning):
            raise InputError(f"The run {self.run!r} was not tuned, so it has no trials. See: pathrec tune --help")
        rows = [
            {
                "trial": trial["trial"],
                "state": "best" if trial["trial"] == tuning.best else trial["state"],
                tuning.metric: abs(trial["quality"]) if trial["state"] == "complete" else None,
                "seconds": trial["seconds"],
                **trial["settings"],
            }
            for trial in tuning.trials
        ]
        return pd.DataFrame(rows)


@cache
def _adapter() -> pydantic.TypeAdapter[RunRecord]:
    return pydantic.TypeAdapter(RunRecord)
