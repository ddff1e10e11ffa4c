"""A small shop with a run, and a stream of events that a fault may strike."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

import pathrec
from tests.graphs import make_graph
from tests.web.serving import answer, client_of, until

DAY = 86_400
START = 20_000 * DAY


def open_shop(db, name="shop"):
    """Customer c buys only products whose number has the parity of c, and none buys its own number."""
    random = np.random.default_rng(0)
    orders = [
        (f"c{customer}", f"p{product}", 1, START + day * DAY)
        for customer in range(12)
        for day, product in enumerate(random.permutation([p for p in range(customer % 2, 16, 2) if p != customer])[:4])
    ]
    graph = make_graph(
        {"BOUGHT": ("Customer", "Product", orders)},
        name=name,
        nodes={"Product": [f"p{product}" for product in range(16)]},
        properties={"Product": {"price": {f"p{product}": product + 0.5 for product in range(16)}}},
        options={"BOUGHT": {"weight": "quantity", "feedback": "implicit", "repeats": "sum"}},
    )
    dataset = db._write(graph)
    dataset.train("ease", settings={"penalty": 5}, run=name, split="none", engine="matrix")
    return dataset


def post(client, *events, status=200):
    return answer(client.post("/events", json={"dataset": "shop", "events": events}), status)


def listed(client, user, **options):
    return answer(client.get("/runs/shop/recommend", params={"user": user, "k": 16, **options}))


def items(found):
    return [row["item"] for row in found["recommendations"]]


def event(number):
    """Each has a time of its own, by which it can be counted."""
    return {"user": f"c{number % 20}", "item": f"p{number % 7}", "time": START + 9 * DAY + number, "key": str(number)}


@contextmanager
def streaming(client):
    """Two clients post pairs of events until one fails. Gives the numbers that were sent, and those acknowledged."""
    numbers, sent, acknowledged, done = itertools.count(0, 2), [], [], threading.Event()

    def stream():
        while not done.is_set():
            sent.extend(pair := [first := next(numbers), first + 1])
            if client.post("/events", json={"dataset": "shop", "events": list(map(event, pair))}).status_code != 200:
                return
            acknowledged.extend(pair)

    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            pool.submit(stream)
        try:
            until(lambda: len(acknowledged) >= 6)
            yield sent, acknowledged
        finally:
            done.set()


def check_each_once(client, sent, acknowledged):
    """Those acknowledged are stored, batches are whole, and sending everything again stores each once."""

    def streamed(times):
        return sorted(int(number) for number in times - event(0)["time"] if number >= 0)

    def stored():
        with pathrec.connect() as db:
            return streamed(db.dataset("shop")._graph.edges("BOUGHT").unmerged().time)

    before = stored()
    assert set(acknowledged) <= set(before) and before == sorted({number ^ 1 for number in before})
    receipt = post(client, *map(event, sent))
    assert (receipt["repeated"], receipt["recorded"]) == (len(before), len(sent) - len(before))
    answer(client.post("/runs/shop/refresh"))
    assert stored() == streamed(pathrec.open_run("shop").histories.time) == sorted(sent)


@contextmanager
def surviving_a_kill(server, restart):
    """`server` is pathrec's own, in this home. Call what this gives to start the events, and then kill the server.

    After `restart` it is without the shop.
    """

    def stream():
        numbers.extend(streams.enter_context(streaming(client)))
        until(lambda: answer(client.get("/health"))["refreshing"] or len(numbers[1]) > 100)

    with pathrec.connect() as db, client_of(db, allow_writes=True) as client:
        open_shop(db)
        before, numbers = items(listed(client, "c0")), []
        # Else a write would start it again.
        db._connection._locate = lambda: server._address(server._state()["port"])
        with ExitStack() as streams:
            yield stream
        until(lambda: listed(client, "c0")["freshness"] == "offline")
        assert "p0" in before and "p0" not in items(listed(client, "c0")) and not server.running()
        restart()
        until(lambda: listed(client, "c0")["freshness"] == "current")
        check_each_once(client, *numbers)
        db.drop("shop")
    pathrec.remove_runs("shop")
