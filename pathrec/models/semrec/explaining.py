"""A SemRec prediction taken apart: the bias estimate, each voice's share, and the ratings behind it."""

import numpy as np

from pathrec.models.base import Evidence, Part, leading
from pathrec.models.semrec.baseline import Baseline
from pathrec.models.semrec.voices import SimilarUsers, Voice


def baseline_parts(baseline: Baseline, user: int, item: int, unspoken: float) -> list[Part]:
    """`unspoken` is what no rating accounts for. Without centring, that is where silent paths fell back."""
    biases = baseline.biases
    if baseline.centred:
        return [Part("mean", biases.mean), Part("user bias", biases.users[user]), Part("item bias", biases.items[item])]
    return [Part("bias estimate, for silent paths", unspoken)] if abs(unspoken) > 1e-12 else []


def voice_part(voice: Voice, weight: float, user: int, item: int) -> Part:
    rows, strengths, values = voice.sources(user, item)
    if not (weight and strengths.any()):
        return Part(voice.name, 0.0)
    shares = weight * strengths * values / (strengths.sum() + voice.damping)
    order = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)]

    def piece(at: int) -> Evidence:
        row, ratings = int(rows[at]), voice.baseline.ratings
        if isinstance(voice, SimilarUsers):
            return Evidence("user", row, float(strengths[at] ** (1 / voice.sharpening)), float(ratings[row, item]))
        return Evidence("item", row, float(strengths[at]), float(ratings[user, row]))

    return Part(voice.name, float(shares.sum()), leading(order, shares, piece))
