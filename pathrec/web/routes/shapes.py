"""Parameters and answers that several routes share."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import Query
from pydantic import BaseModel, Field

from pathrec._curves import charts
from pathrec.job import options

Measure = Literal["pathsim", "count", "pcrw", "hetesim", "dwpc"]

# Names and ids travel in the query, where any text is safe: in a path, "a/b" and ".." would not be.
DatasetName = Annotated[str, Query(description="The data set's name.")]
PathText = Annotated[str, Query(max_length=2000, description="A meta path, such as `U(i)M(j)U|i=j`.")]
NodeText = Annotated[str, Query(description="An id, or else a name.")]
SearchText = Annotated[str, Query(max_length=500, description="An id, or words of a name in any letter case.")]
TopK = Annotated[int, Query(ge=1, description="How many results to give, up to the server's maximum.")]
Where = Annotated[str | None, Query(description="A condition on the results' properties, such as `year >= 2000`.")]


class Node(BaseModel):
    id: str
    name: str


class Found(Node):
    near: bool = Field(description="True where this is only a near miss.")


class FromRun(BaseModel):
    version: str = Field(description="Of the data set, as the run last took it in. Posted events count before that.")
    freshness: Literal["current", "behind", "offline", "frozen"] = Field(
        description="Whether that is the latest version; a refresh is to come; Neo4j is down; or the run cannot follow."
    )
    warnings: list[str] = Field(description="Such as ids that the run lacks.")


class Chart(BaseModel):
    measure: str
    better: str | None = Field(description="Which way.")
    across: str = Field(description="What the steps are.")
    lines: list[tuple[str, list[tuple[float, float]]]] = Field(description="Stages, with their steps and values.")
    ticks: list[tuple[float, str]] = Field(description="Where the steps are a setting's values, their labels.")
    tried: list[tuple[float, str]] = Field(description="The settings at each step, where the model searched some.")


class Curves(BaseModel):
    curves: list[dict[str, float | str | None]] = Field(description="Points with a stage, a step and measures.")
    charts: list[Chart] = Field(description="The same, laid out for drawing.")


def laid_out(curves: list[dict[str, Any]], model: str, settings: Collection[str] | None = None) -> list[Chart]:
    return [
        Chart.model_validate(chart._asdict() | {"ticks": [*chart.ticks.items()], "tried": [*chart.tried.items()]})
        for chart in charts(curves, model, settings)
    ]


def option_fields(owner: type, kinds: dict[str, Any], descriptions: dict[str, str]) -> dict[str, Any]:
    """For `create_model`: a class's options, with other types and descriptions for some."""
    return {
        key: (kinds.get(key, kind), Field(getattr(owner, key), description=descriptions.get(key, option.help)))
        for key, (kind, option) in options(owner).items()
    }


def rows(table: pd.DataFrame) -> list[Any]:
    """A dict for each row, with None for what is missing."""
    names = list(table.columns)
    columns = [column.to_numpy(object, na_value=None).tolist() for _, column in table.items()]
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def fields(result: object) -> dict[str, Any]:
    """A result's attributes, with its tables as rows."""
    return {name: rows(value) if isinstance(value, pd.DataFrame) else value for name, value in vars(result).items()}
