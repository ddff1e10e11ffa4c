"""CSV, TSV and their kin."""

import csv
import io
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.loaders import limits
from pathrec.loaders.separators import find_separator
from pathrec.loaders.table import Broken, Layout, Table, filled_width, find_header
from pathrec.loaders.text import Budget, long_line

# The csv module takes one character, so this one stands in for a longer separator.
_STAND_IN = "\x1f"
_CURES = {
    "MISSING COLUMNS": "it has fewer than the table's {} fields (`skip` passes over titles)",
    "TOO MANY COLUMNS": "it has more than the table's {} fields (text that holds the separator needs quotes)",
    "UNQUOTED VALUE": 'a quote is not closed (set quote = "" if quotes are ordinary text here)',
}
_BACKSLASH = "a quote is not closed (set escape = '\\' if a backslash marks quotes within quotes)"


class _Dialect(NamedTuple):
    separator: str
    quote: str
    escape: str  # what precedes a quote within quotes


def read_delimited(text: bytes, path: Path, layout: Layout) -> Table:
    """Read UTF-8 text with Unix line ends. The table is not yet tidied."""
    Budget(path).spend(len(text), text.count(b"\n"))
    _line_starts(text, path)
    head = _head(text, layout.skip)
    if not any(line.strip() for line in head):
        raise InputError(f"{path} is empty, or starts with nothing but blank lines. Export it again.")
    separator = layout.separator or find_separator(head, layout, path)
    quote = layout.quote if layout.quote is not None else "" if separator == "::" else '"'
    escape = _sniff_escape(text, separator) if layout.sniff_escape and quote else layout.escape
    dialect = _Dialect(separator, quote, escape or quote)
    if separator == " ":
        text = _single_spaced(text)
    elif separator in ("\t", "|") and layout.quote is None and escape is None:
        text = _stray_quotes_escaped(text, separator)

    rows, last_lines = _first_rows(_head(text, layout.skip), dialect)
    at = find_header(rows, layout, str(path))
    if at is None:
        header, skip = None, layout.skip
        widths = Counter(len(row) for row in rows if any(row))
        width = max(widths, key=lambda size: (widths[size], size), default=1)
    else:
        skip = layout.skip + last_lines[at]
        width = max(filled_width(row[: len(rows[at])]) for row in rows[at:])
        header = rows[at][:width]
    if width > limits.COLUMNS:
        raise InputError(f"{path} has {width:,} columns, past the limit of {limits.COLUMNS:,}. Drop some.")

    Budget(path).spend(len(text), text.count(b"\n") + text.count(separator.encode()))
    starts = np.r_[_line_starts(text, path), len(text)][skip:]
    cells, broken = _parse(text, starts, skip, path, dialect, width)
    for bad in broken:
        if "\n" in bad.text and "quote is not" in bad.reason:  # it swallowed rows, which skipping would lose
            raise InputError(f"{path}, line {bad.line}: {bad.reason}.")
    return Table(str(path), cells, header, broken, separator, escape=escape)


def _line_starts(text: bytes, path: Path) -> Array:
    starts = np.r_[0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1]
    lengths = np.diff(starts, append=len(text))
    if lengths.max() > limits.LINE_BYTES:
        raise long_line(path, int(lengths.argmax()) + 1)
    return starts


def _head(text: bytes, skip: int) -> list[str]:
    lines = itertools.islice(io.BytesIO(text), skip, skip + limits.HEADER_SEARCH_ROWS)
    return [line.decode() for line in lines]


def _sniff_escape(text: bytes, separator: str) -> str | None:
    """A backslash, if that marks the quotes within quotes."""
    if b'\\"' not in text:
        return None
    with _staged(text) as (engine, file), suppress(duckdb.Error):  # parsing says better what is wrong
        [(escape,)] = engine.execute(
            "SELECT Escape FROM sniff_csv($file, delim = $separator, quote = '\"', compression = 'none',"
            " sample_size = -1, all_varchar = true, ignore_errors = true)",
            {"file": file, "separator": separator},
        ).fetchall()
        return escape if escape == "\\" else None
    return None


def _stray_quotes_escaped(text: bytes, separator: str) -> bytes:
    """Between tabs or bars, only quotes around a whole cell are quoting. Those of `"Weird" Al` are text."""
    ends = re.escape(separator).encode() + rb"\n"
    cell = rb'"(?<![^%b]")(?:(?:[^"]|"")*+"(?= *(?:[%b]|\Z))|([^%b]*))' % (ends, ends, ends)
    return re.sub(cell, lambda found: found[0] if found[1] is None else b'"%b"' % found[0].replace(b'"', b'""'), text)


