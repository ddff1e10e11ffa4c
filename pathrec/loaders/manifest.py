"""The manifest: which files hold a data set, and what their columns mean."""

# pydantic copies mutable defaults.
# ruff: noqa: RUF012

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationError, model_validator

from pathrec.errors import InputError, check_format, choices
from pathrec.graph_schema.schema import MAX_LEVELS, PropertyType, RepeatRule
from pathrec.graph_schema.where import Where, parse_where
from pathrec.loaders import times
from pathrec.loaders.features import FeatureSource
from pathrec.loaders.specs import Columns, Dialect, Name, OneColumn, Spec, as_list, valid_column, valid_name
from pathrec.loaders.table import Column, Layout, Lists
from pathrec.loaders.text import read_toml

VERSION = 1
MANIFEST = "manifest.toml"  # its name in a dump's folder


def _texts(value: Any) -> tuple[str, ...]:
    values = [] if value == [] else as_list(value)
    if not all(isinstance(v, str | int | float) for v in values):
        raise ValueError("give text or a number, or a list of them")
    return tuple(str(v).lower() if isinstance(v, bool) else str(v) for v in values)


def _files(value: Any) -> tuple[str, ...]:
    if not all(isinstance(v, str | Path) and str(v) and "\0" not in str(v) for v in as_list(value)):
        raise ValueError("give a file's name in quotes, or a list of them (frames go in `frames=`)")
    return tuple(map(str, as_list(value)))


def _bins(value: Any) -> int | tuple[float, ...]:
    if type(value) is int and 2 <= value <= MAX_LEVELS:
        return value
    numeric = isinstance(value, list | tuple) and all(type(v) in (int, float) and abs(v) < 1e300 for v in value)
    if numeric and 1 <= len(value) < MAX_LEVELS and list(value) == sorted(set(value)):
        return tuple(map(float, value))
    raise ValueError(f"give a number of bins or a list of rising edges, for 2 to {MAX_LEVELS} levels")


def _time_format(value: Any) -> Any:
    if not isinstance(value, str) or not (value in times.FORMATS or "%" in value):
        raise ValueError(f'give a pattern such as "%d/%m/%Y", or a name. {choices(str(value), times.FORMATS)}')
    return value


def _interactions(value: Any) -> dict[str, float]:
    given = value if isinstance(value, Mapping) else dict.fromkeys(map(valid_name, as_list(value)), 1)
    if not given or not all(type(c) in (int, float) and 0 < c < 1e300 for c in given.values()):
        raise ValueError("name a relation, or give positive confidences: { BOUGHT = 1, VIEWED = 0.1 }")
    return {valid_name(name): float(confidence) for name, confidence in given.items()}


def _where(value: Any) -> Where | dict[Column, tuple[str, ...]]:
    if isinstance(value, Mapping):
        return {numbered(valid_column(column)): _texts(wanted) for column, wanted in value.items()}
    if not isinstance(value, str):
        raise ValueError('give a condition, such as "Quantity > 0", or values, such as { event = "purchase" }')
    try:
        return parse_where(value, None)
    except InputError as error:
        raise ValueError(str(error)) from None


def numbered(column: Column) -> Column:
    """TOML's keys and the names in a condition are always text, so the column 3 arrives as "3"."""
    return int(column) if re.fullmatch("[1-9][0-9]{0,3}", str(column)) else column


def _symmetric(value: Any) -> bool | tuple[str, ...]:
    if not isinstance(value, list | tuple):
        return TypeAdapter(bool).validate_python(value)
    return tuple(map(valid_name, value))


Texts = Annotated[tuple[str, ...], PlainValidator(_texts)]
Files = Annotated[tuple[str, ...], PlainValidator(_files)]
Bins = Annotated[int | tuple[float, ...], PlainValidator(_bins)]


class _File(Dialect):
    file: Files = ()
    escape: Literal["\\"] | None = None
    sheet: str | None = None
    lists: Lists = False

    def layout_for(self, columns: Sequence[Column]) -> Layout:
        names = tuple(sorted({column for column in columns if isinstance(column, str)}))
        width = max([len(set(columns)), *(column for column in columns if isinstance(column, int))])
        dialect = self.separator, self.encoding, self.quote, self.sheet, self.escape
        return Layout(names, width, bool(names or self.header), self.skip, *dialect, lists=self.lists)


