"""The three papers' tables. It takes hours, keeps each finished result, and goes on where it stopped.

python benchmarks/papers.py [DATASET]... --keep DIR --data DIR    trains what is missing, and prints the tables
python benchmarks/papers.py --keep DIR --no-train                 prints the tables from what is finished
"""

import argparse
import json
import logging
import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

import pathrec
from pathrec.errors import NotFoundError

# The paper, the folder and its preset.
DATASETS = {
    "yelp": ("semrec", "yelp-hin", "yelp"),
    "douban": ("semrec", "douban-movie-hin", "douban"),
    "citeulike": ("hoprec", "citeulike-t", "citeulike"),
    "movielens-1m": ("hoprec", "ml-1m", "movielens-1m"),
    "baby": ("lattice", "amazon-baby", "lattice"),
    "sports": ("lattice", "amazon-sequences", None),
}
BACKBONES = [[name, f"lattice {name}"] for name in ("mf", "lightgcn", "ngcf")]
# Each data set and its models, or all of them, cheapest first.
ORDER = [
    ("yelp", []),
    ("citeulike", ["rp3beta", "hoprec", "als", "bpr"]),
    ("movielens-1m", ["rp3beta", "hoprec", "als", "bpr"]),
    ("douban", []),
    ("citeulike", []),
    *(("baby", models) for models in BACKBONES[:2]),
    ("movielens-1m", []),
    ("baby", []),
]
# Sports has the paper's interactions but not its features, so it waits for every seed of the others.
STAND_IN = [("sports", models) for models in BACKBONES]
SPORTS = "The items' categories and brands stand in for the paper's image and text features."


def sports(folder: Path):
    lines = (line.split() for line in (folder / "Sports_and_Outdoors.txt").read_text().splitlines())
    pairs = pd.DataFrame([(user, item) for user, *items in lines for item in items], columns=["user", "item"])
    attributes = json.loads((folder / "Sports_and_Outdoors_item2attributes.json").read_text())
    vectors = np.zeros((len(attributes), max(map(max, attributes.values())) + 1), np.float32)
    for row, columns in enumerate(attributes.values()):
        vectors[row, columns] = 1
    with tempfile.TemporaryDirectory() as scratch:
        np.save(file := Path(scratch) / "attributes.npy", vectors)
        (ids := Path(scratch) / "ids.txt").write_text("\n".join(attributes))
        nodes = {"User": {}, "Item": {"features": {"attributes": {"file": str(file), "ids": str(ids)}}}}
        bought = {"type": "BOUGHT", "from": {"node": "User", "column": 1}, "to": {"node": "Item", "column": 2}}
        return pathrec.read({"name": "sports", "nodes": nodes, "relations": [bought]}, frames={"BOUGHT": pairs})


@lru_cache(1)
def opened(name: str, data_dir: Path):
    _, folder, preset = DATASETS[name]
    folder = data_dir / "data" / folder
    return pathrec.read(folder, preset=preset, name=name) if preset else sports(folder)


def markdown(found: pathrec.Reproduction) -> str:
    rows = found.readable().drop(columns="seeds", errors="ignore")
    rows = rows.merge(found.table.query("metric == @found.metric")[["split", "model", "seeds"]])
    if rows["split"].nunique() == 1:
        rows = rows.drop(columns="split")
    lines = [rows.columns, ["---"] * rows.shape[1], *rows.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(DATASETS), help=", ".join(DATASETS))
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--train", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    if unknown := set(given.names) - DATASETS.keys():
        parser.error(f"There is no data set {unknown.pop()!r}. Choose from: {', '.join(DATASETS)}")

    def reproduce(name, **options):
        dataset = opened(name, given.data)
        return pathrec.reproduce(DATASETS[name][0], dataset, keep=given.keep, threads=given.threads, **options)

    if given.train:
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
        (log := logging.getLogger("pathrec.jobs.reproduce")).setLevel(logging.INFO)
        rounds = [(steps, seeds) for steps in (ORDER, STAND_IN) for seeds in range(1, given.seeds + 1)]
        for name, models, seeds in [(*step, seeds) for steps, seeds in rounds for step in steps]:
            if name in given.names:
                log.info("%s, up to seed %d", name, seeds - 1)
                reproduce(name, only=models, seeds=seeds)
    for name in given.names:
        print(f"### {DATASETS[name][0]} on {name}\n")
        try:
            found = reproduce(name, seeds=given.seeds, train=False)
        except NotFoundError:
            print("Nothing is finished.\n")
        else:
            departures = found.departures + [SPORTS] * (name == "sports")
            print(markdown(found), "", *(f"- {departure}" for departure in departures), "", sep="\n")


if __name__ == "__main__":
    main()
