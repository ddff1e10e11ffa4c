"""The settings of the backbones, and those that LATTICE adds. docs/lattice.md describes each."""

from typing import Any, Literal

import pydantic
from pydantic import Field

from pathrec.models.base import Listed, Settings

FORMAT = 1  # of a saved model, and of a checkpoint
BACKBONES = ("mf", "ngcf", "lightgcn")

# The paper's values, with the authors' code where the paper is silent. Every extension is off.
_PUBLISHED = {
    "normalisation": "mean",
    "users": "ids",
    "loss": "bpr",
    "sampling": "users",
    "temperature": None,
    "popularity": 0.0,
    "cold_negatives": True,
    "edge_dropout": 0.0,
    "averaging": 0.0,
    "learning_rate": 5e-4,
    "l2": 1e-5,
    "batch_size": 1024,
    "max_epochs": 200,
    "check_every": 5,
    "patience": 10,
    "item_layers": 1,
    "frozen": False,
    "mutual": False,
    "start_weights": "equal",
    "weights_pace": 1.0,
    "cold_items": "own",
    "graph_first": False,
}

# Settings hold only a backbone's name, and a class made inside a function cannot be imported by it.
GIVEN_BACKBONES: dict[str, type] = {}


class BackboneSettings(Settings):
    preset: Literal["published"] | None = None
    dimensions: int = Field(64, ge=1, le=4096)
    layers: int = Field(2, ge=0, le=16)
    normalisation: Literal["symmetric", "mean"] = "symmetric"
    users: Literal["history", "ids"] = "history"
    loss: Literal["softmax", "bpr"] = "softmax"
    negatives: int = Field(256, ge=1, le=65536)
    sampling: Literal["interactions", "users"] = "interactions"
    cold_negatives: bool = False
    temperature: float | None = Field(0.2, gt=0)
    popularity: float = 0.6
    edge_dropout: float = Field(0.3, ge=0, lt=1)
    dropout_by_degree: bool = False
    averaging: float = Field(0.7, ge=0, lt=1)
    learning_rate: float = Field(0.03, gt=0)
    l2: float = Field(0.0, ge=0)
    batch_size: int | None = Field(None, ge=1)
    epochs: int | None = Field(None, ge=1)
    max_epochs: int = Field(200, ge=1)
    check_every: int = Field(4, ge=1)
    patience: int = Field(2, ge=1)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("preset") != "published":
            return given
        return {key: value for key, value in _PUBLISHED.items() if key in cls.model_fields} | given


class LatticeSettings(BackboneSettings):
    backbone: str = "lightgcn"
    features: Listed[str] | None = None
    paths: Listed[str] | None = None
    neighbours: int = Field(10, ge=2, le=1000)
    exact_up_to: int = Field(30_000, ge=0)
    item_layers: int = Field(2, ge=1, le=8)
    frozen: bool = True
    fixed_share: float = Field(0.9, ge=0, le=1)
    projection: int = Field(64, ge=1, le=4096)
    mutual: bool = True
    start_weights: Literal["overlap", "equal"] = "overlap"
    weights_pace: float = Field(0.2, ge=0)
    cold_items: Literal["neighbours", "own"] = "neighbours"
    graph_first: bool = True

    @pydantic.field_validator("backbone", mode="before")
    @classmethod
    def _by_name(cls, backbone: Any) -> Any:
        if not isinstance(backbone, type):
            return backbone
        name = f"{backbone.__module__}:{backbone.__qualname__}"
        GIVEN_BACKBONES[name] = backbone
        return name
