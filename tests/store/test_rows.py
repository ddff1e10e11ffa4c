"""A node keeps its row when others are added, and nothing that people see depends on the rows."""

import json
import random

import pandas as pd
import pytest

import pathrec
from tests.store.comparing import RATINGS, assert_same, from_neo4j, full, small

TYPES = "User", "Movie"


def relation(name, end, **more):
    ends = {"from": {"node": "User", "column": "a"}, "to": {"node": end, "column": "b"}}
    return {"type": name, "file": "absent", **ends, "weight": "w", "time": "t", "time_format": "seconds", **more}


MANIFEST = {
    "name": "test",
    "relations": [relation("RATED", "Movie", repeats="mean"), relation("FRIEND", "User", symmetric=True)],
}


def batches(seed):
    """Few distinct values, so that scores tie. Each batch brings ids that sort among the earlier ones."""
    draw = random.Random(seed)
    ids, times = list(map(str, draw.sample(range(100), 16))), iter(draw.sample(range(999), 999))
    for size in (4, 8, 12, 16):
        yield {
            name: [(*draw.sample(ids[:size], 2), draw.randint(1, 2), next(times)) for _ in range(3 * size)]
            for name in ("RATED", "FRIEND")
        }


def frames(*parts):
    return {name: pd.DataFrame([r for part in parts for r in part[name]], columns=[*"abwt"]) for name in parts[0]}


def rows(graph):
    return [graph.nodes(name).ids.tolist() for name in TYPES]


def seen(dataset, folder, user, other):
    """What a user can get out of a data set, as plain values."""
    found = {"paths": dataset.paths(max_length=2), "find": dataset.find("User", k=5), "1": dataset.find("User", "1")}
    for path in ("UMU", "U-[FRIEND]-U-[FRIEND]-U"):
        why, drawn = dataset.why(path, user, other), dataset.subgraph(path, user, other, 4)
        found |= {(path, "why"): why.through, (path, "nodes"): drawn.nodes, (path, "edges"): drawn.edges}
        found[path] = dataset.similar(path, user, 4, measure="count")
        for at, one in enumerate([dataset.matrix(path, k=2), *dataset.counts(path).values()]):
            found[path, at] = pd.DataFrame(one.matrix.toarray(), one.row_ids, one.column_ids)
    found |= {spec: dataset.split(spec) for spec in ("random:0.3", "last:1", "cold-users:0.3")}
    files = [*dataset.dump(folder / "dump").parent.iterdir(), *dataset.to_recbole(folder / "atomic").iterdir()]
    return {key: table.round(9).to_csv() for key, table in found.items()} | {f.name: f.read_bytes() for f in files}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_rows_stay_through_appends_and_loads_and_do_not_show(db, tmp_path, seed):
    parts, before = [], [[], []]
    for batch, append in zip(batches(seed), [False, True, bool(seed), not seed], strict=True):
        parts.append(batch)
        dataset = db.load(MANIFEST, frames=frames(batch) if append else frames(*parts), append=append)
        whole = pathrec.read(MANIFEST, frames=frames(*parts))
        now = rows(dataset._graph)
        assert now == [old + sorted(set(ids) - set(old)) for old, ids in zip(before, rows(whole._graph), strict=True)]
        assert_same(dataset._graph, whole._graph)
        before = now
    assert before != rows(whole._graph)
    user, other = whole.split("none")["user"].value_counts().index[:2]
    assert seen(dataset, tmp_path / "one", user, other) == seen(whole, tmp_path / "other", user, other)

    graph = db.load(MANIFEST, frames=frames(*parts))._graph
    assert (graph.version, rows(graph), rows(from_neo4j("test"))) == (whole.version, before, before)
    assert_same(from_neo4j("test"), whole._graph)
    assert graph.fingerprint != whole._graph.fingerprint == whole.version
    assert not db.load(MANIFEST, frames=frames(*parts)).report.changed
    assert db.load(MANIFEST, frames=frames(*parts), replace=True)._graph.fingerprint == whole.version


def test_a_node_made_with_cypher_comes_last_and_stays_there(db):
    dataset = db._write(small())
    before = rows(dataset._graph)[0]
    db._connection.write("CREATE (:`test:User` {id: 'al'}), (:`test:User` {id: 'ab'})")
    assert rows(dataset._graph)[0] == rows(from_neo4j("test"))[0] == [*before, "ab", "al"]
    db._append(small(ratings=[("aa", "7", 1, 99)]))
    assert rows(dataset._graph)[0] == [*before, "ab", "al", "aa"]


def test_what_release_0_1_appended_keeps_the_rows_that_it_had(db):
    db._write(small())
    entry = json.loads(db._append(small(ratings=[("al", "7", 1, 99)]))._graph.entry.dumps())
    old = {key: entry[key] for key in entry.keys() - {"notes", "checksum", "tidy", "verified", "sorted_keys"}}
    text = json.dumps({**old, "format": 1, "stamp": "older"})
    db._connection.write("MATCH (e:_PathrecDataset) SET e.description = $text", text=text)
    users, graph = sorted({"al", *(row[0] for row in RATINGS)}), from_neo4j("test")
    assert (rows(graph)[0], graph.fingerprint) == (users, entry["version"])
    assert rows(db._append(small(ratings=[("aa", "7", 1, 99)]))._graph)[0] == [*users, "aa"]


def test_a_graph_in_any_order_of_rows_is_the_same_data():
    graph, draw = full(), random.Random(0)
    orders = {name: pd.Series(draw.sample(range(graph.size(name)), graph.size(name))).to_numpy() for name in TYPES}
    moved = graph.reordered(orders)
    assert rows(moved) != rows(graph)
    assert (moved.adjacency("FRIEND") != graph.adjacency("FRIEND")[orders["User"]][:, orders["User"]]).nnz == 0
    assert_same(moved, graph)
