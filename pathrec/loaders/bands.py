"""Bands of a number as nodes. A band's id states its cuts, so stored bands tell how to cut new rows."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pathrec._types import Array

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
_BAND = re.compile(rf"(?:<|>=|({_NUMBER})\.\.)({_NUMBER})")


def quantile_cuts(values: Array, bins: int) -> Array:
    return np.unique(np.quantile(values if len(values) else np.zeros(1), np.arange(1, bins) / bins, method="higher"))


def banded(values: Array, cuts: Array) -> tuple[Array, pd.Index]:
    """Each value's band, and the bands' ids."""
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
