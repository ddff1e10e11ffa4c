"""Checking the events and item updates that are given to `record`. A row that is wrong is named."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from pathrec.errors import InputError, choices
from pathrec.graph_schema.nodes import as_id
from pathrec.graph_schema.schema import BASKET, PROVENANCE, PropertyType, Relation, Schema
from pathrec.loaders.limits import ID_BYTES
from pathrec.store.cypher import MILLISECONDS_FROM

Row: TypeAlias = Mapping[str, Any]
Source: TypeAlias = Row | Iterable[Row] | pd.DataFrame | str | PathLike[str] | None
Checked = TypeVar("Checked")
MAX_ROWS = 10_000
MAX_KEY_BYTES = 200
MAX_TEXT_BYTES = 100_000
_FIELDS = ("user", "item", "relation", "rating", "time", "key")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False}


class Event(NamedTuple):
    user: str
    item: str
    relation: str
    weight: float | None  # None if the relation has none
    time: float | None
    key: str | None
    columns: dict[str, str]


class Update(NamedTuple):
    item: str
    name: str | None
    properties: dict[str, Any]
    neighbours: dict[str, list[str]]  # by relation


def listed(source: Source, what: str, schema: Schema) -> list[Any]:
    """The rows of "events" or "items"."""
    if isinstance(source, str | PathLike):
        source = _read(Path(source), what, schema)
    if source is None or isinstance(source, Mapping):
        return [] if source is None else [source]
    if not isinstance(source, Iterable):
        raise InputError(f"{what} must be a row, a list of rows, a DataFrame or a file.")
    rows = source if isinstance(source, pd.DataFrame) else list(source)
    if len(rows) > MAX_ROWS:
        raise InputError(f"One batch takes at most {MAX_ROWS:,} {what}. Send them in parts, or use load --append.")
    return rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows


def _read(file: Path, what: str, schema: Schema) -> pd.DataFrame:
    from pathrec.loaders.columns import read_columns

    if what == "events":
        relations = schema.relations.values()
        names = [*_FIELDS, *(name for kind in relations for name in [*_columns(kind), *_weight_field(kind)])]
    else:
        names = ["item", "name", *schema.node_types[schema.main.target].properties, *_neighbours(schema)]
    names, required = list(dict.fromkeys(names)), 2 if what == "events" else 1
    table = read_columns(file, names[:required], names[required:])
    header = table.attrs["header"] or []
    # Headers are matched in any letter case, but the property `brand` is not the node type `Brand`.
    exact = {name.lower() for name in table if name in header}
    table = table[[name for name in table if name in header or name.lower() not in exact]]
    if len(header) > table.shape[1]:  # under another name, a time or an amount would be lost without a word
        raise InputError(
            f"{file} has the columns {', '.join(header):.300}, and only {', '.join(table)} can be told among them. "
            f"Remove the others, or name them as in: {', '.join(names)}. "
            "A file in the manifest's layout goes in with load --append."
        )
    return table


def checked_events(rows: list[Any], schema: Schema) -> list[Event]:
    columns = {name: _columns(relation) for name, relation in schema.relations.items()}

    def event(row: Row) -> Event:
        relation = schema.relation(_text(row, "relation")) if "relation" in row else schema.main
        kept = columns[relation.name]
        _refuse_others(row, [*_FIELDS, *kept, *_weight_field(relation)])
        return Event(
            _id(row.get("user"), "user"),
            _id(row.get("item"), "item"),
            relation.name,
            _weight(row, relation),
            _time(row["time"], relation) if "time" in row and relation.timed else None,
            _id(row["key"], "key", MAX_KEY_BYTES) if "key" in row else None,
            {stored: _text(row, name) for name, stored in kept.items() if name in row},
        )

    return _checked(rows, "events", event)


def checked_updates(rows: list[Any], schema: Schema, mirrors: Mapping[str, str]) -> list[Update]:
    """`mirrors` gives the property that holds the id of an item's neighbour, by relation. Either sets the other."""
    kinds, relations = schema.node_types[schema.main.target].properties, _neighbours(schema) if rows else {}

    def update(row: Row) -> Update:
        own = ["item" if "item" in row or "id" not in row else "id", "name", "properties"]
        _refuse_others(row, [*own, *kinds, *relations])
        if not isinstance(nested := row.get("properties", {}), Mapping):
            raise InputError("properties must give values by name.")
        _refuse_others(nested, list(kinds))
        values = {name: value for name, value in row.items() if name in kinds and name not in own} | _given(nested)
        neighbours = {
            relations[name]: sorted({_id(id, name) for id in (ids if pd.api.types.is_list_like(ids) else [ids])})
            for name, ids in row.items()
            if name not in own and name not in kinds
        }
        name = _text(row, "name") if "name" in row else None
        properties = {key: _property(values, key, kinds[key]) for key in values}
        for relation, key in mirrors.items():
            if key in properties:
                neighbours.setdefault(relation, [_id(properties[key], key)])
            elif len(neighbours.get(relation, ())) == 1:
                properties[key] = neighbours[relation][0]
        return Update(_id(row.get(own[0]), "item"), name, properties, neighbours)

    return _checked(rows, "items", update)


def refusal(what: str, at: int, problem: object) -> InputError:
    return InputError(f"{what}[{at}]: {problem} Nothing was recorded.")


