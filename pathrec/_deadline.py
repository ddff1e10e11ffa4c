"""Cooperative cancellation. Long loops call `checkpoint`, and a call that blocks says how it can be interrupted."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pathrec.errors import ServerError

_INTERRUPT_SECONDS = 0.25


class TimeLimitError(ServerError):
    """Work ran past the caller's time limit, or was cancelled."""


class Deadline:
    """The moment at which the work inside `applied` ends. Any thread may bring it forward with `cancel`."""

    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds
        self.interrupts: list[Callable[[], None]] = []

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def cancel(self) -> None:
        due, self.end = self.end, -math.inf
        if self.interrupts and due > -math.inf:
            threading.Thread(target=self._interrupt, args=(due,), daemon=True).start()

    def _interrupt(self, due: float) -> None:
        # Repeated, since a query that was on its way to the server is missed. At `due` it times out by itself.
        while interrupts := list(self.interrupts):
            for interrupt in interrupts:
                interrupt()
            if time.monotonic() > due:
                return
            time.sleep(_INTERRUPT_SECONDS)


_current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def checkpoint() -> float | None:
    """Raises `TimeLimitError` if this thread's or task's time is up. Else gives the seconds left; None for no limit."""
    if (deadline := _current.get()) is None:
        return None
    if (seconds := deadline.end - time.monotonic()) <= 0:
        raise TimeLimitError("The question ran past its time limit. Ask for less.")
    return seconds


@contextmanager
def interruptible(interrupt: Callable[[], None]) -> Iterator[float | None]:
    """A checkpoint before a call that blocks. On cancellation, another thread calls `interrupt`."""
    interrupts = deadline.interrupts if (deadline := _current.get()) else []
    interrupts.append(interrupt)
    try:
        yield checkpoint()
    finally:
        interrupts.remove(interrupt)
