"""Writing result rows to a file."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from pathrec._atomic import replacing
from pathrec.errors import InputError, PathrecError

# What a spreadsheet would run as a formula. A negative number is only a number.
_FORMULA = re.compile(r"^(?![-+]?\d+\.?\d*$)(?=[=+\-@\t\r])")


def check_destination(path: Path, endings: tuple[str, ...] = (".csv", ".parquet")) -> None:
    """Refuse a file that cannot be written, before the work that fills it."""
    if path.suffix.lower() not in endings:
        raise InputError(f"Cannot write {path}: the name must end in {' or '.join(endings)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def write_rows(rows: pd.DataFrame, path: Path) -> None:
    write_batches([rows], path)


def write_batches(batches: Iterable[pd.DataFrame], path: Path) -> None:
    """Parquet keeps all text exactly. In CSV, text that looks like a formula gets a leading apostrophe.

    There is at least one batch.
    """
    check_destination(path)
    try:
        with replacing(path) as draft:
            if path.suffix.lower() == ".parquet":
                _write_parquet(batches, draft)
            else:
                for number, rows in enumerate(batches):
                    rows.replace(_FORMULA, "'", regex=True).to_csv(draft, index=False, mode="a", header=not number)
    except BrokenPipeError:
        raise  # the batches may be printed as they are made
    except OSError as error:
        raise PathrecError(
            f"Cannot write {path}: {error.strerror or error}. Free space or name another file."
        ) from None


def _write_parquet(batches: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(rows, preserve_index=False) for rows in batches)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