class Join(_File):
    """Another table, whose columns each row gets from the row that has its value of `on` as `key`."""

    file: Files
    on: Name
    key: Name | None = None


class FileSpec(_File):
    decimal: Literal[".", ","] | None = None
    where: Annotated[Where | dict[Column, tuple[str, ...]], PlainValidator(_where)] = {}
    missing: Texts = ()
    join: Annotated[tuple[Join, ...], BeforeValidator(as_list)] = ()

    @property
    def needed(self) -> list[Column]:
        """The columns that the section reads."""
        return [numbered(name) for name in self.where.names()] if isinstance(self.where, Where) else list(self.where)

    @property
    def layout(self) -> Layout:
        return self.layout_for([self.join[0].on] if self.join else self.needed)

    @model_validator(mode="after")
    def _header_fits(self) -> Any:
        if self.lists and (self.layout.names or self.layout.least_width > 3):
            raise ValueError("with `lists`, the columns are 1 (the owner), 2 (an entry) and 3 (its position)")
        if self.header is False and self.layout.names:
            raise ValueError(f"with header = false, name {self.layout.names[0]!r} by its number, from 1")
        return self


class Property(Spec):
    type: PropertyType
    column: OneColumn | None = None

    @model_validator(mode="before")
    @classmethod
    def _type_alone(cls, given: Any) -> Any:
        spellings = {"text": "str", "string": "str", "integer": "int", "boolean": "bool"}
        return {"type": spellings.get(given, given)} if isinstance(given, str) else given


class NodeSpec(FileSpec):
    letter: Name | None = None
    id: Columns = ()
    id_type: Literal["str", "int"] = "str"
    name: OneColumn | None = None
    properties: dict[Name, Property] = {}
    features: dict[Name, FeatureSource] = {}

    @property
    def needed(self) -> list[Column]:
        return [
            *self.id,
            *([self.name] if self.name else []),
            *(kept.column or name for name, kept in self.properties.items()),
            *(column for feature in self.features.values() for column in feature.columns),
            *super().needed,
        ]


class NodeFile(NodeSpec):
    """A file of nodes of several types."""

    file: Files
    id: Columns
    type_column: OneColumn

    @property
    def title(self) -> str:
        return self.file[0]

    @property
    def needed(self) -> list[Column]:
        return [self.type_column, *super().needed]

    @model_validator(mode="after")
    def _of_all_types(self) -> Any:
        if self.letter or self.features:
            raise ValueError("`letter` and `features` belong to one type: set them under [nodes.NAME]")
        return self


class End(Spec):
    node: Name = ""  # with neither this nor `node_column`, each id's type is that of the file that lists it
    node_column: OneColumn | None = None
    column: Columns
    name: OneColumn | None = None
    key: OneColumn | None = None
    split: str | None = Field(None, min_length=1)
    bins: Bins | None = None
    unlisted: Literal["error", "add", "skip"] = "error"

    @model_validator(mode="after")
    def _one_column(self) -> Any:
        if len(self.column) > 1 and (self.split or self.bins):
            raise ValueError("`split` and `bins` need a single column")
        if self.name and (self.split or self.bins):
            raise ValueError("`name` names one node, so it cannot go with `split` or `bins`")
        if self.node and self.node_column:
            raise ValueError("give `node` or `node_column`, not both")
        if not (self.node or self.node_column) and (self.split or self.bins or self.key or self.unlisted == "add"):
            raise ValueError("the key `node` is missing: name the node type")
        if self.key and (self.bins or self.unlisted == "add"):
            raise ValueError('with `key` the nodes are those of their file, so `bins` and unlisted = "add" cannot be')
        return self


