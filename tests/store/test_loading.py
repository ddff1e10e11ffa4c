import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import pathrec
from pathrec.models.baselines.popular import Popular
from pathrec.store import catalogue, lease, loader, writer
from pathrec.store.graph import ChangedError
from tests.graphs import make_graph
from tests.store import faults
from tests.store.comparing import RATINGS, assert_same, count, from_neo4j, full, manifest, small


def test_everything_comes_back_from_neo4j_and_from_the_copies(db, monkeypatch):
    monkeypatch.setattr(writer, "EDGE_BATCH", 4)
    monkeypatch.setattr(writer, "_NODE_BATCH", 3)
    graph = full()
    assert db._write(graph).version == graph.version
    assert_same(pathrec.connect().dataset("test")._graph, graph)
    assert_same(from_neo4j("test"), graph)
    assert db._write(graph).version == graph.version
    assert_same(pathrec.connect().dataset("test")._graph, graph)
    assert count(db, "(:User {id: 'bob'})-[:RATED {rating: 3.5}]->(:Movie {name: 'Se7en'})") == 1
    assert count(db, "()-[:FRIEND]->()") == 2


def test_loading_a_file_twice_changes_nothing(db, cli, tmp_path):
    path = manifest(tmp_path, "a,x,2\na,x,4\na,x,5\nb,x,1\n")
    first = cli("load", path, "--json").json
    assert (first["dataset"], first["nodes"], first["relations"]) == ("test", {"User": 2, "Movie": 1}, {"RATED": 2})
    commit = db._connection.last_commit()
    assert cli("load", path, "--json").json == first
    assert db._connection.last_commit() == commit
    assert count(db, "(:User {id: 'a'})-[:RATED {rating: 5}]->()") == 1


def test_loading_again_mends_an_edit_made_with_cypher(db):
    db._write(small())
    db._connection.write("MATCH ()-[r:RATED {rating: 1}]->() SET r.rating = 2")
    db._write(small())
    assert_same(from_neo4j("test"), small())


@pytest.mark.parametrize("engine", ["cypher", "matrix"])
def test_a_changed_rating_gives_a_fresh_answer(db, home, engine):
    rows = [("a", "x", 5), ("b", "x", 5), ("c", "x", 1)]
    dataset = db._write(small(ratings=rows))
    assert dataset.similar("U(i)M(j)U|i=j", "a", engine=engine)["id"].tolist() == ["b"]
    assert dataset._current() is dataset._current()
    pathrec.connect()._write(small(ratings=[("a", "x", 1), *rows[1:]]))
    assert dataset.similar("U(i)M(j)U|i=j", "a", engine=engine)["id"].tolist() == ["c"]
    assert len(list(home.glob("copies/*/*/*"))) == 1


def test_a_reader_never_mixes_two_versions(db):
    db._write(small())
    old = from_neo4j("test")
    old.nodes("User")
    db._write(small(ratings=RATINGS[2:]))
    with pytest.raises(ChangedError):
        old.edges("RATED")


@pytest.mark.parametrize("engine", ["cypher", "matrix"])
def test_a_job_keeps_the_version_that_it_began_with(db, engine):
    def graph(genre):
        return make_graph({"RATED": ("User", "Movie", RATINGS), "OF": ("Movie", "Genre", [("7", "a"), ("NA", genre)])})

    class Interrupted(Popular):
        def fit(self, data):
            pathrec.connect()._write(graph("b"))
            walks.append(data.counts.count(data.counts.path("MGM").chain).sum())
            super().fit(data)

    walks, version = [], db._write(graph("a")).version
    from_neo4j("test")
    run = pathrec.connect().dataset("test").train(Interrupted(), engine=engine, split="none")
    assert (walks, run.info.data.version) == ([4], version)


def test_a_client_killed_in_a_load_an_append_and_a_publish_loses_nothing(db, request):
    faults.prepare(db, "kill")  # as in the test of a killed server, whose plans are still kept
    killed = subprocess.run([sys.executable, "-m", "tests.store.faults"], cwd=request.config.rootpath)
    assert killed.returncode == -9
    faults.check_recovery(db, "kill")


