"""CSV, TSV and their kin, and which mark separates their columns."""

import csv
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.loaders import limits
from pathrec.loaders.spool import Spool, spooled_table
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
_BATCH_CELLS = 1 << 20


class _Dialect(NamedTuple):
    separator: str
    quote: str
    escape: str  # what precedes a quote within quotes


def read_delimited(text: Spool, path: Path, layout: Layout, strip: bool) -> Table:
    """Read UTF-8 text with Unix line ends. With `strip`, cells lose the spaces around them."""
    budget, lines = Budget(path), 0
    for piece in text:
        budget.spend(len(piece), piece.count(b"\n"))
        lengths = np.diff(_line_starts(piece), append=len(piece))
        if lengths.max() > limits.LINE_BYTES:
            raise long_line(path, lines + int(lengths.argmax()) + 1)
        lines += len(lengths)
    head = _head(text, layout.skip)
    if not any(line.strip() for line in head):
        raise InputError(f"{path} is empty, or starts with nothing but blank lines. Export it again.")
    separator = layout.separator or find_separator(head, layout, path)
    quote = layout.quote if layout.quote is not None else "" if separator == "::" else '"'
    escape = _sniff_escape(text, separator) if layout.sniff_escape and quote else layout.escape
    dialect = _Dialect(separator, quote, escape or quote)
    if separator == " ":
        text = Spool(map(_single_spaced, text))
    elif separator in ("\t", "|") and layout.quote is None and escape is None and b'"' in text:
        text = Spool([_stray_quotes_escaped(text.read(), separator)])  # whole, since a cell may span pieces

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

    budget = Budget(path)
    for piece in text:
        budget.spend(len(piece), piece.count(b"\n") + piece.count(separator.encode()))
    cells, broken = _parse(text, skip, path, dialect, width, strip)
    for bad in broken:
        if "\n" in bad.text and "quote is not" in bad.reason:  # it swallowed rows, which skipping would lose
            raise InputError(f"{path}, line {bad.line}: {bad.reason}.")
    return Table(str(path), cells, header, broken, separator, escape=escape)


def _line_starts(piece: bytes) -> Array:
    return np.r_[0, np.flatnonzero(np.frombuffer(piece, np.uint8)[:-1] == ord("\n")) + 1]


def _head(text: Spool, skip: int) -> list[str]:
    return [line.decode() for line in itertools.islice(text.lines(), skip, skip + limits.HEADER_SEARCH_ROWS)]


def _below(text: Spool, skip: int) -> Iterator[bytes]:
    """The pieces, without the first lines."""
    for piece in text:
        if skip:
            starts = _line_starts(piece)
            piece, skip = piece[starts[skip] :] if skip < len(starts) else b"", max(skip - len(starts), 0)
        if piece:
            yield piece


def _sniff_escape(text: Spool, separator: str) -> str | None:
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
def _staged(text: Iterable[bytes]) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """The parser, and the text in a file for it to read."""
    with tempfile.TemporaryDirectory(prefix="pathrec-") as folder, _database().cursor() as engine:
        file = Path(folder, "rows.csv")
        with file.open("wb") as opened:
            opened.writelines(text)
        yield engine, str(file)


def _parse(
    text: Spool, skip: int, path: Path, dialect: _Dialect, width: int, strip: bool
) -> tuple[pd.DataFrame, list[Broken]]:
    """Cut up the lines that follow `skip` others."""
    separator, spans = dialect.separator, [np.empty(0, np.int32)]
    schema = pa.schema({f"c{at}": pa.large_string() for at in range(width)})
    quoted = bool(dialect.quote) and dialect.quote.encode() in text

    def cells_of(batch: Any) -> Any:
        columns = [column.fill_null("").cast(pa.large_string()) for column in batch.columns]
        spans.append(np.ones(len(batch), np.int32))
        for column in columns if quoted else ():
            if pc.any(pc.match_substring(column, "\n")).as_py():
                spans[-1] += np.asarray(pc.count_substring_regex(column, "\n" if width == 1 else "\n+"))
        return pa.record_batch(list(map(pc.utf8_trim_whitespace, columns)) if strip else columns, schema)

    with _staged(_below(text, skip)) as (engine, file):
        try:
            # As a relation: a query with parameters holds its whole result.
            batches = engine.read_csv(
                file,
                auto_detect=False,
                header=False,
                compression="none",
                sep=separator,
                quotechar=dialect.quote,
                escapechar=dialect.escape,
                lineterminator=duckdb.CSVLineTerminator.LINE_FEED,
                columns=dict.fromkeys(schema.names, "VARCHAR"),
                max_line_size=limits.LINE_BYTES,
                buffer_size=4 * limits.LINE_BYTES,
                store_rejects=True,
                rejects_limit=limits.BROKEN_LINES,
            ).arrow(_BATCH_CELLS // width)
            parsed = spooled_table(map(cells_of, batches), schema)
            rejects = engine.execute(
                "SELECT line_byte_position, error_type, csv_line FROM reject_errors ORDER BY 1"
            ).fetchall()
        except (duckdb.Error, OSError) as error:  # Arrow passes the parser's errors on as the system's
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"{path} is not a table separated by {separator!r} ({str(error).splitlines()[0]}) "
                "Look for a quote that is not closed, or set `separator` and `quote`."
            ) from None
    cells = pd.DataFrame({at: pd.Series(column, dtype="str") for at, column in enumerate(parsed.columns)}, copy=False)

    # The parser passes over empty lines and numbers no rows, so count the lines that each row takes up.
    taken, places = _lines(_below(text, skip), np.array([position - 1 for position, _, _ in rejects], np.int64))
    broken: dict[int, Broken] = {}
    taken |= width == 1
    for (at, after_end), (_, kind, row) in zip(places, rejects, strict=True):
        at += len(row) - len(row.lstrip("\n")) if after_end else 0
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
    if len(cells) == np.count_nonzero(taken) and taken[: len(cells)].all():
        cells.index = pd.RangeIndex(skip + 1, skip + 1 + len(cells))
        return cells, list(broken.values())
    lines = np.flatnonzero(taken) + skip + 1
    if len(lines) != len(cells):
        lengths = np.concatenate(spans)
        lines = np.r_[lines, skip + len(taken) + 1].take(np.cumsum(lengths) - lengths, mode="clip")
    cells.index = pd.Index(lines)
    return cells, list(broken.values())


def _lines(pieces: Iterable[bytes], offsets: Array) -> tuple[Array, list[tuple[int, bool]]]:
    """Which lines are not empty. For each sorted offset: the first line from there, and whether a line ends there."""
    filled, places, start, count = [np.empty(0, bool)], list[tuple[int, bool]](), 0, 0
    for piece in pieces:
        starts, letters = _line_starts(piece), np.frombuffer(piece, np.uint8)
        filled.append(letters[starts] != ord("\n"))
        here = offsets[(start <= offsets) & (offsets < start + len(piece))] - start
        places += zip((count + np.searchsorted(starts, here)).tolist(), letters[here] == ord("\n"), strict=True)
        start, count = start + len(piece), count + len(starts)
    return np.concatenate(filled), places + [(count, False)] * (len(offsets) - len(places))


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