class RelationSpec(FileSpec):
    type: Name = ""
    type_column: OneColumn | None = None
    splits: dict[Literal["train", "valid", "test"], Files] = {}
    source: End = Field(alias="from")
    target: End = Field(alias="to")
    weight: OneColumn | None = None
    empty_weight: Literal["error", "keep"] = "error"
    unrated: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()
    bins: Bins | None = None
    time: OneColumn | None = None
    time_format: Annotated[str, PlainValidator(_time_format)] | None = None
    empty_time: Literal["error", "keep"] = "error"
    position: OneColumn | None = None
    basket: OneColumn | None = None
    symmetric: Annotated[bool | tuple[str, ...], PlainValidator(_symmetric)] = False
    feedback: Literal["rating", "implicit"] | None = None
    repeats: RepeatRule = "latest"
    columns: list[OneColumn] | None = None

    @model_validator(mode="before")
    @classmethod
    def _files_of_splits(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not isinstance(given.get("splits"), Mapping) or not given["splits"]:
            return given
        if given.get("file") is not None:
            raise ValueError("give `file` or `splits`, not both")
        return {**given, "file": [file for files in given["splits"].values() for file in _files(files)]}

    @property
    def title(self) -> str:
        return self.type or self.file[0]

    @property
    def is_mixed(self) -> bool:
        """Whether it takes the rows to tell the types."""
        return not (self.type and self.source.node and self.target.node)

    @property
    def order(self) -> Column | None:
        """The column that orders events."""
        return self.time or self.position

    @property
    def needed(self) -> list[Column]:
        ends = self.source.node_column, self.target.node_column, self.source.name, self.target.name
        values = [column for column in (self.type_column, *ends, self.weight, self.order, self.basket) if column]
        return [*self.source.column, *self.target.column, *values, *(self.columns or ()), *super().needed]

    @property
    def layout(self) -> Layout:
        has_events = self.repeats != "latest" or bool(self.order or self.basket)
        by_row = self.source.bins or self.target.bins or self.join
        return replace(super().layout, runs=has_events and not by_row)

    @model_validator(mode="after")
    def _consistent(self) -> Any:
        if bool(self.type) == bool(self.type_column):
            raise ValueError("give either `type`, the relation's name, or `type_column`, a column of such names")
        if self.type_column and not self.file:
            raise ValueError("`type_column` needs a `file`")
        if isinstance(self.symmetric, tuple) and not self.type_column:
            raise ValueError("`symmetric` is true or false; only with `type_column` may it list relations")
        if self.symmetric and not self.is_mixed and self.source.node != self.target.node:
            raise ValueError("a symmetric relation must join a node type to itself")
        if self.source.column == self.target.column and not self.target.bins and not self.target.split:
            raise ValueError("`from` and `to` name the same column")
        if self.position and (self.time or self.time_format):
            raise ValueError("give `time` or `position`, not both")
        if self.symmetric and (self.position or self.basket):
            raise ValueError("a `position` or a `basket` belongs to the `from` node, so it cannot be symmetric")
        weighed = self.weight or self.repeats == "count"
        # Every relation of an attached graph merges by the mean, and its dump says so.
        idle = self.repeats == "latest" or (self.repeats, self.feedback) == ("mean", "implicit")
        if not weighed and (self.bins or not idle or self.feedback == "rating"):
            raise ValueError('bins, a sum, a mean or ratings need a `weight`, or repeats = "count"')
        for column in [self.weight, *(self.columns or ())]:
            if isinstance(column, str):
                valid_name(column)
        return self


class Manifest(Spec):
    version: int = Field(VERSION, ge=1)
    name: Name | None = None
    interactions: Annotated[dict[str, float], PlainValidator(_interactions)] = {}
    nodes: dict[Name, NodeSpec] = {}
    node_files: list[NodeFile] = []
    relations: list[RelationSpec] = []

    @property
    def sections(self) -> list[tuple[str, FileSpec]]:
        """Each with the name by which a caller supplies its rows."""
        titled: list[NodeFile | RelationSpec] = [*self.node_files, *self.relations]
        return [*self.nodes.items(), *((spec.title, spec) for spec in titled)]


def parse_manifest(content: Mapping[str, Any], place: str = "The manifest") -> Manifest:
    version = content.get("version")
    if isinstance(version, int):  # anything else is a slip, which validation names
        check_format(version, VERSION, place)
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise InputError("\n".join(f"{place}{_described(e)}" for e in error.errors()[:5])) from None


def _described(error: Any) -> str:
    steps = "".join(f" #{s + 1}" if isinstance(s, int) else f".{s}" for s in error["loc"] if s != "[key]")
    message = error["msg"].removeprefix("Value error, ").replace("Field required", "this key is missing")
    if error["loc"] in (("relations",), ("node_files",)):
        message = f"start each with [[{error['loc'][0]}]], in double brackets"
    return f"{', ' if steps else ''}{steps[1:]}: {message.rstrip('.')}."


def read_manifest(path: Path) -> Manifest:
    return parse_manifest(read_toml(path), str(path))