def test_any_load_or_a_drop_clears_the_draft_of_a_first_load_that_failed(db, monkeypatch):
    def fail():
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(catalogue, "record", lambda *arguments: 1 / 0)
            db._write(small("other"))
        assert lease.leftovers(db._connection) == {"other"}
        assert db.datasets().empty

    fail()
    db.drop("other")
    assert count(db, "()") == 0
    fail()
    db._write(small())
    assert count(db, "()") == 8 + 1


def test_a_drop_that_was_cut_short_stays_dropped_and_can_be_finished(db, monkeypatch):
    db._write(small())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(lease, "nodes_at_once", lambda connection: 3)
        patch.setattr(lease, "finish", lambda *_: count(db, "(n WHERE n.moves IS NOT NULL)") and 1 / 0)
        db.drop("test")
    assert db.datasets().empty
    db.drop("test")
    assert count(db, "()") == 0


def test_loads_of_one_name_take_turns(db):
    graphs = [small(ratings=RATINGS[start:]) for start in (0, 3, 5)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda graph: pathrec.connect()._write(graph), graphs))
    stored = from_neo4j("test")
    assert_same(stored, next(graph for graph in graphs if graph.version == stored.version))
    assert count(db, "()-->()") == stored.edge_count("RATED")


def test_letters_stay_as_the_schema_grows_unless_given(db):
    db._write(small())
    grown = make_graph({"RATED": ("User", "Movie", RATINGS), "FEELS": ("Movie", "Mood", [("7", "sad")])})
    for name, letter in {"Movie": "Mov", "Mood": "Moo"}.items():
        grown.schema.node_types[name] = replace(grown.schema.node_types[name], letter=letter)

    def letters(given):
        return [kind.letter for kind in db._write(grown, given)._graph.schema.node_types.values()]

    assert letters(()) == ["U", "M", "Moo"]
    assert letters({"Movie"}) == ["U", "Mov", "Moo"]


def test_dropping_a_hub_in_batches_touches_nothing_else(db, indexing, monkeypatch):
    monkeypatch.setattr(lease, "_EDGES", 70)
    monkeypatch.setattr(lease, "_NODES", 90)
    db._write(small("other", [(user, "hub", 1) for user in range(300)]))
    db._write(small())
    db._connection.write("CREATE (:User {id: '1'})-[:RATED]->(:Marker)")
    assert db._connection.read("SHOW INDEXES WHERE labelsOrTypes = ['other:User']")
    db.drop("other")
    assert (count(db, "()"), count(db, "()-->()")) == (8 + 1 + 2, 6 + 1)
    assert_same(from_neo4j("test"), small())
    assert not db._connection.read("SHOW INDEXES WHERE labelsOrTypes = ['other:User']")
    with pytest.raises(pathrec.NotFoundError, match="Choose from: test"):
        db.drop("other")


def test_odd_names_are_kept_literally(db, indexing):
    odd = "a`b \"c' \n\\u0060) DETACH DELETE (m"
    graph = make_graph(
        {odd: (odd, "Movie", [("a", "x", 1)])},
        name="x` y",
        properties={odd: {odd: {"a": odd}}},
        options={odd: {"weight": odd}},
    )
    db._connection.write("CREATE (:Marker)")
    db._write(graph)
    assert_same(from_neo4j("x` y"), graph)
    assert db._connection.read("MATCH (n)-[r]->() RETURN $odd IN labels(n), n[$odd], type(r), keys(r)", odd=odd) == [
        (True, odd, odd, [odd])
    ]
    db.drop("x` y")
    assert db._connection.read("MATCH (n) RETURN labels(n)") == [(["Marker"],)]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (small("a:b"), "no colon"),
        (make_graph({"R": ("other:User", "Movie", [("a", "x")])}), "Rename the node type"),
        (make_graph({"R\0": ("User", "Movie", [("a", "x")])}), "null character"),
        (small(ratings=[("a" * (loader.MAX_ID_LENGTH + 1), "x", 1)]), "right column"),
    ],
)
def test_what_cannot_be_stored_is_refused_before_a_server_starts(graph, message, home):
    with pytest.raises(pathrec.InputError, match=message):
        pathrec.connect()._write(graph)
    assert not (home / "neo4j").exists()


def test_a_newer_format_asks_for_an_upgrade(db, monkeypatch):
    db._write(small())
    monkeypatch.setattr(catalogue, "FORMAT", 0)
    with pytest.raises(pathrec.InputError, match="Upgrade pathrec"):
        pathrec.connect().dataset("test")
