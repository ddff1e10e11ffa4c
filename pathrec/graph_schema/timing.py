"""The part of the path language that chooses events by order and time: `(last 3)`, `(next 7d)`, `(fade 0.8)`."""

import difflib
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.errors import choices
from pathrec.graph_schema.scanner import WORD, Scanner, spelled_number
from pathrec.graph_schema.schema import Relation

_WORDS = "last", "fade", "next", "previous", "together"
TIMING_WORD = rf"(?:{'|'.join(_WORDS)})(?![^\W\d])"
MAX_MOMENTS = 10**9
FAINTEST = 1e-100  # a weight below this is 0, so that dividing by a sum of weights cannot overflow

Side = tuple[str, int]  # a relation, and the direction in which it leaves a node
_ORDERS = {1: "next", -1: "previous", 0: "together"}
_UNITS = {
    "y": (365 * 86400, "year"),
    "w": (7 * 86400, "week"),
    "d": (86400, "day"),
    "h": (3600, "hour"),
    "min": (60, "minute"),
    "s": (1, "second"),
}
_SECONDS = {name: seconds for unit, (seconds, word) in _UNITS.items() for name in (unit, word, f"{word}s")}


@dataclass(frozen=True)
class Window:
    """How far away an event may lie, and what it counts for there. Both limits are inclusive."""

    moments: int | None = None
    seconds: float | None = None
    fade: float = 1.0  # the factor for each moment in between
    half_life: float | None = None  # in seconds

    @property
    def counts_moments(self) -> bool:
        return self.moments is not None or self.fade < 1

    @property
    def has_duration(self) -> bool:
        return self.seconds is not None or self.half_life is not None

    @property
    def fades(self) -> bool:
        return self.fade < 1 or self.half_life is not None

    def weights(self, between: Array, seconds: Array) -> Array:
        """What events count for with so many moments in between, and so many seconds away."""
        weights = self.fade ** between.astype(np.float64)
        weights = weights if self.half_life is None else weights * 0.5 ** (seconds / self.half_life)
        return np.where(weights < FAINTEST, 0, weights)


@dataclass(frozen=True)
class Order:
    """How the event by which a walk leaves a node follows the one by which it arrived."""

    direction: int  # 1 later, -1 earlier, 0 together
    window: Window = Window()
    sides: tuple[Side, ...] = ()  # of the two steps: their events make the node's moments
    baskets: bool = False  # together means in one basket, for the events that have one

    def reversed(self) -> "Order":
        return replace(self, direction=-self.direction)


def refuse_misspelt_timing(scanner: Scanner) -> None:
    """A misspelt word would pass for a variable, and the path would count every event."""
    word = re.compile(rf"\s*({WORD})\s*(\d?)").match(scanner.text, scanner.at)
    if word is None or scanner.text.count(word[1]) > 1:  # a variable that ties two steps, or is in a condition
        return
    if word[2] or word[1] == "prev" or difflib.get_close_matches(word[1].lower(), _WORDS, cutoff=0.8):
        scanner.fail(f"{word[1]!r} is no word for order or time. {choices(word[1], _WORDS)}", word.start(1))


def read_timing(scanner: Scanner, relation: Relation) -> tuple[Window | None, Order | None]:
    """The end of a step's brackets: a window before now, and an order. A `fade` belongs to the word before it."""
    windows: dict[str, dict[str, Any]] = {}
    name = "last"
    while not windows or scanner.take(","):
        word = scanner.expect(TIMING_WORD, "last, fade, next, previous or together. Values come first: (>=4, last 3)")
        at = scanner.last
        if not relation.timed and not (word == "together" and relation.has_baskets):
            scanner.fail(no_times(relation), at)
        name = name if word == "fade" else word
        fields = windows.setdefault(name, {})
        if len(windows.keys() - {"last"}) > 1 or (word, name) == ("fade", "together"):
            scanner.fail("A step takes one of next, previous and together, and only the first two can fade.", at)
        if word == "together":
            continue
        key, value = _amount(scanner, word)
        if key in fields:
            scanner.fail(f"This step has a {word} of this kind already.", at)
        if word == "fade" and fields == {"moments": 1}:
            scanner.fail(f"One moment has nothing to fade. Give more, as in ({name} 7, fade 0.8).", at)
        fields[key] = value
        if relation.positions and Window(**fields).has_duration:
            scanner.fail(
                f"{relation.name} has positions and no times, so it has no durations. Count moments: (last 3)."
            )
    recent = Window(**windows["last"]) if "last" in windows else None
    if recent and recent.counts_moments and relation.symmetric:
        scanner.fail(f"{relation.name} is symmetric, so neither end owns the moments. Give a duration: (last 7d).", at)
    orders = (Order(direction, Window(**windows[word])) for direction, word in _ORDERS.items() if word in windows)
    return recent, next(orders, None)


