"""Adam with a running average of the parameters, whose whole state is plain arrays."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.optim.adam import adam

from pathrec.models.training import State


class Adam:
    """Calls torch's fused kernel itself: making any `torch.optim.Optimizer` imports the compiler, for seconds."""

    def __init__(self, network: nn.Module, learning_rate: float, averaging: float) -> None:
        self._network, self._rate, self._averaging = network, learning_rate, averaging
        self._parameters = list(network.parameters())
        self._means = [torch.zeros_like(p) for p in self._parameters]
        self._squares = [torch.zeros_like(p) for p in self._parameters]
        self._steps = [p.new_zeros(()) for p in self._parameters]
        self._averages = [p.detach().clone() for p in self._parameters if averaging]

    @torch.no_grad()
    def step(self) -> None:
        """Move the parameters that have a gradient, and clear it."""
        for parameter, mean, square, step in zip(
            self._parameters, self._means, self._squares, self._steps, strict=True
        ):
            if parameter.grad is not None:
                adam(
                    [parameter], [parameter.grad], [mean], [square], [], [step], lr=self._rate, fused=True,
                    beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False,
                )  # fmt: skip
                parameter.grad = None

    @torch.no_grad()
    def average(self, epoch: int) -> None:
        """Take in the parameters at the end of an epoch, counted from 1."""
        for average, parameter in zip(self._averages, self._parameters, strict=False):
            average.lerp_(parameter, (1 - self._averaging) / (1 - self._averaging**epoch))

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
