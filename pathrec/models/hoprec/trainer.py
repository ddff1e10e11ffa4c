"""Training HOP-Rec: lock-free SGD at a steady step while validation improves, then at a step that falls to nothing."""

import logging

import numpy as np
import scipy.sparse as sp

from pathrec._progress import Advance, track
from pathrec._types import Array, Sparse
from pathrec.algorithms._ranking_kernel import LINE, rows, sgd
from pathrec.algorithms.blocks import Threads
from pathrec.models.embeddings import check_finite
from pathrec.models.hoprec.settings import HopRecSettings
from pathrec.models.hoprec.walks import Walker, path_load
from pathrec.models.training import EarlyStopping, State, Trainer, Training

log = logging.getLogger(__name__)

# Walks for each interaction. Small data sets count as having _FEW.
_FIRST_CHECK, _USUAL, _MOST = 4, 20, 100
_FEW = 5_000
_GROWTH = 1.6  # checks grow apart, so that they cost little however long training is
_LEAST_GAIN = 1.005  # on sparse data a check gains only a percent or two, long before training levels off
_POINTS = 10  # on the learning curve of a run whose length is known
_LEAST_RATE = 1e-4

_BATCH_PAIRS = 2**17  # a few milliseconds: long beside Python's overhead, short beside a wait for Ctrl-C
_LOSS_PAIRS = 2**14
_HUGE_PAGE = 2**21
_POWER_ITERATIONS = 3
_INIT_LENGTH = 0.7


