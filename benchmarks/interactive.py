"""How long questions take on Douban: top 10 along the SemRec paper's five paths, and the commands' start-up.

python benchmarks/interactive.py DATA_DIR [--only queries|start-up] [--loaded NAME]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from datasets import PAPER_PATHS, manifest

import pathrec

USERS = 100
LIVE_USERS = 5
PROCESSES = 7


def milliseconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def queries(db, data):
    users = np.random.default_rng(0).choice(data.find("User", k=10**6)["id"], USERS, replace=False)
    print(f"Top 10 by PathSim for {USERS} random users, in ms. Live: the path's counts from Cypher, not normalised.")
    print(f"{'path':18}{'engine':8}{'first':>8}{'median':>8}{'p95':>8}{'live, median of ' + str(LIVE_USERS):>20}")
    for path in PAPER_PATHS["douban"]:
        live = [milliseconds(db._connection.read, data.cypher(path, u, measure="count")) for u in users[:LIVE_USERS]]
        for engine in ("cypher", "matrix"):
            first, *later = [milliseconds(data.similar, path, user, engine=engine) for user in [users[0], *users]]
            peer = f"{statistics.median(live):20.0f}" if engine == "cypher" else ""
            print(f"{path:18}{engine:8}{first:8.0f}{np.median(later):8.1f}{np.percentile(later, 95):8.1f}{peer}")


def start_up(data):
    command = [str(Path(sys.executable).with_name("pathrec"))]
    imports = [sys.executable, "-c"]
    groups = {"import typer, rich": [["--help"]], "import neo4j, pandas, scipy.sparse, typer": []}
    for path in PAPER_PATHS["douban"]:
        data.similar(path, "42")
        groups["import neo4j, pandas, scipy.sparse, typer"].append(["similar", data.name, path, "42"])
    run = partial(subprocess.run, check=True, capture_output=True)
    print(f"New processes, median of {PROCESSES}, taking turns with the peer, in ms.")
    for peer, ours in groups.items():
        lines = [[*imports, peer], *([*command, *words] for words in ours)]
        base, *times = np.median([[milliseconds(run, line) for line in lines] for _ in range(PROCESSES)], axis=0)
        print(f"{'python -c ' + repr(peer):56}{base:6.0f}")
        for words, taken in zip(ours, times, strict=True):
            print(f"{'pathrec ' + ' '.join(words):56}{taken:6.0f}{taken / base:7.2f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path, help="the folder that holds data/douban-movie-hin")
    parser.add_argument("--only", choices=["queries", "start-up"])
    parser.add_argument("--loaded", metavar="NAME", help="use this data set, rather than load Douban and drop it")
    options = parser.parse_args()
    with pathrec.connect() as db, tempfile.TemporaryDirectory() as folder:
        if options.loaded:
            data = db.dataset(options.loaded)
        else:
            data = db.load(manifest("douban", options.data_dir, Path(folder)), name="benchmark_interactive")
        try:
            if options.only != "start-up":
                queries(db, data)
            if options.only != "queries":
                start_up(data)
        finally:
            if not options.loaded:
                db.drop(data.name)


if __name__ == "__main__":
    main()
