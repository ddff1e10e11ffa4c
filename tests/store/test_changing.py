"""Appending."""

import random

import numpy as np
import pytest

import pathrec
from pathrec.store import appender, catalogue, writer
from tests.graphs import make_graph
from tests.store.comparing import assert_same, from_neo4j, full, manifest, small


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("rule", ["latest", "mean", "sum", "count"])
def test_appending_equals_loading_all_the_rows(db, monkeypatch, rule, timed):
    monkeypatch.setattr(writer, "EDGE_BATCH", 7)
    draw = random.Random(rule + str(timed))
    times = draw.sample(range(1000), 45)
    # Later parts bring ids that sort before the stored ones.
    rows = [(draw.randrange(4 - at // 15, 6), draw.randrange(4), draw.randint(1, 5), times[at]) for at in range(45)]

    def graph(rows):
        return small(ratings=[row[: 3 + timed] for row in rows], options={"RATED": {"repeats": rule}})

    db._write(graph(rows[:15]))
    db._append(graph(rows[15:30]))
    db._append(graph(rows[30:]))
    assert_same(from_neo4j("test"), graph(rows))


def test_appending_updates_nodes_and_adds_to_the_schema(db):
    db._write(full())
    new = make_graph(
        {"FRIEND": ("User", "User", [("bob", "ann"), ("bob", "al")]), "OF": ("Movie", "Studio", [("0", "s")])},
        nodes={"Movie": ["7", "NA"]},
        properties={"Movie": {"price": {"7": 9.5}, "year": {"0": 1999}}},
        features={("Movie", "plot"): np.float32([[1, 2, 3], [0, 0, 0], [4, 5, 6]])},
        options={"FRIEND": {"symmetric": True}},
    )
    dataset = db._append(new)
    graph = from_neo4j("test").in_id_order()
    assert graph.nodes("Movie").names.tolist() == ["0", *full().nodes("Movie").names]
    assert graph.properties("Movie")["price"].dropna().to_dict() == {1: 0.1, 3: 9.5, 5: 3.0}
    assert graph.properties("Movie")["year"].dropna().to_dict() == {0: 1999}
    assert graph.feature("Movie", "plot")[[0, 3, 5]].tolist() == [[1, 2, 3], [6, 7, 8], [4, 5, 6]]
    assert (graph.feature("Movie", "near")[1:, 1:] != full().feature("Movie", "near")).nnz == 0
    assert (graph.edge_count("FRIEND"), graph.edge_count("OF"), graph.size("Studio")) == (3, 1, 1)
    assert dataset.similar("U-[FRIEND]-U-[FRIEND]-U", "al", measure="count")["id"].tolist() == ["ann", "bob"]
    version = dataset.version
    assert db._append(new).version == version


def test_the_command_appends_and_a_level_can_vanish(db, cli, tmp_path):
    assert cli("load", manifest(tmp_path, "a,x,2\n"), "--append").status == 2
    db.load(manifest(tmp_path, "a,x,2\nb,x,5\n"))
    loaded = cli("load", manifest(tmp_path, "a,x,5\nc,x,1\n"), "--append", "--json").json
    assert (loaded["nodes"], loaded["relations"]) == ({"User": 3, "Movie": 1}, {"RATED": 3})
    assert db.dataset("test")._graph.schema.main.levels == (1, 5)
    assert db.dataset("test").similar("U(i)M(j)U|i=j", "a")["id"].tolist() == ["b"]


def test_a_failed_or_refused_append_changes_nothing(db, monkeypatch):
    db._write(small())
    with pytest.raises(pathrec.InputError, match="`timed` of RATED"):
        db._append(small(ratings=[("new", "7", 1)]))
    monkeypatch.setattr(catalogue, "record", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        db._append(small(ratings=[("new", "7", 1, 99), ("bob", "7", 1, 99)]))
    monkeypatch.setattr(appender, "MAX_APPENDED", 3)
    with pytest.raises(pathrec.InputError, match="in parts"):
        db._append(small())
    assert_same(from_neo4j("test"), small())
