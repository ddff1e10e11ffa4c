"""All that decides a training run, and the TOML file that holds it.

A field with an `Option` is a flag of the training commands, an argument of their Python forms and a key of job files.
`pathrec --help` reads the fields, so the libraries that check them are imported only when a job is made.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, get_args

from pathrec.errors import InputError, check_format, choices

FORMAT = 1
# TOML has no null, so a setting that is switched off is written as an empty table.
_NULL: dict[str, Any] = {}
_STRICT = {"extra": "forbid", "allow_inf_nan": False}
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Option(NamedTuple):
    help: str
    metavar: str | None = None
    bounds: tuple[float, float] | None = None
    # "rows" options decide the split, "compute" ones only where the work is done, and "run" ones what is saved.
    kind: str = "run"


@dataclass(frozen=True)
class Tune:
    """The hyperparameter search that comes before training."""

    __pydantic_config__: ClassVar[Any] = _STRICT

    trials: Annotated[int | None, Option("How many settings to try. The default is 20.", "N", (1, 100_000))] = None
    minutes: Annotated[float | None, Option("Search for this long.", "M", (1e-9, 1e9))] = None
    parallel: Annotated[int, Option("Trials proposed at a time, which a cluster runs at once (4).", "N", (1, 1024))] = 4
    space: dict[str, Any] = field(default_factory=dict)


_SPLITS = (
    "random:0.2, per-user:0.2, last:N, leave-one-out, last-basket:N, time:DATE, kfold:1/5, cold-items:0.2, "
    "cold-users:0.2, column:NAME, files:TRAIN,[VALID,]TEST or none. The default tests on the latest rows if there "
    "are times, else on a random fifth."
)


@dataclass(frozen=True)
class Job:
    __pydantic_config__: ClassVar[Any] = _STRICT

    dataset: str
    model: str
    target: Annotated[
        str | None, Option("The relation to predict, in place of the manifest's interactions.", "RELATION", kind="rows")
    ] = None
    run: Annotated[str | None, Option("The run's name. It replaces this data set's run of that name.", "NAME")] = None
    split: Annotated[str | None, Option(_SPLITS, "S", kind="rows")] = None
    min_rating: Annotated[float | None, Option("Keep only the ratings of R and up.", "R", kind="rows")] = None
    core: Annotated[
        int | None, Option("Keep only users and items with N interactions or more.", "N", (1, 2**31 - 1), "rows")
    ] = None
    include_seen: Annotated[
        bool, Option("Repeats are targets too: they are learned from, ranked and scored.", kind="rows")
    ] = False
    refit: Annotated[bool | None, Option("After the test, train again on everything. On unless --split is given.")] = (
        None
    )
    seed: Annotated[int, Option("Fixes all that is random. The default is 0.", "N", (0, 2**32 - 1), "rows")] = 0
    threads: Annotated[int | None, Option("The default is one for each core.", "N", (1, 1024), "compute")] = None
    engine: Annotated[str | None, Option("Where paths are counted: cypher or matrix.", kind="compute")] = None
    device: Annotated[str, Option("For torch models: auto, cpu or cuda.", kind="compute")] = "auto"
    settings: dict[str, Any] = field(default_factory=dict)
    tune: Tune | None = None

    @classmethod
    def checked(cls, values: Mapping[str, Any], place: str = "The job") -> "Job":
        import pydantic

        try:
            job = pydantic.TypeAdapter(cls).validate_python(dict(values))
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            key, owner = str(problem["loc"][-1]), Tune if problem["loc"][:-1] == ("tune",) else cls
            if problem["type"] == "unexpected_keyword_argument":
                known = [one.name for one in fields(owner)]
                raise InputError(f"{place} has an unknown key {key!r}. {choices(key, known)}") from None
            if problem["type"] == "missing":
                raise InputError(f"{place} names no {key}. Write: pathrec train DATASET MODEL") from None
            raise InputError(f"{place} cannot have {key} = {problem['input']!r}: {problem['msg']}.") from None
        for part in filter(None, (job, job.tune)):
            for key, (_, option) in options(type(part)).items():
                low, high = option.bounds or (0, 0)
                if option.bounds and (value := getattr(part, key)) is not None and not low <= value <= high:
                    raise InputError(f"{place} cannot have {key} = {value!r}: it must be from {low:,} to {high:,}.")
        return job if job.split is None else replace(job, split=_anchored(job.split, Path.cwd()))

    def resolved(self, default_split: str) -> "Job":
        """With the defaults written out, so that the job means the same in every release."""
        refit = self.split is None if self.refit is None else self.refit
        return replace(self, split=self.split or default_split, refit=refit)

    def differences(self, other: "Job") -> list[str]:
        """The keys that would give another model. Where it is trained and a search's budget are not among them."""
        ours, theirs = (
            asdict(replace(job, run=None, tune=job.tune and replace(job.tune, trials=None, minutes=None)))
            for job in (self, other)
        )
        return [key for key in ours if ours[key] != theirs[key] and key not in option_names("compute")]

    def to_toml(self) -> str:
        """Without the run's name, so that repeating a run does not replace it."""
        import tomli_w

        values = asdict(replace(self, run=None), dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})
        return tomli_w.dumps({"format": FORMAT, **values, "settings": _swapped(self.settings, None, _NULL)})


def options(owner: type = Job) -> dict[str, tuple[Any, Option]]:
    """The type and description of each option."""
    annotated = {one.name: get_args(one.type) for one in fields(owner)}
    return {key: (got[0], got[1]) for key, got in annotated.items() if got and isinstance(got[-1], Option)}


def option_names(*kinds: str, without: Collection[str] = ()) -> list[str]:
    return [key for key, (_, one) in options().items() if (one.kind in kinds or not kinds) and key not in without]


def with_options(names: Collection[str], of: type = Job) -> Callable[[_Function], _Function]:
    """Show these options in place of a function's `**options`, and refuse any others."""

    def decorate(function: _Function) -> _Function:
        added = [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=getattr(of, key), annotation=kind)
            for key, (kind, _) in options(of).items()
            if key in names
        ]
        signature = inspect.signature(function)
        signature = signature.replace(parameters=[*list(signature.parameters.values())[:-1], *added])

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked  # type: ignore[return-value]

    return decorate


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
    from pathrec.evaluation.holdout import parse_split

    spec = parse_split(split)
    if spec.kind != "files":
        return split
    whole = [str(folder / Path(file).expanduser()) for file in spec.value]
    return split if any("," in file for file in whole) else "files:" + ",".join(whole)


def read_job(file: Path) -> dict[str, Any]:
    """A job file's keys, which may be only some of a job's. Its split files are relative to it."""
    from pathrec.loaders.text import read_toml

    values = read_toml(file)
    check_format(values.pop("format", FORMAT), FORMAT, f"The job file {file}")
    if isinstance(values.get("split"), str):
        values["split"] = _anchored(values["split"], file.resolve().parent)
    settings = Job.checked({"dataset": "", "model": "", **values}, f"The job file {file}").settings
    return {**values, "settings": _swapped(settings, _NULL, None)}
