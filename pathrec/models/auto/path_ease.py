"""EASE with a prior: items that share attributes are taken to predict each other, as if they shared users."""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Sparse
from pathrec.models.attributes import Attribute, described, scaled, unit_rows
from pathrec.models.ease import Ease, EaseSettings
from pathrec.models.item_based import ItemBased
from pathrec.models.training import Training


class PathEaseSettings(EaseSettings):
    # For each kind of attribute: what an item's attributes weigh, in multiples of a usual item's users.
    priors: dict[str, float] = {}  # noqa: RUF012
    interactions: bool = True


class PathEase(Ease):
    """The penalty is in multiples of a usual item's weight. A popular item's is higher, and a busy user counts less."""

    settings: PathEaseSettings
    ladder = (0.15, 0.5, 1.5, 4.0, 12.0, 40.0)  # type: ignore[assignment]

    def _first_step(self, data: Training) -> int:
        return self.ladder.index(1.5)

    def memory(self, data: Training) -> tuple[int, str]:
        return 8 * min(data.shape[1], self.settings.max_items) ** 2, ""

    def fit(self, data: Training) -> None:
        known = described(data, data.item_type)
        self._attributes = {name: _telling(known[name]) for name in self.settings.priors}
        # Without Ease's warning about the items left out: the blend's other members cover them.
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


def _telling(kind: Attribute) -> Sparse:
    """Rows of length 1, in which rare attributes weigh more. An item that is linked to another also has itself."""
    attributes = kind.matrix()
    if kind.links:
        attributes = attributes.maximum(sp.diags_array(attributes.max(axis=1).toarray(), format="csr"))
    holders = np.bincount(attributes.indices, minlength=attributes.shape[1])
    return unit_rows(scaled(attributes, columns=(holders > 1) * np.log((1 + attributes.shape[0]) / holders.clip(1))))
