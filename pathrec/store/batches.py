"""Batches that shrink until they fit the server's limit on a transaction's memory."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pathrec.store.failures import TooLargeError

Result = TypeVar("Result")


class BatchSize:
    def __init__(self, most: int) -> None:
        self.most = most

    def fit(self, work: Callable[[int], Result]) -> Result:
        """Call `work`, which is one transaction, with this size. A size that is too large is halved for good."""
        while True:
            try:
                return work(self.most)
            except TooLargeError:
                if self.most <= 1:
                    raise
                self.most //= 2


def halving(work: Callable[[Any], Result], items: Any, most: int | None = None) -> Iterator[Result]:
    """The results of `work` on consecutive slices of the items: as long as fit, and up to `most`."""
    size = BatchSize(min(most or len(items), len(items)))
    start = 0
    while start < len(items):
        yield size.fit(lambda count: work(items[start : start + count]))  # noqa: B023
        start += size.most
