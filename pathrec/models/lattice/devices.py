"""Choosing where torch computes, and the work that a GPU does in its own way."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch

from pathrec._gpu import automatic_device, device_problem
from pathrec._types import Array
from pathrec.algorithms.neighbours import ExactSearch
from pathrec.errors import InputError, TrainingError

_BLOCK_FLOATS = 2**26
_GLOBAL_STATE = threading.RLock()


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device(automatic_device())
    # Apple's MPS, for one, has no `sampled_addmm`.
    known = name.partition(":")[0] in ("cpu", "cuda")
    if problem := device_problem(name) if known else "only the CPU and CUDA have the sparse products that it takes":
        raise InputError(f"Cannot train on the device {name!r}: {problem}. Use auto, cpu, cuda or cuda:N.")
    return torch.device(name)


@contextmanager
def borrowing_torch(threads: int, device: torch.device, global_generator: bool = False) -> Iterator[None]:
    """The caller gets torch's settings and random state back. Fits that need what threads share take turns."""
    on_gpu = device.type == "cuda"
    with ExitStack() as stack:
        if on_gpu or global_generator:
            stack.enter_context(_GLOBAL_STATE)
        if global_generator:
            stack.enter_context(torch.random.fork_rng(devices=[device] if on_gpu else []))
        # A GPU otherwise adds in whichever order its threads arrive, and one seed would give many models.
        if on_gpu and not torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(True, warn_only=True)
            stack.callback(torch.use_deterministic_algorithms, False)
        stack.callback(torch.set_num_threads, torch.get_num_threads())  # each thread has its own count
        torch.set_num_threads(threads)
        try:
            yield
        except torch.OutOfMemoryError:
            raise TrainingError(
                "The GPU ran out of memory. Lower the setting dimensions, or use --device cpu."
            ) from None


def search_on(device: torch.device) -> ExactSearch | None:
    """None on the CPU, where the search has blocks, workers and an index of its own."""
    return None if device.type == "cpu" else partial(_search, device)


def _search(device: torch.device, units: Array, k: int) -> tuple[Array, Array]:
    rows = torch.from_numpy(units).to(device)
    found = [(some @ rows.T).topk(k) for some in rows.split(max(1, _BLOCK_FLOATS // max(len(rows), 1)))]
    cosines, numbers = (torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True))
    return numbers, cosines
