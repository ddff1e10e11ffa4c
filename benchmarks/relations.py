"""Link prediction with `auto` and its defaults: filtered MRR, with ties at their mean rank.

python benchmarks/relations.py [hetionet | hetionet-random | umls | wn18rr | fb15k-237]... --data DIR
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from ranking_data import THREADS, temporary_home

import pathrec

NAMES = ["hetionet", "hetionet-random", "umls", "wn18rr", "fb15k-237"]
METRICS = ["mrr", "mrr_forward", "mrr_reverse", "hits@1", "hits@10"]


def measured(dataset, target, **options):
    started = time.process_time()
    run = dataset.train("auto", target=target, run=dataset.name, **options)
    record, degree = run.record, run.record["baselines"]["degree"]
    return {
        "target": target[-50:],
        "ranked": record["tested"]["rows"],
        "tested": record["split"]["test"],
        **{name: run.metrics[name] for name in METRICS},
        "degree": degree["mrr"],
        "degree_forward": degree["mrr_forward"],
        "cpu_seconds": time.process_time() - started,
        "peak_gb": record["peak_memory"] / 2**30,
    }


def published_parts(dataset, relation):
    return set(dataset._graph.edges(relation).columns["split"])


def jobs(name, folder, only):
    """The data set, and the target and options of each run."""
    if name.startswith("hetionet"):
        dataset = pathrec.read(folder / "hetionet-partial", preset="hetionet")
        at_random = [{"split": "random:0.2", "seed": seed} for seed in range(5)]
        return dataset, [("CtD", one) for one in (at_random if name.endswith("random") else [{"refit": False}])]
    dataset = pathrec.read(folder / "knowledge-graphs" / name, preset="triples")
    relations = sorted(dataset.schema()["relations"], key=lambda one: -one["count"])
    tested = [one["name"] for one in relations if {"train", "test"} <= published_parts(dataset, one["name"])]
    if name == "fb15k-237":  # whole runs, with the refit, of the largest relation and of some others
        return dataset, [(one, {}) for one in only or [tested[place] for place in (0, 10, 100)]]
    return dataset, [(one, {"refit": False}) for one in only or tested]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--minutes", type=float, default=15, help="Raise it on a machine that does other work.")
    parser.add_argument("--target", action="append", help="Only this relation of the triples. Repeat for more.")
    given = parser.parse_args()
    logging.getLogger("pathrec").setLevel(logging.ERROR)
    with temporary_home():
        for name in given.names:
            (dataset, runs), rows = jobs(name, given.data / "data", given.target), []
            for target, options in runs:
                rows.append(
                    measured(dataset, target, threads=given.threads, settings={"minutes": given.minutes}, **options)
                )
                print(
                    *(f"{key} {value:.4g}" if key != "target" else value for key, value in rows[-1].items()), flush=True
                )
            table = pd.DataFrame(rows)
            # A test triple that could not be ranked, such as a loop in a relation without any, counts as a miss.
            means = table[[*METRICS, "degree", "degree_forward"]].T @ table["ranked"] / table["tested"].sum()
            figures = ", ".join(f"{key} {value:.4f}" for key, value in means.items())
            cost = f"{table['cpu_seconds'].sum():.0f} s of CPU, at most {np.max(table['cpu_seconds']):.0f} s for a run"
            print(f"{name}: {len(table)} runs, {table['tested'].sum():,} test edges; {figures}; {cost}\n", flush=True)


if __name__ == "__main__":
    main()
