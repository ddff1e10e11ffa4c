"""HOP-Rec's vectors while they learn: lock-free threads over batches of walks."""

from collections.abc import Callable

import numpy as np

from pathrec._progress import Advance
from pathrec._types import Array, Sparse
from pathrec.algorithms._ranking_kernel import LINE, descend, rows
from pathrec.algorithms.blocks import Threads
from pathrec.models.embeddings import check_finite
from pathrec.models.hoprec.routes import Walker
from pathrec.models.hoprec.settings import HopRecSettings
from pathrec.models.hoprec.starting import spectral_start
from pathrec.models.training import Options

_BATCH_PAIRS = 2**17  # a few milliseconds: long beside Python's overhead, short beside a wait for Ctrl-C
_LOSS_PAIRS = 2**14
_HUGE_PAGE = 2**21


def _aligned(count: int, dimensions: int) -> Array:
    """Zeros in rows of whole cache lines, which two threads never share, on pages that spare the TLB."""
    width = -(-dimensions // LINE) * LINE
    buffer = np.zeros(count * width + _HUGE_PAGE // 2, np.float32)
    start = -buffer.ctypes.data % _HUGE_PAGE // 4
    return buffer[start : start + count * width].reshape(count, width)


class Descent:
    def __init__(self, shape: tuple[int, int], settings: HopRecSettings, options: Options) -> None:
        self._settings, self._options = settings, options
        self._padded = [_aligned(count, settings.dimensions) for count in shape]
        self.users, self.items = (matrix[:, : settings.dimensions] for matrix in self._padded)
        self.walked = 0

    def start(self, interactions: Sparse) -> None:
        rng, dimensions = np.random.default_rng(self._options.seed), self._settings.dimensions
        for vectors in self.users, self.items:
            vectors[:] = (rng.random(vectors.shape, np.float32) - 0.5) / dimensions
        if self._settings.start == "spectral":
            users, items = spectral_start(interactions, dimensions, rng)
            self.users[:, : users.shape[1]] += users
            self.items[:, : items.shape[1]] += items

    def walk(self, walker: Walker, until: int, rate: Callable[[int], float], advance: Advance) -> None:
        """Learn until this many walks are made, with the step size that `rate` gives for the walks so far."""
        settings, (users, items) = self._settings, self._padded
        assert settings.item_decay is not None
        penalties = settings.margin, settings.user_decay, settings.item_decay
        size = min(_BATCH_PAIRS // (len(walker.confidences) * settings.negatives), (until - self.walked) // 4 + 1)

        def learn(_: None, first: int) -> int:
            walks = min(size, until - first)
            # A batch's draws depend on its place alone, so a resumed run makes the same ones.
            drawn = walker.draw(walks, np.random.default_rng([self._options.seed, first, 1]))
            descend(rows(users), rows(items), *drawn, walker.confidences, rate(first), *penalties)
            return walks

        for walks in Threads(self._options.threads).map(learn, None, range(self.walked, until, size)):
            advance(walks)
        self.walked = until
        check_finite("hoprec", self.users, self.items)

    def scores(self, users: Array) -> Array:
        return self.users[users] @ self.items.T

    def loss(self, walker: Walker) -> float:
        """The mean loss of a walk, on the same sample each time."""
        walks = _LOSS_PAIRS // (len(walker.confidences) * self._settings.negatives)
        users, positives, negatives = walker.draw(walks, np.random.default_rng(self._options.seed))
        scores = np.einsum("wd,wrnd->wrn", self.users[users], self.items[np.dstack([positives, negatives])])
        lead, confidence = scores[..., :1] - scores[..., 1:], walker.confidences[:, None]
        counted = (lead <= self._settings.margin * confidence) & (positives >= 0)[..., None]
        return float((confidence * np.logaddexp(0, -lead))[counted].sum() / walks)
