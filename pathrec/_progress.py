"""Progress reports. Silent unless a front end installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


_display: Display = _silent


def install(display: Display) -> None:
    global _display
    _display = display


def track(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Report a stage: `with track("Counting", n) as advance: advance(1)`."""
    return _display(description, total)
