"""The views of which items are alike: one neighbour graph for each feature and each meta path."""

import logging
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.neighbours import ExactSearch, feature_neighbours, normalised
from pathrec.algorithms.similarity import Similarity
from pathrec.algorithms.sparse import row_shares
from pathrec.errors import InputError, choices
from pathrec.graph_schema.listing import list_paths
from pathrec.graph_schema.path import MetaPath
from pathrec.models.change import Rows
from pathrec.models.lattice.settings import LatticeSettings
from pathrec.models.paths import checked_paths
from pathrec.models.peers import cosines, nearest_learned
from pathrec.models.training import Training

log = logging.getLogger(__name__)

_MOST_CHOSEN_PATHS = 8
_OVERLAP_SAMPLE = 20_000


class Modality(NamedTuple):
    name: str
    fixed: Sparse  # normalised
    vectors: Array | None = None  # what a graph can be learned from


def resolved(settings: LatticeSettings, data: Training) -> LatticeSettings:
    """The settings with their features and paths checked, and chosen where they were left open."""
    known = data.graph.schema.node_types[data.item_type].features
    features = list(dict.fromkeys(known if settings.features is None else settings.features))
    for name in features:
        if name not in known:
            raise InputError(f"{data.item_type} has no feature {name!r}. {choices(name, known)}")
    item, usual = data.item_type, _sensible_paths(data)
    paths = checked_paths(data, settings.paths or [], "LATTICE", item, item, example=next(iter(usual), None))
    if not features and not paths:
        paths = usual
        log.info("With no item features, the modalities are these paths: %s.", ", ".join(map(str, paths)))
    return settings.model_copy(update={"features": features, "paths": [path.long for path in paths]})


def _sensible_paths(data: Training) -> list[MetaPath]:
    """Links between items, and shared attributes; failing those, shared users."""
    schema = data.graph.schema
    paths = [
        path
        for path in list_paths(schema, data.item_type, data.item_type, 2)
        if len(path.chain.steps) == 1 or path.chain.symmetric
    ]
    beside = [path for path in paths if path.chain.steps[0].relation not in schema.interactions]
    return (beside or paths)[:_MOST_CHOSEN_PATHS]


def gather(settings: LatticeSettings, data: Training, own_search: ExactSearch | None) -> list[Modality]:
    found = [_of_feature(name, settings, data, own_search) for name in settings.features or []]
    for text in settings.paths or []:
        path = data.counts.path(text)
        name = path.long if path.short in (settings.features or []) else path.short
        found.append(Modality(name, _along(path, settings.neighbours, data)))
    for modality in found:
        if not modality.fixed.nnz:
            log.warning("No item has a neighbour by %s.", modality.name)
    return [m._replace(fixed=normalised(m.fixed + m.fixed.T if settings.mutual else m.fixed)) for m in found]


def _of_feature(name: str, settings: LatticeSettings, data: Training, own_search: ExactSearch | None) -> Modality:
    feature = data.graph.feature(data.item_type, name)
    graph = feature_neighbours(
        name, feature, settings.neighbours, data.options.blocks, settings.exact_up_to, own_search
    )
    return Modality(name, graph, None if sp.issparse(feature) else feature)


def of_newcomers(settings: LatticeSettings, data: Training, items: Rows, rows: Array) -> list[Sparse]:
    """For each modality, items by items: the nearest learned items of these rows, with weights that add up to 1."""
    if not len(rows):
        return [
            sp.csr_array((len(items),) * 2, dtype=np.float32)
            for _ in (*(settings.features or []), *(settings.paths or []))
        ]
    views = [cosines(data.graph.feature(data.item_type, name)) for name in settings.features or []]
    views += [_similarity(data.counts.path(text), data).rows for text in settings.paths or []]
    return [row_shares(nearest_learned(data, items, rows, view, settings.neighbours)) for view in views]


def _similarity(path: MetaPath, data: Training) -> Similarity:
    measure = "pathsim" if path.chain.symmetric and len(path.chain.steps) % 2 == 0 else "hetesim"
    return data.counts.similarity(path, measure)


def _along(path: MetaPath, k: int, data: Training) -> Sparse:
    others = _similarity(path, data).neighbours(k - 1, data.options.blocks)
    # As with features, an item is one of its own neighbours, even where many others tie with it.
    return sp.csr_array(others + sp.diags_array((np.diff(others.indptr) > 0).astype(float)))


def overlaps(modalities: list[Modality], seen: Sparse) -> Array:
    """For each modality, how much more often than chance two neighbours share a user."""
    holders, generator = seen.T.tocsr(), np.random.default_rng(0)
    warm = np.diff(holders.indptr) > 0

    def shared(first: Array, second: Array) -> float:
        parts = np.array_split(np.arange(len(first)), 16)
        return sum(
            np.count_nonzero(np.diff(holders[first[p]].multiply(holders[second[p]]).indptr)) for p in parts
        ) / max(len(first), 1)

    found = []
    for modality in modalities:
        first, second = modality.fixed.tocoo().coords
        usable = np.flatnonzero((first != second) & warm[first] & warm[second])
        sample = generator.permutation(usable)[:_OVERLAP_SAMPLE]
        found.append(
            shared(first[sample], second[sample]) - shared(first[sample], generator.permutation(second[sample]))
        )
    return np.maximum(found, 0)
