"""CSV, TSV and their kin, and which mark separates their columns."""

import csv
import io
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.loaders import limits
from pathrec.loaders.table import Broken, Layout, Table, filled_width, find_header, holds, is_header_word
from pathrec.loaders.text import Budget, ending, long_line

# The csv module takes one character, so this one stands in for a longer separator.
_STAND_IN = "\x1f"
_CURES = {
    "MISSING COLUMNS": "it has fewer than the table's {} fields (`skip` passes over titles)",
    "TOO MANY COLUMNS": "it has more than the table's {} fields (text that holds the separator needs quotes)",
    "UNQUOTED VALUE": 'a quote is not closed (set quote = "" if quotes are ordinary text here)',
}
_BACKSLASH = "a quote is not closed (set escape = '\\' if a backslash marks quotes within quotes)"

_MARKS = ("\t", "::", ";", ",", "|")  # the likeliest to separate first
_BY_ENDING = {".csv": (",", ";"), ".tsv": ("\t",)}
_QUOTED = re.compile(r'(?<![^\t\n,;|: ])"(?:[^"]|"")*+"(?![^\t\n,;|: ])')
_SAMPLE = 1 << 20  # characters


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


def find_separator(head: Sequence[str], layout: Layout, path: Path) -> str:
    """The mark under which the header has the wanted names; else the one that cuts the first lines evenly."""
    text = "".join(head)[:_SAMPLE]
    if layout.names and (mark := _of_header(text, layout.names, path)):
        return mark
    lines = [re.sub(" +", " ", line.strip(" ")) for line in _QUOTED.sub("x", text).split("\n") if line.strip()]
    rivals = _even_marks(lines, layout, path)
    return rivals[0] if len(rivals) == 1 else _sniffed(lines, rivals, layout, path)


def _of_header(text: str, names: Sequence[str], path: Path) -> str | None:
    lines = [line for line in _QUOTED.sub(lambda cell: re.sub(r"\W", "", cell[0]), text).split("\n") if line.strip()]
    for line, below in itertools.pairwise(lines):
        # A header of one name holds no mark, and then the first serves.
        marks = [mark for mark in _MARKS if mark in line] or [*_BY_ENDING.get(ending(path), "\t"), " "]
        if mark := next((mark for mark in marks if holds(line.split(mark), names)), None):
            return None if holds(below.split(mark), names) else mark  # ids such as item::7 are no header
    return None


def _even_marks(lines: list[str], layout: Layout, path: Path) -> list[str]:
    """The marks that cut most lines into equally many cells, less those that are part of the values."""
    # No id or name holds a tab, though a text may hold any number, and one may pad another separator.
    tabs = np.array([len(re.findall("(?<![,;|])\t", line)) for line in lines])
    if np.mean((tabs > 0) & (np.abs(tabs - np.median(tabs)) <= 1)) > 0.5:
        return ["\t"]
    usual, fitting = {}, {}
    for mark in (*_MARKS[1:], " "):
        counts = Counter(line.count(mark) for line in lines if mark in line)
        usual[mark], fitting[mark] = counts.most_common(1)[0] if counts else (0, 0)
    enough = max(len(lines) // 2 + 1, 0.8 * max(fitting[mark] for mark in _MARKS[1:]))
    even = [mark for mark in usual if fitting[mark] >= enough and (mark != " " or layout.least_width > 1)]
    rows = [line for line in lines if any(line.count(mark) == usual[mark] for mark in even if mark != " ")]
    if not rows:
        return even
    # A header lacks the marks within values.
    if " " in even and re.fullmatch(r"[\w ]+", lines[0]) and sum(map(is_header_word, lines[0].split())) > 1:
        return [" "]
    rivals = [mark for mark in even if mark != " " and mark in rows[0]]
    # Spaces, or a tab that leaves one column, separate only if all other marks are the prefixes of ids.
    weak = "\t" if layout.least_width < 2 else " "
    if all(_ends_prefixes(mark, weak, rows, path) for mark in rivals):
        return [weak]
    wide = [mark for mark in even if usual[mark] + 1 >= layout.least_width and mark in (*rivals, " ")]
    rivals = [mark for mark in wide if mark != " "] or wide or rivals
    for is_within in (_is_punctuation, partial(_ends_prefixes, path=path)):
        within = [mark for mark in rivals if any(is_within(mark, other, rows) for other in rivals if other != mark)]
        rivals = [mark for mark in rivals if mark not in within] or rivals
    return rivals


def _holding(mark: str, separator: str, rows: list[str]) -> list[list[str]]:
    """By column, the cells that would hold the mark."""
    columns = itertools.zip_longest(*(row.split(separator) for row in rows), fillvalue="")
    return list(filter(None, ([cell.strip() for cell in column if mark in cell] for column in columns)))


def _is_punctuation(mark: str, separator: str, rows: list[str]) -> bool:
    """As in "Smith, John" and in 4,5."""
    pattern = rf"[^{mark}]+{mark} [^{mark}]+|\W?[0-9][-0-9./:T ]*,[-0-9.]+Z?"
    cells = itertools.chain(*_holding(mark, separator, rows))
    return mark in ",;" and all(re.fullmatch(pattern, cell) for cell in cells)


def _ends_prefixes(mark: str, separator: str, rows: list[str], path: Path) -> bool:
    """As in Gene::9021. A prefix says what kind of thing an id names, so a column has few."""
    columns = _holding(mark, separator, rows)
    expected = _BY_ENDING.get(ending(path), ())
    if separator in expected and separator in rows[0] and (mark == "::" or (mark == "|" and len(columns) > 1)):
        return True
    if len(columns) < 2 and (separator == " " or mark == "," or (mark != "::" and len(rows) < 2)):
        return False
    rest = ".+" if mark == "::" and separator != " " else ".*[0-9].*"
    few = len(rows) if expected and mark == "::" else max(len(rows) / 5, 2 if len(columns) > 1 else 1)
    return all(
        len({cell.partition(mark)[0] for cell in column}) <= few
        and all(cell.count(mark) == 1 and re.fullmatch(rf"[^\W\d]\D*{re.escape(mark)}{rest}", cell) for cell in column)
        for column in columns
    )


def _sniffed(lines: list[str], rivals: list[str], layout: Layout, path: Path) -> str:
    import clevercsv  # slow to import

    # The sniffer takes single characters, and is misled by what the cells hold.
    marks = [mark[0] for mark in rivals or (_MARKS if layout.least_width < 2 else (*_MARKS, " "))]
    sample = "\n".join(re.sub("(?<!:):(?!:)", "x", line[:1000]).replace("::", ":") for line in lines[:30])
    dialect = clevercsv.Detector().detect(re.sub(f"[^\n{''.join(marks)}]+", "x", sample), delimiters=marks)
    if dialect is None:
        raise InputError(f"Cannot tell what separates the columns of {path}. Add a header, or set `separator`.")
    found = (dialect.delimiter or ",").replace(":", "::")  # a single column has no separator
    for rival in (mark for mark in rivals if mark != found):
        # Only a list or a name, at one end of the row, is surely no separator.
        around = sum(found in cell for cell in lines[len(lines) // 2].split(rival)) > 1
        if around or _MARKS.index(rival) < _MARKS.index(found):
            both = f"{rivals[0]!r} or {rivals[1]!r}"
            raise InputError(f"Either {both} could separate the columns of {path}. Add a header, or set `separator`.")
    return found
