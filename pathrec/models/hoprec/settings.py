"""HOP-Rec's settings, and the published ones by name."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pathrec.models.base import Listed, Settings

MAX_PATHS = 32

PUBLISHED = {
    "dimensions": 120,
    "orders": 3,
    "walks": 100_000_000,
    "start": "random",
    "learning_rate": 0.025,
    "steady": 0.0,
    "negatives": 5,
    "margin": 1.0,
    "user_decay": 0.025,
    "item_decay": 0.0025,
    "start_exponent": 0.75,
    "next_exponent": 0.0,
    "paths": [],
}


class HopRecSettings(Settings):
    preset: Literal["published"] | None = Field(None, description="The paper's values for all settings not given")
    dimensions: int = Field(120, ge=1, le=1024, description="The length of each vector")
    orders: int = Field(2, ge=1, le=10, description="K: the items on a walk. Default: 1 beside a strong path")
    walks: int | None = Field(None, ge=1, le=10**13, description="Default: stop on validation")
    start: Literal["spectral", "random"] = Field("spectral", description="Where the vectors start")
    learning_rate: float = Field(0.05, gt=0, le=100, description="The first step size")
    steady: float = Field(0.35, ge=0, lt=1, description="The share of the walks before the step starts to fall")
    negatives: int = Field(5, ge=1, le=60, description="Random items ranked below each positive")
    pool_negatives: bool = Field(True, description="Among many items, each batch draws them from a random pool")
    margin: float = Field(2.5, gt=0, le=1000, description="A pair that leads by more teaches nothing")
    user_decay: float = Field(0.05, ge=0, le=1)
    item_decay: float | None = Field(None, ge=0, le=1, description="Default: higher if items have few users")
    start_exponent: float = Field(0.75, ge=0, le=2, description="Of the degree, in drawing the first user")
    next_exponent: float = Field(0.0, ge=-2, le=2, description="Of the degree, in drawing the next node")
    paths: Listed[str] | None = Field(None, max_length=MAX_PATHS, description="Default: chosen from the schema")
    path_confidences: Listed[Annotated[float, Field(gt=0, le=10)]] | None = Field(
        None, description="One for each path. Default: chosen on validation"
    )
    path_exponent: float = Field(-0.5, ge=-2, le=2, description="As next_exponent, along meta paths")

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {**PUBLISHED, **given} if given.get("preset") == "published" else given

    @model_validator(mode="after")
    def _one_confidence_each(self) -> Self:
        if self.path_confidences is not None and len(self.path_confidences) != len(self.paths or []):
            raise ValueError(
                f"there are {len(self.paths or [])} paths and {len(self.path_confidences)} path_confidences; "
                "give one for each path, or none"
            )
        return self
