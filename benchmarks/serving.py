"""The JSON API on Douban: its latency, and its errors and memory under sixteen clients.

    python benchmarks/interactive.py load DATA_DIR
    python benchmarks/serving.py train
    python benchmarks/serving.py latency
    python benchmarks/serving.py clients

Each measurement starts its own `pathrec serve`, and times whole HTTP requests over kept connections.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
from interactive import DATASET, ENGINES, PATHS, USERS, shuffled_users

import pathrec

CLIENTS, SECONDS = 16, 60


class Client:
    def __init__(self, url: str) -> None:
        self._connection = HTTPConnection(urlsplit(url).netloc)

    def get(self, target: str, method: str = "GET", body: Any = None) -> tuple[int, Any, float]:
        """The status, the answer and the milliseconds."""
        content, started = body and json.dumps(body).encode(), time.perf_counter()
        self._connection.request(method, f"/api/v1/{target}", content, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        answer = json.load(response)
        return response.status, answer, 1000 * (time.perf_counter() - started)

    def timed(self, target: str) -> float:
        status, answer, milliseconds = self.get(target)
        if status != 200:
            raise SystemExit(f"{target}: {answer}")
        return milliseconds

    def post(self, target: str, body: Any = None) -> tuple[Any, float]:
        status, answer, milliseconds = self.get(target, "POST", body)
        if status != 200:
            raise SystemExit(f"{target}: {answer}")
        return answer, milliseconds


@contextmanager
def server(*options: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "pathrec", "serve", "--port", "0", "--json", "--time-limit", "600", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield json.loads(process.stdout.readline())["url"], psutil.Process(process.pid)
        finally:
            process.terminate()


def questions(runs: list[str]) -> dict[str, str]:
    """By label, an address that lacks only the user's id."""
    similar = {
        f"similar {path}, {engine}": f"similar?{urlencode({'dataset': DATASET, 'path': path, 'engine': engine})}&node="
        for path in PATHS
        for engine in ENGINES
    }
    return similar | {f"recommend {run}": f"runs/{run}/recommend?unknown=fallback&user=" for run in runs}


def train(db: pathrec.Database, runs: list[str]) -> None:
    # How long HOP-Rec trains has no bearing on how fast it answers.
    for model, run in zip([pathrec.HopRec(walks=1_000_000), pathrec.SemRec()], runs, strict=True):
        db.dataset(DATASET).train(model, run=run, split="none")


def latency(db: pathrec.Database, runs: list[str]) -> None:
    first, *users = shuffled_users(db)[: USERS + 1]
    print("| request | first use | median | 95th percentile |\n| --- | ---: | ---: | ---: |")
    with server() as (url, _):
        for label, target in questions(runs).items():
            client = Client(url)
            cold = client.timed(target + first)
            median, slow = np.percentile([client.timed(target + user) for user in users], [50, 95])
            label = label.replace("|", r"\|")
            print(f"| {label} | {cold:,.0f} ms | {median:.1f} ms | {slow:.1f} ms |", flush=True)


def clients(db: pathrec.Database, runs: list[str]) -> None:
    users, targets = shuffled_users(db), list(questions(runs).values())
    with server() as (url, process), ThreadPoolExecutor(CLIENTS) as pool:
        for target in 2 * targets:  # a path's second question transposes its counts, and keeps them
            Client(url).timed(target + users[0])
        rest, end = process.memory_info().rss, time.monotonic() + SECONDS

        def ask(seed: int) -> list[int]:
            client, chance, statuses = Client(url), random.Random(seed), []
            while time.monotonic() < end:
                statuses.append(client.get(chance.choice(targets) + chance.choice(users))[0])
            return statuses

        answers, samples = pool.map(ask, range(CLIENTS)), []
        while time.monotonic() < end:
            samples.append(process.memory_info().rss)
            time.sleep(0.25)
        statuses = np.concatenate(list(answers))
    sixths = ", ".join(f"{np.median(part) / 2**20:,.0f}" for part in np.array_split(samples, 6))
    print(f"{CLIENTS} clients for {SECONDS} s: {len(statuses):,} requests, {(statuses != 200).sum()} errors.")
    print(f"Resident MiB: {rest / 2**20:,.0f} before the clients came; then the median of each sixth: {sixths}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = {step.__name__: step for step in (train, latency, clients)}
    parser.add_argument("step", choices=steps)
    parser.add_argument("--runs", nargs="+", default=["benchmark-hoprec", "benchmark-semrec"])
    given = parser.parse_args()
    with pathrec.connect() as db:
        steps[given.step](db, given.runs)


if __name__ == "__main__":
    main()