def no_times(relation: Relation) -> str:
    return (
        f"{relation.name} has no times, so its events have no order. "
        'Name its time column in the manifest (time = "..."), or in `pathrec attach --time`.'
    )


def _amount(scanner: Scanner, word: str) -> tuple[str, float]:
    """The field of a `Window` that follows a word, and its value."""
    number, at = scanner.number(), scanner.last
    unit = scanner.take(r"[^\W\d]+")
    if unit is not None:
        if unit not in _SECONDS or number is None or not 0 < number < 1e15:
            scanner.fail(f"A duration is a positive number and a unit, as in 7d. Units: {', '.join(_UNITS)}.", at)
        return "half_life" if word == "fade" else "seconds", float(number * _SECONDS[unit])
    if word == "fade":
        if number is None or not 0 < number <= 1:
            scanner.fail("fade takes a factor from 0 to 1 for each moment, as in 0.7, or a half-life, as in 30d.", at)
        return "fade", float(number)
    if number is not None and not (isinstance(number, int) and 0 < number <= MAX_MOMENTS):
        scanner.fail(f"{word} takes a whole number of moments from 1 to {MAX_MOMENTS:,}, or a duration such as 7d.", at)
    return "moments", number or 1


def spelled_timing(recent: Window | None, order: Order | None) -> list[str]:
    words = [] if recent is None else _spelled("last", recent) or ["fade 1"]
    if order is not None:
        name = _ORDERS[order.direction]
        words += [name] if order.window in (Window(), Window(1)) else _spelled(name, order.window)
    return words


def _spelled(name: str, window: Window) -> list[str]:
    words = [f"{name} {window.moments}"] if window.moments else []
    words += [f"{name} {''.join(_in_units(window.seconds))}"] if window.seconds else []
    words += [f"fade {spelled_number(window.fade)}"] if window.fade < 1 else []
    return words + ([f"fade {''.join(_in_units(window.half_life))}"] if window.half_life else [])


def _in_units(seconds: float) -> tuple[str, str]:
    unit = next((unit for unit, (size, _) in _UNITS.items() if unit != "w" and seconds % size == 0), "s")
    return spelled_number(seconds / _UNITS[unit][0]), unit


def recent_words(window: Window, owner: str) -> list[str]:
    """In plain English. `owner` is the node whose moments count, such as "user"."""
    limits = [f"in the {owner}'s last {_several(window.moments, 'moment')}"] if window.moments else []
    limits += [f"in the last {_duration(window.seconds)}"] if window.seconds else []
    return limits + fading_words(window) or ["at any time"]


def order_words(order: Order) -> str:
    window, side = order.window, "after" if order.direction > 0 else "before"
    if not order.direction:
        return "in the same basket" if order.baskets else "at the same moment"
    if window == Window(1):
        return "next" if order.direction > 0 else "just before"
    limits = [_several(window.moments, "moment")] if window.moments else []
    limits += [_duration(window.seconds)] if window.seconds else []
    return f"in the {' and '.join(limits)} {side}" + "".join(f" ({words})" for words in fading_words(window))


def fading_words(window: Window) -> list[str]:
    words = [f"fading by {spelled_number(window.fade)} a moment"] if window.fade < 1 else []
    return words + ([f"halving every {_duration(window.half_life)}"] if window.half_life else [])


def _duration(seconds: float) -> str:
    number, unit = _in_units(seconds)
    return _several(number, _UNITS[unit][1])


def _several(number: object, noun: str) -> str:
    return noun if str(number) == "1" else f"{number} {noun}s"
