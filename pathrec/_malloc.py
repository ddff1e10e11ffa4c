"""Settings of glibc's allocator, for processes that live long. Other allocators are left as they are."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_blocks(block_bytes: int) -> None:
    """Reuse blocks up to this size, and do not ask the system for each anew."""
    _set({_MMAP_THRESHOLD: block_bytes, _TRIM_THRESHOLD: 4 * block_bytes})


def share_one_heap() -> None:
    """With a heap for each thread, each grows in turn to hold the largest request."""
    _set({_ARENA_MAX: 1})


def _set(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
