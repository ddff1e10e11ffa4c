"""What each voice would say of each known rating if that rating were unknown.

A rating makes its user more like all who gave the same score, so a feature that knew it would take all the weight.
"""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import LeftOut
from pathrec.algorithms.intensity import POWERS, Panel, Raters
from pathrec.evaluation.masking import among, keeping
from pathrec.graph_schema.path import MetaPath
from pathrec.models.semrec.entry import Entry, sees_ratings
from pathrec.models.semrec.voices import Heard, OwnRatings
from pathrec.models.training import Training


def similar_users_sums(
    data: Training, path: MetaPath, entry: Entry | None, raters: Raters, shifts: Array, folds: int, neighbours: int
) -> tuple[Array, Sparse | None]:
    """`Panel.on_pairs` for the known ratings: exactly where the path allows it, and otherwise fold by fold."""
    rated, blocks, similarity = data.ratings, data.options.blocks, data.counts.similarity(path)
    if entry is not None or not sees_ratings(data, path.chain.steps):
        removal = None if entry is None or not entry.tail.nnz else entry.removal(data, path.chain)
        return Panel(similarity, raters).on_pairs(
            rated.source, rated.target, blocks, shifts=shifts, removal=removal, neighbours=neighbours
        )
    sums, keys = np.empty((len(rated), 2, len(POWERS))), data.graph.edges(data.graph.schema.main.name).keys
    fold_of = np.random.default_rng(data.options.seed).permutation(len(rated)) % folds
    for fold in np.unique(fold_of):
        out = fold_of == fold
        held = rated.take(out)
        counts = data.counts.on(keeping(data.graph, ~among(keys, held.keys), held))
        panel = Panel(counts.similarity(path), raters)
        sums[out] = panel.on_pairs(held.source, held.target, blocks, shifts=shifts[out])[0]
    return sums, similarity.neighbours(neighbours, blocks) if neighbours else None


def own_ratings_heard(data: Training, voice: OwnRatings, left_out: LeftOut) -> Heard:
    """Without a rating its user's bias falls, and the user's other deviations rise by part of that."""
    users, items = data.ratings.source, data.ratings.target
    heard = voice.on_pairs(users, items)
    gives = sp.csr_array((left_out.item_gives[items], (users, items)), shape=data.shape)
    risen = left_out.user_shifts * voice.weighted(gives, users, items) * (heard.strength > 0)
    return heard._replace(total=heard.total + risen)
