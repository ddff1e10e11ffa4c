"""From embeddings to scores and losses: a backbone, with or without an item graph."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pathrec._types import Array, Sparse
from pathrec.errors import InputError
from pathrec.models.lattice.item_graph import ItemGraph
from pathrec.models.lattice.sampling import GROUP, Batch, adjacency, sym_normalise
from pathrec.models.lattice.settings import BackboneSettings
from pathrec.models.lattice.sparse import SparseMatrix, inverse_lengths, unit
from pathrec.models.training import State


class UserItemGraph:
    def __init__(self, seen: Sparse, normalisation: str, device: torch.device) -> None:
        self._seen, self._device = seen, device
        self.adjacency = SparseMatrix(adjacency(seen, normalisation), device, symmetric=normalisation == "symmetric")

    @cached_property
    def histories(self) -> SparseMatrix:
        return SparseMatrix(sym_normalise(self._seen), self._device)


class Network(nn.Module):
    popularity: Tensor

    def __init__(
        self,
        seen: Sparse,
        settings: BackboneSettings,
        backbone: nn.Module,
        item_graph: ItemGraph | None,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.settings, self.backbone, self.item_graph = settings, backbone, item_graph
        self._users, self._items = seen.shape
        # One table, users first, so that a step need not join two.
        sizes = seen.shape if settings.users == "ids" else seen.shape[1:]
        tables = [torch.empty(size, settings.dimensions) for size in sizes]
        for table in tables:
            if settings.temperature is None:
                nn.init.xavier_uniform_(table, generator=generator)
            else:
                # Cosines ignore length, so this only sets the size of a step.
                table.normal_(std=0.1, generator=generator)
        self.embeddings = nn.Parameter(torch.cat(tables))
        popularity = settings.popularity * np.log1p(seen.sum(axis=0))
        self.register_buffer("popularity", torch.tensor(popularity, dtype=torch.float32), persistent=False)

    def _tensor(self, rows: Array) -> Tensor:
        return torch.from_numpy(rows.astype(np.int64)).to(self.embeddings.device)

    def vectors(self, graph: UserItemGraph, users: Tensor, items: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The vectors of these users and items (all, by default), before any scaling to unit length."""
        embeddings: Tensor = self.embeddings
        item_graph = self.item_graph
        own = inputs = embeddings[-self._items :] if self.settings.users == "ids" else embeddings
        alike = None
        if item_graph is not None:
            first = item_graph.settings.graph_first
            matrix, spread = item_graph.matrix, item_graph.spread(own)
            alike = unit(matrix @ spread if first or items is None else matrix.rows_times(items, spread))
            if first:
                inputs, alike = own + alike, alike if items is None else alike.index_select(0, items)
        if self.settings.users == "history":
            embeddings = torch.cat([graph.histories @ inputs, inputs])
        elif inputs is not own:
            embeddings = torch.cat([embeddings[: self._users], inputs])
        items = torch.arange(self._items, device=users.device) if items is None else items
        rows = torch.cat([users, items + self._users])
        found, shape = self.backbone(embeddings, graph.adjacency, rows), (len(rows), self.settings.dimensions)
        if getattr(found, "shape", None) != shape:
            raise InputError(
                f"A backbone must return a tensor with a vector for each of `rows`: of shape {shape} here."
            )
        of_users, of_items = found.split([len(users), len(items)])
        return of_users, of_items if alike is None else of_items + alike

    def _scaled(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        temperature = self.settings.temperature
        return (users, items) if temperature is None else (unit(users) / temperature, unit(items))

    def loss(self, graph: UserItemGraph, batch: Batch, candidates: int) -> Tensor:
        """The mean loss of the batch's positives, each weighted by its confidence."""
        liked, negatives = SparseMatrix(batch.liked, self.embeddings.device), self._tensor(batch.negatives)
        if self.settings.loss == "bpr":
            # Popular items come up many times in a batch, and they have the most edges to follow.
            both = np.concatenate([batch.liked.indices, batch.negatives])
            rows, places = map(self._tensor, np.unique(both, return_inverse=True))
            users, items = self.vectors(graph, self._tensor(batch.users), rows)
            unscaled = users, items.index_select(0, places)
            users, items = self._scaled(*unscaled)
            better, worse = items.chunk(2)
            margins = (users * (worse - better)).sum(1) + self.popularity[negatives]
        else:
            unscaled = self.vectors(graph, self._tensor(batch.users))
            users, items = self._scaled(*unscaled)
            drawn = items.index_select(0, negatives.flatten()).split(negatives.shape[1])
            groups = zip(users.split(GROUP), drawn, self.popularity[negatives], strict=True)
            rivals = torch.cat([torch.addmm(bias, some, others.T).logsumexp(1) for some, others, bias in groups])
            rivals = rivals + math.log(candidates / negatives.shape[1])
            margins = rivals.index_select(0, liked.rows) - liked.pair_products(users, items)
        loss = softplus(margins - self.popularity[liked.columns]) @ liked.values.to(margins) / liked.values.sum()
        if self.settings.l2:
            loss = loss + self.settings.l2 / 2 * sum(part.square().sum() for part in unscaled) / len(margins)
        return loss

    @torch.no_grad()
    def export(self, graph: UserItemGraph) -> State:
        """Plain arrays that score and explain without torch. The vectors' last column adds the popularity."""
        self.eval()
        users, items = self.vectors(graph, self._tensor(np.arange(self._users)))
        self.train()
        scaled = self._scaled(users, items)
        tensors = {
            "users": torch.column_stack([scaled[0], users.new_ones(len(users))]),
            "items": torch.column_stack([scaled[1], self.popularity]),
            "unscaled_users": users,
        }
        state: State = {}
        if (item_graph := self.item_graph) is not None:
            spread = item_graph.spread(self.embeddings[-self._items :])
            reach = inverse_lengths(item_graph.matrix @ spread)
            reach = reach if self.settings.temperature is None else reach * inverse_lengths(items)
            tensors |= {"spread": spread, "reach": reach[:, 0], "weights": item_graph.weights}
            state = {f"graph_{number}": matrix for number, matrix in enumerate(item_graph.by_modality())}
        return state | {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
