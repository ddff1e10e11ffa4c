"""The part of the path language that chooses events by order and time: `(last 3)`, `(next 7d)`, `(fade 0.8)`."""

from dataclasses import dataclass

import numpy as np

from pathrec._types import Array


@dataclass(frozen=True)
class Window:
    """How far away an event may lie, and what it counts for there. Both limits are inclusive."""

    moments: int | None = None
    seconds: float | None = None
    fade: float = 1.0  # the factor for each moment in between
    half_life: float | None = None  # in seconds

    def weights(self, between: Array, seconds: Array) -> Array:
        """What events count for with so many moments in between, and so many seconds away."""
        weights = self.fade ** between.astype(np.float64)
        return weights if self.half_life is None else weights * 0.5 ** (seconds / self.half_life)
