"""LATTICE's item graph: the modalities' fixed and learned neighbours, mixed by learned weights."""

from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap
from pathrec.algorithms.neighbours import ExactSearch, nearest
from pathrec.models.lattice.backbones import Linear
from pathrec.models.lattice.modalities import Modality
from pathrec.models.lattice.settings import LatticeSettings
from pathrec.models.lattice.sparse import SparseMatrix, unit

_BLOCK_FLOATS = 2**26


class ItemGraph(nn.Module):
    """`rebuild` makes the graph with gradients for one batch, and `detach` keeps its values for the others."""

    matrix: SparseMatrix
    start: Tensor

    def __init__(
        self,
        modalities: list[Modality],
        start: Array,
        settings: LatticeSettings,
        device: torch.device,
        blocks: BlockMap,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.settings, self._device, self._blocks = settings, device, blocks
        self.register_buffer("start", torch.tensor(np.log(start), dtype=torch.float32))
        self.shifts = nn.Parameter(torch.zeros(len(start)))
        self._fixed = [SparseMatrix(modality.fixed, device) for modality in modalities]
        learns = not settings.frozen and settings.fixed_share < 1
        self._features = {
            number: torch.from_numpy(np.require(modality.vectors, np.float32, ["C", "W"])).to(device)
            for number, modality in enumerate(modalities)
            if learns and modality.vectors is not None
        }
        self._present = {number: features.any(1, keepdim=True) for number, features in self._features.items()}
        self.projections = nn.ModuleDict(
            {str(number): Linear(x.shape[1], settings.projection, generator) for number, x in self._features.items()}
        )
        self._symmetric = settings.mutual and not self._features  # which spares every transposition
        self._terms: list[tuple[int, SparseMatrix]] = []
        self._union: tuple[SparseMatrix, Tensor] | None = None

    @property
    def weights(self) -> Tensor:
        return (self.start + self.settings.weights_pace * self.shifts).softmax(0)

    def rebuild(self) -> None:
        weights, share = self.weights, self.settings.fixed_share
        terms = []
        for number, fixed in enumerate(self._fixed):
            mixed = [(share, fixed), (1 - share, self._learned(number))] if number in self._features else [(1, fixed)]
            terms += [(number, graph.holding(weights[number] * part * graph.values)) for part, graph in mixed]
        # One matrix for all the terms, so that an edge which several of them hold is followed once.
        if self._union is None or self._features:
            self._union = self._united([graph for _, graph in terms])
        (union, places), values = self._union, torch.cat([graph.values for _, graph in terms])
        self.matrix = union.holding(values.new_zeros(len(union.values)).index_add(0, places, values), self._symmetric)
        self._terms = [(number, graph.holding(graph.values.detach())) for number, graph in terms]

    def detach(self) -> None:
        self.matrix = SparseMatrix(self.matrix.to_scipy(), self._device, symmetric=self._symmetric)

    def spread(self, items: Tensor, backwards: bool = False) -> Tensor:
        """The item embeddings after every layer of the graph but the last."""
        for _ in range(self.settings.item_layers - 1):
            items = (self.matrix.T if backwards else self.matrix) @ items
        return items

    def _learned(self, number: int) -> SparseMatrix:
        # The bias would give every item without this modality the same vector, and make them neighbours.
        units = unit(self.projections[str(number)](self._features[number]) * self._present[number])
        how = self._blocks, self.settings.exact_up_to, search_on(self._device)
        found, _ = nearest(units.detach().cpu().numpy(), self.settings.neighbours, *how)
        graph = SparseMatrix(found, self._device)
        cosines = graph.pair_products(units, units)
        # A row that has entries holds the item's own cosine of 1, so the bound only touches the empty rows.
        scale = cosines.new_zeros(len(units)).index_add(0, graph.rows, cosines).clamp(min=0.5).rsqrt()
        return graph.holding(cosines * scale.index_select(0, graph.rows) * scale.index_select(0, graph.columns))

    def _united(self, graphs: list[SparseMatrix]) -> tuple[SparseMatrix, Tensor]:
        """A matrix with every entry of the graphs, and the place of each of those entries in it."""
        size = graphs[0].shape[0]
        keys, places = torch.cat([g.rows * size + g.columns for g in graphs]).unique(return_inverse=True)
        union = sp.csr_array((np.ones(len(keys), np.float32), divmod(keys.cpu().numpy(), size)), shape=(size, size))
        return SparseMatrix(union, self._device), places

    def by_modality(self) -> list[Sparse]:
        """Weighted graphs that add up to `matrix`."""
        return [sum(g.to_scipy() for owner, g in self._terms if owner == number) for number in range(len(self._fixed))]


def search_on(device: torch.device) -> ExactSearch | None:
    """None on the CPU, where the search has blocks, workers and an index of its own."""
    return None if device.type == "cpu" else partial(_search, device)


def _search(device: torch.device, units: Array, k: int) -> tuple[Array, Array]:
    rows = torch.from_numpy(units).to(device)
    found = [(some @ rows.T).topk(k) for some in rows.split(max(1, _BLOCK_FLOATS // max(len(rows), 1)))]
    cosines, numbers = (torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True))
    return numbers, cosines
