"""Whether torch can compute on a device. Importing this needs torch."""

import logging

import torch

log = logging.getLogger(__name__)

CURE = "Install a build of torch that supports the card and its driver."


def device_problem(name: str) -> str | None:
    """Found by trying: torch calls a card available even if its build has no kernels for it."""
    try:
        ones = torch.ones(2, 2, device=name)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).partition("\n")[0].partition(". ")[0]
    return None


def automatic_device() -> str:
    """CUDA where it works, else the CPU."""
    if not torch.cuda.is_available():
        return "cpu"
    if (problem := device_problem("cuda")) is None:
        return "cuda"
    log.warning("Using the CPU, since torch cannot use the GPU: %s. %s", problem, CURE)
    return "cpu"
