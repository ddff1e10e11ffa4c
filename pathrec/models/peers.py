"""Placing the items that training knew nothing of, by the most similar items that it did know."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.sparse import row_shares, scaled, unit_rows
from pathrec.models.change import Rows
from pathrec.models.graph_features import described, idf_weighted
from pathrec.models.training import Training

Similarities = Callable[[Array], Array]  # of some items to all
_PEERS = 20  # in each view of similarity
_EVENTS_AT_PAR = 3  # this many users of an item say as much about it as all its attributes and features
_COMMON = 2_000  # items that share an attribute
_FOUND = WeakKeyDictionary[Rows, Sparse]()


def unlearned(data: Training, items: Rows) -> Array:
    """The items to place: newcomers, and those whose first interactions came after training."""
    return ~items.learned & (items.new | (data.interactions.sum(axis=0) > 0))


def peers_of(data: Training, items: Rows) -> Sparse:
    """Items by items. An `unlearned` item's row has weights on learned items that add up to 1, if any is like it."""
    if items not in _FOUND:  # the members of an ensemble share them
        _FOUND[items] = _peers(data, items)
    return _FOUND[items]


def _peers(data: Training, items: Rows) -> Sparse:
    graph, rows, none = data.graph, np.flatnonzero(unlearned(data, items)), sp.csr_array((len(items), len(items)))
    if not len(rows):
        return none.astype(np.float32)
    features = graph.schema.node_types[data.item_type].features
    views = [_by_attributes(data), *(cosines(graph.feature(data.item_type, name)) for name in features)]
    by_content = row_shares(sum((row_shares(nearest_learned(data, items, rows, view)) for view in views), none))
    users = data.interactions.T.tocsr()
    by_users = row_shares(nearest_learned(data, items, rows, _sparse_cosines(users)))
    return row_shares(by_content + scaled(by_users, users.sum(axis=1) / _EVENTS_AT_PAR))


def cosines(vectors: Array | Sparse) -> Similarities:
    """Of the items' vectors. A sparse square matrix is a graph among the items."""
    if isinstance(vectors, np.ndarray):
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return lambda rows: units[rows] @ units.T
    return _sparse_cosines(_with_itself(vectors))


def _sparse_cosines(vectors: Sparse) -> Similarities:
    units = unit_rows(vectors)
    columns = units.T.tocsr()
    return lambda rows: (units[rows] @ columns).toarray()


def nearest_learned(data: Training, items: Rows, rows: Array, similarities: Similarities, k: int = _PEERS) -> Sparse:
    """Items by items: for these rows, the similarities of the `k` nearest learned items."""
    # Imported here: numba is slow to load, and saved models import this module without searching.
    from pathrec.algorithms._top_k import strongest

    learned, shape = np.flatnonzero(items.learned), (len(items), len(items))
    if not len(learned):
        return sp.csr_array(shape, dtype=np.float32)
    # Among the many that share a category, the choice must not depend on the order of the rows.
    learned = learned[np.argsort(pd.util.hash_array(data.graph.nodes(data.item_type).ids[learned], categorize=False))]
    blocks = (similarities(rows[block]).take(learned, axis=1) for block in row_blocks(len(rows), 8 * len(items)))
    found = sp.vstack([strongest(block, min(k, len(learned))) for block in blocks], format="coo", dtype=np.float32)
    return sp.csr_array((found.data, (rows[found.row], learned[found.col])), shape=shape)


def _by_attributes(data: Training) -> Similarities:
    """Neighbours and property values side by side. A rare one weighs more."""
    kinds = described(data, data.item_type, features=False).values()
    blocks = [_with_itself(kind.matrix()) if kind.links else kind.matrix() for kind in kinds]
    held = sp.hstack([sp.csr_array((data.shape[1], 1)), *blocks], format="csr")
    units = idf_weighted(held)
    columns, rare = units.T.tocsr(), np.bincount(held.indices, minlength=held.shape[1]) <= _COMMON
    # The common attributes are most of the work, and say little of an item that has rare ones.
    telling = scaled(units, columns=rare)
    asking = telling + scaled(units, telling.sum(axis=1) == 0)
    return lambda rows: (asking[rows] @ columns).toarray()


def _with_itself(links: Sparse) -> Sparse:
    """So that two items that are linked have a neighbour in common."""
    return links.maximum(sp.eye_array(links.shape[0], format="csr"))
