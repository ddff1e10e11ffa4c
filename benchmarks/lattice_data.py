"""The data sets of the LATTICE benchmarks, each as a data set in memory and the options that split it."""

from pathlib import Path

import numpy as np
import pandas as pd

import pathrec


def _manifest(name, items, *more, **pairs):
    pairs = {"type": "LIKED", "from": {"node": "User", "column": 1}, "to": {"node": "Item", "column": 2}, **pairs}
    nodes = {"User": {}, "Item": items, **{relation["to"]["node"]: {} for relation in more}}
    return {"name": name, "nodes": nodes, "relations": [pairs, *more]}


def tiktok(data: Path):
    folder = data / "tiktok"
    features = {name: {"file": str(folder / f"{name}_feat.npy")} for name in ("image", "audio")}
    ends = {"from": {"node": "User", "column": "user"}, "to": {"node": "Item", "column": "item"}}
    manifest = _manifest(
        "tiktok", {"features": features}, file=str(folder / "interactions.tsv"), columns=["split"], **ends
    )
    return pathrec.read(manifest), {"split": "column:split"}


def baby(data: Path):
    return pathrec.read(data / "amazon-baby", preset="lattice"), {"split": "column:split"}


def movies(data: Path):
    """The MovieLens 1M films that have a plot and a poster, with their genres. Ratings of 4 and 5 count."""
    folder = data / "ml-1m-content"
    ids = str(folder / "item_ids.txt")
    features = {name: {"file": str(folder / f"{name}_feat.npy"), "ids": ids} for name in ("text", "image")}
    item = {"node": "Item", "unlisted": "skip"}
    genres = {
        "type": "IN_GENRE",
        "file": str(data / "ml-1m" / "movies.dat"),
        "from": {**item, "column": 1},
        "to": {"node": "Genre", "column": 3, "split": "|"},
    }
    ratings = {"file": str(data / "ml-1m" / "ratings-no-timestamps.dat.gz"), "to": {**item, "column": 2}, "weight": 3}
    manifest = _manifest("movies", {"file": ids, "id": 1, "features": features}, genres, **ratings)
    return pathrec.read(manifest), {"min_rating": 4}


def clustered(items: int, width: int, generator):
    """Vectors with topics inside topics, and noise of a falling spectrum, as encoders give; and each one's topic."""
    topics = max(items // 100, 1)
    topic = generator.integers(topics, size=items)
    centres = generator.normal(size=(32, width))[np.arange(topics) % 32] + generator.normal(size=(topics, width))
    vectors = generator.standard_normal((items, width), np.float32) * np.float32(2)
    vectors += centres.astype(np.float32)[topic]
    vectors *= np.arange(1, width + 1, dtype=np.float32) ** -0.35
    return vectors, topic


def generated(folder: Path, items: int = 100_000, users: int = 50_000, pairs: int = 1_050_000):
    """Two 384-wide modalities. Each user keeps to three topics, and popularity has a long tail."""
    generator = np.random.default_rng(0)
    features = {}
    for name in ("image", "text"):
        vectors, topic = clustered(items, 384, generator)
        np.save(folder / f"{name}.npy", vectors)
        features[name] = {"file": str(folder / f"{name}.npy")}
    by_topic, sizes = np.argsort(topic), np.bincount(topic)
    user = generator.integers(users, size=pairs)
    chosen = generator.integers(len(sizes), size=(users, 3))[user, generator.integers(3, size=pairs)]
    item = by_topic[(sizes.cumsum() - sizes)[chosen] + (generator.random(pairs) ** 1.5 * sizes[chosen]).astype(int)]
    frames = {"pairs": pd.DataFrame({"user": user, "item": item}), "items": pd.DataFrame({"id": range(items)})}
    manifest = _manifest("generated", {"file": "items", "id": 1, "features": features}, file="pairs")
    return pathrec.read(manifest, frames=frames), {"split": "none"}
