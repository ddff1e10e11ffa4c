"""A user's own Cypher, which may only read: its limits, and its rows as plain values."""

import itertools
import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import neo4j
import pandas as pd
from neo4j import graph, spatial, time, vector
from neo4j.exceptions import BrokenRecordError, Neo4jError

from pathrec._deadline import Deadline, TimeLimitError, checkpoint
from pathrec.errors import InputError
from pathrec.store.connection import Connection

log = logging.getLogger(__name__)

MAX_MEGABYTES = 64  # of an answer, as the server sends it
_LONGEST, _GRACE = 24 * 3600, 0.5  # seconds
_SHOWN = 60  # characters of a property, in a node's or an edge's text
_ONLY_READS = "A query may only read the graph, and this one's plan does more. To change data, use load or record."
_PLACE = re.compile(r"line (\d+), (column \d+) \(offset: \d+\)")
_COLUMNS = {bool: ("bool", "boolean"), int: ("int64", "Int64"), float: ("float64", "float64"), str: ("str", "str")}


def query(
    connection: Connection, text: str, parameters: Mapping[str, Any], seconds: float, max_rows: int
) -> pd.DataFrame:
    if not text.strip():
        raise InputError("The query is empty. Try: MATCH (n) RETURN n LIMIT 5")
    if not 0 < seconds <= _LONGEST:
        raise InputError(f"The time limit must be above 0 and at most {_LONGEST:,} seconds, not {seconds!r}.")
    connection.last_commit()  # starting the server is not part of the query's time
    try:
        with Deadline(seconds).applied(), connection.rolled_back() as work, _metered(work) as link, _refusals():
            # Read access stops every write, but not the commands that end others' connections or transactions.
            planned = work.run(f"EXPLAIN\n{text}", dict(parameters)).consume()
            if planned.query_type != "r" or _terminates(planned.plan or {}):
                raise InputError(_ONLY_READS)
            result = work.run(text, dict(parameters))
            names, rows = result.keys(), [list(map(_plain, row)) for row in itertools.islice(result, max_rows + 1)]
            if len(rows) > max_rows:
                link.kill()
                log.warning("These are only the first %s rows. For more, raise --max-rows.", f"{max_rows:,}")
            elif plan := result.consume().plan:
                log.info("%s", plan["args"].get("string-representation"))
    except TimeLimitError:
        raise TimeLimitError(f"The query ran past {seconds:g} s. Ask for less, or raise --time-limit.") from None
    table = pd.DataFrame({name: _column([row[at] for row in rows[:max_rows]]) for at, name in enumerate(names)})
    table.attrs["truncated"] = len(rows) > max_rows
    return table


def _terminates(plan: dict[str, Any]) -> bool:
    return plan.get("operatorType", "").startswith("Terminate") or any(map(_terminates, plan.get("children", ())))


@contextmanager
def _refusals() -> Iterator[None]:
    """Here a fault in the text or the parameters is the caller's."""
    try:
        yield
    except Neo4jError as error:
        checkpoint()
        if not re.search(r"ClientError\.(Statement|Procedure)|IN TRANSACTIONS", f"{error.code} {error.message}"):
            raise
        # The line that asks for the plan is not the user's.
        message = _PLACE.sub(lambda at: f"line {int(at[1]) - 1}, {at[2]}", str(error.message))
        raise InputError(f"Neo4j refuses the query: {message}") from error
    except BrokenRecordError as error:
        raise InputError(f"Python cannot hold a value ({error.__cause__}). Return its toString().") from error
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"The query or a parameter cannot be sent: {error}") from error


class _Meter:
    """In place of the socket from which the driver reads."""

    def __init__(self, link: Any) -> None:
        self._link, self.socket, self._left = link, link.inbox._socket, MAX_MEGABYTES * 2**20

    def recv_into(self, *arguments: Any) -> int:
        try:
            # Inside one expression, Neo4j does not notice that the time is up.
            self.socket.set_read_timeout((checkpoint() or 0) + _GRACE)
            if self._left < 0:
                raise InputError(f"The answer is larger than {MAX_MEGABYTES} MB. Return fewer rows or properties.")
        except Exception:
            self._link.kill()
            raise
        self._left -= (count := self.socket.recv_into(*arguments))
        return count


@contextmanager
def _metered(work: neo4j.Transaction) -> Iterator[Any]:
    """The driver has no limit on an answer, and one row can be gigabytes long, so its socket is watched."""
    link: Any = work._connection
    link.inbox._socket = meter = _Meter(link)
    usual = meter.socket.get_read_timeout()
    try:
        yield link
    finally:
        link.inbox._socket = meter.socket
        meter.socket.set_read_timeout(usual)


class Node(dict[str, Any]):
    """element_id, labels and properties."""

    def __repr__(self) -> str:
        return f"({_inside(self['labels'], self['properties'])})"


class Edge(dict[str, Any]):
    """type, properties, and the element ids of its start and end."""

    def __repr__(self) -> str:
        return f"[{_inside([self['type']], self['properties'])}]"


class Path(dict[str, Any]):
    """nodes and edges, in order."""

    def __repr__(self) -> str:
        steps = (
            f"<-{edge}-{node}" if edge["end"] != node["element_id"] else f"-{edge}->{node}"
            for edge, node in zip(self["edges"], self["nodes"][1:], strict=True)
        )
        return f"{self['nodes'][0]}{''.join(steps)}"


def _inside(labels: list[str], properties: dict[str, Any]) -> str:
    texts = {key: json.dumps(value, ensure_ascii=False) for key, value in properties.items()}
    listed = ", ".join(f"{key}: {text[:_SHOWN]}{'...' * (len(text) > _SHOWN)}" for key, text in texts.items())
    names = "".join(f":{label}" if label.isidentifier() else f":`{label}`" for label in labels)
    return f"{names} {{{listed}}}".lstrip() if listed else names


def _plain(value: Any) -> Any:
    """As JSON can hold it. Times are ISO 8601 text, which keeps nanoseconds, and bytes are hexadecimal."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case graph.Node():
            return Node(element_id=value.element_id, labels=sorted(value.labels), properties=_properties(value))
        case graph.Relationship():
            start, end = (node.element_id for node in value.nodes if node is not None)
            return Edge(type=value.type, start=start, end=end, properties=_properties(value))
        case graph.Path():
            return Path(nodes=list(map(_plain, value.nodes)), edges=list(map(_plain, value.relationships)))
        case time.Date() | time.Time() | time.DateTime() | time.Duration():
            return value.iso_format()
        case spatial.Point():
            return dict(zip("xyz", value, strict=False)) | {"srid": value.srid}
        case vector.Vector():
            return value.to_native()
        case bytes() | bytearray():
            return f"0x{value.hex()}"
        case list():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return str(value)


def _properties(entity: graph.Entity) -> dict[str, Any]:
    return {key: _plain(value) for key, value in sorted(entity.items())}


def _column(values: list[Any]) -> "pd.Series[Any]":
    """Of the values' own type, if they have one: a null must not turn integers into floats."""
    kinds = set(map(type, values)) - {type(None)}
    full, with_nulls = _COLUMNS.get(kinds.pop(), (object, object)) if len(kinds) == 1 else (object, object)
    return pd.Series(values, dtype=with_nulls if None in values else full)
