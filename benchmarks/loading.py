"""Loading speed: `python benchmarks/loading.py [yelp] [douban] [empty] [used] [stages] [hub] [--data DIR]`.

yelp, douban  `pathrec load` as a whole command against the bare driver, on one warm server; then an append
empty         ten million generated edges into an empty server of our own, against Neo4j's bulk importer
used          the same into a server in use, against the bare driver
stages        counting a path and publishing lists, at a million generated edges
hub           a million edges on a small heap, killed halfway and loaded again; then dropping a hub
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import neo4j
import numpy as np
import pandas as pd
import psutil
import tomli_w
from datasets import manifest
from measuring import command, timed
from pyarrow import csv, table

import pathrec
from pathrec.api.server import local_server
from pathrec.store.local.launch import admin_tool

BATCH = 50_000


@contextmanager
def new_server(folder, java_options=""):
    os.environ.pop("NEO4J_URI", None)
    with tempfile.TemporaryDirectory(dir=folder) as home:
        os.environ |= {"PATHREC_HOME": home, "PATHREC_JAVA_OPTIONS": java_options}
        try:
            # Not as a child of this process, which would be charged with its time when it stops.
            subprocess.run([sys.executable, "-m", "pathrec", "db", "start"], check=True, capture_output=True)
            yield local_server().start()
        finally:
            local_server().stop()


@contextmanager
def warm_server(folder, java_options=""):
    """A server of its own, on which both ways of loading in transactions have run before."""
    with (
        new_server(folder, java_options) as address,
        neo4j.GraphDatabase.driver(address.uri, auth=(address.username, address.password)) as driver,
        pathrec.connect() as db,
    ):
        warming = generated(folder, "warming", 150_000)
        db.load(warming)
        bare_load(driver, pathrec.read(warming)._graph)
        yield db, driver


def bare_import(folder, graph):
    """The other peer: CSV from arrays that are already in memory, then the importer. No index, and no server."""
    (folder / "conf").mkdir()
    (folder / "conf/neo4j.conf").write_text("db.tx_log.preallocate=false\n")
    words = ["database", "import", "full", "neo4j", "--id-type=integer"]
    for name in graph.schema.node_types:
        rows, ids = np.arange(graph.size(name)), graph.nodes(name).ids
        csv.write_csv(table({f":ID({name})": rows, "id": ids, "ix:long": rows}), folder / f"{name}.csv")
        words.append(f"--nodes={name}={name}.csv")
    edges = graph.edges("RATED")
    columns = {":START_ID(User)": edges.source, ":END_ID(Item)": edges.target, "rating:double": edges.weight}
    csv.write_csv(table(columns), folder / "RATED.csv")
    admin_tool(folder, [*words, "--relationships=RATED=RATED.csv"], os.environ)


def bare_load(driver, graph):
    """The peer: nodes, then edges by element id, from arrays that are already in memory."""
    with driver.session(database="neo4j") as session:
        ids = {}
        for name in graph.schema.node_types:
            query = f"UNWIND range(0, size($ids) - 1) AS i CREATE (n:Bare{name} {{id: $ids[i], ix: i}}) "
            created = session.run(query + "RETURN collect(elementId(n))", ids=graph.nodes(name).ids.tolist())
            ids[name] = np.array(created.single()[0], object)
        for name, relation in graph.schema.relations.items():
            edges = graph.edges(name)
            for start in range(0, len(edges), BATCH):
                part = slice(start, start + BATCH)
                session.run(
                    "UNWIND range(0, size($a) - 1) AS i "
                    "MATCH (a) WHERE elementId(a) = $a[i] MATCH (b) WHERE elementId(b) = $b[i] "
                    f"CREATE (a)-[:{name} {'{rating: $w[i]}' if relation.weight else ''}]->(b)",
                    a=ids[relation.source][edges.source[part]].tolist(),
                    b=ids[relation.target][edges.target[part]].tolist(),
                    w=edges.weight[part].tolist() if relation.weight else None,
                ).consume()


def generated(folder, name, count, hub=0):
    """The manifest of `count` distinct ratings with a long tail of items; `hub` more users rate one item."""
    draw = np.random.default_rng(0)
    users, items = count // 50, count // 100
    pairs = draw.integers(users, size=count * 3 // 2) * items + (items * draw.random(count * 3 // 2) ** 2).astype(int)
    user, item = np.divmod(pd.unique(pairs)[:count], items)
    user, item = np.r_[user, users + np.arange(hub)], np.r_[item, np.full(hub, items)]
    rows = pd.DataFrame({"user": user, "item": item, "rating": draw.integers(1, 6, len(user))})
    rows.to_csv(folder / f"{name}.csv", index=False)
    ends = {"from": {"node": "User", "column": "user"}, "to": {"node": "Item", "column": "item"}}
    relation = {"type": "RATED", "file": f"{name}.csv", **ends, "weight": "rating"}
    path = folder / f"{name}.toml"
    path.write_text(tomli_w.dumps({"name": name, "nodes": {"User": {}, "Item": {}}, "relations": [relation]}))
    return path


def against_the_driver(names, data, folder, rounds):
    with warm_server(folder) as (db, driver):
        for name in names:
            path = manifest(name, data, folder)
            graph = pathrec.read(path)._graph
            # In turns, since Java speeds up as it goes. The last round counts.
            for left in reversed(range(rounds)):
                bare = timed(bare_load, driver, graph)
                ours, memory, loaded = command("load", path, "--name", f"{name}{left or ''}")
                edges = sum(loaded["relations"].values())
                print(f"{name}, {edges:,} edges: load {ours}, {memory:.0f} MB; bare driver {bare}")
                print(f"  ratio {ours.over(bare)} (target 1.3)")
            print(f"  loading it unchanged: {command('load', path)[0]}")
            appends(db, path, graph, ours)


def appends(db, path, graph, full):
    def new_rows(seed):
        """A day's ratings: most are new pairs, some are by new users, and some change a rating."""
        draw, edges = np.random.default_rng(seed), graph.edges("RATED")
        picked = draw.choice(len(edges), 1000, replace=False)
        users = graph.nodes("User").ids[edges.source[picked]]
        users[:100] = [f"new{seed}-{number}" for number in range(100)]
        targets = np.r_[draw.permutation(edges.target[picked[:900]]), edges.target[picked[900:]]]
        rows = pd.DataFrame([users, graph.nodes(graph.schema.main.target).ids[targets], draw.integers(1, 6, 1000)])
        rows.T.to_csv(path.with_name("new.dat"), sep="\t", header=False, index=False)
        return path.with_name("new.dat")

    calls = [timed(db.load, path, append=True, frames={"RATED": new_rows(seed)}) for seed in range(4)]
    whole = command("load", path, "--append", "--file", f"RATED={new_rows(9)}")[0]
    for name, cost in {"first call": calls[0], "later calls": sorted(calls[1:])[1], "whole command": whole}.items():
        print(f"  1,000 rows appended, {name}: {cost}; of a full load {cost.over(full)} (target 0.05 on Douban)")


