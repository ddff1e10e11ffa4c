"""LATTICE, and its backbones without an item graph. Once trained, they answer without torch."""

from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.shards import Sharder
from pathrec.algorithms.sparse import scaled
from pathrec.errors import InputError, check_format, choices, missing_extra
from pathrec.models.base import Evidence, Part, Range, Table, Who, largest_first, leading, own_row
from pathrec.models.change import Change, carried
from pathrec.models.embeddings import RankingEmbeddings, check_finite
from pathrec.models.erasure import Erasure
from pathrec.models.lattice.modalities import of_newcomers, resolved
from pathrec.models.lattice.sampling import sym_normalise
from pathrec.models.lattice.settings import FORMAT, BackboneSettings, LatticeSettings
from pathrec.models.peers import peers_of, unlearned
from pathrec.models.training import State, Training

_TORCH_BYTES = 600 * 2**20


class BackboneModel(RankingEmbeddings):
    settings: BackboneSettings
    search_space: ClassVar[dict[str, Any]] = {
        "temperature": Range(0.07, 0.5, log=True),
        "learning_rate": Range(0.005, 0.1, log=True),
        "edge_dropout": Range(0.0, 0.8),
        "popularity": Range(0.0, 0.8),
        "users": ["history", "ids"],
    }
    _state: State
    _seen: Sparse
    _biased = True

    @property
    def _backbone(self) -> str:
        return self.name

    def fit(self, data: Training) -> None:
        if find_spec("torch") is None:
            raise missing_extra(f"Training {self.name}", "torch")
        from pathrec.models.lattice.trainer import fold_in_vectors, train

        state, seen = train(data, self.settings, self._backbone), data.interactions
        self.settings = self.settings.model_copy(update={"epochs": state.pop("epochs")})
        check_finite(self.name, state["users"], state["items"], state["unscaled_users"])
        history = fold_in_vectors(seen, state.pop("unscaled_users"))
        self.restore(state | {"format": FORMAT, "seen": seen, "history": history})

    @cached_property
    def _known_items(self) -> Array:
        return self._placed | (self._seen.sum(axis=0) > 0)

    def _folded(self, history: Sparse) -> Array:
        liked = (history != 0).astype(np.float32)
        users = sym_normalise(liked, self._degrees) @ self._state["history"]
        if self.settings.temperature is not None:
            users /= self.settings.temperature * np.linalg.norm(users, axis=1, keepdims=True).clip(1e-12)
        return users

    def _pulls(self, history: Sparse) -> Array:
        return self._state["history"][history.indices] / np.sqrt(self._degrees[history.indices, None].clip(1e-12))

    @cached_property
    def _degrees(self) -> Array:
        return _fold_in_degrees(self._state["seen"], self._placed)

    def refresh(self, data: Training, change: Change) -> None:
        # What an item adds to a history stays as it was learned, whatever its degree has become.
        adds = change.items.carried(self._state["history"] / np.sqrt(self._degrees.clip(1e-12))[:, None])
        adds[~change.items.learned] = 0
        adds += (peers := peers_of(data, change.items)) @ adds
        degrees = _fold_in_degrees(data.interactions, np.diff(peers.indptr) > 0)
        self._state = self._state | {"seen": data.interactions, "history": adds * np.sqrt(degrees)[:, None]}
        super().refresh(data, change)
        self._state |= super().state()

    def _between(self, means: Array) -> Array:
        if self.settings.temperature is not None:  # a mean of unit vectors is short, and would lose to every other
            means[:, :-1] /= np.linalg.norm(means[:, :-1], axis=1, keepdims=True).clip(1e-12)
        return means

    def _explained(self, who: Who, item: int) -> list[Part]:
        user, history = self._vector(who), own_row(who, self._seen).indices
        parts = [self._peers_part(user, item)] if self._placed[item] else self._modality_parts(user, history, item)
        if self.settings.popularity:
            parts.append(Part("popularity", float(self._items[item, -1])))
        score = float(user @ self._items[item])
        return [Part("backbone", score - sum(part.contribution for part in parts)), *parts]

    def _peers_part(self, user: Array, item: int) -> Part:
        assert self._peers is not None
        peers, whole = self._peers[[item]], float(user[:-1] @ self._items[item, :-1])
        shares = peers.data * (self._items[peers.indices, :-1] @ user[:-1])

        def piece(at: int) -> Evidence:
            return Evidence("item", int(peers.indices[at]), float(peers.data[at]))

        return Part("similar items", whole, leading(largest_first(shares), shares, piece, whole))

    def _modality_parts(self, user: Array, history: Array, item: int) -> list[Part]:
        return []

    def memory(self, data: Training) -> tuple[int, str]:
        tables = 14 + self.settings.layers * (8 if self._backbone == "ngcf" else 1)
        embeddings = 4 * sum(data.shape) * self.settings.dimensions * tables
        return _TORCH_BYTES + embeddings + 120 * data.interactions.nnz, "Lower the setting dimensions."

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return super().sharded(sharder) | {"_degrees": self._degrees, "_state": {"history": self._state["history"]}}

    def state(self) -> State:
        return self._state

    def restore(self, state: State) -> None:
        check_format(state["format"], FORMAT, f"This {self.name} model")
        super().restore(state)
        self._state, self._seen = state, state["seen"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        node.erase(state["seen"], node.user, node.item)
        node.erase(state["history"], node.item)


def _fold_in_degrees(seen: Sparse, placed: Array) -> Array:
    """A placed item counts in a history even before anyone has had it."""
    return np.maximum(seen.sum(axis=0), placed)


class Mf(BackboneModel):
    """Matrix factorisation: the embeddings themselves are the vectors."""

    name = "mf"


class Ngcf(BackboneModel):
    """Neural graph collaborative filtering (Wang et al., SIGIR 2019)."""

    name = "ngcf"
    search_space: ClassVar[dict[str, Any]] = BackboneModel.search_space | {"layers": Range(1, 3)}


class LightGcn(BackboneModel):
    """LightGCN (He et al., SIGIR 2020): embeddings averaged over the user-item graph."""

    name = "lightgcn"
    search_space = Ngcf.search_space


class Lattice(BackboneModel):
    """Recommends from interactions, and from which items are alike by their features or along meta paths."""

    name = "lattice"
    settings: LatticeSettings
    search_space: ClassVar[dict[str, Any]] = LightGcn.search_space | {"neighbours": [5, 10, 20, 40]}

    @property
    def _backbone(self) -> str:
        return self.settings.backbone

    def fit(self, data: Training) -> None:
        self.settings = resolved(self.settings, data)
        super().fit(data)

    def refresh(self, data: Training, change: Change) -> None:
        state, items = dict(self._state), change.items
        # The trained items' vectors hold what their neighbours gave them, so only the others get new neighbours.
        others = unlearned(data, items)
        for number, near in enumerate(of_newcomers(self.settings, data, items, np.flatnonzero(others))):
            kept = scaled(carried(state[f"graph_{number}"], items, items), ~others)
            state[f"graph_{number}"] = kept + state["weights"][number] * near
        self._state = state | {name: items.carried(state[name]) for name in ("spread", "reach", "borrows")}
        self._state["reach"][others] = 0
        super().refresh(data, change)

    def _modality_parts(self, user: Array, history: Array, item: int) -> list[Part]:
        state, parts = self._state, []
        vector = user[:-1].astype(float) * state["reach"][item]
        for number, name in enumerate(state["names"]):
            edges = state[f"graph_{number}"][[item]]
            shares = edges.data * (self._passed_on(item, edges.indices) @ vector)
            known = np.isin(edges.indices, history) & (edges.indices != item)
            evidence = [
                Evidence("item", int(edges.indices[at]), float(edges.data[at]), contribution=float(shares[at]))
                for at in np.argsort(-shares, kind="stable")
                if known[at]
            ]
            if evidence:
                evidence.append(Evidence("rest", None, contribution=float(shares[~known].sum())))
            parts.append(Part(name, float(shares.sum()), evidence))
        return parts

    def _passed_on(self, item: int, neighbours: Array) -> Array:
        """The vectors that an item takes from its neighbours."""
        state = self._state
        if not state["borrows"][item]:
            return state["spread"][neighbours]
        lends = (self._seen.sum(axis=0) > 0) & ~self._placed
        return self._items[neighbours, :-1] * lends[neighbours, None]

    @cached_property
    def _known_items(self) -> Array:
        known = self._placed | (self._seen.sum(axis=0) > 0)
        for number in range(len(self._state["names"])):
            graph = self._state[f"graph_{number}"]
            known |= (graph - sp.diags_array(graph.diagonal())).sum(axis=1) > 0
        return known

    def related_by(self) -> list[str]:
        return list(self._state["names"])

    def related(self, items: Array, by: str | None = None) -> Array:
        if by is None:
            return super().related(items)
        names = self.related_by()
        if by not in names:
            raise InputError(f"This run has no modality {by!r}. {choices(by, names)}")
        edges = self._state[f"graph_{names.index(by)}"][items].toarray()
        return np.where(edges > 0, edges, -np.inf)

    def tables(self) -> dict[str, Table]:
        return {"weights": Table("model", self.related_by(), self._state["weights"][None]), **super().tables()}

    def summary(self) -> list[dict[str, Any]]:
        weights = zip(self.related_by(), self._state["weights"].tolist(), strict=True)
        return [{"modality": name, "weight": weight} for name, weight in weights]

    def memory(self, data: Training) -> tuple[int, str]:
        settings, known = self.settings, data.graph.schema.node_types[data.item_type].features
        widths = [f.width for name, f in known.items() if settings.features is None or name in settings.features]
        graphs = max(len(widths) + len(settings.paths or []), 1) * (1 if settings.frozen else 2)
        # The search holds a copy of one modality's vectors, and so does its index.
        each_item = 4 * (sum(widths) + 2 * max(widths, default=0)) + 150 * graphs * settings.neighbours
        advice = "Lower the settings dimensions or neighbours, or name fewer features."
        return super().memory(data)[0] + data.shape[1] * each_item, advice

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        for name in ("spread", "reach", "borrows"):
            node.erase(state[name], node.item)
        for number in range(len(state["names"])):
            node.erase(state[f"graph_{number}"], node.item, node.item)
