"""Gradients without autograd, for the published kind of model on the CPU.

Once the item graph is detached, such a model is linear up to its last two operations. Autograd would fill and
add a whole table for each use of the embeddings, which makes an epoch about a third longer.
"""

import numpy as np
import torch
from numba import njit

from pathrec._compiled import compiled
from pathrec._types import Array
from pathrec.models.lattice.backbones import summed_layers
from pathrec.models.lattice.network import Network, UserItemGraph
from pathrec.models.lattice.sampling import Batch

_compiled = compiled(error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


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
    """As `Network.loss` and then `backward`, for a network that this `suits` and whose item graph is detached."""
    embeddings, popularity, item_graph = network.embeddings.detach(), network.popularity.numpy(), network.item_graph
    first, layers = len(embeddings) - len(popularity), 0 if backbone == "mf" else network.settings.layers
    adjacency, better, worse = graph.adjacency, batch.liked.indices, batch.negatives
    nodes, triples = np.unique(np.array([batch.users, better + first, worse + first], np.intp), return_inverse=True)
    among_items = slice(np.searchsorted(nodes, first), None)
    items = nodes[among_items] - first

    vectors = embeddings.numpy().take(nodes, axis=0)
    if layers:
        to_nodes = adjacency[torch.from_numpy(nodes)]
        vectors += (to_nodes @ summed_layers(adjacency, embeddings, layers - 1)).numpy()
        vectors /= layers + 1
    if item_graph is not None:
        to_items = item_graph.matrix[torch.from_numpy(items)]
        alike = to_items @ item_graph.spread(embeddings[first:])
        _add_units(vectors[among_items], alike.numpy())

    weights, margins = batch.liked.data / batch.liked.data.sum(), popularity[worse] - popularity[better]
    loss, gradients = _bpr(vectors, triples, weights, margins, network.settings.l2)

    if item_graph is not None:
        _units_backward(gradients[among_items], alike.numpy())
    if layers:
        gradients /= layers + 1
        total = summed_layers(adjacency.T, to_nodes.T @ torch.from_numpy(gradients), layers - 1)
    else:
        total = torch.zeros_like(embeddings)
    _add_rows(total.numpy(), nodes, gradients)
    if item_graph is not None:
        total[first:].add_(item_graph.spread(to_items.T @ alike, backwards=True))
    network.embeddings.grad = total
    return loss


@_compiled
def _add_rows(table: Array, nodes: Array, vectors: Array) -> None:
    for at, node in enumerate(nodes):
        row, vector = table[node], vectors[at]
        for d in range(len(row)):
            row[d] += vector[d]


@_compiled
def _bpr(vectors: Array, triples: Array, weights: Array, margins: Array, l2: float) -> tuple[float, Array]:
    """The loss and its gradient. The rows of `triples` place the users, the better and the worse items in `vectors`."""
    loss, decay, gradients = 0.0, np.float32(l2 / len(weights)), np.zeros_like(vectors)
    for at in range(len(weights)):
        user, better, worse = vectors[triples[0, at]], vectors[triples[1, at]], vectors[triples[2, at]]
        margin, square = np.float32(margins[at]), np.float32(0)
        for d in range(len(user)):
            margin += user[d] * (worse[d] - better[d])
            square += user[d] * user[d] + better[d] * better[d] + worse[d] * worse[d]
        loss += weights[at] * (max(margin, 0) + np.log1p(np.exp(-abs(margin)))) + decay / 2 * square
        push = np.float32(weights[at] / (1 + np.exp(-margin)))
        of_user, of_better, of_worse = gradients[triples[0, at]], gradients[triples[1, at]], gradients[triples[2, at]]
        for d in range(len(user)):
            of_user[d] += decay * user[d] + push * (worse[d] - better[d])
        for d in range(len(user)):
            of_better[d] += decay * better[d] - push * user[d]
        for d in range(len(user)):
            of_worse[d] += decay * worse[d] + push * user[d]
    return loss, gradients


@njit(inline="always")
def _inverse_length(row: Array) -> np.float32:
    square = np.float32(0)
    for d in range(len(row)):
        square += row[d] * row[d]
    return np.float32(0) if square < 1e-24 else np.float32(1) / np.sqrt(square)


@_compiled
def _add_units(vectors: Array, alike: Array) -> None:
    for at in range(len(alike)):
        vector, row = vectors[at], alike[at]
        inverse = _inverse_length(row)
        for d in range(len(row)):
            vector[d] += inverse * row[d]


@_compiled
def _units_backward(gradients: Array, alike: Array) -> None:
    """Replace `alike` by its gradient, given that of the sums from `_add_units`."""
    for at in range(len(alike)):
        gradient, row = gradients[at], alike[at]
        inverse, along = _inverse_length(row), np.float32(0)
        for d in range(len(row)):
            along += gradient[d] * row[d]
        for d in range(len(row)):
            row[d] = inverse * (gradient[d] - (inverse * along) * (inverse * row[d]))
