"""Gibbs sampling of the factor model, on ratings that have mean 0 and variance 1, and the mean of its samples."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from pathrec._progress import Advance, track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Threads
from pathrec.evaluation.top_k import spread
from pathrec.models.factors._kernels import draw_attribute_effects, draw_prior_effects, draw_vectors
from pathrec.models.training import Options, State, Trainer

_BLOCK_RATINGS = 50_000
# The shape of the gamma prior on trust. The likeliest one is lower, and predicts worse: it trusts those who give
# only top marks, since the scale hides their noise.
_EVENNESS = 16
_PRECISIONS = (1e-1, 1e5)
CHECKPOINT_FORMAT = 1
_ROUND = 10  # sweeps
_BURN_IN = 40  # this many sweeps count less: the chain still remembers its start


def _updated(precision: Array | float, determined: Array | float, squares: Array | float) -> Array:
    """MacKay's update of a prior. A drawn precision would need thousands of sweeps where each effect is weak."""
    return np.clip((determined + 1) / (squares + 1 / precision), *_PRECISIONS)


class PriorEffects:
    """What one kind of attribute adds to the prior mean of its nodes' vectors."""

    def __init__(self, attributes: Sparse, width: int) -> None:
        self._holders = attributes.T.tocsr().astype(np.float32)
        self.values = np.zeros((attributes.shape[1], width), np.float32)
        self.precisions: Array = np.full(width, 100, np.float32)

    def draw(self, own: Array, own_prior: Array, rng: np.random.Generator) -> None:
        holders = self._holders
        noise = rng.standard_normal(dtype=np.float32, out=np.empty_like(self.values))
        sums = draw_prior_effects(
            holders.indptr, holders.indices, holders.data, own, own_prior, self.precisions, self.values, noise
        )
        self.precisions[:] = _updated(self.precisions, *sums)


class Side:
    """The users, or the items. Column 0 of a vector is the bias."""

    def __init__(self, ends: Array, others: Array, size: int, width: int, attributes: Sequence[Sparse]) -> None:
        self.ends, self._order = ends, np.argsort(ends, kind="stable")
        self._others, self.counts = others[self._order], np.bincount(ends, minlength=size)
        self._starts = np.r_[0, np.cumsum(self.counts)]
        cuts = np.unique(np.r_[0, np.searchsorted(self._starts, range(0, len(ends), _BLOCK_RATINGS)), size])
        self._blocks = list(map(slice, cuts[:-1], cuts[1:]))
        self.vectors, self.means, self.prior = np.zeros((3, size, width), np.float32)
        self.precisions = np.r_[5, np.full(width - 1, 20)].astype(np.float32)
        self.trust = np.ones(size, np.float32)  # a rating's precision is the product of its two ends' trust
        self.effects = [PriorEffects(matrix, width) for matrix in attributes]

    def draw_vectors(self, other: "Side", targets: Array, rng: np.random.Generator, threads: Threads) -> Array:
        """Returns what the vectors leave of the targets."""
        targets, left = targets[self._order], np.empty_like(targets)
        rng.standard_normal(dtype=np.float32, out=self.vectors)

        def draw(_: None, nodes: slice) -> None:
            ratings = self._starts[nodes.start : nodes.stop + 1], self._others, targets, other.vectors, other.trust
            priors = self.trust[nodes], self.prior[nodes], self.precisions
            draw_vectors(*ratings, *priors, self.vectors[nodes], self.means[nodes], left)

        list(spread(threads, draw, None, self._blocks))
        residuals = np.empty_like(left)
        residuals[self._order] = left
        return residuals

    def draw_prior(self, rng: np.random.Generator) -> None:
        own = self.vectors - self.prior
        for effects in self.effects:
            effects.draw(own, self.precisions, rng)
        self.prior = self.vectors - own
        rated = own[self.counts > 0]
        self.precisions[:] = rng.gamma(1 + len(rated) / 2, 1 / (0.1 + np.einsum("ij,ij->j", rated, rated) / 2))

    def draw_trust(self, other: "Side", residuals: Array, rng: np.random.Generator) -> None:
        """Some users rate more erratically than others, and some items divide opinion."""
        halves = self.counts / 2
        errors = np.bincount(self.ends, residuals**2 * other.trust[other.ends], len(halves)) / 2
        usual = (errors @ self.trust + 1) / (halves @ self.trust + 1)
        self.trust[:] = rng.gamma(_EVENNESS + halves, 1 / (_EVENNESS * usual + errors))


class AttributeEffects:
    """How much more each node likes the other side's nodes that have an attribute, such as a user a director's."""

    def __init__(self, side: Side, other: Side, attributes: Sparse) -> None:
        touched = attributes[other.ends].tocoo()
        self._shape = len(side.counts), attributes.shape[1]
        keys = side.ends[touched.row].astype(np.int64) * self._shape[1] + touched.col
        self._pairs, numbers = np.unique(keys, return_inverse=True)
        shape = len(self._pairs), len(side.ends)
        self._touches = sp.csr_array((touched.data.astype(np.float32), (numbers, touched.row)), shape=shape)
        self.values, self.means = np.zeros((2, len(self._pairs)), np.float32)
        self.precision = 50.0

    def draw(self, residuals: Array, trust: Array, rng: np.random.Generator) -> None:
        touches, noise = self._touches, rng.standard_normal(len(self.values), np.float32)
        ratings = touches.indptr, touches.indices, touches.data, residuals, trust
        sums = draw_attribute_effects(*ratings, self.precision, self.values, self.means, noise)
        self.precision = float(_updated(self.precision, *sums))

    def matrix(self, values: Array) -> Sparse:
        """Nodes by attributes."""
        return sp.csr_array((values, np.divmod(self._pairs, self._shape[1])), shape=self._shape)


