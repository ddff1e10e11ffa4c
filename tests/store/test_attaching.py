import itertools
import logging

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.store.attached import graph as attached_graph
from tests.store.comparing import from_neo4j, small, writing

# Several labels, integer keys, parallel edges, missing and integer ratings, spaces, and one type to two labels.
OWN_GRAPH = """
CREATE (a:Entity:Customer:Premium {`customer id`: 42, name: 'Ann'}), (b:Entity:Customer {`customer id`: 7}),
  (c:Entity:Customer {`customer id`: 100}), (keyless:Entity:Customer),
  (x:Entity:`Feature Film` {code: 'x', title: 'Alien', year: 1979, plot: [0.5]}),
  (y:Entity:`Feature Film` {code: 'y', title: 'Brazil', year: 1985}), (book:Entity:Book {isbn: 'x'}),
  (a)-[:`GAVE STARS` {stars: 3, at: date('1970-01-02')}]->(x),
  (a)-[:`GAVE STARS` {stars: 5.0, at: datetime('1970-01-03T00:00Z')}]->(x), (a)-[:`GAVE STARS`]->(x),
  (b)-[:`GAVE STARS` {stars: 4, note: 'good'}]->(x), (c)-[:`GAVE STARS`]->(x), (c)-[:`GAVE STARS` {stars: 1}]->(y),
  (keyless)-[:`GAVE STARS` {stars: 4}]->(x), (a)-[:`GAVE STARS` {stars: 2}]->(book),
  (a)-[:KNOWS]->(b), (b)-[:KNOWS]->(a), (c)-[:KNOWS]->(b)
"""
EQUAL = "C(i)F(j)C|i=j"


@pytest.fixture
def own(db):
    db._connection.write(OWN_GRAPH)
    return db


def test_a_graph_is_understood_and_queried_without_a_write(own, cli, home, neo4j_address):
    own._write(small())
    commit = own._connection.last_commit()
    done = cli("attach", "shop", "--symmetric", "KNOWS", "--json")
    found = {kind["name"]: (kind["id_property"], kind["count"]) for kind in done.json["node_types"]}
    assert found == {"Customer": ("customer id", 3), "Feature Film": ("code", 2), "Book": ("isbn", 1)}
    assert "CREATE INDEX IF NOT EXISTS FOR (n:`Customer`) ON (n.`customer id`)" in done.err
    assert "1 Customer nodes have no customer id" in done.err

    shop = own.dataset("shop")
    ratings = shop._graph.edges("GAVE STARS")
    assert shop._graph.schema.main.name == "GAVE STARS"
    np.testing.assert_array_equal(ratings.weight, [np.nan, 1, 4, 4])
    assert ratings.time.tolist() == [86400, 86400, 2 * 86400, 86400]
    assert [shop._graph.edge_count(name) for name in ("KNOWS", "GAVE STARS_Customer_Book")] == [2, 1]
    for engine in ("cypher", "matrix"):
        assert shop.similar(EQUAL, 42, engine=engine)[["id", "score"]].values.tolist() == [["7", 1.0]]
        assert shop.similar("CF{year<1980}C", "Ann", measure="count", engine=engine)["score"].tolist() == [1, 1]
    assert shop.train("mean", split="none").recommend([42])["item"].tolist() == ["y"]

    assert [row["kind"] for row in cli("datasets", "--json").json] == ["attached", "loaded"]
    assert cli("forget", "shop", 42).status == 2
    assert cli("drop", "shop", "--yes").status == 0
    assert own.datasets()["name"].tolist() == ["test"]
    assert own._connection.last_commit() == commit


