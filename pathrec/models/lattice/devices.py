"""Choosing where torch computes, and the work that a GPU does in its own way."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from pathrec._types import Array
from pathrec.algorithms.neighbours import ExactSearch
from pathrec.errors import InputError, TrainingError

_BLOCK_FLOATS = 2**26


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"Cannot train on the device {name!r}: {cause}. Use auto, cpu, cuda or cuda:N.") from None
    return torch.device(name)


@contextmanager
def borrowing_torch(threads: int, device: torch.device) -> Iterator[None]:
    """The caller gets torch's settings and random state back."""
    on_gpu, before = device.type == "cuda", torch.get_num_threads()
    # A GPU otherwise adds in whichever order its threads arrive, and one seed would give many models.
    ordering = on_gpu and not torch.are_deterministic_algorithms_enabled()
    torch.set_num_threads(threads)
    if ordering:
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with torch.random.fork_rng(devices=[device] if on_gpu else []):
            yield
    except torch.OutOfMemoryError:
        raise TrainingError("The GPU ran out of memory. Lower the setting dimensions, or use --device cpu.") from None
    finally:
        torch.set_num_threads(before)
        if ordering:
            torch.use_deterministic_algorithms(False)


def search_on(device: torch.device) -> ExactSearch | None:
    """None on the CPU, where the search has blocks, workers and an index of its own."""
    return None if device.type == "cpu" else partial(_search, device)


def _search(device: torch.device, units: Array, k: int) -> tuple[Array, Array]:
    rows = torch.from_numpy(units).to(device)
    found = [(some @ rows.T).topk(k) for some in rows.split(max(1, _BLOCK_FLOATS // max(len(rows), 1)))]
    cosines, numbers = (torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True))
    return numbers, cosines
