"""LATTICE: a backbone, and item vectors that are averaged over each item's neighbours."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.models.base import Evidence, Part, Table
from pathrec.models.erasure import Erasure
from pathrec.models.lattice.alone import BackboneModel, LightGcn
from pathrec.models.lattice.settings import LatticeSettings
from pathrec.models.training import State, Training


class Lattice(BackboneModel):
    """Recommends from interactions, and from which items are alike by their features or along meta paths."""

    name = "lattice"
    settings: LatticeSettings
    search_space: ClassVar[dict[str, Any]] = LightGcn.search_space | {"neighbours": [5, 10, 20, 40]}

    @property
    def _backbone(self) -> str:
        return self.settings.backbone

    def fit(self, data: Training) -> None:
        from pathrec.models.lattice.modalities import resolved

        self.settings = resolved(self.settings, data)
        super().fit(data)

    def _modality_parts(self, user: int, item: int) -> list[Part]:
        state, parts = self._state, []
        history, vector = state["seen"][[user]].indices, self._users[user, :-1].astype(float) * state["reach"][item]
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
        return self._items[neighbours, :-1] * (state["seen"].sum(axis=0)[neighbours, None] > 0)

    @cached_property
    def _known_items(self) -> Array:
        known = self._state["seen"].sum(axis=0) > 0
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
