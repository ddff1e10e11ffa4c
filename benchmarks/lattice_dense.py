"""LATTICE with dense items-by-items matrices: the baseline for speed, and the tests' second opinion."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn
from torch.nn import functional


def neighbourhood(vectors, k):
    units = functional.normalize(vectors)
    cosines = (units @ units.T).relu()
    values, columns = cosines.topk(min(k, len(vectors)))
    return torch.zeros_like(cosines).scatter(1, columns, values)


def normalised(graph, diagonal=False):
    sums = graph.sum(1)
    scale = torch.where(sums > 0, sums, 1).rsqrt()
    return scale.diag() @ graph @ scale.diag() if diagonal else scale[:, None] * graph * scale


class DenseLattice(nn.Module):
    """The published settings on LightGCN.

    `like_authors` follows their code where it costs time: the learned graphs are mixed first, and the mix is
    normalised by two products with a dense diagonal matrix.
    """

    def __init__(self, seen, features, *, dimensions=64, k=10, item_layers=1, like_authors=False):
        super().__init__()
        self.users, self.k, self.item_layers, self.like_authors = seen.shape[0], k, item_layers, like_authors
        self.embeddings = nn.Parameter(nn.init.xavier_uniform_(torch.empty(sum(seen.shape), dimensions)))
        self.logits = nn.Parameter(torch.zeros(len(features)))
        self.features = [torch.tensor(each, dtype=torch.float32) for each in features]
        self.projections = nn.ModuleList(nn.Linear(each.shape[1], dimensions) for each in features)
        self.fixed = [normalised(neighbourhood(each, k)) for each in self.features]
        graph = sp.block_array([[None, seen], [seen.T, None]]) + sp.eye_array(sum(seen.shape))
        graph = (sp.diags_array(1 / graph.sum(axis=1)) @ graph).tocoo()
        self.graph = torch.sparse_coo_tensor(
            np.array(graph.coords), graph.data, graph.shape, dtype=torch.float32, check_invariants=True
        ).coalesce()

    def item_graph(self):
        def mixed(graphs):
            return sum(weight * graph for weight, graph in zip(self.logits.softmax(0), graphs, strict=True))

        learned = [
            neighbourhood(project(each) * each.any(1, keepdim=True), self.k)
            for project, each in zip(self.projections, self.features, strict=True)
        ]
        learned = normalised(mixed(learned), diagonal=True) if self.like_authors else mixed(map(normalised, learned))
        return 0.9 * mixed(self.fixed) + 0.1 * learned

    def vectors(self, item_graph):
        once = torch.sparse.mm(self.graph, self.embeddings)
        mean = (self.embeddings + once + torch.sparse.mm(self.graph, once)) / 3
        alike = self.embeddings[self.users :]
        for _ in range(self.item_layers):
            alike = item_graph @ alike
        return mean[: self.users], mean[self.users :] + functional.normalize(alike)

    def loss(self, item_graph, users, better, worse, l2=1e-5):
        of_users, of_items = self.vectors(item_graph)
        p, q, r = of_users[users], of_items[better], of_items[worse]
        penalty = (p.square() + q.square() + r.square()).sum(1) / 2
        return (l2 * penalty - functional.logsigmoid((p * (q - r)).sum(1))).mean()

    def epoch(self, batches, optimiser):
        item_graph = self.item_graph()
        for batch in batches:
            optimiser.zero_grad()
            loss = self.loss(item_graph, batch.users, batch.liked.indices, batch.negatives)
            loss.backward()
            optimiser.step()
            item_graph = item_graph.detach()
        return loss.item()  # waits for a GPU
