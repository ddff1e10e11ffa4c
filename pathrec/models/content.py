"""Scoring every item as if it were new, so that those without interactions compete with the rest."""

from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.neighbours import normalised
from pathrec.algorithms.sparse import row_shares, scaled
from pathrec.models.baselines.item_based.neighbours import ItemKnn, ItemKnnSettings, ItemSimilarity
from pathrec.models.built_in import ITEM, Layout
from pathrec.models.change import Change, carried
from pathrec.models.graph_features import by_feature
from pathrec.models.peers import peers_of
from pathrec.models.training import Training

_SECOND_STEP = 1.4  # what a neighbour's neighbour counts for. Two normalised steps are far less than one
_ALIKE = 100


class ContentSettings(ItemKnnSettings):
    feature: str
    shrink: float = 0.0


class Content(ItemKnn):
    """An item's score is the mean ItemKNN score of the others that are near it in one feature and have users.

    Giving that mean to the cold items alone would not do: a mean is never as high as the best of what it averages.
    """

    name = "content"
    settings: ContentSettings
    _layout: ClassVar[Layout] = {"_alike": (ITEM, ITEM)}

    def fit(self, data: Training) -> None:
        super().fit(data)
        near = by_feature(data.graph, data.item_type, self.settings.feature, data.options.blocks)
        near = sp.csr_array(near - sp.diags_array(near.diagonal()))
        step, ones = normalised(near + near.T), np.ones(data.shape[1])
        onward = scaled(sp.eye_array(len(ones), format="csr") + _SECOND_STEP * step, 1, self.history.sum(axis=0) > 0)
        self._alike = row_shares(ItemSimilarity(step, onward, ones, ones, 0, _ALIKE, False).top_k(data))

    def _times_weights(self, history: Sparse) -> Array:
        return np.ascontiguousarray((self._alike @ super()._times_weights(history).T).T)

    def _between(self, rows: Array, columns: Array) -> Array:
        return (self.weights[rows] @ self._alike[columns].T).toarray()

    def refresh(self, data: Training, change: Change) -> None:
        super().refresh(data, change)
        kept = carried(self._alike, change.items, change.items)
        self._alike, self.peers = kept + scaled(peers_of(data, change.items), change.items.new), None