class Gibbs:
    def __init__(
        self, users: Side, items: Side, leanings: Sequence[AttributeEffects], ratings: Array, options: Options
    ) -> None:
        self.users, self.items, self.leanings = users, items, leanings
        self.rng, self._threads = np.random.default_rng(options.seed), Threads(options.threads)
        self.targets = ratings.astype(np.float32)  # less the attribute effects
        items.vectors[:, 1:] = 0.1 * self.rng.standard_normal(items.vectors[:, 1:].shape)

    def sweep(self) -> float:
        """Draw every unknown once, and return the mean squared residual."""
        users, items, rng = self.users, self.items, self.rng
        for side, other in (users, items), (items, users):
            residuals = side.draw_vectors(other, self.targets, rng, self._threads)
            side.draw_prior(rng)
            side.draw_trust(other, residuals, rng)
        self.targets -= residuals
        trust = users.trust[users.ends] * items.trust[items.ends]
        for leanings in self.leanings:
            leanings.draw(residuals, trust, rng)
        self.targets += residuals
        return float(np.mean(residuals**2))


class PosteriorMean:
    """Vectors turn as the chain runs, so they are averaged within short rounds only, and their products across them."""

    def __init__(self, sampler: Gibbs, kept: int) -> None:
        self.sampler, self._kept, self.sweeps, self.total = sampler, kept, 0, 0.0
        self.loss = 0.0  # the mean squared residual of the last sweep
        sides = sampler.users, sampler.items
        self.user_biases, self.item_biases = (np.zeros(len(side.counts), np.float32) for side in sides)
        self.users, self.items = (np.zeros((len(side.counts), 0), np.float32) for side in sides)
        self.leanings = [np.zeros_like(kind.means) for kind in sampler.leanings]

    def add_round(self, sweeps: int) -> None:
        sampler = self.sampler
        sources: list[Side | AttributeEffects] = [sampler.users, sampler.items, *sampler.leanings]
        users, items, *leanings = means = [np.zeros_like(source.means) for source in sources]
        for _ in range(sweeps):
            self.loss = sampler.sweep()
            for mean, source in zip(means, sources, strict=True):
                mean += source.means / sweeps
        self.sweeps += sweeps
        weight = sweeps * min(self.sweeps / _BURN_IN, 1) ** 3
        self.total += weight
        share = weight / self.total
        olds, news = [self.user_biases, self.item_biases, *self.leanings], [users[:, 0], items[:, 0], *leanings]
        for old, new in zip(olds, news, strict=True):
            old += share * (new - old)
        self.users, self.items = truncated_product(
            np.hstack([(1 - share) * self.users, share * users[:, 1:]]),
            np.hstack([self.items, items[:, 1:]]),
            self._kept,
        )


def truncated_product(users: Array, items: Array, length: int) -> tuple[Array, Array]:
    """Vectors of at most this length whose products come closest to those of the given ones."""
    roots = []
    for vectors in users, items:
        values, axes = np.linalg.eigh((vectors.T @ vectors).astype(float))
        roots.append(axes * np.sqrt(values.clip(0)))
    left, sizes, right = np.linalg.svd(roots[0].T @ roots[1])
    kept = slice(np.count_nonzero(sizes[:length] > 1e-4 * sizes[0]))
    to_users, to_items = (turn[:, kept] / np.sqrt(sizes[kept]) for turn in (roots[1] @ right.T, roots[0] @ left))
    return users @ to_users.astype(np.float32), items @ to_items.astype(np.float32)


class FactorsTrainer(Trainer):
    """A step is a sweep. However early sampling is stopped, the mean of the samples so far is a model."""

    def __init__(self, mean: PosteriorMean, variance: float, options: Options) -> None:
        self._mean, self._variance, self.options = mean, variance, options
        if saved := options.checkpoints.latest_up_to(CHECKPOINT_FORMAT):
            for (part, names), state in zip(self._parts(), saved["parts"], strict=True):
                for name in names:
                    setattr(part, name, state[name])
        self.done = mean.sweeps

    def sample(self, sweeps: int) -> None:
        ends = [1]  # of the rounds, which start short
        while ends[-1] < sweeps:
            ends.append(min(ends[-1] + _ROUND, 2 * ends[-1] + 1, sweeps))
        with track("Sampling factors", sweeps) as advance:
            self.run(ends, advance)

    def train(self, until: int, advance: Advance) -> float:
        self._mean.add_round(until - self.done)
        advance(until - self.done)
        return self._mean.loss * self._variance

    def checkpoint(self) -> State:
        parts = [{name: getattr(part, name) for name in names} for part, names in self._parts()]
        return {"format": CHECKPOINT_FORMAT, "parts": parts}

    def _parts(self) -> list[tuple[object, list[str]]]:
        """The objects that sampling changes, and their attributes. A change here is a new format of checkpoint."""
        sampler = self._mean.sampler
        sides = sampler.users, sampler.items
        return [
            (self._mean, ["sweeps", "total", "loss", "user_biases", "item_biases", "users", "items", "leanings"]),
            (sampler, ["targets"]),
            (sampler.rng.bit_generator, ["state"]),
            *((side, ["vectors", "prior", "precisions", "trust"]) for side in sides),
            *((effects, ["values", "precisions"]) for side in sides for effects in side.effects),
            *((effects, ["values", "precision"]) for effects in sampler.leanings),
        ]
