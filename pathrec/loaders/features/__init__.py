"""Features of nodes: ready vectors, ready neighbour graphs, and text and images for a pretrained encoder."""

from collections.abc import Callable
from pathlib import Path

from pathrec._types import Array, Sparse
from pathrec.graph_schema.schema import Feature
from pathrec.loaders.features.source import Column, FeatureSource

__all__ = ["FeatureSource", "read_feature"]


def read_feature(
    name: str, source: FeatureSource, *, ids: Array, column: Callable[[Column], Array], folder: Path
) -> tuple[Feature, Array | Sparse]:
    """A modality with a row for each of `ids`. `column` gives a column of the node file in the same order."""
    from pathrec.loaders.features import raw, ready

    place = ready.Place(name, source, ids, folder)
    if source.form == "graph":
        return Feature("graph"), ready.read_graph(place)
    if source.form in ("npy", "parquet"):
        vectors, encoder = ready.read_vectors(place), None
    else:
        vectors, encoder = raw.encode(place, column)
    return Feature("vectors", vectors.shape[1], encoder), vectors
