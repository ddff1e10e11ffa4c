"""What all parts of a manifest share: names, columns, known keys, and the keys that say how a table is written."""

import codecs
import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, model_validator

from pathrec.errors import choices
from pathrec.loaders import limits
from pathrec.loaders.table import Column


def name_problem(name: object) -> str | None:
    """Why this cannot be a label, a type or a property in Neo4j and in paths."""
    if not isinstance(name, str) or not name.strip() or len(name) > limits.NAME_LENGTH:
        return f"a name must be text of 1 to {limits.NAME_LENGTH} characters"
    if any(c in "`\\" or unicodedata.category(c) in ("Cc", "Cs") for c in name):
        return f"the name {name!r} may not hold a backtick, a backslash or a control character"
    return None


def valid_name(value: Any) -> Any:
    if problem := name_problem(value):
        raise ValueError(problem)
    return value


def valid_column(value: Any) -> Any:
    if (isinstance(value, str) and value) or (type(value) is int and 1 <= value <= limits.COLUMNS):
        return value
    raise ValueError("a column is a header in quotes, or a number from 1")


def as_list(value: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not values:
        raise ValueError("the list is empty")
    return values


def _encoding(value: Any) -> Any:
    try:
        "a".encode(codecs.lookup(value).name)
    except (LookupError, TypeError, ValueError):
        raise ValueError(f'{value!r} is no known encoding; examples are "utf-8" and "cp1252"') from None
    return value


def _separator(value: Any) -> Any:
    value = "\t" if value in ("\\t", "tab") else value
    if not isinstance(value, str) or not re.fullmatch(r'[^"\r\n\0]+', value) or len(value.encode()) > 4:
        raise ValueError('give 1 to 4 characters, such as ",", "\\t", "::" or " "')
    return value


Name = Annotated[str, PlainValidator(valid_name)]
OneColumn = Annotated[Column, PlainValidator(valid_column)]
Columns = Annotated[tuple[Column, ...], PlainValidator(lambda value: tuple(map(valid_column, as_list(value))))]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError("this must be a table of keys and values")
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in keys:
                raise ValueError(f"there is no key {key!r}. {choices(str(key), keys, most=30)}")
        return {key: value for key, value in given.items() if value is not None}


class Dialect(Spec):
    """Each key is a field of `Layout`. What is not set is sniffed."""

    separator: Annotated[str, PlainValidator(_separator)] | None = None
    encoding: Annotated[str, PlainValidator(_encoding)] | None = None
    header: bool | None = None
    skip: int = Field(default=0, ge=0, lt=2**31)
    quote: Literal['"', "'", ""] | None = None
