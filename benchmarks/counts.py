"""Five paths' counts for a second split, and after an append of 1,000 ratings, against counting them in Neo4j.

python benchmarks/counts.py [douban|yelp] [--data ../shared]
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import PAPER_PATHS, manifest
from measuring import timed

import pathrec
from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.server import local_server
from pathrec.jobs.experiment import make_split

APPENDED = 1000


def counted(counts, name):
    chains = [counts.path(text).chain for text in PAPER_PATHS[name]]
    return [counts.count(chain.part(0, len(chain.steps) // 2)) for chain in chains]


def two_splits(dataset, name):
    counts = dataset._counts("cypher")
    views = [counts.on(make_split(counts.graph, "random:0.2", seed).graph) for seed in range(2)]
    first, second = (timed(counted, view, name) for view in views)
    pairs = zip(counted(views[1], name), counted(PathCounts(views[1].graph), name), strict=True)
    equal = not any((one != other).nnz for one, other in pairs)
    print(f"first split {first}; second {second}; ratio {second.over(first)}; equal to scipy's: {equal}")


def new_ratings(graph, rng):
    """Users and items are drawn as often as they have ratings, so the busy ones, which cost most, are touched most."""
    main, edges = graph.schema.main, graph.edges(graph.schema.main.name)
    users, items = (rng.choice(ends, APPENDED) for ends in (edges.source, edges.target))
    ends = {"user": graph.nodes(main.source).ids[users], "item": graph.nodes(main.target).ids[items]}
    return pd.DataFrame({**ends, "rating": rng.choice(edges.weight, APPENDED)})


def compare(dataset, name, rng):
    rows, found = new_ratings(dataset._graph, rng), {}
    writing = timed(dataset.record, rows)
    update = timed(lambda: found.update(updated=counted(dataset._counts("cypher"), name)))
    counts = dataset._counts("cypher")
    fresh = timed(lambda: found.update(fresh=counted(PathCounts(counts.graph, counts.counter), name)))
    equal = not any((one != other).nnz for one, other in zip(found["updated"], found["fresh"], strict=True))
    print(f"writing {writing}; updating {update}; afresh {fresh}; ratio {update.over(fresh)}; equal: {equal}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", nargs="?", default="douban", choices=PAPER_PATHS)
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="holds data/")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("NEO4J_URI", None)
        os.environ["PATHREC_HOME"] = folder
        try:
            local_server().start()
            with pathrec.connect() as db:
                dataset = db.load(manifest(arguments.name, arguments.data, Path(folder)))
                two_splits(dataset, arguments.name)
                for seed in range(arguments.repeats):
                    compare(dataset, arguments.name, np.random.default_rng(seed))
        finally:
            local_server().stop()


if __name__ == "__main__":
    main()
