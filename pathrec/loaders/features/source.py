"""One `features.NAME = {...}` entry of a manifest."""

from typing import Annotated, Literal, Self

import pydantic

Column = pydantic.StrictStr | Annotated[pydantic.StrictInt, pydantic.Field(ge=1)]  # a header, or a number from 1
Form = Literal["npy", "parquet", "graph", "text", "images"]

DIALECT = {"separator", "encoding", "header", "skip", "quote"}
_KEYS: dict[Form, set[str]] = {
    "npy": {"file", "encoder", "ids", "id", "unlisted", *DIALECT},
    "parquet": {"file", "encoder", "id", "vector", "unlisted"},
    "graph": {"graph", "id", "neighbour", "weight", "unlisted", *DIALECT},
    "text": {"text", "encoder", "file", "id", "unlisted", *DIALECT},
    "images": {"images", "image", "encoder", "unlisted"},
}


class FeatureSource(pydantic.BaseModel):
    """Where a modality comes from. Which of the five forms it is follows from the keys given."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    file: str | None = None
    ids: str | None = None
    id: Column | None = None
    vector: str | None = None
    graph: str | None = None
    neighbour: Column | None = None
    weight: Column | None = None
    text: Column | list[Column] | None = None
    images: str | None = None
    image: Column | None = None
    encoder: str | None = None
    unlisted: Literal["error", "skip"] = "skip"
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: pydantic.NonNegativeInt | None = None
    quote: str | None = None

    @property
    def form(self) -> Form:
        if self.graph is not None:
            return "graph"
        if self.text is not None:
            return "text"
        if self.images is not None or self.image is not None:
            return "images"
        ending = (self.file or "").lower().rpartition(".")[2]
        if ending in ("npy", "parquet"):
            return "npy" if ending == "npy" else "parquet"
        raise ValueError("a feature needs `file` (.npy or .parquet), `graph`, `text`, `images` or `image`")

    @property
    def text_columns(self) -> list[Column]:
        return self.text if isinstance(self.text, list) else [] if self.text is None else [self.text]

    @property
    def columns(self) -> list[Column]:
        """The columns of the node type's own file that this feature reads."""
        if self.image is not None:
            return [self.image]
        return self.text_columns if self.file is None else []

    @pydantic.model_validator(mode="after")
    def _one_form(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True))
        allowed = {"text", "encoder"} if self.form == "text" and self.file is None else _KEYS[self.form]
        if stray := sorted(given - allowed):
            raise ValueError(f"`{stray[0]}` does not go with this form, which takes {', '.join(sorted(allowed))}")
        if self.text == []:
            raise ValueError("`text` needs at least one column")
        if self.form == "text" and self.file is not None and self.id is None:
            raise ValueError("text from a file of its own needs `id`, the column that names the node")
        return self
