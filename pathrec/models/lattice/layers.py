"""Layers that draw from a fit's own generator. torch's draw from the one that all threads share."""

import math

import torch
from torch import Tensor, nn


class Linear(nn.Module):
    """As `nn.Linear`, with the same initial values."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound, generator=generator))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound, generator=generator))

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.linear(rows, self.weight, self.bias)


class Dropout(nn.Module):
    def __init__(self, share: float, generator: torch.Generator) -> None:
        super().__init__()
        self._kept, self._generator = 1 - share, generator

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training:
            return rows
        return rows * torch.empty_like(rows).bernoulli_(self._kept, generator=self._generator).div_(self._kept)
