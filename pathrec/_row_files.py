"""Writing result rows to a file, so that no cell runs in a spreadsheet and every cell can be read back."""

import csv
import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pandas as pd

from pathrec._files import replacing
from pathrec.errors import InputError, PathrecError

# What a spreadsheet would run as a formula, and what a reader would trim. A negative number is only a number.
# A cell that looks guarded already is guarded again, so the guard can always be told from the text.
_UNSAFE = r"(?![-+]?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?\Z)(?='*[=+\-@\s]|.*\s\Z|.*\r)"
_NEEDS_GUARD = re.compile(rf"(?s)\A{_UNSAFE}")
_GUARD = re.compile(rf"(?s)\A'{_UNSAFE}")
_QUOTED_CELL = re.compile(r"""(?:\n|",)"('(?:[^"]|"")*+)(?=")""")


def check_destination(path: Path, endings: tuple[str, ...] = (".csv", ".parquet")) -> None:
    """Refuse a file that cannot be written, before the work that fills it."""
    if path.suffix.lower() not in endings:
        raise InputError(f"Cannot write {path}: the name must end in {' or '.join(endings)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def write_rows(rows: pd.DataFrame, path: Path) -> None:
    write_batches([rows], path)


def write_batches(batches: Iterable[pd.DataFrame], path: Path) -> None:
    """There is at least one batch."""
    check_destination(path)
    try:
        with replacing(path) as draft:
            if path.suffix.lower() == ".parquet":
                _write_parquet(batches, draft)
            else:
                _write_csv(batches, draft)
    except BrokenPipeError:
        raise  # the batches may be printed as they are made
    except OSError as error:
        raise PathrecError(
            f"Cannot write {path}: {error.strerror or error}. Free space or name another file."
        ) from None


def _write_csv(batches: Iterable[pd.DataFrame], path: Path) -> None:
    """Unsafe text gets a leading apostrophe. Quotes around it, under a header without any, say that we put it there."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, rows in enumerate(batches):
            if not number:
                csv.writer(file, lineterminator="\n").writerow(_NEEDS_GUARD.sub("'", str(name)) for name in rows)
            texts = rows.astype("str")
            guarded = texts.copy()
            for at, dtype in enumerate(rows.dtypes):
                if dtype.kind not in "iufb":
                    guarded.iloc[:, at] = _substituted(texts.iloc[:, at], _NEEDS_GUARD, "'")
            quoting: Literal[0, 1] = csv.QUOTE_MINIMAL if guarded.equals(texts) else csv.QUOTE_ALL
            guarded.to_csv(file, index=False, header=False, quoting=quoting, lineterminator="\n")


def has_guards(pieces: Iterable[bytes]) -> bool:
    """Whether this is CSV with apostrophes that `write_rows` added. Those of other files are their users' text.

    The pieces are whole lines, and are gone through more than once.
    """
    if not re.match(rb'[^"\r\n]+\n', next(iter(pieces))) or not any(b"\"'" in piece for piece in pieces):
        return False
    try:
        return any(_GUARD.match(cell[1]) for cell in _QUOTED_CELL.finditer(b"".join(pieces).decode()))
    except UnicodeError:
        return False


def unguarded(cells: pd.DataFrame) -> pd.DataFrame:
    """Text without the apostrophes that `write_rows` adds. A table with a live formula has none of those."""
    if not any(column.str.startswith("'").any() for _, column in cells.items()):
        return cells
    for _, column in cells.items():
        signed = column[column.str.match("[=+\\-@]")].unique()
        if pd.to_numeric(pd.Series(signed), errors="coerce").isna().any():
            return cells
    return cells.apply(_substituted, args=(_GUARD, ""))


def _substituted(cells: pd.Series, pattern: re.Pattern[str], text: str) -> pd.Series:
    changes = {cell: pattern.sub(text, cell) for cell in cells.dropna().unique().tolist() if pattern.match(cell)}
    return cells.mask(cells.isin(changes), cells.map(changes)).astype("str") if changes else cells


def _write_parquet(batches: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(rows, preserve_index=False) for rows in batches)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