class HopRecTrainer(Trainer):
    """A step is a walk."""

    _walker: Walker

    def __init__(self, data: Training, settings: HopRecSettings) -> None:
        self.options, self._settings = data.options, settings
        self._size = round(max(data.interactions.nnz, _FEW) * path_load(settings.path_confidences or []))
        self._padded = [_aligned(count, settings.dimensions) for count in data.shape]
        self.users, self.items = (matrix[:, : settings.dimensions] for matrix in self._padded)
        # How many walks to make in all: None while validation still improves.
        self.walks = settings.walks or (None if data.validation else _USUAL * self._size)
        score = 0.0
        if saved := self.options.checkpoints.latest():
            self.users[:], self.items[:] = saved["users"], saved["items"]
            self.done, self.walks, score = saved["walked"], saved["plan"]["walks"], saved["plan"]["best"]
        else:
            self._init((data.validation.training if data.validation and not settings.walks else data).interactions)
        if data.validation:
            self.stopping = EarlyStopping(data.validation, patience=1, least_gain=_LEAST_GAIN, score=score)

    def _init(self, interactions: Sparse) -> None:
        rng, dimensions = np.random.default_rng(self.options.seed), self._settings.dimensions
        for vectors in self.users, self.items:
            vectors[:] = (rng.random(vectors.shape, np.float32) - 0.5) / dimensions
        if self._settings.start == "spectral":
            users, items = _spectral_init(interactions, dimensions, rng)
            self.users[:, : users.shape[1]] += users
            self.items[:, : items.shape[1]] += items

    def find_length(self, walker: Walker) -> None:
        """Train at the full step, on a walker that does not know the validation rows, until they stop improving."""
        self._walker, checks = walker, [_FIRST_CHECK * self._size]
        while checks[-1] < _MOST * self._size:
            checks.append(round(checks[-1] * _GROWTH))
        with track("Walking while validation improves") as advance:
            self.run(checks, advance)
        if not self.options.should_stop():
            # Falling takes at least a third of the run: the validation rows are learned there.
            self.walks = round(self.done / min(max(self._settings.steady, 1 / 3), 2 / 3))
            log.info("Validation levelled off after %s walks, of %s in all.", f"{self.done:,}", f"{self.walks:,}")

    def finish(self, walker: Walker) -> State:
        """The vectors after the remaining walks, or the best that were measured if training is stopped first."""
        if self.walks is not None:
            self._walker = walker
            if self.stopping and self.stopping.validation.included:
                self.stopping = None  # rows that are being learned say nothing about quality
            elif self.stopping:
                self.stopping.patience = None
            with track("Walking", self.walks) as advance:
                self.run([self.walks * point // _POINTS for point in range(1, _POINTS + 1)], advance)
        if self.done != self.walks and self.stopping and self.stopping.best:
            return self.stopping.best
        return self.snapshot()

    def train(self, until: int, advance: Advance) -> float:
        settings, walker, (users, items) = self._settings, self._walker, self._padded
        assert settings.item_decay is not None
        penalties = settings.margin, settings.user_decay, settings.item_decay
        size = min(_BATCH_PAIRS // (len(walker.confidences) * settings.negatives), (until - self.done) // 4 + 1)

        def learn(_: None, first: int) -> int:
            walks = min(size, until - first)
            # A batch's draws depend on its place alone, so a resumed run makes the same ones.
            drawn = walker.draw(walks, np.random.default_rng([self.options.seed, first, 1]))
            sgd(rows(users), rows(items), *drawn, walker.confidences, self._rate(first), *penalties)
            return walks

        for walks in Threads(self.options.threads).map(learn, None, range(self.done, until, size)):
            advance(walks)
        check_finite("hoprec", self.users, self.items)
        return self._loss()

    def _rate(self, walked: int) -> float:
        share = 1 if self.walks is None else (1 - walked / self.walks) / (1 - self._settings.steady)
        return self._settings.learning_rate * min(1, max(share, _LEAST_RATE))

    def _loss(self) -> float:
        """The mean loss of a walk, on the same sample each time."""
        walker = self._walker
        walks = _LOSS_PAIRS // (len(walker.confidences) * self._settings.negatives)
        users, positives, negatives = walker.draw(walks, np.random.default_rng(self.options.seed))
        scores = np.einsum("wd,wrnd->wrn", self.users[users], self.items[np.dstack([positives, negatives])])
        lead, confidence = scores[..., :1] - scores[..., 1:], walker.confidences[:, None]
        counted = (lead <= self._settings.margin * confidence) & (positives >= 0)[..., None]
        return float((confidence * np.logaddexp(0, -lead))[counted].sum() / walks)

    def snapshot(self) -> State:
        return {"users": self.users.copy(), "items": self.items.copy(), "walks": self.done}

    def checkpoint(self) -> State:
        plan = {"walks": self.walks, "best": self.stopping.score if self.stopping else 0.0}
        return {"users": self.users, "items": self.items, "walked": self.done, "plan": plan}


def _aligned(count: int, dimensions: int) -> Array:
    """Zeros in rows of whole cache lines, which two threads never share, on pages that spare the TLB."""
    width = -(-dimensions // LINE) * LINE
    buffer = np.zeros(count * width + _HUGE_PAGE // 2, np.float32)
    start = -buffer.ctypes.data % _HUGE_PAGE // 4
    return buffer[start : start + count * width].reshape(count, width)


def _spectral_init(interactions: Sparse, dimensions: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Users and items along roughly the leading singular vectors of the degree-normalised interactions.

    From noise, most of a run is spent learning popularity and then breaking away from it.
    Each row has one length, or is zero without interactions. Few items give fewer columns than `dimensions`.
    """
    by_user, by_item = (sp.diags_array(_inverse(np.sqrt(interactions.sum(axis=axis)))) for axis in (1, 0))
    matrix = by_user @ interactions @ by_item
    items = rng.standard_normal((matrix.shape[1], dimensions), np.float32)
    for _ in range(_POWER_ITERATIONS):
        items = np.linalg.qr(matrix.T @ (matrix @ items)).Q
    users = matrix @ items
    return _of_one_length(users), _of_one_length(matrix.T @ users)


def _of_one_length(vectors: Array) -> Array:
    return vectors * (_INIT_LENGTH * _inverse(np.linalg.norm(vectors, axis=1, keepdims=True)))


def _inverse(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
