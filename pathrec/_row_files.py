"""Writing result rows to a file."""

import re
from pathlib import Path

import pandas as pd

from pathrec._atomic import replacing
from pathrec.errors import InputError

# What a spreadsheet would run as a formula. A negative number is only a number.
_FORMULA = re.compile(r"^(?![-+]?\d+\.?\d*$)(?=[=+\-@\t\r])")


def check_destination(path: Path, endings: tuple[str, ...] = (".csv", ".parquet")) -> None:
    """Refuse a file that cannot be written, before the work that fills it."""
    if path.suffix.lower() not in endings:
        raise InputError(f"Cannot write {path}: the name must end in {' or '.join(endings)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def write_rows(rows: pd.DataFrame, path: Path) -> None:
    """Parquet keeps all text exactly. In CSV, text that looks like a formula gets a leading apostrophe."""
    check_destination(path)
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            rows.to_parquet(draft, index=False)
        else:
            rows.replace(_FORMULA, "'", regex=True).to_csv(draft, index=False)
