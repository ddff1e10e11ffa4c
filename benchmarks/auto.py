"""`auto` with its defaults on real data: the test results, the time, the memory, and what each part added.

python benchmarks/auto.py [DATASET]... --data DIR
"""

import argparse
import os
import time
from pathlib import Path

import datasets
import lattice_data
import pandas as pd
from ranking_data import NAMES, THREADS, ranking_dataset, temporary_home

import pathrec

DATASETS = ["yelp", "douban", *NAMES, "tiktok", "baby"]
SHOWN = ["rmse", "rmse_at_time", "mae", "hit_rate@10", "recall@10", "ndcg@10", "recall@20", "ndcg@20"]


def opened(name, data_dir, folder):
    """A data set in memory, and the options that split it."""
    if name in NAMES:
        return ranking_dataset(name, data_dir, sides=True), {"split": datasets.fixed_split(name, data_dir)}
    if name in datasets.PAPER_PATHS:
        return pathrec.read(datasets.manifest(name, data_dir, folder)), {"split": datasets.fixed_split(name, data_dir)}
    if name in ("tiktok", "baby", "movies"):
        return getattr(lattice_data, name)(data_dir / "data")
    if name == "baby-cold":
        dataset, options = lattice_data.baby(data_dir / "data")
        return dataset, options | {"split": "cold-items:0.2"}
    if name == "gowalla":
        return pathrec.read(data_dir / "data" / name, preset="lightgcn"), {"split": "column:split"}
    return datasets.timed(name, data_dir)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=DATASETS, help=f"Also movies, baby-cold, gowalla, {', '.join(datasets.TIMED)}."
    )
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--minutes", type=float, default=15)
    given = parser.parse_args()
    with temporary_home():
        for name in given.names:
            dataset, options = opened(name, given.data, Path(os.environ["PATHREC_HOME"]))
            started = time.process_time()
            settings = {"minutes": given.minutes} | ({"task": "ranking"} if name == "ml-latest-small" else {})
            run = dataset.train("auto", settings=settings, threads=given.threads, **options)
            figures = ", ".join(f"{key} {run.metrics[key]:.4f}" for key in SHOWN if key in run.metrics)
            cost = f"{run.record['seconds']:.0f} s, {time.process_time() - started:.0f} s of CPU"
            print(f"{name}: {figures}; {cost}, peak so far {run.record['peak_memory'] / 2**30:.1f} GB")
            for baseline, metrics in run.record["baselines"].items():
                print(f"  {baseline}: {', '.join(f'{key} {metrics[key]:.4f}' for key in SHOWN if key in metrics)}")
            print(pd.DataFrame(run.record["summary"]).to_string(index=False, na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
