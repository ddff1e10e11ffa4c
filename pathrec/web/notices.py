"""The library's warnings about a request go to its client, not to the server's terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


@contextmanager
def collecting() -> Iterator[list[str]]:
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


class _Relay(logging.Handler):
    def __init__(self, usual: list[logging.Handler]) -> None:
        super().__init__()
        self._usual = usual

    def emit(self, record: logging.LogRecord) -> None:
        notices = _collected.get()
        if notices is None:
            for handler in self._usual:
                handler.handle(record)
        elif record.levelno >= logging.WARNING:
            notices.append(record.getMessage())


@contextmanager
def relaying() -> Iterator[None]:
    logger = logging.getLogger("pathrec")
    usual, logger.handlers = logger.handlers, [_Relay(logger.handlers)]
    try:
        yield
    finally:
        logger.handlers = usual
