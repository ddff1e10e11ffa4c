"""SemRec: `python benchmarks/semrec.py [accuracy] [speed] [growth] [scale] [--sets yelp,douban] [--data DIR]`.

accuracy  test RMSE of the defaults, of the exact method and of the published objective, on the fixed splits
speed     counting the paper's five paths against the bare driver, and `pathrec train` against Surprise's KNNBaseline
growth    CPU seconds for --users generated users and for five times as many, and RMSE beside the exact method's
scale     a million generated users with ten million ratings, in memory: CPU seconds and peak memory
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import neo4j
import numpy as np
import pandas as pd
from datasets import PAPER_PATHS, fixed_split, manifest
from measuring import command, timed

import pathrec
from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.server import local_server
from pathrec.jobs.experiment import prepare

SURPRISE = """
import sys, pandas as pd, surprise
train, test = (pd.read_csv(name, dtype={0: str, 1: str}).iloc[:, :3] for name in sys.argv[1:])
model = surprise.KNNBaseline(sim_options={"name": "pearson_baseline"}, verbose=False)
model.fit(surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset())
surprise.accuracy.rmse(model.test(list(test.itertuples(index=False))))
"""


def accuracy(name, data, folder):
    dataset = pathrec.read(manifest(name, data, folder))
    paper = {"paths": PAPER_PATHS[name]}
    methods = {"defaults": {}, "exact": {"exact": True}, "published objective": paper | {"preset": "published"}}
    for title, settings in methods.items():
        run = dataset.train("semrec", settings=settings, split=fixed_split(name, data), refit=False)
        print(f"{name}, {title}: {run.metrics}; baselines {run.record['baselines']}")


def bare_counts(driver, name, halves, hidden, weight):
    """The peer: one query for each half path, whose rows are only received."""
    with driver.session(database="neo4j") as session:
        for half in halves:
            first, *rest = half.steps
            arrow = "-" if half.stops[1].type == "User" else "->"
            match = f"MATCH (u)-[r:{first.relation}]{arrow}(m) "
            if first.relation == "RATED":
                match = f"WITH u, $hidden[u._ix] AS hidden {match} WHERE NOT m._ix IN hidden "
            onwards = f"WITH level, m AS via MATCH (via)-[:{rest[0].relation}]->(m) " if rest else ""
            query = (
                f"MATCH (u:`{name}:User`) CALL (u) {{ {match} WITH r.{weight} AS level, m {onwards}"
                "WITH level, m, count(*) AS walks RETURN level, collect(m._ix) AS columns, collect(walks) AS counts } "
                "RETURN u._ix, level, columns, counts"
            )
            assert list(session.run(query, hidden=hidden))


def counting(db, driver, name, split):
    counts = db.dataset(name)._counts("cypher")
    training, made = prepare(counts, split, 0)
    chains = [training.counts.path(text).chain for text in PAPER_PATHS[name]]
    halves = [chain.part(0, len(chain.steps) // 2) for chain in chains]
    hidden = [[] for _ in range(training.shape[0])]
    for user, item in zip(made.test.source.tolist(), made.test.target.tolist(), strict=True):
        hidden[user].append(item)

    def ours():
        uncached = PathCounts(training.counts.graph, counts.counter)
        for text in PAPER_PATHS[name]:
            uncached.similarity(uncached.path(text))

    # In turns, since Java speeds up as it goes. The last round counts.
    for _ in range(2):
        bare, counted = timed(bare_counts, driver, name, halves, hidden, counts.graph.schema.main.weight), timed(ours)
    print(f"{name}: counting {counted}; bare driver {bare}; ratio {counted.over(bare)} (target 1.2)")


def training(name, split):
    def train(*options):
        for counts in list(Path(os.environ["PATHREC_HOME"], "copies").rglob("cypher")):
            shutil.rmtree(counts)
        paths = [word for path in PAPER_PATHS[name] for word in ("--path", path)]
        return command("train", name, "semrec", *paths, "--split", split, "--threads", "2", *options)

    choosing, memory, record = train()
    settings = {key: value for key, value in record["settings"].items() if key != "paths" and value is not None}
    given, _, repeated = train(*(f"--set={key}={json.dumps(value)}" for key, value in settings.items()))
    files = split.removeprefix("files:").split(",")
    peer = timed(subprocess.run, [sys.executable, "-c", SURPRISE, *files], check=True)
    print(f"{name}: given settings {given}, RMSE {repeated['metrics']['rmse']:.4f}; Surprise {peer}")
    print(f"  ratio {given.over(peer)} (target 1 on Yelp, 0.5 on Douban)")
    print(f"  choosing its settings {choosing}, {memory:.0f} MB; ratio {choosing.over(given)} (target 2, and 2 GB)")


def speed(name, data, folder):
    pathrec.read(pathrec.demo_files(folder)).train("semrec")  # compiles the kernels
    address, split = local_server().start(), fixed_split(name, data)
    driver = neo4j.GraphDatabase.driver(address.uri, auth=(address.username, address.password))
    with driver, pathrec.connect() as db:
        db.load(manifest(name, data, folder))
        counting(db, driver, name, split)
    training(name, split)


def generated(users, degree, items=30_000):
    """Users have a taste for each genre, and five latent tastes that only co-rating can reveal."""
    draw, count = np.random.default_rng(0), users * degree
    activity, fame = draw.lognormal(0, 1.2, users), 1 / (20 + np.arange(items))
    drawn = [draw.choice(len(one), count * 5 // 4, p=one / one.sum()) for one in (activity, fame)]
    everyone = np.arange(users) * items + drawn[1][:users]
    user, item = np.divmod(pd.unique(np.r_[everyone, drawn[0] * items + drawn[1]])[:count], items)
    genre = draw.integers(30, size=items)
    stars = 3.5 + draw.normal(0, 0.4, users)[user] + draw.normal(0, 0.4, items)[item] + draw.normal(0, 0.6, len(user))
    stars += draw.normal(0, 0.4, (users, 30))[user, genre[item]]
    for _ in range(5):
        stars += draw.normal(0, 0.5, users)[user] * draw.normal(0, 0.5, items)[item]
    frames = {
        "RATED": pd.DataFrame({"User": user, "Item": item, "rating": stars.round().clip(1, 5)}),
        "IN_GENRE": pd.DataFrame({"Item": np.arange(items), "Genre": genre}),
    }
    relations = [
        {"type": relation, "from": {"node": source, "column": source}, "to": {"node": target, "column": target}}
        | ({"weight": "rating"} if weight else {})
        for relation, (source, target, *weight) in frames.items()
    ]
    nodes = {"User": {}, "Item": {}, "Genre": {}}
    return pathrec.read({"name": "generated", "nodes": nodes, "relations": relations}, frames=frames)


def trained(title, dataset, refit=False, **settings):
    """Prints and gives the CPU seconds of counting, training, testing and saving."""
    wall, cpu = time.perf_counter(), time.process_time()
    run = dataset.train("semrec", settings=settings, split="random:0.2", refit=refit, threads=2)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak, estimate = (run.record[key] / 2**30 for key in ("peak_memory", "estimated_memory"))
    print(f"{title}: {wall:.0f} s ({cpu:.1f} s of CPU), peak {peak:.2f} GiB (estimated {estimate:.2f})")
    print(f"  RMSE {run.metrics['rmse']:.4f}; bias {run.record['baselines']['bias']['rmse']:.4f}", flush=True)
    return cpu


def growth(users, degree):
    generated(20_000, 3, 100).train("semrec", refit=False)  # compiles the kernels
    seconds = [trained(f"{size:,} users", generated(size, degree)) for size in (users, 5 * users)]
    print(f"ratio {seconds[1] / seconds[0]:.2f} (target 6)")
    for size in users, 5 * users:
        trained(f"{size:,} users, exact", generated(size, degree), exact=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["accuracy", "speed", "growth", "scale"])
    parser.add_argument("--users", type=int, default=30_000, help="for growth")
    parser.add_argument("--degree", type=int, default=20, help="ratings a user, for growth")
    parser.add_argument("--sets", default="yelp,douban")
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="holds data/ and splits/")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("NEO4J_URI", None)
        os.environ["PATHREC_HOME"] = folder
        try:
            for part in (accuracy, speed):
                for name in arguments.sets.split(",") if part.__name__ in arguments.parts else ():
                    part(name, arguments.data, Path(folder))
            if "growth" in arguments.parts:
                growth(arguments.users, arguments.degree)
            if "scale" in arguments.parts:
                trained("1,000,000 users, with the refit", generated(1_000_000, 10), refit=True)
        finally:
            local_server().stop()


if __name__ == "__main__":
    main()
