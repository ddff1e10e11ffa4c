"""Compiling the inner loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Kernel], Kernel]:
    """numba's `njit` without the GIL. The machine code is cached if there is a folder to write it to."""

    def decorate(function: Kernel) -> Kernel:
        kernel: Any = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # numba found no such folder
            kernel.enable_caching()
        return kernel

    return decorate
