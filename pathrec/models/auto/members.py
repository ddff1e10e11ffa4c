"""The kinds of model that can be members, those that only `auto` uses, and how a member is stored."""

from typing import Any, Literal, get_args
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases, BiasProblem
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Shardable
from pathrec.algorithms.sparse import pattern, scaled
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.models.base import Evidence, Model, Part, Prediction, Sessions, Settings, Term, Who, leading, own_row
from pathrec.models.baselines.item_based import Ease, EaseSettings, ItemBased, ItemKnn
from pathrec.models.baselines.ratings import deviations
from pathrec.models.built_in import BuiltIn
from pathrec.models.change import Change
from pathrec.models.content import Content
from pathrec.models.erasure import Erasure
from pathrec.models.graph_features import described, tf_idf
from pathrec.models.registry import model_class
from pathrec.models.sequence.lstm import Lstm
from pathrec.models.training import State, Training


class PathEaseSettings(EaseSettings):
    # For each kind of attribute: what an item's attributes weigh, in multiples of a usual item's users.
    priors: dict[str, float] = {}  # noqa: RUF012
    interactions: bool = True


class PathEase(Ease):
    """EASE with a prior: items that share attributes are taken to predict each other, as if they shared users.

    The penalty is in multiples of a usual item's weight. A popular item's is higher, and a busy user counts less.
    """

    settings: PathEaseSettings
    grid = (0.15, 0.5, 1.5, 4.0, 12.0, 40.0)  # type: ignore[assignment]

    def _grid_start(self, data: Training) -> int:
        return self.grid.index(1.5)

    def memory(self, data: Training) -> tuple[int, str]:
        return 8 * min(data.shape[1], self.settings.max_items) ** 2, ""

    def fit(self, data: Training) -> None:
        known = described(data, data.item_type)
        self._attributes = {name: tf_idf(known[name]) for name in self.settings.priors}
        # Without Ease's warning about the items left out: the ensemble's other members cover them.
        ItemBased.fit(self, data)

    def _learn(self, data: Training, value: float) -> None:
        seen, settings = data.interactions, self.settings
        degrees = seen.sum(axis=0)
        self.items = np.sort(np.argsort(-degrees, kind="stable")[: settings.max_items])
        usual = degrees[self.items].mean()
        rows = [np.sqrt(usual * settings.priors[name]) * m[self.items].T for name, m in self._attributes.items()]
        if settings.interactions:
            users = scaled(seen, seen.sum(axis=1).clip(1e-6) ** -0.25)[:, self.items]
            users *= np.sqrt(degrees[self.items].sum() / users.power(2).sum())
            rows += [users, sp.diags_array(np.sqrt(users.power(2).sum(axis=0)))]
        weight = usual * (settings.interactions + sum(settings.priors.values()))
        self._solve(sp.vstack(rows, format="csr", dtype=np.float32), value * weight)


class NormalisedKnn(ItemKnn):
    """Chooses how much popularity counts, which matters more than `shrink` once the cosines are normalised."""

    open_setting, grid = "popularity", (0.0, 0.15, 0.3, 0.5, 0.7, 0.9)


# A kind user cannot rate a good item much higher than a poor one: the scale ends.
PRODUCT = "user bias times item bias"
# Some users tell good items from poor ones more sharply than others.
CONTRAST = "user's contrast"
_CONTRAST_PENALTY = 3.0
_FITTED = WeakKeyDictionary[Graph, tuple[Biases, float]]()


class ResidualsSettings(Settings):
    # One of the above, or a kind of link: among users, whose residuals then count; or among items.
    source: str


