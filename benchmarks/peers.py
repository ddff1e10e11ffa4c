"""`auto` beside LensKit's models and an epoch of RecBole's LightGCN, on one split and by one evaluator.

The peers' pins clash with ours, so they have their own environment, and each fit is a child process:

.venv/bin/uv venv --python 3.11 /tmp/peers && .venv/bin/uv pip install --python /tmp/peers --group peers
python benchmarks/peers.py [CONTENDER]... --peers /tmp/peers --data DIR
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from auto import opened
from ranking_data import THREADS, temporary_home

from pathrec.jobs.experiment import make_split
from pathrec.models.training import hill_climb

K = 20
VALIDATION_USERS = 3000  # LensKit makes one list at a time
# LensKit's fixed settings, and the values that are tried on validation rows, from the middle outwards.
# Its EASE is left out: on Gowalla it would multiply by a dense matrix of 6.7 GB for each user.
LENSKIT = {
    "slim": ({"max_nbrs": 500, "l1_reg": 0.1}, "l2_reg", [3, 10, 30, 100, 300, 1000, 3000]),
    "itemknn": ({"feedback": "implicit", "save_nbrs": 500}, "max_nbrs", [2, 5, 20, 80, 320]),
    "als": (
        {"embedding_size": 128, "weight": 80, "user_embeddings": "prefer"},
        "regularization",
        [10, 30, 100, 300, 1000],
    ),
}
LIGHTGCN = {"n_layers": 3, "embedding_size": 64, "train_batch_size": 2048, "reg_weight": 1e-4}
CONTENDERS = [*LENSKIT, "lightgcn", "auto"]


def in_child(given, graph, users, **task):
    """The cost of one fit on the graph's interactions, and the users' lists if it makes any."""
    folder, edges = Path(os.environ["PATHREC_HOME"]), graph.edges(graph.schema.main.name)
    np.savez(folder / "task.npz", source=edges.source, target=edges.target, users=users)
    (folder / "task.json").write_text(json.dumps({"k": K, **task}))
    limits = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "LK")]
    # LensKit's own threads fill the cores, and each would start as many more.
    environment = os.environ | dict.fromkeys(limits, str(given.threads)) | {"LK_NUM_BACKEND_THREADS": "1"}
    command = [given.peers / "bin" / "python", "-I", Path(__file__).with_name("peer_models.py"), folder]
    if (done := subprocess.run(command, env=environment, capture_output=True, text=True)).returncode:
        sys.exit(done.stderr)
    return json.loads((folder / "cost.json").read_text()), np.load(folder / "lists.npy") if len(users) else None


def seconds(cost):
    return "{:.0f} s ({:.0f} s of CPU)".format(*cost)


def report(name, metrics, cost, peak, parts):
    figures = f"recall@{K} {metrics[f'recall@{K}']:.4f}, ndcg@{K} {metrics[f'ndcg@{K}']:.4f}"
    print(f"{name}: {figures}; {seconds(cost)}, {peak / 2**30:.1f} GB; {parts}", flush=True)


def lenskit(given, split, model):
    (fixed, key, grid), costs = LENSKIT[model], []

    def measured(value, graph, evaluator):
        cost, lists = in_child(given, graph, evaluator.users, model=model, settings=fixed | {key: value})
        costs.append(cost)
        return evaluator.lists(lists, [K]).metrics

    validation = split.validation_evaluator()
    sample = np.random.default_rng(0).permutation(validation.users)[:VALIDATION_USERS]
    validation = replace(validation, rows=validation.rows.take(np.isin(validation.rows.source, sample)))

    def quality(value):
        ndcg = measured(value, split.inner, validation)[f"ndcg@{K}"]
        print(f"  {model}, {key}={value}: validation ndcg@{K} {ndcg:.4f}", flush=True)
        return ndcg

    best = hill_climb(grid, len(grid) // 2, quality)
    metrics = measured(best, split.graph, split.test_evaluator())
    total = np.sum([cost[stage] for cost in costs for stage in ("fit", "lists")], axis=0)
    parts = (
        f"{len(costs) - 1} trials, then the fit {seconds(costs[-1]['fit'])} and the lists {seconds(costs[-1]['lists'])}"
    )
    report(f"LensKit {model}, {key}={best}", metrics, total, max(cost["peak"] for cost in costs), parts)


def lightgcn(given, split):
    cost, _ = in_child(given, split.graph, [], model="lightgcn", settings=LIGHTGCN, batches=given.batches)
    (timed, whole), peak = cost["batches"], cost["peak"] / 2**30
    epoch = f"; at that rate an epoch takes {seconds(np.array(cost['fit']) * whole / timed)}" * (timed < whole)
    print(f"RecBole LightGCN: {timed} of an epoch's {whole} batches, {seconds(cost['fit'])}, {peak:.1f} GB{epoch}")


def auto(given, split, dataset, options):
    wall, cpu = time.perf_counter(), time.process_time()
    run = dataset.train("auto", threads=given.threads, **options)
    cost = time.perf_counter() - wall, time.process_time() - cpu
    assert run.record["split"]["fingerprint"] == split.fingerprint
    report("pathrec auto", run.metrics, cost, run.record["peak_memory"], "with its search, the lists and saving")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=CONTENDERS, help=", ".join(CONTENDERS))
    parser.add_argument("--peers", type=Path, default=Path("/tmp/peers"), help="The peers' environment.")
    parser.add_argument("--dataset", default="gowalla", choices=["gowalla", "citeulike", "ml-1m-liked"])
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--batches", type=int, default=0, help="Time only this many of LightGCN's batches.")
    given = parser.parse_args()
    if unknown := set(given.names) - set(CONTENDERS):
        parser.error(f"There is no contender {unknown.pop()!r}. Choose from: {', '.join(CONTENDERS)}")
    if given.names != ["auto"] and not (given.peers / "bin" / "python").exists():
        parser.error(f"{given.peers} is no environment. --help shows how to make it.")
    with temporary_home():
        dataset, options = opened(given.dataset, given.data, Path(os.environ["PATHREC_HOME"]))
        split = make_split(dataset._graph, options["split"])
        for name in given.names:
            if name in LENSKIT:
                lenskit(given, split, name)
            elif name == "lightgcn":
                lightgcn(given, split)
            else:
                auto(given, split, dataset, options)


if __name__ == "__main__":
    main()
