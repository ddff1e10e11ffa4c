"""The collaborative filters that LATTICE builds on, and the interface for a user's own."""

import math

import torch
from torch import Generator, Tensor, nn

from pathrec.errors import InputError, choices
from pathrec.models.lattice.settings import BACKBONES, GIVEN_BACKBONES
from pathrec.models.lattice.sparse import SparseMatrix, unit
from pathrec.models.registry import import_named


class Linear(nn.Module):
    """As `nn.Linear`, but from the fit's own generator: torch's layers draw from the one that all threads share."""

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
        # Four 16-bit numbers from each draw: `bernoulli_` would take a fifth of NGCF's time.
        draws = rows.new_empty(-(-rows.numel() // 4), dtype=torch.int64)
        draws = draws.random_(-(2**63), None, generator=self._generator).view(torch.int16)[: rows.numel()]
        kept = draws.view_as(rows) < round(self._kept * 2**16) - 2**15
        return rows * kept.to(rows.dtype).div_(self._kept)


class _Backbone(nn.Module):
    """A user's own needs the same two methods. Its parameters are trained too."""

    def __init__(self, dimensions: int, layers: int) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, embeddings: Tensor, graph: SparseMatrix, rows: Tensor) -> Tensor:
        """A vector of `dimensions` for each of `rows`.

        Nodes are all users and then all items. `embeddings` has a row for each, and `graph` is their normalised
        adjacency. `graph[rows] @ x` is a cheaper `(graph @ x)[rows]`.
        """
        raise NotImplementedError


class _Mf(_Backbone):
    def forward(self, embeddings: Tensor, graph: SparseMatrix, rows: Tensor) -> Tensor:
        return embeddings.index_select(0, rows)


def summed_layers(graph: SparseMatrix, embeddings: Tensor, layers: int) -> Tensor:
    """The embeddings plus their products with the first `layers` powers of the graph, by Horner's rule."""
    total = graph.looped @ embeddings if layers else embeddings
    for _ in range(layers - 1):
        total = (graph @ total).add_(embeddings)
    return total


class _LightGcn(_Backbone):
    def forward(self, embeddings: Tensor, graph: SparseMatrix, rows: Tensor) -> Tensor:
        if not self.layers:
            return embeddings.index_select(0, rows)
        total = summed_layers(graph, embeddings, self.layers - 1)  # the last product needs only the rows asked for
        own = nn.functional.embedding(rows, embeddings, sparse=embeddings.is_cpu)  # fills no table with zeros
        return graph.rows_times(rows, total).add_(own).div_(self.layers + 1)


class _Ngcf(_Backbone):
    """As in LATTICE's code, the layers are averaged rather than joined, so that the item graph's vector fits."""

    def __init__(self, dimensions: int, layers: int, init_rng: Generator, dropout_rng: Generator) -> None:
        super().__init__(dimensions, layers)
        self.sums = nn.ModuleList(Linear(dimensions, dimensions, init_rng) for _ in range(layers))
        self.products = nn.ModuleList(Linear(dimensions, dimensions, init_rng) for _ in range(layers))
        self.dropout = Dropout(0.1, dropout_rng)

    def forward(self, embeddings: Tensor, graph: SparseMatrix, rows: Tensor) -> Tensor:
        rows, places = rows.unique(return_inverse=True)
        layer, total = embeddings, embeddings.index_select(0, rows)
        activate = nn.functional.leaky_relu_
        for number, (of_sum, of_product) in enumerate(zip(self.sums, self.products, strict=True), 1):
            last = number == self.layers  # which needs only the rows asked for
            own = layer.index_select(0, rows) if last else layer
            around = graph.rows_times(rows, layer) if last else graph @ layer
            layer = self.dropout(activate(of_sum(around)) + activate(of_product(own * around)))
            total = total + unit(layer if last else layer.index_select(0, rows))
        return total.index_select(0, places) / (self.layers + 1)


def make_backbone(name: str, dimensions: int, layers: int, init_rng: Generator, dropout_rng: Generator) -> nn.Module:
    if name == "ngcf":
        return _Ngcf(dimensions, layers, init_rng, dropout_rng)
    if name not in BACKBONES and ":" not in name:
        raise InputError(f"There is no backbone {name!r}. {choices(name, BACKBONES)} Or name your own as module:Class.")
    kind = {"mf": _Mf, "lightgcn": _LightGcn}.get(name) or GIVEN_BACKBONES.get(name) or import_named(name)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"{name} is no backbone: it must be a subclass of torch.nn.Module.")
    return kind(dimensions, layers)
