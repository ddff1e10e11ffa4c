"""The few settings of `auto`."""

from typing import Any, Literal

from pydantic import Field, field_validator

from pathrec.models.auto.members import RankingKind, RatingKind
from pathrec.models.base import Settings
from pathrec.models.path_score import MAX_PATHS


class AutoSettings(Settings):
    task: Literal["rating", "ranking"] | None = Field(None, description="Default: rating, if there are ratings")
    minutes: float = Field(15.0, gt=0, description="The time budget for training")
    members: list[Literal[RatingKind, RankingKind]] | None = Field(
        None, min_length=1, description="Default: all that suit"
    )
    paths: list[str] | None = Field(None, max_length=MAX_PATHS, description="Those to try. Default: the schema's")

    @field_validator("members", "paths", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value