def _checked(rows: list[Any], what: str, check: Callable[[Row], Checked]) -> list[Checked]:
    found = []
    for at, row in enumerate(rows):
        try:
            if not isinstance(row, Mapping):
                raise InputError(f"{_shown(row)} is no row. Give its fields by name.")
            found.append(check(_given(row)))
        except InputError as error:
            raise refusal(what, at, error) from None
    return found


def _given(row: Row) -> dict[str, Any]:
    """Without the empty cells."""
    return {
        name: value
        for name, value in row.items()
        if (value != "" if isinstance(value, str) else pd.isna(value) is not True)
    }


def _columns(relation: Relation) -> dict[str, str]:
    """The kept columns that an event may fill, by their fields."""
    names = {"basket" if name == BASKET else name: name for name in relation.columns if name not in PROVENANCE}
    return {name: stored for name, stored in names.items() if name not in _FIELDS}


def _weight_field(relation: Relation) -> list[str]:
    """The weight's own name, such as `quantity`, which may stand for `rating`."""
    return [relation.weight] if relation.weight and relation.weight not in _FIELDS else []


def describing(schema: Schema) -> dict[str, str]:
    """The relations that describe items, each with the node type at its other end."""
    item = schema.main.target
    return {
        name: relation.target if relation.source == item else relation.source
        for name, relation in schema.relations.items()
        if item in (relation.source, relation.target) and name not in schema.interactions
    }


def _neighbours(schema: Schema) -> dict[str, str]:
    """Those relations by their names, and by the type at their other end where that tells."""
    others = describing(schema)
    types = list(others.values())
    return {kind: name for name, kind in others.items() if types.count(kind) == 1} | {name: name for name in others}


def _refuse_others(row: Row, known: list[str]) -> None:
    for name in row:
        if name not in known:
            raise InputError(f"There is no field {_shown(name)}. {choices(str(name), known)}")


def _shown(value: object) -> str:
    return repr(value)[:60]


def _id(value: Any, field: str, most: int = ID_BYTES) -> str:
    if value is None:
        raise InputError(f"{field} is missing.")
    if not isinstance(value, str):
        exact = isinstance(value, Integral) or (
            isinstance(value, Real) and -(2**53) < float(value) < 2**53 and value % 1 == 0
        )
        if not exact or isinstance(value, bool):
            raise InputError(f"{field} is {_shown(value)}. Give text or a whole number.")
        value = as_id(value)
    if not value.strip():
        raise InputError(f"{field} is empty.")
    return _storable(value.strip(), field, most)


def _text(row: Row, field: str) -> str:
    if not isinstance(value := row[field], str | Real):
        raise InputError(f"{field} is {_shown(value)}. Give text.")
    return _storable(as_id(value), field, MAX_TEXT_BYTES)


def _storable(text: str, field: str, most: int) -> str:
    try:
        size = len(text.encode())
    except UnicodeError:
        raise InputError(f"{field} is no valid Unicode text.") from None
    if size > most:
        raise InputError(f"{field} has {size:,} bytes, and the limit is {most:,}.")
    return str(text)


def _number(value: Any, field: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool | np.bool_) and math.isfinite(number := float(value)):
            return number
    raise InputError(f"{field} is {_shown(value)}, which is not a number.")


def _weight(row: Row, relation: Relation) -> float | None:
    given = {_number(row[field], field) for field in ["rating", *_weight_field(relation)] if field in row}
    if len(given) > 1:
        raise InputError(f"rating and {relation.weight} are the same field, and differ. Give one of them.")
    rating = given.pop() if given else None
    if relation.weight and relation.repeats != "count":
        if rating is None and relation.feedback == "rating":
            raise InputError(f"rating is missing, and {relation.name} holds ratings.")
        return 1.0 if rating is None else rating
    if rating not in (None, 1):
        raise InputError(f"{relation.name} keeps no ratings. Leave rating out, or name another relation.")
    return 1.0 if relation.weight else None


def _time(value: Any, relation: Relation) -> float:
    if relation.positions:
        return _number(value, "time, which is a position here,")
    moment = pd.Timestamp(value) if isinstance(value, np.datetime64) else value
    with suppress(InputError):
        seconds = _number(moment, "time")
        for unit in (1, 1e3, 1e6, 1e9):
            if abs(seconds / unit) < MILLISECONDS_FROM:
                return seconds / unit
    with suppress(ValueError, OverflowError):
        if isinstance(moment, str) or type(moment) is date:
            moment = datetime.fromisoformat(str(moment).strip())
        if isinstance(moment, datetime):
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    raise InputError(f"time is {_shown(value)}. Give seconds since 1970, or a time such as 2024-01-31T18:30:00Z.")


def _property(values: Row, name: str, kind: PropertyType) -> Any:
    value = values[name]
    if kind == "str":
        return _text(values, name)
    if kind == "bool":
        if (truth := _TRUTHS.get(as_id(value).strip().lower())) is None:
            raise InputError(f"{name} is {_shown(value)}. Give true or false.")
        return truth
    number = _number(value, name)
    if kind == "float":
        return number
    with suppress(ValueError):
        if abs(whole := int(as_id(value if str(value).lstrip("-").isdigit() else number))) < 2**63:
            return whole
    raise InputError(f"{name} is {_shown(value)}. Give a whole number.")