class Residuals(BuiltIn):
    """A small correction to a rating, from what the biases leave of the known ones. Stacking finds its size.

    The score is the mean rating, plus the product of a sparse row of the user's and one of the item's.
    """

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
            self._users = _sym_normalised(of_users[source].matrix())
            self._items = deviations(self._biases, self._ratings, self._biases.users).T.tocsr()
            return
        if source in (PRODUCT, CONTRAST):
            self._items = sp.csr_array(self._biases.items[:, None] / self._spread)
        else:
            self._items = _sym_normalised(described(data, data.item_type)[source].matrix())
        self._users = self._rows(self._ratings, self._biases.users)
        # No member's weight may be negative, and the product's sign depends on where in the scale the ratings lie.
        if source == PRODUCT:
            left = deviations(self._biases, self._ratings, self._biases.users)
            self._items *= np.copysign(1, self._biases.users @ left @ self._biases.items)

    def refresh(self, data: Training, change: Change) -> None:
        """Its size is the ensemble's to keep. The rest follows from the ratings."""
        source, ends = self.settings.source, (data.user_type, data.item_type)
        if source not in (PRODUCT, CONTRAST) and not any(source in described(data, end) for end in ends):
            raise InputError(f"The run uses {source}, which the data set no longer has. Train it again.")
        self.fit(data)

    def _rows(self, ratings: Sparse, user_biases: Array) -> Sparse:
        if self.settings.source == PRODUCT:
            return sp.csr_array(user_biases[:, None])
        left = deviations(self._biases, ratings, user_biases)
        if self.settings.source != CONTRAST:
            return left
        qualities = self._biases.items / self._spread
        return sp.csr_array((left @ qualities / (pattern(left) @ qualities**2 + _CONTRAST_PENALTY))[:, None])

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

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        return Prediction(self._scores(self._of_sessions(sessions)))

    def _of_sessions(self, sessions: Sessions) -> Sparse:
        if self._among_users:
            return scaled(self._users[sessions.users.clip(0)], sessions.users >= 0, dtype=self._users.dtype.type)
        return self._rows(sessions.values, self._biases.for_new_users(sessions.values, self._penalty))

    def _row(self, who: Who) -> Sparse:
        return self._of_sessions(who) if isinstance(who, Sessions) else self._users[who : who + 1]

    def terms(self, who: Who, items: Array) -> list[Term]:
        row = self._row(who)
        amounts = row.data[:, None] * self._items[items][:, row.indices].toarray().T
        keys = None if self.settings.source in (PRODUCT, CONTRAST) else row.indices
        amounts = amounts.sum(axis=0, keepdims=True) if keys is None else amounts
        own = Term(self.settings.source, amounts, keys, "user" if self._among_users else "item")
        return [Term("mean", np.full((1, len(items)), self._biases.mean)), own]

    def _explained(self, who: Who, item: int) -> list[Part]:
        shares, own = sp.csr_array(self._row(who).multiply(self._items[[item]])), own_row(who, self._ratings)

        def piece(at: int) -> Evidence:
            row = int(shares.indices[at])
            rating = float(self._ratings[row, item] if self._among_users else own[0, row])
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


def _sym_normalised(links: Sparse) -> Sparse:
    """Without loops, and with each link divided by the roots of its ends' degrees."""
    links = sp.csr_array(links - sp.diags_array(links.diagonal()))
    return scaled(links, *(links.sum(axis=axis).clip(1e-12) ** -0.5 for axis in (1, 0)))


RatingKind = Literal["bias", "residuals", "factors", "semrec"]
RankingKind = Literal[
    "rp3beta",
    "pathscore",
    "rules",
    "content",
    "sequence",
    "ease",
    "lstm",
    "itemknn",
    "userknn",
    "spectral",
    "als",
    "lightgcn",
    "lattice",
    "hoprec",
]
_OWN: dict[str, type[Model]] = {kind.name: kind for kind in (PathEase, NormalisedKnn, Residuals, Content, Lstm)}


def member_class(kind: str) -> type[Model]:
    """Never an import that a stored run names."""
    if kind not in get_args(RatingKind) + get_args(RankingKind):
        raise InputError(f"auto has no member {kind!r}. If the run is from a newer version, upgrade pathrec.")
    return _OWN.get(kind) or model_class(kind)


def stored(member: Model) -> State:
    return {"kind": member.name, "settings": member.settings.model_dump(mode="json"), "state": member.state()}


def restored(state: State) -> Model:
    member = member_class(state["kind"])(**state["settings"])
    member.restore(state["state"])
    return member


class _Stored(dict[str, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (dict(self),)


def portable(member: Model) -> object:
    """What arrives on a Dask worker as this member. One that cannot be sharded travels as it is stored."""
    return member if isinstance(member, Shardable) else _Stored(stored(member))
