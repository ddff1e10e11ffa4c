"""Work that splits, on two one-thread Dask workers against two local threads.

    python benchmarks/cluster.py DATA_DIR [--data yelp] [--repeats 2]

A cluster's time includes sending the factors. Every result is checked against the local one.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from datasets import PAPER_PATHS, fixed_split, manifest
from distributed import LocalCluster
from threadpoolctl import threadpool_limits

import pathrec
from pathrec.algorithms.blocks import running
from pathrec.algorithms.neighbours import nearest
from pathrec.jobs.experiment import prepare
from pathrec.models.semrec.features import fit_baseline, half_path_of, user_based_sums
from pathrec.models.semrec.settings import SemRecSettings

WORKERS = 2


def semrec_features(name: str, data_dir: Path):
    """Each training rating's intensity, by the exact method, along the paper's five paths."""
    with tempfile.TemporaryDirectory() as folder:
        data, _ = prepare(pathrec.read(manifest(name, data_dir, Path(folder)))._counts(), fixed_split(name, data_dir))
    baseline, loo, _ = fit_baseline(data, SemRecSettings())
    paths = [data.counts.path(text) for text in PAPER_PATHS[name]]

    def work(blocks):
        placed = replace(data, options=replace(data.options, blocks=blocks))
        given = baseline.by_item, loo.item_shifts, 5, None
        return [user_based_sums(placed, path, half_path_of(data, path.chain), *given) for path in paths]

    return f"SemRec's features, {name}: {len(data.ratings):,} ratings, {data.shape[0]:,} users", work


def neighbour_search(items: int = 20_000, width: int = 384):
    vectors = np.random.default_rng(0).normal(size=(items, width)).astype(np.float32)
    return f"Neighbour search: {items:,} vectors of {width}", lambda blocks: [nearest(vectors, 20, blocks)[0].data]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="holds data/ and splits/")
    parser.add_argument("--data", choices=list(PAPER_PATHS), action="append")
    parser.add_argument("--repeats", type=int, default=2, help="the best time counts")
    given = parser.parse_args()
    tasks = [*(semrec_features(name, given.data_dir) for name in given.data or PAPER_PATHS), neighbour_search()]
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    print("| work | 2 threads, s | 2 workers, s | ratio |\n| --- | ---: | ---: | ---: |")
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, **loopback) as cluster, threadpool_limits(1):
        for label, work in tasks:
            seconds = {None: [], cluster.scheduler_address: []}
            for _ in range(given.repeats):
                results = []
                for place, times in seconds.items():
                    started = time.perf_counter()
                    with running(place, WORKERS) as blocks:
                        results.append(work(blocks))
                    times.append(time.perf_counter() - started)
                if not all(np.array_equal(*pair) for pair in zip(*results, strict=True)):
                    raise SystemExit(f"{label}: the cluster's results differ from the local ones.")
            here, there = map(min, seconds.values())
            print(f"| {label} | {here:.1f} | {there:.1f} | {there / here:.2f} |", flush=True)


if __name__ == "__main__":
    main()
