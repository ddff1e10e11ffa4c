"""Work ends with its request, and small requests pass large ones. Waits are long only when a test fails."""

import asyncio
import json
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from pathrec._deadline import checkpoint
from pathrec.runs.scorer import Scorer
from pathrec.web.workers import Workers
from tests.graphs import as_dataset, make_graph
from tests.web.serving import NoDatabase, answer, client_of, listening, until

ENDLESS = "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b RETURN sum(a % b)"


def running(address):
    with urlopen(f"{address}/api/v1/health") as response:
        return json.load(response)["running"]


@contextmanager
def asking(address, route, body=None):
    """A client that leaves at the end of the block, without its answer."""
    content = json.dumps(body) if body else ""
    head = f"{'POST' if body else 'GET'} /api/v1{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}"
    with socket.create_connection(("127.0.0.1", urlsplit(address).port)) as client:
        client.sendall(f"{head}\r\nContent-Type: application/json\r\n\r\n{content}".encode())
        yield


def test_small_questions_pass_large_ones_and_all_are_answered():
    release, workers = threading.Event(), Workers(60, quantum=0.01)

    def large(number):
        while not release.wait(0.005):
            checkpoint()
        return number

    async def ask():
        waiting = [asyncio.create_task(workers.answer(lambda n=n: large(n))) for n in range(20)]
        try:
            await asyncio.sleep(0)
            # It is slower than the quantum, as when it opens a run.
            assert await asyncio.wait_for(workers.answer(lambda: time.sleep(0.05) or "small"), 30) == "small"
            await asyncio.to_thread(until, lambda: workers.running == 2)
            assert not workers.stalled and not any(task.done() for task in waiting)
        finally:
            release.set()
        assert await asyncio.gather(*waiting) == list(range(20))

    asyncio.run(ask())


@pytest.mark.parametrize("route", ["recommend", "predict"])
def test_a_runs_work_ends_when_its_client_leaves(monkeypatch, route):
    users = [str(number) for number in range(20_000)]
    graph = make_graph({"SAW": ("User", "Movie", [(user, f"m{user[-1]}") for user in users])})
    as_dataset(graph).train("popular", run="shop", split="none")
    blocks, usual = [], getattr(Scorer, name := "scores" if route == "recommend" else "predict")
    monkeypatch.setattr(Scorer, name, lambda *given: blocks.append(time.sleep(0.1)) or usual(*given))
    body = {"users": users, "k": 1} if route == "recommend" else {"pairs": [{"user": u, "item": "m1"} for u in users]}
    with listening() as address:
        with asking(address, f"/runs/shop/{route}", body):
            until(lambda: blocks)
        until(lambda: not running(address))
    assert len(blocks) < 40  # of 79


@pytest.mark.parametrize("leaving", [True, False])
def test_a_query_ends_in_the_database_with_its_request(db, monkeypatch, leaving):
    def queries():
        return db._connection.read("SHOW TRANSACTIONS YIELD currentQuery WHERE currentQuery = $text", text=ENDLESS)

    monkeypatch.setattr(db, "datasets", lambda: db._connection.read(ENDLESS))
    with listening(db, time_limit=120 if leaving else 2) as address:
        with asking(address, "/datasets"):
            until(queries)
            until(lambda: leaving or not queries())
        until(lambda: not queries() and not running(address))


def test_one_user_is_answered_while_batches_hold_all_their_threads(films, monkeypatch):
    films.train("popular", run="shop")
    release, usual = threading.Event(), Scorer.scores
    monkeypatch.setattr(Scorer, "scores", lambda own, users: (len(users) == 1 or release.wait()) and usual(own, users))
    with listening() as address, ExitStack() as clients:
        clients.callback(release.set)
        for _ in range(12):
            clients.enter_context(asking(address, "/runs/shop/recommend", {"users": list(range(26))}))
        until(lambda: running(address) >= 6)
        with urlopen(f"{address}/api/v1/runs/shop/recommend?user=3&k=2", timeout=30) as response:
            assert len(json.load(response)["recommendations"]) == 2


def test_health_tells_when_work_cannot_be_stopped(monkeypatch):
    release = threading.Event()

    class Stuck(NoDatabase):
        def datasets(self):
            release.wait()

    monkeypatch.setattr("pathrec.web.routes.runs.list_runs", release.wait)
    with client_of(Stuck(), time_limit=0.05) as client:

        def fill(route):
            for _ in range(9):  # more than there are threads
                assert "time limit of 0.05 s" in answer(client.get(route), 504)

        try:
            fill("/datasets")
            assert answer(client.get("/health"))["status"] == "busy"
            assert client.app.state.service.workers["runs"].running == 0  # runs have threads of their own
            fill("/runs")
            assert "overloaded" in answer(client.get("/health"), 503)
        finally:
            release.set()
        until(lambda: client.get("/health").json().get("running") == 0)
        assert answer(client.get("/health"))["status"] == "ok"


def test_a_body_that_never_arrives_ends_at_the_time_limit():
    with listening(time_limit=0.05) as address, socket.create_connection(("127.0.0.1", urlsplit(address).port)) as one:
        one.sendall(b"POST /api/v1/runs/any/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n{")
        one.settimeout(30)
        assert one.recv(12) == b"HTTP/1.1 504"
