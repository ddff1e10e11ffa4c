"""Recording events: `python benchmarks/events.py [--rows 1400000]`, on generated purchases of a grocer's shape.

Singly and in batches of 1,000, in Python and over HTTP, against the bare driver, which merges the same keys, nodes
and events into a copy; then asking whether anything changed, and getting the present graph.
"""

import argparse
import itertools
import os
import sys
import tempfile
import time
from functools import partial

import neo4j
import numpy as np
import pandas as pd
from measuring import Cost, timed
from serving import Client, server

import pathrec
from pathrec.api.server import local_server

BARE = """
UNWIND $events AS event
MERGE (key:BareKey {key: event.key}) ON CREATE SET key += event, key.new = true
WITH key, event WHERE key.new REMOVE key.new
MERGE (user:`bare:User` {id: event.user}) MERGE (item:`bare:Item` {id: event.item})
MERGE (user)-[r:BOUGHT]->(item)
ON CREATE SET r.quantity = event.rating, r.time = event.time
ON MATCH SET r.`_events:quantity` = coalesce(r.`_events:quantity`, [r.quantity]) + event.rating,
  r.`_events:time` = coalesce(r.`_events:time`, [r.time]) + event.time,
  r.quantity = r.quantity + event.rating, r.time = event.time
"""
ENDS = {"from": {"node": "User", "column": "user"}, "to": {"node": "Item", "column": "item"}}
RELATION = {"type": "BOUGHT", **ENDS, "weight": "quantity", "feedback": "implicit", "repeats": "sum", "time": "time"}
MANIFEST = {"nodes": {"User": {}, "Item": {}}, "relations": [RELATION]}


def purchases(draw, count, rows, start):
    """A user has about 570 purchases, and four in ten repeat one."""
    users, items = max(rows // 570, 50), max(rows // 20, 1000)
    user = draw.integers(users, size=count)
    usual = (user * 7919 + draw.integers(90, size=count)) % items
    item = np.where(draw.random(count) < 0.55, usual, (items * draw.random(count) ** 3).astype(int))
    table = {"user": user.astype(str), "item": item.astype(str), "quantity": draw.integers(1, 4, count) * 1.0}
    return pd.DataFrame({**table, "time": 1.5e9 + start + np.arange(count)})


def median(costs):
    return Cost(*np.median(costs, axis=0))


def milliseconds(cost):
    return f"{1000 * cost.wall:.1f} ms ({1000 * cost.cpu:.1f} ms of CPU)"


def measure(db, driver, rows, rounds):
    draw, starts = np.random.default_rng(0), itertools.count(rows, 1000)

    def events(count):
        table = purchases(draw, count, rows, next(starts)).rename(columns={"quantity": "rating"})
        return table.assign(key=table["time"].astype(str)).to_dict("records")

    def bare(batch):
        with driver.session(database="neo4j") as session:
            session.execute_write(lambda work: work.run(BARE, events=batch).consume())

    def each(write, batches):
        cost = timed(lambda: [write(batch) for batch in batches])
        return Cost(cost.wall / len(batches), cost.cpu / len(batches))

    def posted(batches):
        client, before = Client(url), sum(process.cpu_times()[:2])
        cost = each(lambda batch: client.post("events", {"dataset": "shop", "events": batch}), batches)
        return Cost(cost.wall, cost.cpu + (sum(process.cpu_times()[:2]) - before) / len(batches))

    driver.execute_query("CREATE CONSTRAINT IF NOT EXISTS FOR (key:BareKey) REQUIRE key.key IS UNIQUE")
    frames = {"BOUGHT": purchases(draw, rows, rows, 0)}
    db.load(MANIFEST, name="bare", frames=frames)
    shop = db.load(MANIFEST, name="shop", frames=frames)
    print(shop)
    with server("--allow-writes") as (url, process):
        ways = {"bare driver": partial(each, bare), "record": partial(each, shop.record), "HTTP": posted}
        for size, count in ((1, 50), (1000, 2)):
            # In turns, since Java speeds up as it goes. The later half counts.
            turns = [[way([events(size) for _ in range(count)]) for way in ways.values()] for _ in range(2 * rounds)]
            costs = [median(own[rounds:]) for own in zip(*turns, strict=True)]
            for name, cost in zip(ways, costs, strict=True):
                print(f"{size:,} at a time, {name}: {milliseconds(cost)}; ratio {cost.over(costs[0])}")

    print(f"the present graph after someone else's commit: {timed(lambda: shop.version)}")
    print(f"asking when nothing has changed: {milliseconds(each(lambda _: shop.version, range(200)))}")
    for size in (1, 1000):
        costs = [shop.record(events(size)) and timed(lambda: shop.version) for _ in range(5)]
        print(f"the present graph after {size:,} more: {milliseconds(median(costs))}")
    with pathrec.connect() as other:
        start = time.perf_counter()
        other.dataset("shop")
        print(f"  from the copies on disk, on a new connection: {time.perf_counter() - start:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_400_000)
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("NEO4J_URI", None)
        os.environ["PATHREC_HOME"] = folder
        try:
            address = local_server().start()
            account = address.username, address.password
            with pathrec.connect() as db, neo4j.GraphDatabase.driver(address.uri, auth=account) as driver:
                measure(db, driver, arguments.rows, arguments.rounds)
        finally:
            local_server().stop()


if __name__ == "__main__":
    main()
