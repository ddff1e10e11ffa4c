"""The ranking baselines on the fixed splits, with their default settings.

python benchmarks/baselines.py [MODEL]... --data DIR
"""

import argparse
from pathlib import Path

from ranking_data import NAMES, THREADS, ranking_dataset, report, temporary_home

MODELS = ["popular", "itemknn", "rp3beta", "ease", "als", "bpr", "warp", "kos"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--threads", type=int, default=THREADS)
    given = parser.parse_args()
    with temporary_home():
        for name in NAMES:
            dataset = ranking_dataset(name, given.data)
            for model in given.models:
                report(dataset, given.data, model, model, given.threads)


if __name__ == "__main__":
    main()
