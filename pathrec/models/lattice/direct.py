"""Gradients without autograd, for the published kind of model on the CPU.

Once the item graph has settled, such a model is linear up to its last two operations. Autograd would slice and
transpose both graphs for every batch, and fill and add a whole table for each use of the embeddings.
"""

import numpy as np
import torch
from torch import Tensor

from pathrec._types import Array
from pathrec.algorithms._row_vectors import rows
from pathrec.models.lattice import _kernels as kernels
from pathrec.models.lattice.backbones import summed_layers
from pathrec.models.lattice.interactions import Batch
from pathrec.models.lattice.network import Network, UserItemGraph
from pathrec.models.lattice.sparse import SparseMatrix

_WIDEST = 512  # a longer machine vector takes long to compile


def suits(network: Network, backbone: str) -> bool:
    settings, item_graph = network.settings, network.item_graph
    return (
        backbone in ("mf", "lightgcn")
        and network.embeddings.device.type == "cpu"
        and (settings.loss, settings.users, settings.temperature) == ("bpr", "ids", None)
        and settings.dimensions <= _WIDEST
        and (item_graph is None or not item_graph.settings.graph_first)
    )


@torch.no_grad()
def backward(network: Network, backbone: str, graph: UserItemGraph, batch: Batch) -> float:
    """As `Network.loss` and then `backward`, for a network that this `suits` and whose item graph has settled."""
    embeddings, popularity, item_graph = network.embeddings.detach(), network.popularity.numpy(), network.item_graph
    first, layers = len(embeddings) - len(popularity), 0 if backbone == "mf" else network.settings.layers
    adjacency, better, worse = graph.adjacency, batch.liked.indices, batch.negatives
    nodes, triples = np.unique(np.array([batch.users, better + first, worse + first], np.intp), return_inverse=True)
    among_items = slice(np.searchsorted(nodes, first), None)
    items = nodes[among_items] - first

    vectors = embeddings.index_select(0, torch.from_numpy(nodes)).numpy()
    if layers:
        _gather(adjacency, nodes, summed_layers(adjacency, embeddings, layers - 1), vectors)
        vectors /= layers + 1
    if item_graph is not None:
        alike = np.zeros_like(vectors[among_items])
        _gather(item_graph.matrix, items, item_graph.spread(embeddings[first:]), alike)
        kernels.add_units(vectors[among_items], alike)

    weights, margins = batch.liked.data / batch.liked.data.sum(), popularity[worse] - popularity[better]
    loss, gradients = kernels.bpr(vectors, triples, weights, margins, network.settings.l2)

    total, shares = torch.zeros_like(embeddings), gradients / (layers + 1)
    if layers:
        total = summed_layers(adjacency.T, _scatter(adjacency, nodes, shares, total), layers - 1)
    total.index_add_(0, torch.from_numpy(nodes), torch.from_numpy(shares))
    if item_graph is not None:
        kernels.units_backward(gradients[among_items], alike)
        if item_graph.settings.item_layers == 1:
            _scatter(item_graph.matrix, items, alike, total[first:])
        else:
            last = _scatter(item_graph.matrix, items, alike, torch.zeros_like(total[first:]))
            total[first:] += item_graph.spread(last, backwards=True)
    network.embeddings.grad = total
    return loss


def _gather(matrix: SparseMatrix, nodes: Array, table: Tensor, out: Array) -> None:
    kernels.gather(matrix.arrays, nodes, rows(table.numpy()), rows(out))


def _scatter(matrix: SparseMatrix, nodes: Array, gradients: Array, out: Tensor) -> Tensor:
    kernels.scatter(matrix.arrays, nodes, rows(gradients), rows(out.numpy()))
    return out
