"""Features of nodes: ready vectors, ready neighbour graphs, and text and images for a pretrained encoder."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.graph_schema.schema import Feature
from pathrec.loaders.features.source import FeatureInput, FeatureSource, some
from pathrec.loaders.table import Column

__all__ = ["FeatureSource", "read_feature"]

log = logging.getLogger(__name__)


def read_feature(
    name: str, source: FeatureSource, *, ids: Array, column: Callable[[Column], Array], folder: Path
) -> tuple[Feature, Array | Sparse]:
    """A modality with a row for each of `ids`. `column` gives a column of the node file in the same order."""
    from pathrec.loaders.features import raw, ready

    feature = FeatureInput(name, source, ids, folder)
    if source.form == "graph":
        return Feature("graph"), ready.read_graph(feature)
    vectors, encoder = (
        raw.encode(feature, column)
        if source.form in ("text", "images")
        else (ready.read_vectors(feature), source.encoder)
    )
    if len(lacking := ids[~np.any(vectors, axis=1)]):
        log.info("Feature %r: %s of %s nodes lack it: %s.", name, f"{len(lacking):,}", f"{len(ids):,}", some(lacking))
    return Feature("vectors", vectors.shape[1], encoder), vectors