def empty(folder, count):
    path = generated(folder, "made", count)
    with new_server(folder), tempfile.TemporaryDirectory(dir=folder) as aside:
        bare = timed(bare_import, Path(aside), pathrec.read(path)._graph)
        # The load restarts the server, whose clock then begins again.
        earlier = sum(psutil.Process(local_server()._state()["pid"]).cpu_times()[:2])
        ours, memory, loaded = command("load", path)
        ours = ours._replace(cpu=ours.cpu + earlier)
    print(f"{loaded['relations']['RATED']:,} edges, empty server: load {ours}, {memory:.0f} MB; importer {bare}")
    print(f"  ratio {ours.over(bare)} (target 1.5)")


def used(folder, count):
    """On a server each, so that neither finds the other's edges in the page cache."""
    path = generated(folder, "made", count)
    with warm_server(folder):
        ours, memory, loaded = command("load", path)
    print(f"{loaded['relations']['RATED']:,} edges, server in use: load {ours}, {memory:.0f} MB (target 1,024)")
    with warm_server(folder) as (_, driver):
        bare = timed(bare_load, driver, pathrec.read(path)._graph)
    print(f"  bare driver {bare}; ratio {ours.over(bare)} (target 1)")


def stages(folder):
    with warm_server(folder) as (db, _):
        for name in ("warming", "stages"):
            dataset = db.load(generated(folder, name, 1_000_000)) if name == "stages" else db.dataset(name)
            counting = timed(dataset.similar, "U(i)I(j)U|i=j", "0")
            run = dataset.train("popular", split="none")
            users, publishing = len(dataset.find("User", k=10**6)), timed(db.publish, run, k=10)
        print(f"counting a half path of 1,000,000 instances: {counting}")
        print(f"publishing {10 * users:,} recommendations: {publishing}")


def hub(folder):
    with warm_server(folder, "-Xmx512m") as (db, driver):

        def counts():
            queries = ("MATCH (n) RETURN count(n)", "MATCH ()-[r]->() RETURN count(r)")
            return np.array([driver.execute_query(query).records[0][0] for query in queries])

        before, path = counts(), generated(folder, "hub", 500_000, hub=500_000)
        loader = subprocess.Popen([sys.executable, "-m", "pathrec", "load", path])
        while loader.poll() is None and counts()[1] < before[1] + 500_000:
            time.sleep(0.2)
        loader.kill()
        print(f"killed with {counts()[1] - before[1]:,} edges written; data sets: {db.datasets()['name'].tolist()}")
        took = command("load", path)[0]
        print(f"loaded again on a 512 MB heap in {took}: {counts()[1] - before[1]:,} of 1,000,000 edges")
        took = command("drop", "hub", "--yes")[0]
        print(f"dropped in {took}; nodes and edges more than before the load: {(counts() - before).tolist()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["yelp", "douban", "empty", "used", "stages", "hub"])
    parser.add_argument("--data", type=Path, help="the folder that holds data/, for yelp and douban")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--edges", type=int, default=10_000_000, help="for empty and used")
    arguments = parser.parse_args()
    real = [name for name in arguments.parts if name in ("yelp", "douban")]
    if real and arguments.data is None:
        parser.error("yelp and douban need --data")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        if real:
            against_the_driver(real, arguments.data, Path(folder), arguments.rounds)
        for part in (empty, used):
            if part.__name__ in arguments.parts:
                part(Path(folder), arguments.edges)
        for part in (stages, hub):
            if part.__name__ in arguments.parts:
                part(Path(folder))


if __name__ == "__main__":
    main()
