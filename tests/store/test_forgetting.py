"""Forgetting, in the database and in the rejected rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pathrec
from tests.loaders.reading import ITEM, saved
from tests.store.comparing import RATINGS, assert_same, count, edges, from_neo4j, full, manifest, nodes, small
from tests.store.test_keeping import _in_a_folder, rows  # noqa: F401


def test_forgetting_erases_the_node_its_copies_and_its_place_in_runs(db, cli, home):
    dataset = db._write(small())
    dataset.train("mean", run="kept", split="none")
    assert dataset.similar("UMU", "ann")["id"].tolist() == ["bob"]
    erased = cli("forget", "test", "bob", "--json").json
    assert erased.items() >= {"dataset": "test", "type": "User", "id": "bob", "edges": 2, "runs": ["kept"]}.items()
    assert not [path for path in home.rglob("*") if path.is_file() and b"bob" in path.read_bytes()]
    assert dataset.similar("UMU", "ann").empty
    assert_same(from_neo4j("test"), small(ratings=[r for r in RATINGS if r[0] != "bob"], nodes={"Movie": ["7.0"]}))
    assert "bob" not in str(db._connection.read("MATCH (n) RETURN properties(n)"))
    # The key of an erased node is never given out again.
    db._append(small(ratings=[("cy", "7", 1, 50)]))
    assert dataset.similar("UMU", "ann")["id"].tolist() == ["cy"]


def test_forgetting_takes_only_one_exact_match_among_users(db):
    graph = full()
    ids, names = np.array(["7", "bob", "c", "d"], object), np.array(["Ann", "7", "Cy", "Cy"], object)
    graph.node_tables["User"] = replace(graph.nodes("User"), ids=ids, names=names)
    db._write(graph)
    assert db.forget("test", 7)["type"] == "User"
    for wanted, message in {
        "7": "forgotten already.*Movie '7', add --type Movie",
        "Se7en": "No User.*Movie '7'",
        "Cy": "User 'c', User 'd'",
        "bo": "Nothing was erased.$",
    }.items():
        with pytest.raises(pathrec.InputError, match=message):
            db.forget("test", wanted)
    assert db.forget("test", "Se7en", node_type="Movie")["id"] == "7"
    assert db.forget("test", "bob", node_type="U")["edges"] == 1 + 1
    stored, rest = from_neo4j("test"), [0, 1, 3, 4]
    assert stored.edge_count("FRIEND") == len(stored.edges("FRIEND")) == 0
    assert (stored.feature("Movie", "near") != graph.feature("Movie", "near")[rest][:, rest]).nnz == 0


def test_an_old_export_brings_nobody_back_unasked(db, cli, tmp_path, home):
    old = manifest(tmp_path, "ann,x,1\nbob,x,2\nbob,y,3\ncy,x,1\nbob,z,oops\nbob,x\nann,z,oops\n")
    db.load(old, skip_bad_rows=True)
    assert db.forget("test", "bob")["rejected"] == 2
    db.forget("test", "cy")
    for options in ([], ["--replace"], ["--append"], []):
        assert "Left out 5 rows of forgotten" in cli("load", old, "--skip-bad-rows", *options).out
        assert list(nodes(db.dataset("test"), "User")) == ["ann"]
        assert list(pd.read_csv(home / "rejected/test.csv")["row"]) == ["ann,z,oops"]
        if options == ["--append"]:
            db.drop("test")
    assert cli("load", old, "--skip-bad-rows", "--readmit", "bob").status == 0
    assert list(nodes(db.load(old, skip_bad_rows=True), "User")) == ["ann", "bob"]


def test_readmitting_adds_only_that_persons_rows_of_a_known_file(db):
    content = rows("a,x,1,1 b,x,2,1", repeats="sum")
    db.load(content)
    db.forget("test", "b")
    for _ in range(2):
        assert edges(db.load(content, append=True, readmit=["b"])) == [("a", "x", 1), ("b", "x", 2)]


def test_a_load_that_a_forget_overtakes_is_refused(db, monkeypatch):
    from pathrec.store import loader

    db.load(content := rows("a,x,1,1 b,x,2,1"))
    monkeypatch.setattr(loader, "check_storable", lambda graph: pathrec.connect().forget("test", "b"))
    with pytest.raises(pathrec.ServerError, match="Load again"):
        db.load(content)
    assert count(db, "({id: 'b'})") == 0


def test_only_the_persons_rejected_rows_go(db, home):
    items = {"file": saved("i.csv", "id,price\n1,5\n2,5\n3,soon\n"), "id": "id", "properties": {"price": "int"}}
    db.load(rows("1,1,1,1 3,1,1,1 3,2,bad,1 1,3,3,3 4,1,bad,1", nodes={"Item": items}), skip_bad_rows=True)
    kept = home / "rejected/test.csv"
    db.forget("test", 3)
    assert db.forget("test", 4)["rejected"] == 1  # known from no other place
    assert list(pd.read_csv(kept)["row"]) == ["3,soon", "1,3,3,3"]
    # As release 0.1 wrote it.
    kept.write_text('part,file,line,reason,row\nR,r.csv,2,bad,"1,x,bad"\nR,r.csv,3,bad,"11,x,bad"\n')
    db.forget("test", 1)
    assert list(pd.read_csv(kept)["row"]) == ["11,x,bad"]


@pytest.mark.parametrize("how", ["replaced", "dropped", "attached"])
def test_runs_are_purged_when_the_database_has_lost_the_node(db, how):
    if how == "attached":
        db._connection.write("CREATE (:U {id: 'ann'})-[:R]->(:I {id: 'x'})<-[:R]-(:U {id: 'bob'})")
    dataset = db.attach("test") if how == "attached" else db.load(rows("ann,x,1,1 bob,x,2,1"))
    dataset.train("popular", run="kept", split="none")
    if how == "attached":
        with pytest.raises(pathrec.InputError, match="with Cypher"):
            db.forget("test", "bob")
        db._connection.write("MATCH (n {id: 'bob'}) DETACH DELETE n")
    elif how == "dropped":
        db.drop("test")
    else:
        db.load(rows("ann,x,1,1"), replace=True)
    assert db.forget("test", "bob").items() >= {"edges": 0, "runs": ["kept"]}.items()
    if how != "attached":
        assert db.load(rows("ann,x,1,1 bob,x,2,1")).report.forgotten == 1


def test_side_edges_stay_but_no_longer_tell_whose_rows_made_them(db):
    content = rows("ann,x,1,red bob,x,1,red bob,y,1,blue")
    tags = {"type": "TAG", "file": "r.csv", "from": ITEM, "to": {"node": "Tag", "column": "t"}, "repeats": "count"}
    content["relations"] = [{**content["relations"][0], "columns": []}, tags]

    def stored():
        return str(db._connection.read("MATCH ()-[r]->() RETURN properties(r)"))

    db.load(content)
    assert "bob" in stored()
    db.forget("test", "bob")
    for options in ({"append": True}, {}):
        assert "bob" not in stored() and "ann" in stored()
        assert edges(db.load(content, **options), "TAG") == [("x", "red", 2), ("y", "blue", 1)]
    assert "bob" not in stored()
