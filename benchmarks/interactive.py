"""How long questions take on Douban: top 10 in the shell along the SemRec paper's five paths, and start-up.

python benchmarks/interactive.py load DATA_DIR    # loads Douban, for this script and for serving.py
python benchmarks/interactive.py shell
python benchmarks/interactive.py start-up
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from datasets import PAPER_PATHS, manifest

import pathrec

DATASET, PATHS, ENGINES = "benchmark_douban", PAPER_PATHS["douban"], ["cypher", "matrix"]
USERS, PROCESSES = 100, 5
PATHREC = str(Path(sys.executable).with_name("pathrec"))


def milliseconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


def shuffled_users(db):
    users = db.dataset(DATASET).find("User", k=10**6)["id"].tolist()
    return random.Random(0).sample(users, len(users))


def shell(db):
    users = shuffled_users(db)[: USERS + 1]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([PATHREC, "shell", DATASET, "--json"], **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            process.stdout.readline()

        ask("schema")
        print(f"{f'ms, {USERS} users':18}{'engine':8}{'first':>8}{'median':>8}{'p95':>8}")
        for path in PATHS:
            for engine in ENGINES:
                first, *later = [milliseconds(ask, f"similar {path} {user} --engine {engine}") for user in users]
                print(f"{path:18}{engine:8}{first:8.0f}{np.median(later):8.1f}{np.percentile(later, 95):8.1f}")


def start_up(db):
    for path in PATHS:
        db.dataset(DATASET).similar(path, "42")
    groups = {
        "import typer, rich": [["--help"]],
        "import neo4j, pandas, scipy.sparse, typer": [["similar", DATASET, path, "42"] for path in PATHS],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    print(f"New processes, median of {PROCESSES}, taking turns with the peer, in ms.")
    for peer, ours in groups.items():
        lines = [[sys.executable, "-c", peer], *([PATHREC, *words] for words in ours)]
        base, *times = np.median([[milliseconds(run, line) for line in lines] for _ in range(PROCESSES)], axis=0)
        print(f"{'python -c ' + repr(peer):56}{base:6.0f}")
        for words, taken in zip(ours, times, strict=True):
            print(f"{'pathrec ' + ' '.join(words):56}{taken:6.0f}{taken / base:7.2f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["load", "shell", "start-up"])
    parser.add_argument("data_dir", type=Path, nargs="?", help="holds data/douban-movie-hin; for load")
    given = parser.parse_args()
    with pathrec.connect() as db, tempfile.TemporaryDirectory() as folder:
        if given.step == "load":
            db.load(manifest("douban", given.data_dir or parser.error("load needs DATA_DIR"), folder), name=DATASET)
        else:
            (shell if given.step == "shell" else start_up)(db)


if __name__ == "__main__":
    main()