def _single_spaced(text: bytes) -> bytes:
    """Aligned columns with one space between them. Quoted text keeps its spaces."""
    if not any(gap in text for gap in (b"  ", b"\n ", b" \n")) and not text.startswith(b" "):
        return text
    return re.sub(rb'(?m)("[^"\n]*")|^ +| +$|( ) +', rb"\1\2", text)


def _first_rows(head: list[str], dialect: _Dialect) -> tuple[list[list[str]], list[int]]:
    """The cells of the first rows, and the line on which each ends."""
    separator, quote, escape = dialect
    reader = csv.reader(
        (line.replace(separator, _STAND_IN) for line in head),
        delimiter=_STAND_IN,
        quotechar=quote or None,
        escapechar=None if escape == quote else escape,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    rows, last_lines = [], []
    try:
        for row in reader:
            rows.append([cell.replace(_STAND_IN, separator).strip() for cell in row])
            last_lines.append(reader.line_num)
    except csv.Error:  # an unclosed quote ran on; parsing the whole file names its line
        pass
    return rows or [[]], last_lines


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Starting one takes longer than reading a small file, and daily exports come in hundreds."""
    return duckdb.connect()


@contextmanager
def _staged(text: bytes | memoryview) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """The parser, and the text in a file for it to read."""
    with tempfile.TemporaryDirectory(prefix="pathrec-") as folder, _database().cursor() as engine:
        file = Path(folder, "rows.csv")
        file.write_bytes(text)
        yield engine, str(file)


def _parse(
    text: bytes, starts: Array, skip: int, path: Path, dialect: _Dialect, width: int
) -> tuple[pd.DataFrame, list[Broken]]:
    """Cut up the lines that begin at `starts`, which follow `skip` others."""
    separator = dialect.separator
    with _staged(memoryview(text)[starts[0] :]) as (engine, file):
        try:
            parsed = engine.sql(
                "SELECT * FROM read_csv($file, auto_detect = false, header = false, compression = 'none',"
                " delim = $separator, quote = $quote, escape = $escape, new_line = '\\n', columns = $columns,"
                " max_line_size = $longest, buffer_size = $buffer, store_rejects = true, rejects_limit = $most)",
                params={
                    "file": file,
                    **dialect._asdict(),
                    "columns": {f"c{at}": "VARCHAR" for at in range(width)},
                    "longest": limits.LINE_BYTES,
                    "buffer": 4 * limits.LINE_BYTES,
                    "most": limits.BROKEN_LINES,
                },
            ).to_arrow_table()
            rejects = engine.execute(
                "SELECT line_byte_position, error_type, csv_line FROM reject_errors ORDER BY 1"
            ).fetchall()
        except duckdb.Error as error:
            raise InputError(
                f"{path} is not a table separated by {separator!r} ({str(error).splitlines()[0]}) "
                "Look for a quote that is not closed, or set `separator` and `quote`."
            ) from None
    cells = pd.DataFrame(
        {at: pd.Series(column.fill_null(""), dtype="str") for at, column in enumerate(parsed.columns)},
        copy=False,
    )

    # The parser passes over empty lines and numbers no rows, so count the lines that each row takes up.
    lengths = np.diff(starts, append=len(text))
    taken = np.frombuffer(text, np.uint8)[np.minimum(starts, len(text) - 1)] != ord("\n")
    taken = (taken | (width == 1)) & (lengths > 0)
    broken: dict[int, Broken] = {}
    for position, kind, row in rejects:
        offset = starts[0] + position - 1
        at = int(np.searchsorted(starts, offset))
        at += len(row) - len(row.lstrip("\n")) if text[offset : offset + 1] == b"\n" else 0
        row = row.strip("\n")
        taken[at : at + row.count("\n") + 1] = False
        if row.replace(separator, "").strip():
            reason = _CURES.get(kind, "it is too long or malformed").format(width)
            reason = _BACKSLASH if kind == "UNQUOTED VALUE" and '\\"' in row and dialect.escape == '"' else reason
            broken.setdefault(at, Broken(skip + at + 1, reason, row))
    if len(rejects) >= limits.BROKEN_LINES:
        first = next(iter(broken.values()), Broken(skip + 1, "it is blank", ""))
        raise InputError(
            f"{path} has more than {limits.BROKEN_LINES:,} lines that do not fit the table. "
            f"The first is line {first.line}: {first.reason}."
        )
    lines = np.flatnonzero(taken) + skip + 1
    if len(lines) != len(cells):
        breaks = "\n" if width == 1 else "\n+"
        spans = 1 + sum(column.str.count(breaks).to_numpy() for _, column in cells.items())
        lines = np.r_[lines, skip + len(starts)].take(np.cumsum(spans) - spans, mode="clip")
    cells.index = pd.Index(lines)
    return cells, list(broken.values())
