"""What a job costs around its model: the split, the baselines, the test and the run folder.

    python benchmarks/job_cost.py [--edges 1000000 10000000]

The model is `mean`, whose own fit takes no time. The ratings are generated in memory, with long tails.
"""

import argparse
import time

import numpy as np
from ranking_data import temporary_home

import pathrec
from pathrec.algorithms.path_counts import PathCounts
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import NodeType, Relation, Schema


def generated(count: int) -> pathrec.Dataset:
    """50 ratings for each user and 100 for each item, on average."""
    random, sizes = np.random.default_rng(0), {"User": count // 50, "Item": count // 100}
    users, items = ((size * random.random(count) ** 2).astype(np.int32) for size in sizes.values())
    edges = Edges(users, items, random.integers(1, 6, count).astype(float)).merged("latest")
    ids = {kind: np.array([f"{row:09}" for row in range(size)], object) for kind, size in sizes.items()}
    rated = Relation("RATED", "User", "Item", weight="rating", feedback="rating").fitted(edges.weight)
    schema = Schema({kind: NodeType(kind, kind[0], {}, {}) for kind in sizes}, {"RATED": rated}, {"RATED": 1.0})
    nodes = {kind: Nodes(kind, held, held) for kind, held in ids.items()}
    engines = {"matrix": PathCounts(MemoryGraph("generated", schema, nodes, {"RATED": edges}, {}, {}))}
    return pathrec.Dataset(lambda: engines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, nargs="+", default=[1_000_000, 10_000_000])
    print("| ratings | job, s | peak, MB | run folder, MB | opening it, s |\n| ---: | ---: | ---: | ---: | ---: |")
    for count in sorted(parser.parse_args().edges):
        with temporary_home():
            run = generated(count).train("mean", threads=2, refit=False)
            record, size = run.record, sum(file.stat().st_size for file in run.folder.iterdir())
            started = time.perf_counter()
            pathrec.open_run(run.folder)
            opening = time.perf_counter() - started
        figures = f"{record['seconds']:.1f} | {record['peak_memory'] / 1e6:,.0f} | {size / 1e6:,.0f} | {opening:.2f}"
        print(f"| {count:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
