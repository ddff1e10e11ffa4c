"""HOP-Rec's accuracy, speed and scale, beside its peers.

python benchmarks/hoprec.py [speed] [accuracy] [paths] [peers] [scale] --data DIR
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from datasets import fixed_split
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from threadpoolctl import threadpool_limits

import pathrec

THREADS = 2
PUBLISHED_WALKS = {"ml-1m-liked": 60_000_000, "citeulike": 90_000_000}
METRICS = ["precision@10", "recall@10", "map@10", "ndcg@10"]


def network(name, liked, **sides):
    """Frames of (user, item), and of (item, other) by the other's node type, as a data set in memory."""
    ends = {"LIKED": ("User", "Item", liked)} | {f"HAS_{n.upper()}": ("Item", n, rows) for n, rows in sides.items()}
    relations = [
        {
            "type": relation,
            "from": {"node": source, "column": rows.columns[0]},
            "to": {"node": target, "column": rows.columns[1]},
            "symmetric": source == target,
        }
        for relation, (source, target, rows) in ends.items()
    ]
    manifest = {"name": name, "nodes": {node: {} for node in ["User", "Item", *sides]}, "relations": relations}
    return pathrec.read(manifest, frames={relation: rows for relation, (_, _, rows) in ends.items()})


def split_rows(data, name, parts=("train", "test")):
    return pd.concat([pd.read_csv(data / "splits" / name / f"{part}.csv.gz") for part in parts], ignore_index=True)


def matrix(rows):
    ends = [pd.factorize(rows[end])[0].astype(np.int32) for end in ("user", "item")]
    return sp.csr_matrix((np.ones(len(rows), np.float32), ends))


def seconds(work, *args, **options):
    started = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - started


def report(data, dataset, label, model, **settings):
    run = dataset.train(model, settings=settings, split=fixed_split(dataset.name, data), threads=THREADS)
    figures = " / ".join(f"{run.metrics[metric]:.4f}" for metric in METRICS)
    chosen = {key: value for key, value in run.record["settings"].items() if key in ("walks", "path_confidences")}
    print(f"{dataset.name}, {label}: {figures}, trained in {run.record['fit_seconds']:.1f} s {chosen or ''}")
    return run


def walking_time(dataset, walks, **settings):
    """The whole fit, with building its tables. Returns the run too."""
    run = dataset.train(pathrec.HopRec(preset="published", walks=walks, **settings), split="none", threads=THREADS)
    return run.record["fit_seconds"], run


def bpr_pairs_a_second(liked):
    """Over its epochs alone. An epoch draws as many pairs as there are interactions."""
    times = []
    with threadpool_limits(1, "blas"):
        peer = BayesianPersonalizedRanking(factors=120, iterations=10, num_threads=THREADS)
        peer.fit(liked, show_progress=False, callback=lambda epoch, elapsed, *_: times.append(elapsed))
    return liked.nnz / statistics.mean(times)


def speed(data):
    rows = split_rows(data, "ml-1m-liked", ["train"])
    dataset, liked, walks = network("ml-1m-liked", rows), matrix(rows), 6_000_000
    for _ in range(3):  # in turns, so that a busy moment of the machine does not favour either
        taken, run = walking_time(dataset, walks)
        ours = walks * run.model.settings.orders * run.model.settings.negatives / taken
        theirs = bpr_pairs_a_second(liked)
        print(f"million pairs a second: hoprec {ours / 1e6:.1f}, BPR {theirs / 1e6:.2f}, ratio {ours / theirs:.1f}")
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(factors=120, num_threads=THREADS)
    peer.user_factors, peer.item_factors = (run.model.tables()[f"{end}_embeddings"].values for end in ("user", "item"))
    ours = min(seconds(run.recommend) for _ in range(5))
    theirs = min(seconds(peer.recommend, np.arange(liked.shape[0]), liked) for _ in range(5))
    print(f"top 10 for all users: hoprec {ours:.3f} s, implicit {theirs:.3f} s")


def accuracy(data, names):
    for name in names:
        dataset = network(name, split_rows(data, name))
        default = report(data, dataset, "defaults", "hoprec")
        published = report(data, dataset, "published", "hoprec", preset="published", walks=PUBLISHED_WALKS[name])
        print(f"{name}: the defaults take {default.record['fit_seconds'] / published.record['fit_seconds']:.1%}")


def paths(data):
    liked = split_rows(data, "citeulike")

    def lists(file):
        """Line n holds a count, then the articles of node n."""
        lines = (data / "data" / "citeulike-t" / file).read_text().splitlines()
        pairs = [(int(item), n) for n, line in enumerate(lines) for item in line.split()[1:]]
        return pd.DataFrame(pairs, columns=["item", "other"]).loc[lambda rows: rows["item"].isin(liked["item"])]

    cited = lists("citations.dat").loc[lambda rows: rows["other"].isin(liked["item"]) & (rows["item"] != rows["other"])]
    report(data, network("citeulike", liked, Tag=lists("tag-item.dat"), Item=cited), "tags and citations", "hoprec")


def peers(data, names):
    for name in names:
        dataset = network(name, split_rows(data, name))
        for model in "als", "bpr", "warp", "kos":
            report(data, dataset, model, model)


def generated(edges):
    """Long tails, with 50 edges for each user and 100 for each item on average."""
    rng, drawn = np.random.default_rng(0), round(1.05 * edges)
    users, items = ((edges // each * rng.random(drawn) ** 2).astype(np.int64) for each in (50, 100))
    keys = pd.unique(users << 32 | items)[:edges]
    return network(f"generated-{edges}", pd.DataFrame({"user": keys >> 32, "item": keys & 2**32 - 1}))


def scale(data):
    for edges in 1_000_000, 10_000_000:
        dataset, walks = generated(edges), 6_000_000
        setup, _ = walking_time(dataset, 10)
        taken, run = walking_time(dataset, walks)
        users, items = 4000, len(run.model.tables()["item_embeddings"].values)
        scoring = min(seconds(run.recommend, range(users)) for _ in range(2))
        print(
            f"{edges:,} edges: {setup:.1f} s to set up, {(taken - setup) / walks * 1e9:.0f} ns a walk, "
            f"{scoring / users / items * 1e9:.2f} ns a score"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "accuracy", "paths", "peers", "scale"])
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--only", choices=PUBLISHED_WALKS, help="one data set, for accuracy and peers")
    given = parser.parse_args()
    names = [given.only] if given.only else list(PUBLISHED_WALKS)
    parts = {
        "speed": speed,
        "accuracy": lambda data: accuracy(data, names),
        "paths": paths,
        "peers": lambda data: peers(data, names),
        "scale": scale,
    }
    with tempfile.TemporaryDirectory() as home:
        os.environ["PATHREC_HOME"] = home
        warm_up = generated(10_000)
        for width in 120, pathrec.HopRec().settings.dimensions:  # each width has its own compiled kernel
            walking_time(warm_up, 1000, dimensions=width)[1].recommend()
        for part in given.parts:
            parts[part](given.data)


if __name__ == "__main__":
    main()
