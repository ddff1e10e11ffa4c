"""Training jobs, which `--allow-writes` opens."""

from typing import Any, Literal

from fastapi import APIRouter, Depends
from pydantic import BaseModel, ConfigDict, Field, create_model

from pathrec.job import Job, Tune
from pathrec.web.routes.shapes import Curves, laid_out, option_fields
from pathrec.web.routes.writes import allowed
from pathrec.web.service import Serving, in_pool, writes

router = APIRouter(tags=["Jobs"], dependencies=[Depends(allowed)])

_STRICT = ConfigDict(extra="forbid")
_HELP = {
    "run": "The run's name. The default is a new one.",
    "split": "As --split, but not files:.",
    "threads": "The default leaves one core to the server.",
}

TuneRequest: Any = create_model(
    "TuneRequest",
    __config__=_STRICT,
    **option_fields(Tune, {}, {}),
    space=(dict[str, Any], Field({}, description="For each setting, a list of choices, or `low`, `high` and `log`.")),
)
JobRequest: Any = create_model(
    "JobRequest",
    __config__=_STRICT,
    dataset=(str, Field(min_length=1)),
    model=(str, Field(description="One of those that /models lists.")),
    **option_fields(Job, {}, _HELP),
    settings=(dict[str, Any], Field({}, description="The model's, with any `paths`.")),
    tune=(TuneRequest | None, Field(None, description="Search for the settings first.")),
    replace=(bool, Field(False, description="Whether the job may replace this data set's run of that name.")),
)


class Stage(BaseModel):
    name: str
    done: float
    total: float | None


class JobSummary(BaseModel):
    run: str = Field(description="The run that it makes, by whose name it goes.")
    dataset: str
    model: str
    status: Literal["queued", "running", "cancelling", "cancelled", "failed", "done"]
    submitted: str
    seconds: float | None = Field(description="For which it has run.")
    stages: list[Stage] = Field(description="What it is doing now, from the whole to the part.")
    error: str | None = Field(description="Why it failed, and the cure.")


class JobState(Curves, JobSummary):
    job: dict[str, Any]
    notes: list[str] = Field(description="The last 50 lines that `pathrec train` would have printed meanwhile.")


def _state(job: dict[str, Any]) -> JobState:
    return JobState(**job, charts=laid_out(job["curves"], job["model"]))


class Setting(BaseModel):
    name: str
    default: Any
    description: str | None
    choices: list[str] = Field(description="The texts that it takes, unless it names paths, features or properties.")


class OfferedModel(BaseModel):
    name: str
    description: str
    settings: list[Setting]


@router.get("/models")
@in_pool("jobs")
def models(service: Serving) -> list[OfferedModel]:
    """The models that a job may name, and their settings."""
    return [OfferedModel(**model) for model in service.jobs.models()]


@router.post("/jobs", status_code=202)
@writes("jobs")
def start_job(service: Serving, request: JobRequest) -> JobState:
    """Queue a training job. It can name no code, file or scheduler, and goes on though its client leaves."""
    job = {key: value for key, value in request if key in request.model_fields_set - {"replace"}}
    tune = {"tune": dict(request.tune)} if request.tune else {}
    return _state(service.jobs.submit(job | tune, replace=request.replace))


@router.get("/jobs")
@in_pool("jobs")
def jobs(service: Serving) -> list[JobSummary]:
    """The jobs that wait or run and the last 50 that ended, the newest first."""
    return [JobSummary(**job) for job in service.jobs.jobs()]


@router.get("/jobs/{run}")
@in_pool("jobs")
def job(service: Serving, run: str) -> JobState:
    """A job's progress and learning curves."""
    return _state(service.jobs.job(run))


@router.post("/jobs/{run}/cancel")
@writes("jobs")
def cancel_job(service: Serving, run: str) -> JobState:
    """Stop a job, and drop its checkpoint. Any earlier run of its name stays."""
    return _state(service.jobs.cancel(run))
