"""Parameters and answers that several routes share."""

from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import Query
from pydantic import BaseModel, Field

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


def rows(table: pd.DataFrame) -> list[Any]:
    """A dict for each row, with None for what is missing."""
    names = list(table.columns)
    columns = [column.to_numpy(object, na_value=None).tolist() for _, column in table.items()]
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def fields(result: object) -> dict[str, Any]:
    """A result's attributes, with its tables as rows."""
    return {name: rows(value) if isinstance(value, pd.DataFrame) else value for name, value in vars(result).items()}
