"""LATTICE's accuracy, speed and memory. Each command is one process, so that its peak memory is its own.

python -m benchmarks.lattice train tiktok|baby|movies|generated [MODEL] [--set KEY=VALUE]... [--split S] [--whole]
python -m benchmarks.lattice epoch    # the published settings on tiktok: sparse against dense
python -m benchmarks.lattice index ITEMS...    # exact against approximate neighbours
"""

import argparse
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pathrec
from benchmarks import lattice_data
from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.neighbours import nearest
from pathrec.api.server import local_server
from pathrec.cli.job_options import parse_settings
from pathrec.evaluation.evaluator import Evaluator, interacted
from pathrec.jobs.experiment import make_split, prepare

DATA = {
    "tiktok": lattice_data.tiktok,
    "baby": lattice_data.baby,
    "movies": lattice_data.movies,
    "generated": lambda _: lattice_data.generated(Path(os.environ["PATHREC_HOME"])),
}


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), round(time.perf_counter() - started, 3)


def train(given):
    dataset, options = DATA[given.dataset](given.data)
    options |= {"split": given.split} if given.split else {}
    for seed in range(given.seeds):
        options |= {"seed": seed, "threads": given.threads, "device": given.device}
        if given.whole:
            run = as_a_command(dataset, given, options)
        else:
            run = dataset.train(given.model, settings=parse_settings(given.set, None), **options)
        record = run.record
        checks = [round(point["validation"], 4) for point in record["curves"] if "validation" in point]
        yield {
            "seed": seed,
            **{name: round(value, 4) for name, value in record["metrics"].items() if name in ("recall@20", "ndcg@20")},
            "validation_ndcg": max(checks, default=None),
            "epochs": record["settings"].get("epochs"),
            "fit_seconds": round(record["fit_seconds"], 1),
            "peak_gb": round(record["peak_memory"] / 1e9, 3),
            "estimated_gb": round(record["estimated_memory"] / 1e9, 2),
        }
        if given.split.startswith("cold-items"):
            yield among_new_items(run, make_split(dataset._graph, given.split, seed, options.get("min_rating")))


def as_a_command(dataset, given, options):
    """`pathrec train` on the data set in Neo4j. Its memory holds none of the libraries that read files."""
    os.environ.pop("NEO4J_URI", None)
    words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    words += [f"--set={setting}" for setting in given.set]
    try:
        with pathrec.connect() as db, tempfile.TemporaryDirectory() as folder:
            name = db.load(dataset.dump(Path(folder, "dump"))).name
        line = [sys.executable, "-m", "pathrec", "train", name, given.model, "--run=whole", *words]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    finally:
        local_server().stop()
    return pathrec.open_run("whole")


def among_new_items(run, split):
    """Recall when only the held-out items are ranked, beside what a random order would give."""
    new = np.bincount(split.test.target, minlength=len(split.item_ids)) > 0
    found = Evaluator(interacted(split.graph), split.test, new).ranking(run.model.scores, [20], Threads())
    return {"recall@20 among new items": round(found.metrics["recall@20"], 4), "chance": round(20 / new.sum(), 4)}


def epoch(given):
    import torch

    from benchmarks.lattice_dense import DenseLattice
    from pathrec.models.lattice.settings import LatticeSettings
    from pathrec.models.lattice.trainer import LatticeTrainer
    from pathrec.models.torch_training import borrowing_torch
    from pathrec.models.training import Options

    torch.set_num_threads(given.threads)
    dataset, split = lattice_data.tiktok(given.data)
    options = Options(threads=given.threads, device=given.device)
    data, _ = prepare(dataset._counts(None), split["split"], options=options)

    def trainer(**settings):
        chosen = LatticeSettings(features=["image", "audio"], **settings)
        return LatticeTrainer(data, settings=chosen, backbone="lightgcn", options=options)

    def sparse_epochs(trainer):
        with borrowing_torch(given.threads, trainer.device):
            return [timed(trainer.epoch, number)[1] for number in range(1, 8)]

    yield {"version": "defaults", "seconds": statistics.median(sparse_epochs(trainer()))}
    published = trainer(preset="published")
    features = [data.graph.feature("Item", name) for name in ("image", "audio")]
    for version, like_authors in {"dense": False, "dense, as the authors wrote it": True}.items():
        with torch.device(given.device):
            dense = DenseLattice(data.interactions, features, like_authors=like_authors)
        optimiser = torch.optim.Adam(dense.parameters(), 5e-4)
        batches = list(published.batches.epoch(np.random.default_rng(0)))
        if given.device != "cpu":
            dense.epoch(batches, optimiser)  # a GPU's first call loads its kernels
        # Sparse epochs on both sides of the dense one, since a machine's speed drifts.
        before, (_, seconds) = sparse_epochs(published), timed(dense.epoch, batches, optimiser)
        sparse = statistics.median(before + sparse_epochs(published))
        yield {"version": version, "seconds": seconds, "sparse": sparse, "ratio": round(seconds / sparse, 1)}


def index(given):
    blocks = Threads(given.threads)
    for items in given.items:
        vectors, _ = lattice_data.clustered(items, 384, np.random.default_rng(0))
        (exact, _), exact_seconds = timed(nearest, vectors, 10, blocks)
        (found, sampled), seconds = timed(nearest, vectors, 10, blocks, 0)
        recall = round(exact.multiply(found).nnz / exact.nnz, 3)
        yield {"items": items, "exact": exact_seconds, "index": seconds, "recall": recall, "reported": sampled}


def main():
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--data", type=lambda text: Path(text).resolve() / "data", default="../shared")
    common.add_argument("--threads", type=int, default=2)
    common.add_argument("--device", default="cpu")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands, parsers = parser.add_subparsers(required=True), {}
    for command in (train, epoch, index):
        parsers[command] = commands.add_parser(command.__name__, parents=[common])
        parsers[command].set_defaults(command=command)
    parsers[train].add_argument("dataset", choices=DATA)
    parsers[train].add_argument("model", nargs="?", default="lattice")
    parsers[train].add_argument("--set", action="append", default=[])
    parsers[train].add_argument("--split", default="")
    parsers[train].add_argument("--seeds", type=int, default=1)
    parsers[train].add_argument("--whole", action="store_true", help="load into Neo4j, and train as a command")
    parsers[index].add_argument("items", type=int, nargs="+")
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pathrec").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as home:
        os.environ["PATHREC_HOME"] = home
        for row in given.command(given):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
