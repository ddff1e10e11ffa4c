"""The few settings of `auto`."""

from typing import Literal

from pydantic import Field

from pathrec.models.auto.members import RankingKind, RatingKind
from pathrec.models.base import Listed, Settings
from pathrec.models.path_score import MAX_PATHS


class AutoSettings(Settings):
    task: Literal["rating", "ranking"] | None = Field(None, description="Default: rating, if there are ratings")
    minutes: float = Field(15.0, gt=0, description="The time budget for training")
    members: Listed[Literal[RatingKind, RankingKind]] | None = Field(
        None, min_length=1, description="Default: all that suit"
    )
    paths: Listed[str] | None = Field(None, max_length=MAX_PATHS, description="Those to try. Default: the schema's")
