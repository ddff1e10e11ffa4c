"""Gradients without autograd, for the published kind of model on the CPU.

Once the item graph has settled, such a model is linear up to its last two operations. Autograd would fill and
add a whole table for each use of the embeddings, and scipy is slow to slice and transpose both graphs for every batch.
"""

import numpy as np
import torch
from torch import Tensor

from pathrec.models.lattice import _kernels as kernels
from pathrec.models.lattice.backbones import summed_layers
from pathrec.models.lattice.interactions import Batch
from pathrec.models.lattice.network import Network, UserItemGraph
from pathrec.models.lattice.sparse import csr_product


def suits(network: Network, backbone: str) -> bool:
    settings, item_graph = network.settings, network.item_graph
    return (
        backbone in ("mf", "lightgcn")
        and network.embeddings.device.type == "cpu"
        and (settings.loss, settings.users, settings.temperature) == ("bpr", "ids", None)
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

    vectors = embeddings.numpy().take(nodes, axis=0)
    if layers:
        forth, back = kernels.some_rows(adjacency.arrays, nodes, len(embeddings))
        vectors += _times(forth, summed_layers(adjacency, embeddings, layers - 1)).numpy()
        vectors /= layers + 1
    if item_graph is not None:
        to_items, from_items = kernels.some_rows(item_graph.matrix.arrays, items, len(popularity))
        alike = _times(to_items, item_graph.spread(embeddings[first:]))
        kernels.add_units(vectors[among_items], alike.numpy())

    weights, margins = batch.liked.data / batch.liked.data.sum(), popularity[worse] - popularity[better]
    loss, gradients = kernels.bpr(vectors, triples, weights, margins, network.settings.l2)

    if item_graph is not None:
        kernels.units_backward(gradients[among_items], alike.numpy())
    if layers:
        gradients /= layers + 1
        total = summed_layers(adjacency.T, _times(back, torch.from_numpy(gradients)), layers - 1)
    else:
        total = torch.zeros_like(embeddings)
    kernels.add_rows(total.numpy(), nodes, gradients)
    if item_graph is not None:
        total[first:].add_(item_graph.spread(_times(from_items, alike), backwards=True))
    network.embeddings.grad = total
    return loss


def _times(matrix: kernels.Csr, dense: Tensor) -> Tensor:
    starts, columns, values = map(torch.from_numpy, matrix)
    return csr_product(starts, columns, values, dense)
