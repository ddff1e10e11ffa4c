"""Lists for which one Dask worker has no room, on three such workers, one of which is killed halfway.

    python benchmarks/shards.py [auto] [semrec] [--users 500000] [--limit 800]

The workers are processes with Dask's memory limit: their nanny kills one that passes it, and starts another.
"""

import argparse
import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from ranking_data import temporary_home

import pathrec
from pathrec.errors import ServerError

ITEMS, GENRES, RATINGS_EACH, FRIENDS_EACH = 2000, 40, 20, 10
LISTS = {"auto": 20_000, "semrec": 1024}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
SETTINGS = {
    "auto": {"task": "ranking", "members": ["pathscore", "itemknn"], "paths": ["UIGI", "U-[FOLLOWS]->UI"]},
    "semrec": {"paths": ["U(i)IGI(j)U|i=j"]},
}


def generated(users):
    """Users favour one genre and one band of items across the genres, and their friends share the band."""
    draw, user = np.random.default_rng(0), np.repeat(np.arange(users), RATINGS_EACH)
    bands = ITEMS // GENRES
    genre = np.where(draw.random(len(user)) < 0.5, user % GENRES, draw.integers(GENRES, size=len(user)))
    band = np.where(draw.random(len(user)) < 0.5, user // GENRES % bands, draw.integers(bands, size=len(user)))
    stars = (3 + (genre == user % GENRES) + draw.normal(0, 0.8, len(user))).round().clip(1, 5)
    one = np.repeat(np.arange(users), FRIENDS_EACH)
    frames = {
        "RATED": pd.DataFrame({"from": user, "to": band * GENRES + genre, "rating": stars}),
        "FOLLOWS": pd.DataFrame({"from": one, "to": (one + ITEMS * draw.integers(1, 200, len(one))) % users}),
        "IN": pd.DataFrame({"from": np.arange(ITEMS), "to": np.arange(ITEMS) % GENRES}),
    }
    ends = {"RATED": ("User", "Item"), "FOLLOWS": ("User", "User"), "IN": ("Item", "Genre")}
    relations = [
        {"type": name, "from": {"node": source, "column": "from"}, "to": {"node": target, "column": "to"}}
        | ({"weight": "rating"} if name == "RATED" else {})
        for name, (source, target) in ends.items()
    ]
    manifest = {"name": "generated", "nodes": {"User": {}, "Item": {}, "Genre": {}}, "relations": relations}
    return pathrec.read(manifest, frames={name: rows.drop_duplicates(["from", "to"]) for name, rows in frames.items()})


def peak_of(pid):
    """In MiB. `getrusage` would give that of the process which started it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def on_workers(run, users, count, limit):
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, memory_limit=f"{limit}MiB", **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        first, parts, listed, started = list(client.run(os.getpid).values()), [], 0, time.perf_counter()
        for part in run.recommend_batches(users, scheduler=cluster.scheduler_address):
            if listed < len(users) / 2 <= (listed := listed + part["user"].nunique()):
                os.kill(first[0], signal.SIGKILL)
            parts.append(part)
        seconds, lost = time.perf_counter() - started, len(set(first) - set(client.run(os.getpid).values()))
        peak = max(map(peak_of, client.run(os.getpid).values()))
        return pd.concat(parts, ignore_index=True), f"{seconds:.0f} s, {lost} lost, a peak of {peak:.0f} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SETTINGS))
    parser.add_argument("--users", type=int, default=500_000)
    parser.add_argument("--limit", type=int, default=800, help="of each worker, in MiB")
    given = parser.parse_args()
    with temporary_home():
        dataset = generated(given.users)
        for model in given.models:
            users = np.random.default_rng(0).choice(given.users, LISTS[model], replace=False).astype(str).tolist()
            run = dataset.train(model, settings=SETTINGS[model], split="none")
            started, here = time.perf_counter(), run.recommend(users)
            print(f"{model}, {len(users):,} lists on local threads: {time.perf_counter() - started:.0f} s", flush=True)
            for count in (1, 3):
                try:
                    there, cost = on_workers(run, users, count, given.limit)
                except ServerError as error:
                    print(f"  {count} workers: refused. {error}", flush=True)
                    continue
                same, gap = np.mean(here["item"] == there["item"]), (here["score"] - there["score"]).abs().max()
                print(f"  {count} workers: {cost}; {same:.4%} of the rows are the same, scores within {gap:.1g}")


if __name__ == "__main__":
    main()
