"""SemRec's settings, and the published ones by name."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from pathrec.models.base import Listed, Settings

MAX_PATHS = 32

PUBLISHED = {
    "centred": False,
    "shrink": False,
    "priors": False,
    "own_ratings": False,
    "penalty": 0.01,
    "smoothing": 1000.0,
    "exact": True,
}

Power = Literal[1, 2, 4, 8]
Damping = Annotated[float, Field(ge=0)]


class SemRecSettings(Settings):
    preset: Literal["published"] | None = Field(None, description="The paper's objective, with no extension")
    paths: Listed[str] | None = Field(
        None, min_length=1, max_length=MAX_PATHS, description="From user to user. Default: chosen from the schema"
    )
    variant: Literal["single", "unified", "personal", "regularised"] = Field(
        "regularised", description="The best path alone; one set of weights; one for each user; those, smoothed"
    )
    penalty: float | None = Field(None, gt=0, description="On the size of the weights. Default: chosen on validation")
    smoothing: float | None = Field(
        None, ge=0, description="On differences from similar users' weights. Default: chosen on validation"
    )
    neighbours: int = Field(50, ge=1, le=1000, description="The most similar users over whom weights are smoothed")
    exact: bool | None = Field(
        None, description="Compare all pairs of users, at a quadratic cost. Default: where users are few"
    )
    raters: int = Field(
        1024, ge=1, description="Unless exact: each item's most active raters, who are compared exactly"
    )
    shrink: bool = Field(True, description="Shrink personal weights towards the unified ones, not towards zero")
    centred: bool = Field(True, description="Average deviations from the bias estimate, not ratings")
    sharpening: Power | dict[str, Power] | None = Field(
        None, description="The power of the similarity, for all paths or by path. Default: chosen if centred, else 1"
    )
    damping: Damping | dict[str, Damping] | None = Field(
        None, description="Added to the sum of similarities, for all paths or by path. Default: chosen, or 0"
    )
    own_ratings: bool = Field(True, description="If centred, also use the user's own ratings of similar items")
    own_damping: Damping | dict[str, Damping] | None = Field(None, description="As damping, for own ratings")
    priors: bool = Field(True, description="Shrink an item's bias towards that of items with the same attributes")
    user_penalty: float | None = Field(None, gt=0, description="On the users' biases. Default: chosen")
    item_penalty: float | None = Field(None, gt=0, description="On the items' biases. Default: chosen")
    attribute_penalty: float | None = Field(None, gt=0, description="On the attributes' effects. Default: chosen")
    caution: float = Field(1.0, ge=0, description="Standard errors taken off a rating when items are ranked")
    folds: int = Field(5, ge=2, le=50, description="For paths from which a rating cannot be left out exactly")
    tolerance: float = Field(1e-4, gt=0, lt=1, description="The weights' gradient, as a share of that at zero")

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {**PUBLISHED, **given} if given.get("preset") == "published" else given
