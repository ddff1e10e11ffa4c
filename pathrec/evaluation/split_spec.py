"""The text that names a split, such as `random:0.2`."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from pathrec.errors import InputError, choices

TIMED_KINDS = ("time", "last", "last-basket")


@dataclass(frozen=True)
class SplitSpec:
    kind: str
    value: Any = None

    def __str__(self) -> str:
        """The text that `parse_split` reads back."""
        match self.kind:
            case "none":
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
    return _checked(count, 0 < count < 2**31)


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
