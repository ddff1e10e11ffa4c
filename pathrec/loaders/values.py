"""What cells hold, as people write it: numbers, truth values, ids, and bands of a number."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable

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

_WHOLE = r"-?[0-9]+(\.0*)?"
# How `cell_text` spells a float so large that it stands for several whole numbers.
INEXACT = r"-?[0-9]\.[0-9]{17}e\+[0-9]+"
EXACT_ID = "an exact id: a float of this size has lost digits. Export the column as text or as integers"
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
_BAND = re.compile(rf"(?:<|>=|({_NUMBER})\.\.)({_NUMBER})")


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
    """NaN for what is no number. One decimal mark holds for the column: the one given, or the one that it proves."""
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


def rounded(ids: pd.Series, from_text: bool) -> Array:
    """Which ids went through a float that was too short for them, so that different nodes would merge."""
    long = ids[(ids.str.len() > 4).to_numpy() & (ids.str.contains("+", regex=False) | ids.str.endswith(".0"))]
    if long.empty:
        return np.zeros(len(ids), bool)
    lost = long.str.fullmatch(INEXACT)
    if from_text:  # where an id that is there once has merged with nothing
        lost |= long.str.fullmatch(
            r"[0-9][.,][0-9]+[eE]\+[1-9][0-9]|(9[0-9]{15}|[1-9][0-9]{16,})\.0"
        ) & long.duplicated(False)
    return ids.index.isin(long.index[lost])


def as_integers(ids: pd.Series) -> pd.Series:
    """007, 7 and 7.0 as 7, however many digits they have. What is no whole number becomes empty."""
    return ids.str.replace(r"^(-?)0*([0-9]+)(\.0*)?$", r"\1\2", regex=True).where(ids.str.fullmatch(_WHOLE), "")


def folded(ids: pd.Index) -> pd.Index:
    """What is left of ids without spaces around them, letter case, the form of accents, and the padding of numbers."""
    plain = ids if ids.str.isascii().all() else ids.str.normalize("NFKC")
    return plain.str.strip().str.lower().str.replace(r"^0*([0-9]+)(\.0*)?$|\.$", r"\1", regex=True)


def cure(node_type: str, one: str, other: str) -> str:
    if all(as_integers(pd.Series([one, other], dtype="str")) != ""):
        return f'If they are one node, set id_type = "int" under [nodes.{node_type}].'
    return "If they are one node, spell them the same."


def warn_of_spellings(node_type: str, ids: pd.Index, listed: pd.Index | None) -> None:
    """Ids are kept as written, so say when one seems to be spelled in two ways. Those `listed` are meant to differ."""
    if len(short := ids[ids.str.fullmatch(r"[0-9]([.,][0-9]+)?E\+[0-9]{2}")]):
        log.warning(
            f"{node_type} ids such as {short[0]!r} look like long numbers that a spreadsheet rounded. "
            "Export the column as text."
        )
    if len(ids) and ids[0].endswith(".0") and ids.str.fullmatch(r"[0-9]+\.0").all():
        whole = ids[0].removesuffix(".0")
        log.warning(f"{node_type} ids are spelled like {ids[0]!r}, not {whole!r}. {cure(node_type, ids[0], whole)}")
    if listed is not None and len(listed) == len(ids):
        return
    keys = folded(ids)
    alike = keys.duplicated(keep=False)
    doubted = keys[alike & ~ids.isin(listed if listed is not None else [])].unique()
    if len(doubted):
        one, other = ids[keys == doubted[0]][:2]
        more = f", like {len(doubted) - 1:,} more such pairs" if len(doubted) > 1 else ""
        shown = ascii if unicodedata.normalize("NFC", one) == unicodedata.normalize("NFC", other) else repr
        log.warning(
            f"{shown(one[:60])} and {shown(other[:60])} are two {node_type} nodes{more}. {cure(node_type, one, other)}"
        )


def quantile_cuts(values: Array, bins: int) -> Array:
    return np.unique(np.quantile(values if len(values) else np.zeros(1), np.arange(1, bins) / bins, method="higher"))


def banded(values: Array, cuts: Array) -> tuple[Array, pd.Index]:
    """Each value's band, and the bands' ids. These state the cuts, so stored bands tell how to cut new rows."""
    marks = [np.format_float_positional(cut, trim="-") for cut in cuts]
    bands = [f"<{marks[0]}", *map("..".join, zip(marks, marks[1:], strict=False)), f">={marks[-1]}"]  # noqa: RUF007
    return np.searchsorted(cuts, values, side="right").astype(np.int32), pd.Index(bands, dtype="str")


def first_cuts(ids: Iterable[str]) -> Array:
    """The cuts of the oldest bands. A load creates nodes in the order of their ids, so its last band is the top one."""
    cuts: list[float] = []
    for band in filter(None, map(_BAND.fullmatch, ids)):
        cuts += map(float, filter(None, band.groups()))
        if band[0].startswith(">="):
            break
    return np.unique(cuts)
