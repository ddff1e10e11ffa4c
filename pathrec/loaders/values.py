"""Numbers and truth values, as people write them. A cell that is neither becomes NaN."""

import logging
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from pathrec._types import Array
from pathrec.errors import InputError

log = logging.getLogger(__name__)

Place = Callable[[int], str]  # from a cell's position to "file, line 7"

_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "ja", "oui"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso", "nein", "non"], 0.0),
}


def _spelling(point: str) -> str:
    """The pattern of a number with this decimal mark, and perhaps thousands set apart."""
    gap = "[, ']" if point == "." else "[. ']"
    point = re.escape(point)
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+)"
    return rf"[-+]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def plain_numbers(column: pd.Series) -> Array | None:
    """The values, if every cell is a number as programs write it."""
    try:
        values = np.asarray(pa.array(column.array).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return np.where(np.isinf(values), np.nan, values)


def numbers(column: pd.Series, place: Place, decimal: str | None = None, separator: str | None = None) -> Array:
    """One decimal mark holds for the whole column: the one given, or the one that its values prove."""
    codes, distinct = column.factorize()
    cells = pd.Series(distinct, dtype="str")
    if plain_numbers(cells[cells != ""]) is None:
        cells = cells.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-").str.replace("\u2019", "'")
        cells = cells.str.replace(r"^(-?)[$€£¥] ?| ?[$€£¥]$", r"\1", regex=True).str.strip()
    elif separator is None:
        decimal = "."  # not from a text file, so these were stored as numbers
    fits = {mark: cells.str.fullmatch(_spelling(mark)).to_numpy(bool) for mark in ".,"}
    if decimal is None:
        votes = {mark: (fits[mark] & ~fits[other]).sum() for mark, other in (".,", ",.")}
        decimal = "," if votes[","] > votes["."] else "."
        either = fits["."] & fits[","] & cells.str.contains("[.,]").to_numpy(bool)
        if either.any() and not any(votes.values()):
            at = int(either[codes].argmax())
            doubt = f"{place(at)}: the mark in {column.iloc[at]!r} may set apart decimals or thousands."
            cure = 'Set decimal = "." or decimal = "," for the file, or save plain numbers.'
            if separator == ";" or cells[either].str.contains(",").any():
                raise InputError(f"{doubt} {cure}")
            if separator and (fits["."] & ~either).any():
                log.warning(f"{doubt} It was read as a decimal point. {cure}")
    digits = cells[fits[decimal]].str.replace("[, ']" if decimal == "." else "[. ']", "", regex=True)
    values = np.full(len(cells), np.nan)
    values[fits[decimal]] = plain_numbers(digits.str.replace(",", "."))
    return values[codes]


def weights(column: pd.Series, parsed: Array) -> Array:
    """True and false are 1 and 0, unless the column holds other numbers: among stars, "n" is no rating."""
    unread = np.isnan(parsed)
    if not unread.any() or not np.isin(parsed[~unread], (0, 1)).all():
        return parsed
    return np.where(unread, truths(column), parsed)


def truths(column: pd.Series) -> Array:
    return column.str.strip().str.lower().map(_TRUTH).to_numpy(float, na_value=np.nan)
