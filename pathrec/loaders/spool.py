"""Large files and their cells wait in temporary files, so that memory holds a piece or a column at a time."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from pathrec.loaders import limits

HELD_BYTES = 32 << 20  # less stays in memory
PIECE_BYTES = 2 * limits.LINE_BYTES
_MOST_MAPPED = 100
_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class Spool:
    """Bytes that can be gone through again and again, in pieces of whole lines."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        self._file = tempfile.SpooledTemporaryFile(HELD_BYTES, prefix="pathrec-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for part in parts:
            self._file.write(part)

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        while piece := self._file.read(PIECE_BYTES):
            yield piece + self._file.readline(2 * limits.LINE_BYTES)

    def __contains__(self, part: bytes) -> bool:
        """Within a line."""
        return any(part in piece for piece in self)

    def lines(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(self._file.readline, b"")

    def read(self, size: int = -1) -> bytes:
        self._file.seek(0)
        return self._file.read(size)


def spooled_table(batches: Iterable[Any], schema: Any) -> Any:
    """Arrow's record batches as one table, which is mapped from disk if it is large."""
    held, size, rest = [], 0, iter(batches)
    for batch in rest:
        held.append(batch)
        size += batch.nbytes
        # Many daily files add up, but each mapped one takes a file descriptor.
        crowded = pa.total_allocated_bytes() > 4 * HELD_BYTES and len(_mapped) < _MOST_MAPPED
        if size > (HELD_BYTES // 32 if crowded else HELD_BYTES):
            break
    else:
        return pa.Table.from_batches(held, schema)
    with tempfile.TemporaryFile(prefix="pathrec-") as file:
        with pa.ipc.new_stream(file, schema) as writer:
            while (batch := held.pop(0) if held else next(rest, None)) is not None:
                writer.write_batch(batch)
        file.flush()
        _mapped.add(content := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()


def release() -> None:
    """Give back the memory of the columns that were used. They are read again when they are needed."""
    for content in list(_mapped):
        with suppress(AttributeError):  # Windows does it by itself
            content.madvise(mmap.MADV_DONTNEED)
    if _mapped:
        pa.default_memory_pool().release_unused()
