"""Small corrections to a rating, from what the biases leave of the known ones. The blend finds their sizes."""

from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases, BiasProblem
from pathrec.algorithms.blocks import row_blocks
from pathrec.graph_schema.graph import Graph
from pathrec.models.attributes import described, scaled
from pathrec.models.base import Evidence, Model, Part, Prediction, Settings
from pathrec.models.erasure import Erasure
from pathrec.models.evidence import leading
from pathrec.models.rating_baselines import deviations
from pathrec.models.training import State, Training

# A kind user cannot rate a good item much higher than a poor one: the scale ends.
PRODUCT = "user bias times item bias"
# Some users tell good items from poor ones more sharply than others.
CONTRAST = "user's contrast"
_CONTRAST_PENALTY = 3.0
_FITTED = WeakKeyDictionary[Graph, tuple[Biases, float]]()


class ResidualsSettings(Settings):
    # One of the above, or a kind of link: among users, whose residuals then count; or among items.
    source: str


class Residuals(Model):
    """The mean rating, plus the product of a sparse row of the user's and one of the item's."""

    name = "residuals"
    task = "rating"
    settings: ResidualsSettings

    def fit(self, data: Training) -> None:
        source, rated = self.settings.source, data.ratings
        self._biases, self._penalty = _shared_biases(data)
        self._spread = float(np.std(np.asarray(rated.weight))) or 1.0
        self._ratings = sp.csr_array((rated.weight, (rated.source, rated.target)), shape=data.shape)
        of_users = described(data, data.user_type)
        self._among_users = source in of_users and of_users[source].links
        if self._among_users:
            self._users = _balanced(of_users[source].matrix())
            self._items = deviations(self._biases, self._ratings, self._biases.users).T.tocsr()
            return
        if source in (PRODUCT, CONTRAST):
            self._items = sp.csr_array(self._biases.items[:, None] / self._spread)
        else:
            self._items = _balanced(described(data, data.item_type)[source].matrix())
        self._users = self._rows(self._ratings, self._biases.users)
        # The blend weighs no member negatively, and the product's sign depends on where in the scale the ratings lie.
        if source == PRODUCT:
            left = deviations(self._biases, self._ratings, self._biases.users)
            self._items *= np.copysign(1, self._biases.users @ left @ self._biases.items)

    def _rows(self, ratings: Sparse, user_biases: Array) -> Sparse:
        if self.settings.source == PRODUCT:
            return sp.csr_array(user_biases[:, None])
        left = deviations(self._biases, ratings, user_biases)
        if self.settings.source != CONTRAST:
            return left
        rated = sp.csr_array((np.ones(left.nnz), left.indices, left.indptr), shape=left.shape)
        worth = self._biases.items / self._spread
        return sp.csr_array((left @ worth / (rated @ worth**2 + _CONTRAST_PENALTY))[:, None])

    def _scores(self, rows: Sparse) -> Array:
        return self._biases.mean + (self._items @ rows.T).T.toarray()

    def scores(self, users: Array) -> Array:
        return self._scores(self._users[users])

    def scores_for(self, history: Sparse) -> Array:
        if self._among_users:
            return np.full(history.shape, self._biases.mean)
        return self._scores(self._rows(history, self._biases.for_new_users(history, self._penalty)))

    def predict(self, users: Array, items: Array) -> Prediction:
        score = np.full(len(users), self._biases.mean)
        for block in row_blocks(len(users), 2**14, most=2**14):
            score[block] += self._users[users[block]].multiply(self._items[items[block]]).sum(axis=1)
        return Prediction(score)

    def explain(self, user: int, item: int) -> list[Part]:
        shares = sp.csr_array(self._users[[user]].multiply(self._items[[item]]))

        def piece(at: int) -> Evidence:
            row = int(shares.indices[at])
            rating = float(self._ratings[(row, item) if self._among_users else (user, row)])
            return Evidence("user" if self._among_users else "item", row, None, rating)

        order = np.argsort(-np.abs(shares.data), kind="stable")
        evidence = [] if self.settings.source in (PRODUCT, CONTRAST) else leading(order, shares.data, piece)
        mean, part = Part("mean", self._biases.mean), Part(self.settings.source, float(shares.sum()), evidence)
        return [mean, part] if shares.nnz else [mean]

    def state(self) -> State:
        return {
            "biases": vars(self._biases),
            "constants": [self._penalty, self._spread, self._among_users],
            "matrices": [self._ratings, self._users, self._items],
        }

    def restore(self, state: State) -> None:
        self._biases = Biases(**state["biases"])
        self._penalty, self._spread, self._among_users = state["constants"]
        self._ratings, self._users, self._items = state["matrices"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        ratings, users, items = state["matrices"]
        # The columns are users, items, or a single one of neither.
        across = node.user if state["constants"][2] else node.item if users.shape[1] == ratings.shape[1] else None
        node.erase_biases(state["biases"])
        node.erase(ratings, node.user, node.item)
        node.erase(users, node.user, across)
        node.erase(items, node.item, across)


def _shared_biases(data: Training) -> tuple[Biases, float]:
    """The biases and the users' penalty. They are the same for every source, and take longer than the rest."""
    if data.graph not in _FITTED:
        problem = BiasProblem(data.ratings, data.shape)
        penalties = problem.best_penalties(None, None)
        _FITTED[data.graph] = problem.fit(penalties), penalties.user
    return _FITTED[data.graph]


def _balanced(links: Sparse) -> Sparse:
    """Without loops, and with each link divided by the roots of its ends' degrees."""
    links = sp.csr_array(links - sp.diags_array(links.diagonal()))
    return scaled(links, *(links.sum(axis=axis).clip(1e-12) ** -0.5 for axis in (1, 0)))
