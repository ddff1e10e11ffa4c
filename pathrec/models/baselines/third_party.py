"""The baselines of the HOP-Rec paper, trained by implicit and LightFM. Their runs need neither to open."""

import importlib
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field
from threadpoolctl import threadpool_limits

from pathrec._progress import Advance, track
from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import two_digits
from pathrec.algorithms.shards import Sharder
from pathrec.errors import missing_extra, missing_lightfm
from pathrec.models.base import Range, Settings
from pathrec.models.built_in import ITEM, USER, Layout
from pathrec.models.embeddings import RankingEmbeddings, check_finite, diverged
from pathrec.models.training import EarlyStopping, Options, Training, Validation

Vectors = tuple[Array, Array]  # the users' and the items'
# The best length may be five epochs or five hundred, so each check comes after this many times the epochs of the last.
_CHECK_RATIO = 2**0.5
_LEAST_GAIN = 1.005


class _Settings(Settings):
    dimensions: int = Field(64, ge=1, le=1024)
    epochs: int = Field(30, ge=1, le=100_000)
    patience: int | None = Field(None, ge=1, description="Stop early after this many checks without a gain")


class AlsSettings(_Settings):
    dimensions: int = Field(128, ge=1, le=1024)
    epochs: int = Field(15, ge=1, le=100_000)
    regularisation: float | None = Field(None, gt=0, description="Default: grows with alpha and the degrees")
    alpha: float | None = Field(
        None, gt=0, le=1e6, description="An interaction's weight, where any other pair has 1. Default: by the density"
    )


class BprSettings(_Settings):
    epochs: int = Field(100, ge=1, le=100_000)
    learning_rate: float = Field(0.05, gt=0, le=100)
    regularisation: float = Field(0.01, ge=0, le=1)


class WarpSettings(_Settings):
    learning_rate: float = Field(0.05, gt=0, le=100)
    regularisation: float = Field(1e-4, ge=0, le=1)
    max_sampled: int = Field(30, ge=1, le=10_000, description="Draws in search of a misranked item")


class KosSettings(WarpSettings):
    k: int = Field(5, ge=1, le=1000, description="Learn from the k-th best ...")
    n: int = Field(10, ge=1, le=1000, description="... of n of the user's items")


class _ThirdParty(RankingEmbeddings):
    settings: _Settings
    _library: ClassVar[str]
    _layout: ClassVar[Layout] = {"_seen": (USER, ITEM)}

    def fit(self, data: Training) -> None:
        validation = data.validation if self.settings.patience else None
        vectors = self._best(validation, data.options) if validation else None
        if vectors is None or (validation and validation.included):
            (vectors,) = self._stages(data, data.options, [self.settings.epochs])
        self._seen = data.interactions
        self._keep(*vectors)

    def _best(self, validation: Validation, options: Options) -> Vectors:
        """Early stopping. `epochs` becomes the best number."""
        most, stopping = self.settings.epochs, EarlyStopping(validation, self.settings.patience, 1, _LEAST_GAIN)
        checks = sorted({min(round(4 * _CHECK_RATIO**check), most) for check in range(32)})
        with closing(self._stages(validation.training, options, np.diff([0, *checks]).tolist())) as stages:
            for epochs, (users, items) in zip(checks, stages, strict=True):
                score = stopping.check({"users": users.copy(), "items": items.copy(), "epochs": epochs})
                options.record({"step": epochs, "validation": score})
                if stopping.over or options.should_stop():
                    break
        assert stopping.best is not None
        self.settings = self.settings.model_copy(update={"epochs": stopping.best["epochs"], "patience": None})
        return stopping.best["users"], stopping.best["items"]

    def _stages(self, data: Training, options: Options, epochs: Sequence[int]) -> Generator[Vectors]:
        """The vectors after each further number of epochs."""
        try:
            library = importlib.import_module(self._library)
        except ImportError:
            need = f"The model {self.name}"
            raise (missing_lightfm(need) if self._library == "lightfm" else missing_extra(need, "baselines")) from None
        given = data.interactions
        # Both libraries take only the older matrix class, with 32-bit indices.
        matrix = sp.csr_matrix((given.data, given.indices.astype(np.int32), given.indptr.astype(np.int32)), given.shape)
        with threadpool_limits(1, "blas"), track(f"Training {self.name}", sum(epochs)) as advance:
            for vectors in self._train(library, matrix, options, epochs, advance):
                check_finite(self.name, *vectors)
                yield vectors

    @property
    def collaborative(self) -> bool:  # type: ignore[override]
        return self._seen is None

    @cached_property
    def _known_items(self) -> Array:
        return self._placed | (self._seen is None or self._seen.sum(axis=0) > 0)

    @abstractmethod
    def _train(
        self, library: Any, matrix: Sparse, options: Options, epochs: Sequence[int], advance: Advance
    ) -> Iterator[Vectors]: ...

    def memory(self, data: Training) -> tuple[int, str]:
        return 16 * sum(data.shape) * self.settings.dimensions + 40 * data.interactions.nnz, "Lower dimensions."


class _Implicit(_ThirdParty):
    settings: AlsSettings | BprSettings

    @abstractmethod
    def _make(self, library: Any, **shared: Any) -> Any: ...

    def _train(
        self, library: Any, matrix: Sparse, options: Options, epochs: Sequence[int], advance: Advance
    ) -> Iterator[Vectors]:
        from implicit.recommender_base import ModelFitError

        model = self._make(
            library,
            factors=self.settings.dimensions,
            regularization=self.settings.regularisation,
            num_threads=options.threads,
            random_state=np.random.default_rng(options.seed),  # a number would draw the same pairs in each stage
        )
        for count in epochs:
            model.iterations = count
            try:
                model.fit(matrix, show_progress=False, callback=lambda *_: advance(1))
            except ModelFitError:
                raise diverged(self.name) from None
            yield model.user_factors, model.item_factors


