"""All that decides a training run, and the TOML file that holds it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic
import tomli_w
from pydantic import Field

from pathrec.errors import InputError, choices
from pathrec.evaluation.split_spec import parse_split
from pathrec.jobs.formats import check_format

FORMAT = 1
# TOML has no null, so a setting that is switched off is written as an empty table.
_NULL: dict[str, Any] = {}
_STRICT = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Tune(pydantic.BaseModel):
    """The search that comes before training."""

    model_config = _STRICT

    trials: Annotated[int, Field(ge=1, le=100_000)] | None = None
    minutes: Annotated[float, Field(gt=0)] | None = None
    parallel: Annotated[int, Field(ge=1, le=1024)] = 4
    space: dict[str, Any] = {}


class Job(pydantic.BaseModel):
    model_config = _STRICT

    dataset: str
    model: str
    run: str | None = None
    split: str | None = None  # chosen from the data
    min_rating: float | None = None
    core: Annotated[int, Field(ge=1)] | None = None
    refit: bool | None = None  # unless a split is named
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    engine: str | None = None
    device: str = "auto"
    settings: dict[str, Any] = {}
    tune: Tune | None = None

    @classmethod
    def checked(cls, values: Mapping[str, Any], place: str = "The job") -> "Job":
        try:
            job = cls(**values)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            key, owner = str(problem["loc"][-1]), Tune if problem["loc"][:-1] == ("tune",) else cls
            if problem["type"] == "extra_forbidden":
                raise InputError(f"{place} has an unknown key {key!r}. {choices(key, owner.model_fields)}") from None
            if problem["type"] == "missing":
                raise InputError(f"{place} names no {key}. Write: pathrec train DATASET MODEL") from None
            raise InputError(f"{place} cannot have {key} = {problem['input']!r}: {problem['msg']}.") from None
        return job if job.split is None else job.model_copy(update={"split": _anchored(job.split, Path.cwd())})

    def resolved(self, default_split: str) -> "Job":
        """With the defaults written out, so that the job means the same in every release."""
        refit = self.split is None if self.refit is None else self.refit
        return self.model_copy(update={"split": self.split or default_split, "refit": refit})

    def differences(self, other: "Job") -> list[str]:
        """The keys that would give another model. Where it is trained and a search's budget are not among them."""
        free: Any = {"run": True, "threads": True, "engine": True, "device": True, "tune": {"trials", "minutes"}}
        ours, theirs = self.model_dump(exclude=free), other.model_dump(exclude=free)
        return [key for key in ours if ours[key] != theirs[key]]

    def to_toml(self) -> str:
        """Without the run's name, so that repeating a run does not replace it."""
        values = self.model_dump(exclude_none=True, exclude={"run"})
        return tomli_w.dumps({"format": FORMAT, **values, "settings": _swapped(self.settings, None, _NULL)})


def _swapped(settings: Mapping[str, Any], old: Any, new: Any) -> dict[str, Any]:
    def swap(value: Any) -> Any:
        if value == old:
            return new
        if isinstance(value, list):
            return [swap(entry) for entry in value]
        return _swapped(value, old, new) if isinstance(value, dict) else value

    return {key: swap(value) for key, value in settings.items()}


def _anchored(split: str, folder: Path) -> str:
    """The split with its files' whole paths, so that it means the same from any folder."""
    spec = parse_split(split)
    if spec.kind != "files":
        return split
    whole = [str(folder / Path(file).expanduser()) for file in spec.value]
    return split if any("," in file for file in whole) else "files:" + ",".join(whole)


def read_job(file: Path) -> dict[str, Any]:
    """A job file's keys, which may be only some of a job's. Its split files are relative to it."""
    # Imported here: the readers are slow to load, and most jobs read no file.
    from pathrec.loaders.text import read_toml

    values = read_toml(file)
    check_format(values.pop("format", FORMAT), FORMAT, f"The job file {file}")
    if isinstance(values.get("split"), str):
        values["split"] = _anchored(values["split"], file.resolve().parent)
    settings = Job.checked({"dataset": "", "model": "", **values}, f"The job file {file}").settings
    return {**values, "settings": _swapped(settings, _NULL, None)}
