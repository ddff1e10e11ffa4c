"""The kinds of split: the text that names one, such as `random:0.2`, and the rule that chooses its pairs.

Rules draw by hashing ids, so row order and values play no part.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.graph_schema.edges import Edges

TIMED_KINDS = ("time", "last", "last-basket", "leave-one-out")


@dataclass(frozen=True)
class SplitSpec:
    kind: str
    value: Any = None

    def __str__(self) -> str:
        """The text that `parse_split` reads back."""
        match self.kind:
            case "none" | "leave-one-out":
                return self.kind
            case "time":
                return f"time:{_moment_text(self.value)}"
            case "kfold":
                return "kfold:{}/{}".format(*self.value)
            case "files":
                return "files:" + ",".join(self.value)
        return f"{self.kind}:{self.value}"


def _moment_text(seconds: float) -> str:
    with suppress(OverflowError):
        text = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat().removesuffix("T00:00:00")
        if _moment(text) == seconds:
            return text
    return f"{Decimal(repr(seconds)):f}"


def _checked(value: Any, fine: bool) -> Any:
    if not fine:
        raise ValueError
    return value


def _share(text: str) -> float:
    share = float(text or 0.2)
    return _checked(share, 0 < share < 1)


def _count(text: str) -> int:
    count = int(text or 1)
    return _checked(min(count, 2**31 - 1), count > 0)


def _moment(text: str) -> float:
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        # 20150101 reads as a date, but would be taken for a moment in 1970.
        return _checked(float(text), math.isfinite(float(text)) and not re.fullmatch(r"(19|20)\d{6}", text))
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _fold(text: str) -> tuple[int, int]:
    fold, folds = map(int, text.split("/"))
    return _checked((fold, folds), 1 <= fold <= folds and 2 <= folds < 2**31)


def _files(text: str) -> list[str]:
    files = [file.strip() for file in text.split(",")]
    return _checked(files, len(files) in (2, 3) and all(files))


_SHARE = "SHARE, where the held-out share is between 0 and 1, such as 0.2"
_KINDS: dict[str, tuple[Callable[[str], Any], str]] = {
    "random": (_share, f"random:{_SHARE}"),
    "per-user": (_share, f"per-user:{_SHARE}"),
    "last": (_count, "last:N, where N is 1 or more"),
    "last-basket": (_count, "last-basket:N, where N is 1 or more"),
    "leave-one-out": (lambda text: _checked(None, not text), "leave-one-out"),
    "time": (_moment, "time:DATE, such as time:2015-01-31 or time:2015-01-31T12:00, or seconds since 1970"),
    "kfold": (_fold, "kfold:FOLD/FOLDS, such as kfold:1/5 for the first of five folds"),
    "cold-items": (_share, f"cold-items:{_SHARE}"),
    "cold-users": (_share, f"cold-users:{_SHARE}"),
    "column": (lambda text: _checked(text, bool(text)), "column:NAME"),
    "files": (_files, "files:TRAIN,TEST or files:TRAIN,VALID,TEST"),
    "none": (lambda text: _checked(None, not text), "none"),
}


def parse_split(text: str) -> SplitSpec:
    kind, _, argument = (piece.strip() for piece in text.partition(":"))
    if kind not in _KINDS:
        raise InputError(f"There is no split {kind!r}. {choices(kind, _KINDS)}")
    read, form = _KINDS[kind]
    try:
        return SplitSpec(kind, read(argument))
    except ValueError:
        raise InputError(f"The split {text!r} cannot be used. Write {form}.") from None


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser: every input bit changes half of the output bits."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


@dataclass(frozen=True, eq=False)
class SplitHash:
    """A random number for each user, item and pair, fixed by its ids and the seed."""

    users: Array
    items: Array
    timed: bool = False  # whether a pair is drawn anew for each of its times

    @classmethod
    def draw(cls, user_ids: Array, item_ids: Array, seed: int) -> "SplitHash":
        salts = _mixed(np.array([1, 2], np.uint64) + _mixed(np.array([seed], np.uint64)))
        users, items = (pd.util.hash_array(ids.astype(object), categorize=False) for ids in (user_ids, item_ids))
        return cls(_mixed(users ^ salts[0]), _mixed(items ^ salts[1]))

    def again(self) -> "SplitHash":
        """An independent draw."""
        return SplitHash(_mixed(~self.users), _mixed(~self.items))

    def pairs(self, edges: Edges) -> Array:
        drawn = _mixed(self.users[edges.source] + self.items[edges.target])
        return event_keys(drawn, edges.time) if self.timed else drawn


def event_keys(pairs: Array, times: Array | None) -> Array:
    """A hash of each pair's key with its time. Rows of one pair at one moment share it, as do those with no time."""
    assert times is not None
    return _mixed(_mixed(pairs.astype(np.uint64)) ^ (np.nan_to_num(times, nan=-np.inf) + 0.0).view(np.uint64))


def lowest(hashes: Array, count: int) -> Array:
    if count >= len(hashes):
        return np.ones(len(hashes), bool)
    return hashes < np.partition(hashes, count)[count]


def at_random(edges: Edges, hashes: SplitHash, share: float) -> Array:
    return lowest(hashes.pairs(edges), round(share * len(edges)))


def in_fold(edges: Edges, hashes: SplitHash, fold: int, folds: int) -> Array:
    drawn = hashes.pairs(edges)
    return lowest(drawn, fold * len(edges) // folds) & ~lowest(drawn, (fold - 1) * len(edges) // folds)


def per_user(edges: Edges, hashes: SplitHash, share: float) -> Array:
    counts = np.bincount(edges.source)
    return _first_of_each_user(edges, (hashes.pairs(edges),), np.floor(share * counts + 0.5))


def latest(edges: Edges, hashes: SplitHash, count: int) -> Array:
    assert edges.time is not None
    return _first_of_each_user(edges, (hashes.pairs(edges), -edges.time), count) & ~np.isnan(edges.time)


def latest_baskets(edges: Edges, count: int) -> Array:
    """Each user's pairs of the latest moments. One moment is always left to train on."""
    moments = pd.Series(edges.time).groupby(edges.source).rank(method="dense", ascending=False)
    return ((moments <= count) & (moments < moments.groupby(edges.source).transform("max"))).to_numpy()


def _first_of_each_user(edges: Edges, keys: tuple[Array, ...], wanted: Array | int) -> Array:
    """Each user's first pairs in the order of `keys`. One pair is always left to train on."""
    counts = np.bincount(edges.source)
    place = np.empty(len(edges), np.int64)
    place[np.lexsort((*keys, edges.source))] = np.arange(len(edges))
    place -= (np.cumsum(counts) - counts)[edges.source]
    return place < np.minimum(wanted, counts - 1)[edges.source]


def cold_nodes(ends: Array, hashes: Array, share: float) -> Array:
    """A mask of nodes: this share of those that occur in `ends`."""
    active = np.flatnonzero(np.bincount(ends))
    cold = np.zeros(len(hashes), bool)
    cold[active[lowest(hashes[active], round(share * len(active)))]] = True
    return cold