def test_the_version_follows_the_content_and_nothing_else(own, home, neo4j_address):
    shop = own.attach("shop", labels=["Customer", "Feature Film"], relations=["GAVE STARS"])
    assert list(shop._graph.schema.relations) == ["GAVE STARS"]
    assert not any(neo4j_address.password.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
    graph = shop._graph
    own._connection.write("CREATE (:Unrelated)")
    assert shop._graph is graph
    assert shop.similar(EQUAL, 42)["id"].tolist() == ["7"]
    own._connection.write("MATCH ()-[r {note: 'good'}]->() SET r.stars = 2.5")
    assert shop.similar(EQUAL, 42).empty
    assert pathrec.connect().dataset("shop").version == shop.version != graph.version
    assert shop._graph.schema.main.levels == (1, 2.5, 4)


def test_a_dump_keeps_the_edges_that_lack_a_rating_or_a_time(own, tmp_path):
    own._connection.write(
        "MATCH (b {`customer id`: 7}), (y {code: 'y'}) CREATE (b)-[:`GAVE STARS`]->(y), (b)-[:`GAVE STARS`]->(y)"
    )
    shop = own.attach("shop", symmetric=["KNOWS"])
    manifest = shop.dump(tmp_path / "backup")
    copy = own.load(manifest, name="copy")
    assert (copy.version, copy.report.rows["rejected"]) == (shop.version, 0)
    stored, attached = (graph.edges("GAVE STARS") for graph in (from_neo4j("copy"), shop._graph))
    np.testing.assert_array_equal(stored.weight, [np.nan, 1, 4, 4, np.nan])
    np.testing.assert_equal(vars(stored.unmerged()), vars(attached.unmerged()))
    for path, engine in itertools.product([EQUAL, "CFC"], ["cypher", "matrix"]):
        assert copy.similar(path, 42, engine=engine).equals(shop.similar(path, 42))

    rated = pd.DataFrame({"from": ["100", "7"], "to": ["x", "y"], "stars": [2, 3], "time": 0})
    own.load(manifest, name="copy", append=True, frames={"GAVE STARS": rated})
    assert from_neo4j("copy").edges("GAVE STARS").weight.tolist() == [2, 1, 4, 4, 3]


def test_loaded_nodes_with_the_same_labels_and_ids_stay_apart(db):
    db._connection.write("CREATE (:User {id: 'ann'})-[:RATED]->(:Movie {id: '7'})<-[:RATED]-(:User {id: 'bob'})")
    version = db.attach("theirs").version
    db._write(small())
    assert db.dataset("theirs").version == db.attach("theirs").version == version
    for engine in ("cypher", "matrix"):
        assert db.dataset("theirs").similar("UMU", "ann", measure="count", engine=engine)["score"].tolist() == [1]


def test_an_index_silences_the_warning(own, indexing, caplog):
    own._connection.write("CREATE INDEX IF NOT EXISTS FOR (n:Book) ON (n.isbn)")
    with caplog.at_level(logging.WARNING):
        own.attach("shop")
    assert "Feature Film.code has no index" in caplog.text
    assert "Book.isbn" not in caplog.text


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"labels": ["Costumer"]}, "Did you mean 'Customer'"),
        ({"relations": ["KNOW"]}, "Did you mean 'KNOWS'"),
        ({"keys": {"Feature Film": "plot"}}, "only text or only integers"),
        ({"keys": {"Book": "id"}}, "no property of Book"),
        ({"ratings": {"GAVE STARS": "note"}}, "holds STRING values"),
        ({"symmetric": ["GAVE STARS"]}, "cannot be symmetric"),
    ],
)
def test_a_wrong_choice_is_named_and_nothing_is_kept(own, choices, message):
    with pytest.raises(pathrec.InputError, match=message):
        own.attach("shop", **choices)
    assert own.datasets().empty


def test_a_key_must_tell_nodes_apart(own):
    own._connection.write("MATCH (n:`Feature Film`) SET n.year = 2000")
    with pytest.raises(pathrec.InputError, match="Several Feature Film nodes have the year '2000'"):
        own.attach("shop", keys={"Feature Film": "year"})


def test_a_graph_that_changes_while_it_is_read_is_read_again(own, monkeypatch):
    read, changes = attached_graph.read_merged, iter([5])

    def interrupted(*arguments):
        edges = read(*arguments)
        if stars := next(changes, None):
            own._connection.write("MATCH ()-[r:`GAVE STARS`]->() SET r.stars = $stars", stars=stars)
        return edges

    monkeypatch.setattr(attached_graph, "read_merged", interrupted)
    own.attach("shop")
    changes = iter([2])
    own._connection.write("MATCH (n:Book) SET n.isbn = 'z'")
    graph = own.dataset("shop")._graph
    assert {stars for name in graph.schema.relations if "STARS" in name for stars in graph.edges(name).weight} == {2}


def test_a_graph_under_constant_writes_is_queried_trained_on_and_refreshed(db):
    add = (
        "MATCH (a:Song {no: $no % 5}), (b:Song {no: ($no + 1) % 5}) "
        "CREATE (b)<-[:LIKES {stars: 2}]-(:Fan {no: $no})-[:LIKES {stars: 4}]->(a)"
    )
    db._connection.write("UNWIND range(0, 4) AS no CREATE (:Song {no: no})")
    done = [db._connection.write(add, no=no) for no in range(10)]
    songs = db.attach("songs")
    with writing(lambda: done.append(db._connection.write(add, no=len(done)))):
        for _ in range(5):
            before, graph, after = len(done), songs._graph, len(done) + 1
            fans, likes = graph.nodes("Fan").ids.astype(int), graph.edges("LIKES")
            assert set(range(before)) <= set(fans) <= set(range(after + 1))
            assert (np.bincount(fans[likes.source], minlength=before)[:before] == 2).all()
            assert np.array_equal(likes.weight, np.where(fans[likes.source] % 5 == likes.target, 4, 2))
        assert "5" in songs.similar("FSF", 0, k=10**6)["id"].tolist()
        run = songs.train("popular", split="none")
        latest = 10**6
        db._connection.write(add, no=latest)
        assert str(latest) in songs.refresh(run, save=False).users.ids
    assert len(done) > len(run.users) >= before
    assert songs._graph.size("Fan") == len(done) + 1
