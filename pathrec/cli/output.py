"""Showing results as tables or as JSON. Heavy imports wait, so that `--help` is quick."""

import io
import itertools
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathrec.errors import InputError, explained

if TYPE_CHECKING:
    import pandas as pd

# Names come from users' files, and control characters in them would steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class _Mode:
    json: bool = False
    debug: bool = False


mode = _Mode()


def allow_any_text() -> None:
    """Let ids and file names be typed and shown, whatever the locale. Call it before anything else is done."""
    if sys.getfilesystemencoding() == "ascii":
        # Python fixes the encoding of arguments and file names as it starts, so only a new start changes it.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def plain(value: Any) -> Any:
    """A value as JSON can hold it: frames become lists of objects, and NaN becomes null."""
    if hasattr(value, "columns"):
        names = list(map(str, value.columns))
        return [dict(zip(names, row, strict=True)) for row in zip(*_columns(value), strict=True)]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _columns(rows: "pd.DataFrame") -> list[list[Any]]:
    return [plain(column.array.to_numpy(object, na_value=None)) for _, column in rows.items()]


def printable(text: object) -> str:
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(text))


def failed(error: Exception) -> int:
    """Say what went wrong, and give the exit status."""
    print(f"Error: {printable(explained(error))}", file=sys.stderr)
    return 2 if isinstance(error, InputError) else 1


def show(value: Any, *readable: "str | pd.DataFrame") -> None:
    """Print `value` under --json, and otherwise the readable lines and tables."""
    if mode.json:
        print(json.dumps(plain(value), default=str))
        return
    for piece in readable:
        if isinstance(piece, str):
            print(printable(piece))
        else:
            _draw(piece)


def show_rows(
    rows: "pd.DataFrame",
    out: Path | None,
    *readable: "str | pd.DataFrame",
    empty: str = "No rows.",
    words: dict[str, str] | None = None,
    value: Any = None,
) -> None:
    """Write rows to the file that --out names, or print them.

    People get `readable`, by default the rows with `words` for headers. --json gets `value`, by default the rows.
    """
    if out is not None:
        from pathrec._row_files import write_rows

        write_rows(rows, out)
        readable = (f"Wrote {len(rows):,} rows to {out}.",)
    show(rows if value is None else value, *readable or [rows.rename(columns=words or {}) if len(rows) else empty])


def show_batches(batches: "Iterator[pd.DataFrame]", out: Path | None, empty: str, words: dict[str, str]) -> None:
    """There is at least one batch."""
    # Bad input comes to light with the first batch, before anything is printed.
    batches = itertools.chain([next(batches)], batches)
    count = 0

    def shown() -> "Iterator[pd.DataFrame]":
        nonlocal count
        for rows in batches:
            if len(rows) and mode.json:
                print(", " if count else "[", json.dumps(plain(rows))[1:-1], sep="", end="")
            elif len(rows) and out is None:
                show_rows(rows, None, words=words)
            count += len(rows)
            yield rows

    if out is None:
        for _ in shown():
            pass
    else:
        from pathrec._row_files import write_batches

        write_batches(shown(), out)
    if mode.json:
        print("]" if count else "[]")
    elif out or not count:
        show(None, f"Wrote {count:,} rows to {out}." if out else empty)


def _cells(column: list[Any]) -> list[str]:
    whole = all(value.is_integer() for value in column if isinstance(value, float))

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return format(value, ".0f" if whole else ".2e" if 0 < abs(value) < 0.001 else ".4f")
        return "" if value is None else printable(value).replace("\n", " ")

    return list(map(cell, column))


def _draw(rows: "pd.DataFrame") -> None:
    from rich.cells import cell_len

    headers = [printable(column) for column in rows.columns]
    cells = [list(row) for row in zip(*map(_cells, _columns(rows)), strict=True)]
    widths = [max(cell_len(row[at]) for row in [headers, *cells]) for at in range(len(headers))]
    numeric = [dtype.kind in "iuf" for dtype in rows.dtypes]

    def line(row: list[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        return "  ".join(g + c if right else c + g for c, g, right in zip(row, gaps, numeric, strict=True)).rstrip()

    print(f"\033[1m{line(headers)}\033[0m" if sys.stdout.isatty() else line(headers))
    print("\n".join(map(line, cells)))
