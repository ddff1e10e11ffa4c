"""A backbone trained without an item graph, and all that LATTICE shares with one."""

from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.errors import missing_extra
from pathrec.models.base import Part, Range
from pathrec.models.embeddings import Embeddings, check_finite
from pathrec.models.erasure import Erasure
from pathrec.models.lattice import vectors
from pathrec.models.lattice.interactions import balanced
from pathrec.models.lattice.settings import BackboneSettings
from pathrec.models.training import State, Training

_TORCH_BYTES = 600 * 2**20


class BackboneModel(Embeddings):
    settings: BackboneSettings
    search_space: ClassVar[dict[str, Any]] = {
        "temperature": Range(0.07, 0.5, log=True),
        "learning_rate": Range(0.005, 0.1, log=True),
        "edge_dropout": Range(0.0, 0.8),
        "popularity": Range(0.0, 0.8),
        "users": ["history", "ids"],
    }
    _state: State
    _biased = True

    @property
    def _backbone(self) -> str:
        return self.name

    def fit(self, data: Training) -> None:
        if find_spec("torch") is None:
            raise missing_extra(f"Training {self.name}", "torch")
        from pathrec.models.lattice.trainer import train

        state, seen = train(data, self.settings, self._backbone), data.interactions
        self.settings = self.settings.model_copy(update={"epochs": state.pop("epochs")})
        check_finite(self.name, state["users"], state["items"], state["unscaled_users"])
        history = vectors.history_vectors(seen, state.pop("unscaled_users"))
        self.restore(state | {"format": vectors.FORMAT, "seen": seen, "history": history})

    @cached_property
    def _known_items(self) -> Array:
        return self._state["seen"].sum(axis=0) > 0

    def scores_for(self, history: Sparse) -> Array:
        liked = (history != 0).astype(np.float32)
        users = balanced(liked, self._state["seen"].sum(axis=0)) @ self._state["history"]
        if self.settings.temperature is not None:
            users /= self.settings.temperature * np.linalg.norm(users, axis=1, keepdims=True).clip(1e-12)
        return np.insert(users, users.shape[1], 1, axis=1) @ self._items.T

    def explain(self, user: int, item: int) -> list[Part]:
        parts = self._modality_parts(user, item)
        if self.settings.popularity:
            parts.append(Part("popularity", float(self._items[item, -1])))
        score = float(self.predict(np.array([user]), np.array([item])).score[0])
        return [Part("backbone", score - sum(part.contribution for part in parts)), *parts]

    def _modality_parts(self, user: int, item: int) -> list[Part]:
        return []

    def memory(self, data: Training) -> tuple[int, str]:
        tables = 14 + self.settings.layers * (8 if self._backbone == "ngcf" else 1)
        embeddings = 4 * sum(data.shape) * self.settings.dimensions * tables
        return _TORCH_BYTES + embeddings + 120 * data.interactions.nnz, "Lower the setting dimensions."

    def state(self) -> State:
        return self._state

    def restore(self, state: State) -> None:
        vectors.check_format(state)
        super().restore(state)
        self._state = state

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        super().forget(state, node)
        node.erase(state["seen"], node.user, node.item)
        node.erase(state["history"], node.item)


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
