"""The memory that a job may take, and what it used."""

import platform
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version

import psutil

from pathrec._machine import free_memory
from pathrec.errors import InputError
from pathrec.models.base import Model
from pathrec.models.training import Training

_LIBRARIES = ["pathrec", "numpy", "scipy", "pandas", "numba", "neo4j", "torch", "implicit", "optuna", "dask"]


def check_memory(model: Model, name: str, data: Training) -> int:
    """The model's estimate, if it fits."""
    (needed, advice), free = model.memory(data), free_memory()
    if needed > free:
        raise InputError(
            f"{name} would need about {needed / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB is free. {advice}"
        )
    return int(needed)


@contextmanager
def watching_memory() -> Iterator[Callable[[], int]]:
    """Yields a function that gives this process's peak, in bytes, since the block began."""
    process, before, ended = psutil.Process(), _lifetime_peak(), threading.Event()
    sampled = process.memory_info().rss

    def sample() -> None:
        nonlocal sampled
        while not ended.wait(0.05):
            sampled = max(sampled, process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    try:
        # The system's figure is exact, but in a notebook it may stem from an earlier job.
        yield lambda: peak if (peak := _lifetime_peak()) > before else sampled
    finally:
        ended.set()


def _lifetime_peak() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            if library in sys.modules:
                versions[library] = version(library)
    return versions
