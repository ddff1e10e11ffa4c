"""The HOP-Rec paper's two data sets, in memory. `data_dir` holds data/ and splits/."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from datasets import fixed_split

import pathrec

NAMES = ["ml-1m-liked", "citeulike"]
THREADS = 2


def network(name, liked, sides=None):
    """Frames of (user, item), and {relation: (source type, target type, frame)}, as a data set."""
    ends = {"LIKED": ("User", "Item", liked)} | (sides or {})
    relations = [
        {
            "type": relation,
            "from": {"node": source, "column": rows.columns[0]},
            "to": {"node": target, "column": rows.columns[1]},
            "symmetric": source == target,
        }
        for relation, (source, target, rows) in ends.items()
    ]
    nodes = {node: {} for *types, _ in ends.values() for node in types}
    manifest = {"name": name, "nodes": nodes, "relations": relations}
    return pathrec.read(manifest, frames={relation: rows for relation, (_, _, rows) in ends.items()})


def split_rows(name, data_dir, parts=("train", "test")):
    folder = Path(data_dir) / "splits" / name
    return pd.concat([pd.read_csv(folder / f"{part}.csv.gz") for part in parts], ignore_index=True)


def _movielens_sides(folder, liked):
    options = {"sep": "::", "engine": "python", "encoding": "latin-1"}
    movies = pd.read_csv(folder / "ml-1m" / "movies.dat", names=["item", "title", "genre"], **options)
    users = pd.read_csv(folder / "ml-1m" / "users.dat", names=["user", "sex", "age", "occupation", "zip"], **options)
    movies, users = movies[movies["item"].isin(liked["item"])], users[users["user"].isin(liked["user"])]
    genres = movies[["item"]].assign(genre=movies["genre"].str.split("|")).explode("genre")
    traits = {f"OF_{key.upper()}": ("User", key.title(), users[["user", key]]) for key in ("sex", "age", "occupation")}
    return {"IN_GENRE": ("Item", "Genre", genres), **traits}


def _citeulike_sides(folder, liked):
    def lists(file):
        """Line n holds a count, then the articles of node n."""
        lines = (folder / "citeulike-t" / file).read_text().splitlines()
        pairs = [(int(item), n) for n, line in enumerate(lines) for item in line.split()[1:]]
        return pd.DataFrame(pairs, columns=["item", "other"]).loc[lambda rows: rows["item"].isin(liked["item"])]

    cited = lists("citations.dat").loc[lambda rows: rows["other"].isin(liked["item"]) & (rows["item"] != rows["other"])]
    return {"TAGGED": ("Item", "Tag", lists("tag-item.dat")), "CITES": ("Item", "Item", cited)}


def ranking_dataset(name, data_dir, sides=False):
    """With `sides`: genres, sex, age and occupation for "ml-1m-liked"; tags and citations for "citeulike"."""
    liked = split_rows(name, data_dir)
    read_sides = _citeulike_sides if name == "citeulike" else _movielens_sides
    return network(name, liked, read_sides(Path(data_dir) / "data", liked) if sides else None)


def report(dataset, data_dir, label, model, threads=THREADS, **settings):
    """Train on the fixed split, and print precision, recall, MAP and NDCG at 10."""
    run = dataset.train(model, settings=settings, split=fixed_split(dataset.name, data_dir), threads=threads)
    figures = " / ".join(f"{run.metrics[f'{metric}@10']:.4f}" for metric in ("precision", "recall", "map", "ndcg"))
    print(
        f"{dataset.name}, {label}: {figures}, trained in {run.record['fit_seconds']:.1f} s as {run.model}", flush=True
    )
    return run


@contextmanager
def temporary_home():
    """Keeps a benchmark's runs out of the user's own."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["PATHREC_HOME"] = home
        yield
