"""Pieces of Cypher: the one way that a name or a value enters a query's text, and casts.

A cast reads a value that somebody else may have stored with any type. What cannot be read is null.
"""

from collections.abc import Sequence
from typing import Any

from pathrec.errors import InputError
from pathrec.graph_schema.schema import PropertyType

MAX_NAME_LENGTH = 500
# As seconds this is the year 5138, so larger times are milliseconds, which Cypher's timestamp() gives.
MILLISECONDS_FROM = 1e11
_FUNCTIONS = {"int": "toIntegerOrNull", "bool": "toBooleanOrNull", "str": "toStringOrNull"}


class Parameters(dict[str, Any]):
    """Those of a query that is put together from pieces."""

    def add(self, value: Any) -> str:
        self[name := f"p{len(self)}"] = value
        return f"${name}"


def quote(name: str) -> str:
    """A label, relationship type or property name, as Cypher reads it back letter for letter."""
    if not name or "\0" in name or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"Neo4j cannot hold the name {name[:60]!r}. "
            f"Use 1 to {MAX_NAME_LENGTH} characters, none of them the null character."
        )
    # Cypher undoes \uXXXX even between backticks, so a backslash is written as its own escape.
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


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


def literal(value: Any) -> str:
    """A value as query text."""
    if isinstance(value, str):
        escaped = (c if c.isprintable() and c not in "'\\" else _escaped(c) for c in value)
        return f"'{''.join(escaped)}'"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return str(value).lower().replace("e+", "e")


def _escaped(character: str) -> str:
    if character in "'\\":
        # Written as an escape of an escape, so that a following "u0027" cannot join the backslash.
        return "\\u005C" + {"'": "'", "\\": "\\u005C"}[character]
    units = character.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{units[at : at + 4]}" for at in range(0, len(units), 4))


def where(tests: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(tests)}" if tests else ""


def subquery(imported: str, lines: Sequence[str]) -> list[str]:
    return [f"CALL ({imported}) {{", *(f"  {line}" for line in lines), "}"]


def set_nodes(rows: str) -> str:
    """`rows` is a parameter, each of whose rows has an element id and the properties to set."""
    return f"UNWIND {rows} AS row MATCH (n) WHERE elementId(n) = row[0] SET n += row[1]"


def set_edges(rows: str) -> str:
    return f"UNWIND {rows} AS row MATCH ()-[r]->() WHERE elementId(r) = row[0] SET r += row[1]"
