"""Progress reports. Silent unless a front end installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]
Plot = Callable[[dict[str, Any]], None]


@contextmanager
def _silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


_display: Display = _silent
_plot: Plot | None = None


def install(display: Display, plot: Plot | None = None) -> None:
    global _display, _plot
    _display, _plot = display, plot


def plot(point: dict[str, Any]) -> None:
    """Report a point of the learning curve."""
    if _plot:
        _plot(point)


def track(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Report a stage: `with track("Counting", n) as advance: advance(1)`."""
    return _display(description, total)
