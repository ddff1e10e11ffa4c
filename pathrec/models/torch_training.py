"""What the models that train with torch share: the optimiser, the device, and torch's global state."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from torch.optim.adam import adam

from pathrec._gpu import automatic_device, device_problem
from pathrec.errors import InputError, TrainingError
from pathrec.models.training import State

_GLOBAL_STATE = threading.RLock()


class Adam:
    """Calls torch's fused kernel itself: making any `torch.optim.Optimizer` imports the compiler, for seconds."""

    def __init__(self, network: nn.Module, learning_rate: float, averaging: float, weight_decay: float = 0.0) -> None:
        self._network, self._rate, self._averaging, self._decay = network, learning_rate, averaging, weight_decay
        self._parameters = list(network.parameters())
        self._means = [torch.zeros_like(p) for p in self._parameters]
        self._squares = [torch.zeros_like(p) for p in self._parameters]
        self._steps = [p.new_zeros(()) for p in self._parameters]
        self._averages = [p.detach().clone() for p in self._parameters if averaging]

    @torch.no_grad()
    def step(self, pace: float = 1.0) -> None:
        """Move the parameters that have a gradient, and clear it. `pace` is a factor on the learning rate."""
        for parameter, mean, square, step in zip(
            self._parameters, self._means, self._squares, self._steps, strict=True
        ):
            if parameter.grad is not None:
                if self._decay:
                    parameter.mul_(1 - pace * self._rate * self._decay)
                adam(
                    [parameter], [parameter.grad], [mean], [square], [], [step], lr=pace * self._rate, fused=True,
                    beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False,
                )  # fmt: skip
                parameter.grad = None

    @torch.no_grad()
    def average(self, number: int) -> None:
        """Take in the parameters as they are. `number` counts the calls, from 1."""
        for average, parameter in zip(self._averages, self._parameters, strict=False):
            average.lerp_(parameter, (1 - self._averaging) / (1 - self._averaging**number))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """The network holds the averages for a while."""
        kept = [parameter.data for parameter in self._parameters]
        for parameter, average in zip(self._parameters, self._averages, strict=False):
            parameter.data = average
        yield
        for parameter, data in zip(self._parameters, kept, strict=True):
            parameter.data = data

    def _tensors(self) -> dict[str, torch.Tensor]:
        held = [*self._network.state_dict().values(), *self._means, *self._squares, *self._steps, *self._averages]
        return {str(number): tensor for number, tensor in enumerate(held)}

    def state(self) -> State:
        """The network's values as well as the optimiser's."""
        return {name: tensor.cpu().numpy().flatten() for name, tensor in self._tensors().items()}

    def restore(self, state: State) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(state[name]).reshape(tensor.shape))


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
