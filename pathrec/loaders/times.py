"""Dates and times, as seconds since 1970 in UTC. A cell that is no time becomes NaN."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.loaders.values import Place, numbers, plain_numbers

_PER_SECOND = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
FORMATS = (*_PER_SECOND, "spreadsheet", "day-first", "month-first")

_SPREADSHEET_1970 = 25569  # days from a spreadsheet's day 0
_YEAR_9999 = (253_370_764_800, 253_402_300_800)  # databases say "never" with it
_OUR_TIMES = (8e8, 2.2e9)  # from 1995 to 2039
_NANOSECONDS = r"(:[0-9]{2}[.,][0-9]{6})([0-9]+)"
# GMT+2 is ahead of GMT, and JavaScript adds the zone's name. The lenient parser takes the sign as POSIX does.
_NAMED_OFFSET = r"(?i)\s*\(?(?<![a-z/])(?:GMT|UTC?) ?([-+])([0-9]{1,2}?):?([0-9]{2})?\)?(?![0-9:])(?: \(.*\))?"
_NUMBER = r"[-+]?[0-9]+([.,][0-9]*)?([eE][-+]?[0-9]+)?|[0-9]{1,3}([^0-9][0-9]{3}){2,}"
_YEAR_LAST = r"^([0-9]{1,2})([-/.]) ?([0-9]{1,2})[-/.] ?([0-9]{4}|[0-9]{2})\b,?(.*)$"
# A whole date. Left to itself, the lenient parser would complete "May" or "12:30" from today's.
_WHOLE_DATE = (
    r"(?i)^[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    r"|[0-9]{1,2}(?:st|nd|rd|th|\.)?[- ][a-z]{3,9}\.?,?[- ][0-9]{2,4}"
    r"|[a-z]{3,9}\.? +[0-9]{1,2}(?:st|nd|rd|th)?,? .*[0-9]{4}"
)


def times(column: pd.Series, place: Place, form: str | None = None) -> Array:
    """`form` is one of FORMATS or a strptime pattern. A time with no zone is UTC."""
    lengths = column.str.len()
    if not len(column) or lengths.max() < 17:
        return _parsed(column, place, form)
    # A float holds no nanoseconds.
    if column.str.contains(r":[0-9]{2}[.,][0-9]{6}0*[1-9]").any():
        seconds = _parsed(column.str.replace(_NANOSECONDS, r"\1", regex=True), place, form)
        rest = column.str.replace(f"(?s)^.*{_NANOSECONDS}.*$|^.*$", r"0.\2", regex=True)
        return _kept_apart(seconds, np.asarray(pa.array(rest.array).cast(pa.float64())))
    seconds, plain = _parsed(column, place, form), column.str.fullmatch(r"-?[0-9]{1,20}(\.[0-9]{1,18})?")
    if not (plain & (lengths >= 17)).any():
        return seconds
    exact = pa.array(column.where(plain, "0").array).cast(pa.decimal128(38, 18))
    return _kept_apart(seconds, np.asarray(pc.rank(exact, tiebreaker="dense")))


def _kept_apart(seconds: Array, finer: Array) -> Array:
    """Times that rounding made equal, and that `finer` orders, become the next floats in that order."""
    order = np.lexsort((finer, seconds))[: np.count_nonzero(~np.isnan(seconds))]
    ordered, finer = seconds[order], finer[order]
    steps = np.cumsum(np.r_[False, (ordered[1:] != ordered[:-1]) | (finer[1:] != finer[:-1])])[: len(order)]
    ranks = np.sign(ordered).astype(np.int64) * np.abs(ordered).view(np.int64)  # among all floats
    ranks = np.maximum.accumulate(ranks - steps) + steps
    seconds = seconds.copy()
    seconds[order] = np.sign(ranks) * np.abs(ranks).view(np.float64)
    return seconds


def _parsed(column: pd.Series, place: Place, form: str | None) -> Array:
    if form and form not in FORMATS:
        try:
            return _seconds(column, form)
        except ValueError as error:
            raise InputError(f"time_format = {form!r} is no valid pattern: {error}") from None
    if (values := plain_numbers(column)) is not None:
        return _counted(values, place, form)
    numeric = column.str.fullmatch(_NUMBER).to_numpy(bool)
    if 2 * numeric.sum() > (column != "").sum():
        values = np.full(len(column), np.nan)
        values[numeric] = numbers(column[numeric], lambda at: place(int(np.flatnonzero(numeric)[at])))
        return _counted(values, place, form)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return np.array(pa.array(column.array).cast(pa.timestamp("us", zone)).cast(pa.int64())) / 1e6
    codes, distinct = column.factorize()
    cells = _year_first(pd.Series(distinct, dtype="str"), lambda at: place(int((codes == at).argmax())), form)
    if cells.str.contains("(?i)(?:GMT|UTC?) ?[-+]").any():
        cells = cells.str.replace(_NAMED_OFFSET, lambda at: f" {at[1]}{at[2]:0>2}:{at[3] or '00'}", regex=True)
    values = np.full(len(cells), np.nan)
    whole = cells.str.contains(_WHOLE_DATE).to_numpy(bool)
    values[whole] = _seconds(cells[whole], "ISO8601")
    # In the lenient parser, 2024-13-01 would be a day in January.
    rest = whole & np.isnan(values) & ~cells.str.contains(r"^\d{4}[-/.](?:1[3-9]|[2-9]\d)").to_numpy(bool)
    values[rest] = _seconds(cells[rest], "mixed")
    return values[codes]


def _seconds(cells: pd.Series, pattern: str) -> Array:
    with warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(cells, format=pattern, utc=True, errors="coerce")
    micros = parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.where(np.isnat(micros), np.nan, micros.astype(np.int64) / 1e6)


def _counted(values: Array, place: Place, form: str | None) -> Array:
    """Times written as numbers."""
    known = values[~np.isnan(values)]
    if form == "spreadsheet":
        return np.round((values - _SPREADSHEET_1970) * 86400, 3)
    if form in _PER_SECOND or not len(known):
        return values / _PER_SECOND.get(form or "", 1.0)
    low, high = known.min(), known.max()
    for scale, pattern in ((1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")):
        if 1900_01_01 * scale <= low and high < 2100_00_00 * scale:
            dates = _seconds(pd.Series(np.nan_to_num(values).astype(np.int64)).astype("str"), pattern)
            if np.isnan(dates).mean() < 0.5:
                return dates
    if low > 20_000 and high < 60_000:
        raise InputError(
            f"{place(0)}: times such as {known[0]:g} may be a spreadsheet's day numbers. Save them as dates, "
            'or set time_format = "spreadsheet" (or "seconds", if they are plain numbers).'
        )
    return values / _per_second(values, place)


def _per_second(values: Array, place: Place) -> float:
    """One unit for the column, which its largest time tells: 1e11 seconds is past the year 5000."""
    if -1e11 < np.nanmin(values) <= np.nanmax(values) < 1e11:
        return 1.0
    sizes = np.nan_to_num(np.abs(values))
    never = np.any([(sizes >= _YEAR_9999[0] * unit) & (sizes < _YEAR_9999[1] * unit) for unit in (1, 1e3, 1e6)], axis=0)
    sizes = sizes if never.all() else np.where(never, 0, sizes)
    powers = np.searchsorted([1e11, 1e14, 1e17], sizes, side="right")
    smaller = np.flatnonzero((powers < powers.max()) & (sizes > 0))
    alone = values[smaller] / 1000.0 ** powers[smaller]
    recent = smaller[(alone > _OUR_TIMES[0]) & (alone < _OUR_TIMES[1])]
    if len(recent) > 0.9 * len(smaller):
        units = list(_PER_SECOND)
        one, other = recent[0], powers.argmax()
        raise InputError(
            f"{place(int(one))}: {values[one]:.0f} looks like {units[powers[one]]}, but {values[other]:.0f} in "
            f"{place(int(other))} like {units[powers[other]]}. "
            "Save the column in one unit, or name its unit as `time_format`."
        )
    return float(1000.0 ** powers.max())


def date_order(cells: pd.Series, place: Place) -> str | None:
    """ "day-first" or "month-first", if dates such as 31/01/2024 tell which."""
    parts = _date_parts(cells)
    first, second = parts[0].astype(int), parts[2].astype(int)
    days_first, months_first = (first > 12).sum(), (second > 12).sum()
    differing = parts.index[first != second]
    if days_first and months_first:
        at = int((first > 12 if days_first < months_first else second > 12).idxmax())
        raise InputError(
            f"{place(at)}: {cells[at]!r} has day and month in another order than other dates in the "
            "column. Save them all as YYYY-MM-DD."
        )
    if not days_first and not months_first and len(differing) and (parts[1] != ".").any():
        at = int(differing[0])
        raise InputError(
            f"{place(at)}: {cells[at]!r} may have the day or the month first. Write dates as YYYY-MM-DD, "
            'or set time_format = "day-first" or "month-first" on the relation.'
        )
    return "month-first" if months_first else "day-first" if len(differing) else None


def _date_parts(cells: pd.Series) -> pd.DataFrame:
    return cells[cells.str.contains(r"^\d{1,2}[-/.] ?\d")].str.extract(_YEAR_LAST).dropna()


def _year_first(cells: pd.Series, place: Place, form: str | None) -> pd.Series:
    """Rewrite dates such as 31/01/2024. The order is the one given, or the one that the column proves."""
    parts = _date_parts(cells)
    if parts.empty:
        return cells
    form = form if form in ("day-first", "month-first") else date_order(cells, place)
    day, month = (parts[0], parts[2]) if form == "day-first" else (parts[2], parts[0])
    year = parts[3].astype(int)
    year = year.where(year >= 100, year + np.where(year < 69, 2000, 1900))
    cells = cells.copy()
    cells[parts.index] = year.astype("str") + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    return cells
