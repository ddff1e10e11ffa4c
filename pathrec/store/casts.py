"""Cypher that reads a value which somebody else may have stored with any type. What cannot be read is null."""

from pathrec.graph_schema.schema import PropertyType

# As seconds this is the year 5138, so larger times are milliseconds, which Cypher's timestamp() gives.
MILLISECONDS_FROM = 1e11
_FUNCTIONS = {"int": "toIntegerOrNull", "bool": "toBooleanOrNull", "str": "toStringOrNull"}


def cast(value: str, kind: PropertyType) -> str:
    if kind == "float":
        return f"CASE WHEN NOT isNaN(toFloatOrNull({value})) THEN toFloatOrNull({value}) END"
    return f"{_FUNCTIONS[kind]}({value})"


def finite(value: str) -> str:
    return f"CASE WHEN abs(toFloatOrNull({value})) < Infinity THEN toFloatOrNull({value}) END"


def date_seconds(value: str) -> str:
    return (
        f"CASE WHEN {value} IS :: DATE | LOCAL DATETIME | ZONED DATETIME "
        f"THEN datetime(toString({value})).epochMillis / 1000.0 END"
    )


def seconds(value: str) -> str:
    """A loaded edge's time in seconds since 1970. pathrec stores floats, so only an integer can be milliseconds."""
    unit = f"CASE WHEN {value} IS :: INTEGER AND abs({finite(value)}) >= {MILLISECONDS_FROM:.0f} THEN 1000 ELSE 1 END"
    return f"coalesce({date_seconds(value)}, {finite(value)} / {unit})"
