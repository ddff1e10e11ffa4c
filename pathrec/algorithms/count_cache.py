"""Keeping path counts in memory and on disk, each within a budget of bytes."""

import contextlib
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._files import replacing
from pathrec._types import Sparse

MEMORY_BYTES = 2**30
DISK_BYTES = 4 * 2**30

Value = TypeVar("Value")
# From a matrix and its position to the present one, if what changed since is known.
Update = Callable[[Sparse, int], Sparse | None]


class MemoryCache:
    """The most recently used values. Threads that ask for the same missing value wait for one of them."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._making: dict[Hashable, threading.Lock] = {}
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Sent to another machine, a cache arrives empty.
        return MemoryCache, ()

    def get(self, key: Hashable, make: Callable[[], Value], size: Callable[[Value], int]) -> Value:
        with self._lock:
            making = self._making.setdefault(key, threading.Lock())
        while not making.acquire(timeout=0.1):
            checkpoint()
        try:
            entry = self._values.get(key)
            if entry is None:
                value = make()
                entry = value, size(value)
            self._keep(key, entry)
            return entry[0]
        finally:
            self._making.pop(key, None)
            making.release()

    def _keep(self, key: Hashable, entry: tuple[Any, int]) -> None:
        with self._lock:
            self._values[key] = entry
            self._values.move_to_end(key)
            while len(self._values) > 1 and sum(size for _, size in self._values.values()) > MEMORY_BYTES:
                self._values.popitem(last=False)


def kept_on_disk(file: Path, make: Callable[[], Sparse]) -> Sparse:
    """The matrix in the file, made first if need be. A damaged file or a full disk only costs time."""
    if (matrix := _loaded(file)) is not None:
        return matrix
    matrix = make()
    with contextlib.suppress(OSError):
        # No parents: the folder of a version that is gone, perhaps with a forgotten node, must not come back.
        file.parent.mkdir(exist_ok=True)
        with replacing(file) as draft:
            sp.save_npz(draft, matrix, compressed=False)
        _drop_oldest(file.parent)
    return matrix


class KeptFiles:
    """One matrix on disk, under the position in the data set's change log at which it was made."""

    def __init__(self, folder: Path, key: str) -> None:
        self._folder, self._key = folder, key

    def positions(self, up_to: int) -> list[int]:
        found = (file.stem.removeprefix(f"{self._key}-") for file in self._folder.glob(f"{self._key}-*.npz"))
        return sorted(int(text) for text in found if text.isdecimal() and int(text) <= up_to)

    def get(self, position: int, make: Callable[[], Sparse], update: Update | None = None) -> Sparse:
        """The matrix at this position: as it was kept, or else updated from an earlier one, or else made."""
        earlier = self.positions(position - 1)

        def updated() -> Sparse:
            old = _loaded(self._file(earlier[-1])) if earlier and update else None
            new = update(old, earlier[-1]) if update and old is not None else None
            return make() if new is None else new

        matrix = kept_on_disk(self._file(position), updated)
        for older in earlier:
            with contextlib.suppress(OSError):
                self._file(older).unlink()
        return matrix

    def _file(self, position: int) -> Path:
        return self._folder / f"{self._key}-{position}.npz"


def _loaded(file: Path) -> Sparse | None:
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return sp.load_npz(file)
    return None


def _drop_oldest(folder: Path) -> None:
    total = 0
    for number, file in enumerate(sorted(folder.glob("*.npz"), key=lambda f: f.stat().st_mtime, reverse=True)):
        total += file.stat().st_size
        if number and total > DISK_BYTES:
            file.unlink()
