"""The known ratings and their bias estimate: what every path's opinion is measured against."""

from dataclasses import dataclass
from functools import cached_property

import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases, BiasProblem, LeftOut, Penalties
from pathrec.algorithms.intensity import Raters
from pathrec.graph_schema.path import Step
from pathrec.models.graph_features import along, unit_rows
from pathrec.models.rating_baselines import deviations
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.training import Training


@dataclass(frozen=True, eq=False)
class Baseline:
    ratings: Sparse  # users by items. A zero is an entry too
    biases: Biases
    centred: bool
    user_gives: Array  # see `LeftOut`

    def deviations(self, ratings: Sparse, user_biases: Array) -> Sparse:
        return deviations(self.biases, ratings, user_biases)

    @cached_property
    def raters(self) -> Raters:
        values = self.deviations(self.ratings, self.biases.users) if self.centred else self.ratings
        return Raters(values.T.tocsr(), self.user_gives * self.centred)

    @cached_property
    def scale(self) -> tuple[float, float]:
        return float(self.ratings.data.min()), float(self.ratings.data.max())

    @cached_property
    def spread(self) -> float:
        return float(self.ratings.data.std())


def fit_baseline(data: Training, settings: SemRecSettings) -> tuple[Baseline, LeftOut, Penalties]:
    rated = data.ratings
    problem = BiasProblem(rated, data.shape, item_attributes(data) if settings.priors else None)
    penalties = problem.best_penalties(settings.user_penalty, settings.item_penalty, settings.attribute_penalty)
    biases = problem.fit(penalties)
    left_out = problem.left_out(biases, penalties)
    ratings = sp.csr_array((rated.weight, (rated.source, rated.target)), shape=data.shape)
    return Baseline(ratings, biases, settings.centred, left_out.user_gives), left_out, penalties


def item_attributes(data: Training) -> Sparse:
    """A row for each item, with a block of unit length for each relation that joins it to anything but users."""
    blocks = [sp.csr_array((data.shape[1], 0))]
    for relation in data.graph.schema.relations.values():
        ends = (relation.source, relation.target)
        if data.item_type in ends and data.user_type not in ends:
            step = Step(relation.name, 1 if relation.source == data.item_type else -1)
            blocks.append(unit_rows(along(data.graph, step), float))
    return sp.hstack(blocks, format="csr")
