"""A split as the user's own files, read or written."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.evaluation.splits import Parts, Split
from pathrec.graph_schema.edges import Edges, among
from pathrec.graph_schema.graph import Graph
from pathrec.runs.tables import numbered, read_table

log = logging.getLogger(__name__)


def read_parts(graph: Graph, files: Sequence[str], by_event: bool = False) -> Parts:
    """`by_event`, a `time` column tells which of a pair's loaded events a row is."""
    main = graph.schema.main
    optional = ["rating"] * bool(main.weight) + ["time"] * by_event
    tables = [read_table(file, ["user", "item"], optional) for file in files]
    users, user_ids = numbered(graph.nodes(main.source), pd.concat([table["user"] for table in tables]))
    items, item_ids = numbered(graph.nodes(main.target), pd.concat([table["item"] for table in tables]))
    if main.symmetric:
        inside = (users < graph.size(main.source)) & (items < graph.size(main.source))
        users[inside], items[inside] = graph.nodes(main.source).oriented(users[inside], items[inside])
    stored = graph.edges(main.name)
    ends = np.cumsum([len(table) for table in tables])[:-1]
    train, *held = (
        Edges(source, target, _column(table, "rating"), _column(table, "time")).merged("latest")
        for source, target, table in zip(np.split(users, ends), np.split(items, ends), tables, strict=True)
    )
    loaded = _at(train, stored, stored.weight)
    absent = np.flatnonzero(~among(train.keys, stored.keys))
    if len(absent):
        user, item = user_ids[train.source[absent[0]]], item_ids[train.target[absent[0]]]
        problem = (
            f"{len(absent):,} of the {len(train):,} pairs in {files[0]} are no {main.name} edges of {graph.name}, "
            f"such as user {user!r} with item {item!r}."
        )
        if 2 * len(absent) > len(train):
            raise InputError(f"{problem} A training file picks from the loaded edges: check its columns and ids.")
        log.warning("%s They are left out: load them to train on them.", problem)
    if main.feedback == "rating" and train.weight is not None and loaded is not None:
        differing = np.count_nonzero(np.abs(train.weight - loaded) > 1e-6)
        if differing:
            log.warning("%d ratings in %s differ from the loaded ones, which are used.", differing, files[0])
    for file, part in zip(files[1:], held, strict=True):
        if by_event and part.time is None:
            _check_not_loaded(file, part, train, stored)
        new = np.flatnonzero((part.source >= graph.size(main.source)) | (part.target >= graph.size(main.target)))
        if len(new):
            example = f"user {user_ids[part.source[new[0]]]!r} with item {item_ids[part.target[new[0]]]!r}"
            log.warning("%d pairs in %s have an id that %s lacks, such as %s.", len(new), file, graph.name, example)
    held = [
        part if part.weight is not None else replace(part, weight=_at(part, stored, stored.weight)) for part in held
    ]
    if not by_event:
        held = [replace(part, time=_at(part, stored, stored.time)) for part in held]
    return Parts([train, *held], user_ids, item_ids)


def _column(table: pd.DataFrame, name: str) -> Array | None:
    return table[name].to_numpy(float) if name in table else None


def _check_not_loaded(file: str, held: Edges, train: Edges, stored: Edges) -> None:
    """A held-out repeat without its time cannot be hidden. The file's new pairs tell whether its rows were loaded."""
    repeated = among(held.keys, train.keys)
    if repeated.any() and among(held.keys[~repeated], stored.keys).any():
        raise InputError(
            f"{file} repeats {repeated.sum():,} training pairs, and nothing tells which of their loaded events to "
            "hide. Give it a `time` column in seconds since 1970, as `pathrec split --include-seen` writes it."
        )


def _at(part: Edges, stored: Edges, values: Array | None) -> Array | None:
    """The stored edges' `values` for these pairs. NaN for those that are not stored."""
    if values is None or not len(stored):
        return None
    keys = stored.keys
    at = np.minimum(np.searchsorted(keys, part.keys), len(keys) - 1)
    return np.where(keys[at] == part.keys, values[at], np.nan)


def split_rows(split: Split) -> pd.DataFrame:
    """Every pair with its part: train, valid or test. Where events were held out, every event, with its time."""
    train = split.inner.edges(split.graph.schema.main.name)
    by_event = split.include_seen and train.time is not None
    frames = []
    for part, pairs in [("train", train), ("valid", split.validation), ("test", split.test)]:
        edges = pairs.unmerged() if by_event else pairs
        columns = {"user": split.user_ids[edges.source], "item": split.item_ids[edges.target]}
        if train.weight is not None and edges.weight is not None:
            columns["rating"] = edges.weight
        if by_event and edges.time is not None:
            columns["time"] = edges.time
        frames.append(pd.DataFrame(columns).astype({"user": str, "item": str}).assign(part=part))
    return pd.concat(frames, ignore_index=True)
