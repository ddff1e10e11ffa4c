"""HOP-Rec's accuracy, speed and scale, beside its peers.

python benchmarks/hoprec.py [speed] [accuracy] [paths] [scale] --data DIR
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from ranking_data import NAMES, THREADS, network, ranking_dataset, report, split_rows, temporary_home
from threadpoolctl import threadpool_limits

import pathrec

PUBLISHED_WALKS = {"ml-1m-liked": 60_000_000, "citeulike": 90_000_000}


def matrix(rows):
    ends = [pd.factorize(rows[end])[0].astype(np.int32) for end in ("user", "item")]
    return sp.csr_matrix((np.ones(len(rows), np.float32), ends))


def seconds(work, *args, **options):
    started = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - started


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
    rows = split_rows("ml-1m-liked", data, ["train"])
    dataset, liked, walks = network("ml-1m-liked", rows), matrix(rows), 6_000_000
    for _ in range(5):  # in turns, so that a busy moment of the machine does not favour either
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


def accuracy(data):
    for name in NAMES:
        dataset = ranking_dataset(name, data)
        default = report(dataset, data, "defaults", "hoprec")
        published = report(dataset, data, "published", "hoprec", preset="published", walks=PUBLISHED_WALKS[name])
        print(f"{name}: the defaults take {default.record['fit_seconds'] / published.record['fit_seconds']:.1%}")


def paths(data):
    for name in NAMES:
        report(ranking_dataset(name, data, sides=True), data, "with side relations", "hoprec")


def generated(edges):
    """Long tails, with 50 edges for each user and 100 for each item on average."""
    rng, drawn = np.random.default_rng(0), round(1.05 * edges)
    users, items = ((edges // each * rng.random(drawn) ** 2).astype(np.int64) for each in (50, 100))
    keys = pd.unique(users << 32 | items)[:edges]
    return network(f"generated-{edges}", pd.DataFrame({"user": keys >> 32, "item": keys & 2**32 - 1}))


def scale(data):
    sizes, walks, costs = (1_000_000, 10_000_000), 12_000_000, []
    for dataset in [*map(generated, sizes)] * 3:  # in turns, as above
        setup, _ = walking_time(dataset, 10)
        taken, run = walking_time(dataset, walks)
        users, items = 4000, len(run.model.tables()["item_embeddings"].values)
        scoring = min(seconds(run.recommend, range(users)) for _ in range(2))
        costs.append([setup, (taken - setup) / walks * 1e9, scoring / users / items * 1e9])
    for edges, (setup, walk, score) in zip(sizes, np.median(np.reshape(costs, (-1, 2, 3)), axis=0), strict=True):
        print(f"{edges:,} edges: {setup:.1f} s to set up, {walk:.0f} ns a walk, {score:.2f} ns a score")


def main():
    parts = {part.__name__: part for part in (speed, accuracy, paths, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    given = parser.parse_args()
    with temporary_home():
        walking_time(generated(10_000), 1000)[1].recommend()  # compiles the kernels
        for part in given.parts:
            parts[part](given.data)


if __name__ == "__main__":
    main()