class Als(_Implicit):
    """Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky, 2008)."""

    name = "als"
    settings: AlsSettings
    search_space: ClassVar[Mapping[str, Any]] = {
        "dimensions": [32, 64, 128, 256],
        "regularisation": Range(0.1, 300.0, log=True),
        "alpha": Range(1.0, 100.0, log=True),
    }
    _library = "implicit.cpu.als"

    def fit(self, data: Training) -> None:
        # The sparser the data, the more an interaction must weigh against all the other pairs. The penalty then
        # keeps pace with the weight that a usual user or item has in all.
        seen, settings = data.interactions, self.settings
        side = float(np.sqrt(np.count_nonzero(seen.sum(axis=0)) * np.count_nonzero(seen.sum(axis=1))))
        degree = seen.nnz / side
        alpha = settings.alpha or two_digits(2 * np.sqrt(side / degree))
        regularisation = settings.regularisation or two_digits(alpha * degree / 10)
        self.settings = settings.model_copy(update={"alpha": alpha, "regularisation": regularisation})
        super().fit(data)

    def _make(self, library: Any, **shared: Any) -> Any:
        return library.AlternatingLeastSquares(alpha=self.settings.alpha, **shared)

    @cached_property
    def _gram(self) -> Array:
        # Without the placed items, which were no part of training's problem.
        learned = self._items[~self._placed]
        return learned.T @ learned

    def _moved(self, users: Array, history: Sparse) -> Array:
        return self._folded(history)

    def _folded(self, history: Sparse) -> Array:
        """The least squares that every user solves in training."""
        users = np.zeros((history.shape[0], self._items.shape[1]), np.float32)
        for user in range(len(users)):
            held = slice(*history.indptr[user : user + 2])
            system, pulls = self._system(history.indices[held], history.data[held])
            users[user] = np.linalg.solve(system, pulls.sum(axis=0))
        return users

    def _pulls(self, history: Sparse) -> Array:
        system, pulls = self._system(history.indices, history.data)
        return np.linalg.solve(system, pulls.T).T

    def _system(self, items: Array, values: Array) -> tuple[Array, Array]:
        """One user's normal equations, with each item's part of their right side."""
        alpha, regularisation, seen = self.settings.alpha, self.settings.regularisation, self._items[items]
        assert alpha is not None and regularisation is not None
        gram = self._gram + regularisation * np.eye(seen.shape[1])
        return gram + (seen.T * (alpha * values - 1)) @ seen, alpha * values[:, None] * seen


class _Pairwise(_ThirdParty):
    """Learns from sampled pairs of items, so no formula gives a user's vector."""

    _biased = True

    @cached_property
    def _usual_length(self) -> float:
        # Weighted by itself, so that users who learned nothing hardly count.
        lengths = np.linalg.norm(self._users[:, :-1], axis=1)
        return float(lengths @ lengths / (lengths.sum() or 1))

    def _folded(self, history: Sparse) -> Array:
        return self._space.new_users(history, self._usual_length)

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return super().sharded(sharder) | {"_usual_length": self._usual_length}


class Bpr(_Implicit, _Pairwise):
    """Bayesian personalised ranking (Rendle and others, 2009). Every kind of event counts alike."""

    name = "bpr"
    settings: BprSettings
    search_space: ClassVar[Mapping[str, Any]] = {
        "dimensions": [32, 64, 128, 256],
        "learning_rate": Range(0.003, 0.2, log=True),
        "regularisation": Range(1e-4, 0.1, log=True),
    }
    _library = "implicit.cpu.bpr"

    def _make(self, library: Any, **shared: Any) -> Any:
        return library.BayesianPersonalizedRanking(learning_rate=self.settings.learning_rate, **shared)


class Warp(_Pairwise):
    """Weighted approximate-rank pairwise loss (Weston, Bengio and Usunier, 2011)."""

    name = "warp"
    settings: WarpSettings
    search_space: ClassVar[Mapping[str, Any]] = {
        "dimensions": [32, 64, 128],
        "learning_rate": Range(0.01, 0.2, log=True),
        "regularisation": Range(1e-6, 1e-3, log=True),
        "max_sampled": Range(10, 100, log=True),
    }
    _library = "lightfm"

    def _train(
        self, library: Any, matrix: Sparse, options: Options, epochs: Sequence[int], advance: Advance
    ) -> Iterator[Vectors]:
        settings, pairs = self.settings, matrix.tocoo()
        kos = isinstance(settings, KosSettings)
        model = library.LightFM(
            no_components=settings.dimensions,
            loss="warp-kos" if kos else "warp",
            user_alpha=settings.regularisation,
            item_alpha=settings.regularisation,
            random_state=options.seed,
            # With more draws than other items, k-OS takes the logarithm of a rank of zero.
            max_sampled=max(1, min(settings.max_sampled, matrix.shape[1] - 1)),
            **settings.model_dump(include={"learning_rate", "k", "n"}),
        )
        for count in epochs:
            for _ in range(count):
                try:
                    model.fit_partial(pairs, sample_weight=None if kos else pairs, num_threads=options.threads)
                except ValueError as error:  # how LightFM reports parameters that are not finite
                    raise diverged(self.name) from error
                advance(1)
            # A user's bias changes no ranking, and is left out.
            users = np.column_stack([model.user_embeddings, np.ones(matrix.shape[0])])
            yield users, np.column_stack([model.item_embeddings, model.item_biases])


class Kos(Warp):
    """WARP with the k-th order statistic (Weston, Yee and Weiss, 2013). Every kind of event counts alike."""

    name = "kos"
    settings: KosSettings
