"""Showing or writing rows that come in batches, without holding them all."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pathrec.cli import output

if TYPE_CHECKING:
    import pandas as pd


def show_batches(batches: "Iterator[pd.DataFrame]", out: Path | None, empty: str) -> None:
    """There is at least one batch."""
    # Bad input comes to light with the first batch, before anything is printed.
    batches = itertools.chain([next(batches)], batches)
    count = 0

    def shown() -> "Iterator[pd.DataFrame]":
        nonlocal count
        for rows in batches:
            if len(rows) and output.mode.json:
                print(", " if count else "[", json.dumps(output.plain(rows))[1:-1], sep="", end="")
            elif len(rows) and out is None:
                output.show(rows, rows)
            count += len(rows)
            yield rows

    if out is None:
        for _ in shown():
            pass
    else:
        from pathrec._row_files import write_batches

        write_batches(shown(), out)
    if output.mode.json:
        print("]" if count else "[]")
    elif out or not count:
        output.show(None, f"Wrote {count:,} rows to {out}." if out else empty)
