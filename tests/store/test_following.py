"""Answers follow the database, whoever changes it."""

import json
import random
import shutil
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

import pathrec
from pathrec.store import catalogue, lease
from pathrec.store.connection import Commit, Connection, commit_of
from pathrec.store.graph import file_name
from tests.graphs import as_dataset, make_graph
from tests.store.comparing import RATINGS, assert_same, count, from_neo4j, full, small

USER, MOVIE = "`test:User`", "`test:Movie`"
EDGE = f"MATCH (a:{USER})-[r:RATED]->(b:{MOVIE}) WITH * ORDER BY a.id, b.id, r.rating SKIP $skip LIMIT 1"
ENDS = f"MATCH (u:{USER} {{id: $user}}), (v:{USER} {{id: $other}}), (m:{MOVIE} {{id: $movie}})"
EDITS = [
    f"{EDGE} DELETE r",
    f"{EDGE} {ENDS} CREATE (a)-[new:RATED]->(m) SET new = properties(r) DELETE r",
    f"{EDGE} SET r.rating = $rating",
    f"{EDGE} SET r.rating = $odd",
    f"{EDGE} SET r.time = $time",
    f"{EDGE} SET r.time = datetime({{epochSeconds: $time}})",
    f"{EDGE} CREATE (a)-[:RATED {{rating: $rating, time: $time}}]->(b)",
    f"{EDGE} CREATE (a)-[:RATED]->(b)",
    f"{ENDS} CREATE (u)-[:RATED {{rating: $rating, time: $time}}]->(m)",
    f"{ENDS} CREATE (u)-[:FRIEND]->(v)",
    f"{ENDS} CREATE (:User:{USER} {{id: $time}})-[:RATED {{rating: $rating}}]->(m)",
    f"{ENDS} CREATE (u)-[:RATED]->(:Movie:{MOVIE} {{id: 'm' + $time, year: 2020}})<-[:RATED]-(v)",
    f"{ENDS} CREATE (u)-[:RATED]->(:Movie:{MOVIE})<-[:RATED]-(v)",
    f"{ENDS} CREATE (u)-[:RATED {{rating: 'many'}}]->(:Song {{_ix: 0}})<-[:RATED]-(v)",
    f"{ENDS} CREATE (:User {{id: 'theirs'}})-[:RATED {{rating: $rating}}]->(m)",
    f"{ENDS} CREATE (new:{USER})-[:RATED]->(m) SET new = properties(u), new.id = 'copy' + $time, new.name = null",
    f"{ENDS} CREATE (:{USER} {{id: u.id}})-[:RATED {{rating: $rating}}]->(m)",
    f"{ENDS} DETACH DELETE u",
    f"{ENDS} SET m.name = 'Film ' + $time",
    f"{ENDS} SET m.year = 1998 + $rating",
    f"{ENDS} SET m.year = $odd",
    f"{ENDS} SET u.id = 'renamed' + $time REMOVE u.name",
]
QUESTIONS = [("U(i)M(j)U|i<=j", "count"), ("UM{year<2002}UMU", "pcrw"), ("U-[FRIEND]-U-[FRIEND]-U", "pathsim")]


def number(value):
    with suppress(TypeError, ValueError):
        return np.nan if isinstance(value, bool) else float(value)
    return np.nan


def shop(ratings, friends, years, rule, nodes=None):
    return make_graph(
        {"RATED": ("User", "Movie", ratings), "FRIEND": ("User", "User", friends)},
        nodes=nodes,
        properties={"Movie": {"year": years}} if years else None,
        options={"RATED": {"repeats": rule}, "FRIEND": {"symmetric": True}},
    )


def plainly_read(db, rule):
    """The data set from a plain read of the database, with each pair's edges merged as the manual says."""
    read = db._connection.read
    users, movies = (
        {str(n["id"]): n for (n,) in read(f"MATCH (n:{label}) RETURN n") if "id" in n} for label in (USER, MOVIE)
    )
    pairs = defaultdict(list)
    for user, movie, edge in read(f"MATCH (a:{USER})-[r:RATED]->(b:{MOVIE}) RETURN a.id, b.id, properties(r)"):
        time = edge.get("time", 0)
        if movie is not None:
            seconds = time.to_native().timestamp() if hasattr(time, "to_native") else time
            pairs[str(user), movie].append((seconds, number(edge.get("rating"))))
    ratings = []
    for pair, edges in pairs.items():
        time, latest = max(edges, key=lambda edge: (edge[0], np.nan_to_num(edge[1], nan=-1)))
        known = [weight for _, weight in edges if not np.isnan(weight)] or [np.nan]
        ratings.append((*pair, {"latest": latest, "mean": fmean(known), "sum": sum(known)}[rule], time))
    friends = read(f"MATCH (a:{USER})-[:FRIEND]->(b:{USER}) RETURN a.id, b.id")
    years = {id: int(year) for id, movie in movies.items() if not np.isnan(year := number(movie.get("year")))}
    graph = shop(ratings, friends, years, rule, {"User": users, "Movie": movies})
    names = np.array([movies[id].get("name", id) for id in sorted(movies)], object)
    graph.node_tables["Movie"] = replace(graph.nodes("Movie"), names=names)
    return graph


def content(graph):
    graph = graph.in_id_order()
    edges = [graph.edges(name) for name in graph.schema.relations]
    return (
        [(graph.size(t), graph.nodes(t).ids.tolist(), graph.nodes(t).names.tolist()) for t in ("User", "Movie")],
        graph.properties("Movie")["year"].fillna(0).tolist(),
        [graph.edge_count(name) for name in graph.schema.relations],
        [each.keys.tolist() for each in edges],
        np.nan_to_num([edges[0].weight, edges[0].time], nan=-1).round(9).tolist(),
        np.unique(np.round(graph.schema.main.levels, 9)).tolist(),
    )


def check_answers(db, dataset, expected, draw):
    path, measure = draw.choice(QUESTIONS)
    user = draw.choice(expected.nodes("User").ids[expected.edges("RATED").source])
    wanted = dict(as_dataset(expected).similar(path, user, 99, measure=measure)[["id", "score"]].values)
    for engine in ("cypher", "matrix"):
        found = dataset.similar(path, user, 99, measure=measure, engine=engine)
        assert dict(found[["id", "score"]].values) == pytest.approx(wanted)
    if not dataset._graph.binding.twins:
        pasted = db._connection.read(dataset.cypher(path, user, 99, measure=measure))
        assert {id: score for id, _, score in pasted} == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("seed", "rule"),
    [(0, "latest"), *(pytest.param(*more, marks=pytest.mark.slow) for more in [(1, "mean"), (2, "sum")])],
)
def test_after_random_edits_answers_equal_a_plain_read(db, tmp_path, seed, rule):
    draw, times = random.Random(seed), iter(range(1, 999))

    def ratings(size):
        return [(draw.choice("abcdef"), draw.choice("wxyz"), draw.randint(1, 5), next(times)) for _ in range(size)]

    graph = shop(ratings(30), ["ab", "cb", "cd"], {"w": 1999, "x": 2001, "y": 2005, "z": 1990}, rule)
    dataset, before = db._write(graph), content(graph)
    for step, edit in enumerate(draw.sample(EDITS[seed % 3 :: 3], len(EDITS[seed % 3 :: 3]))):
        version, (user, other) = dataset.version, draw.sample("abcdef", 2)
        values = {"skip": draw.randrange(8), "rating": draw.randint(1, 5), "time": next(times)}
        odd = draw.choice(["4", "many", [1], True, None, np.nan])
        db._connection.write(edit, user=user, other=other, movie=draw.choice("wxyz"), odd=odd, **values)
        expected = plainly_read(db, rule)
        assert content(dataset._graph) == content(expected)
        if step % 3 == 0:
            check_answers(db, dataset, expected, draw)
        assert dataset.version != version or content(expected) == before
        if step == 3:
            new = [*ratings(4), (f"new{step}", "w", 1, next(times))]
            db._append(shop(new, [(other, user)], None, rule))
            edges = dataset._graph.edges("RATED").unmerged()
            assert {row[3] for row in new} <= set(edges.time)
        if step == 5 and user in expected.nodes("User").ids:
            db.forget("test", user)
            assert count(db, f"(:{USER} {{id: '{user}'}})") == 0
        before = content(plainly_read(db, rule))
        assert content(dataset._graph) == before
    dumped = pathrec.read(dataset.dump(tmp_path / "dump"))._graph
    assert content(dumped) == content(from_neo4j("test")) == before
    assert pathrec.connect().dataset("test").version == dataset.version
    assert db._write(graph).version == graph.version
    assert content(plainly_read(db, rule)) == content(dataset._graph) == content(graph)
    assert count(db, f"(:{USER})-[:RATED]->()") == graph.edge_count("RATED")


def own_changes(db):
    db.publish(db._write(small("other")).train("popular", run="other", split="none"))
    dataset = db._write(full())
    friends = {"FRIEND": ("User", "User", [("al", "bob")]), "RATED": ("User", "Movie", [("ann", "007", 1, 40)])}
    new = make_graph(friends, options={"FRIEND": {"symmetric": True}, "RATED": {"repeats": "mean"}})
    new.schema.relations["RATED"] = replace(new.schema.relations["RATED"], columns=("time",))
    new.edge_tables["RATED"] = replace(new.edges("RATED"), columns={"time": np.array(["late"], object)})
    db._append(new)
    db.forget("test", "7", node_type="Movie")
    run, graph = dataset.train("mean", split="none"), dataset._graph
    db._write(small("other", RATINGS[1:]))
    db.publish("other")
    return dataset, run, graph


def test_only_other_peoples_commits_cause_a_reading_and_only_edits_make_a_run_stale(db, indexing, home, readings):
    # Neo4j registers each name that is new to it in a commit of its own, which looks like someone else's.
    own_changes(db)
    db._connection.write("MATCH (n) DETACH DELETE n")
    readings.clear()
    dataset, run, graph = own_changes(db)
    shutil.rmtree(home / "copies")
    assert pathrec.connect().dataset("test").version == dataset.version
    assert "test" not in readings  # while its new labels and indexes may have caused a reading of the other

    db._connection.write("CREATE (:User {id: 'ann'})-[:RATED]->(:Movie)")
    assert dataset._graph is graph
    assert pathrec.connect().dataset("test").version == graph.version
    assert (readings.count("test"), run.info.data_state) == (1, "current")

    swap = f"MATCH (a:{MOVIE} {{id: 'NA'}}), (b:{MOVIE} {{id: '1e3'}}) WITH *, a[$key] AS held "
    swap += "SET a.`_feature:plot` = b[$key], b.`_feature:plot` = held"
    for state in ("changed", "current"):
        db._connection.write(swap, key="_feature:plot")
        assert (dataset.version == graph.version, run.info.data_state) == (state == "current", state)


def test_an_edit_during_an_append_is_noticed(db, monkeypatch):
    dataset, record = db._write(small()), catalogue.record

    def interrupted(*arguments):
        db._connection.write("MATCH (:User {id: 'bob'})-[r]->({id: '7.0'}) DELETE r")
        record(*arguments)

    monkeypatch.setattr(catalogue, "record", interrupted)
    db._append(small(ratings=[("cy", "NA", 1, 99)]))
    expected = small(ratings=[*RATINGS[:5], *RATINGS[6:], ("cy", "NA", 1, 99)], nodes={"Movie": ["7.0"]})
    assert_same(dataset._graph, expected)


def test_an_edit_during_a_question_gives_no_mixed_answer(db, home):
    db._write(small())
    graph = from_neo4j("test")
    graph.nodes("User")
    db._connection.write(f"CREATE (:{MOVIE} {{id: 'x', _ix: 0}})")
    with pytest.raises(pathrec.ServerError, match="changed while"):
        graph.edges("RATED")


@pytest.mark.parametrize("edited", [False, True])
def test_an_entry_of_format_1_keeps_its_version_unless_its_copies_show_an_edit(db, home, edited):
    graph = db._write(small())._graph
    stored = json.loads(replace(graph.entry, version="after an append").dumps())
    old = {
        key: value
        for key, value in stored.items()
        if key not in ("notes", "checksum", "tidy", "verified", "sorted_keys")
    }
    db._connection.write("MATCH (e:_PathrecDataset) SET e.description = $text", text=json.dumps({**old, "format": 1}))
    graph.folder.parent.parent.rename(home / "copies/local")
    later = "MATCH ()-[r:RATED {time: 15.0}]->() SET r.time = 16.0"
    if edited:
        db._connection.write(later)
    dataset = pathrec.connect().dataset("test")
    assert (dataset.version == "after an append") != edited
    assert not [path for path in (home / "copies/local").rglob("*") if path.is_file()]
    db._connection.write(later)
    assert dataset.version != "after an append"


@pytest.mark.parametrize("most", [3, 10], ids=["among the old nodes", "among the new ones"])
def test_readers_write_nothing_after_a_writer_was_killed(db, monkeypatch, most):
    db._write(small())
    new = small(ratings=RATINGS[1:])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(lease, "nodes_at_once", lambda connection: most)
        patch.setattr(lease, "finish", lambda *_: count(db, "(n WHERE n.moves IS NOT NULL)") and 1 / 0)
        db._write(new)
    db._connection.write("MATCH (e:_PathrecDataset) SET e.changing = true")  # as release 0.1 left it
    with monkeypatch.context() as patch:
        patch.delattr(Connection, "_writing")
        assert_same(from_neo4j("test"), new)
        dataset = pathrec.connect().dataset("test")
        assert (dataset.version, db.datasets()["edges"].tolist()) == (new.version, [6])
        assert dataset.similar("UMU", "ann").equals(as_dataset(new).similar("UMU", "ann"))
        run = dataset.train("popular", split="none")
    db.publish(run)
    assert count(db, f"(:{USER})-[:RATED]->(:{MOVIE})") == 6
    assert_same(dataset._graph, new)


def test_staleness_is_by_database_however_it_is_reached(db, home, monkeypatch, neo4j_address):
    run = db._write(small()).train("popular", split="none")
    released = replace(run.info, data=replace(run.info.data, server=None))
    (home / "copies" / db._registry._address / file_name("test")).mkdir(parents=True)
    with pathrec.connect(neo4j_address.uri.replace("bolt", "neo4j")) as other:
        with monkeypatch.context() as patch:
            patch.setattr(other._connection, "identity", lambda: "f" * 32)
            other._registry.open("test")
            other._registry.remove("test")
        assert (run.info.data_state, released.data_state) == ("current", "current")
        other.drop("test")
    assert run.info.data_state == "dropped"
    with pytest.raises(pathrec.NotFoundError):
        db.dataset("test")
    assert released.data_state == "dropped"


def test_a_bookmark_gives_the_number_of_a_commit(db):
    before = db._connection.last_commit()
    with closing(Connection(lambda: db._connection.address)) as other:
        other.write("CREATE ()")
        other.read("SHOW DATABASES")  # its bookmarks then name the system database too
        assert other.last_commit() == db._connection.last_commit() == (before.database, before.number + 1)
    assert commit_of(["FB:kcwQ8JhJXGAFT3CEeQNnMNCvTsoAAQACkA=="]).number == 65538
    assert commit_of(["another form"]) == Commit("another form", None)


def test_an_attached_graph_gives_both_engines_the_same_untidy_values(db):
    db._connection.write(
        "CREATE (a:Fan {no: 1}), (b:Fan {no: 2}), (x:Song {no: 5, year: 1990}), (y:Song {no: 6, year: 1990}), "
        "(a)-[:LIKES {stars: 3, at: 9e10}]->(x)<-[:LIKES {stars: 3, at: 1.7e12}]-(b), (a)-[:LIKES]->(y)"
    )
    songs = db.attach("songs", ratings={"LIKES": "stars"}, times={"LIKES": "at"})
    assert songs._graph.edges("LIKES").time.tolist() == [9e7, 9e7, 1.7e9]
    db._connection.write(
        "MATCH (a:Fan {no: 1})-[r]->(x {no: 5})<--(b:Fan {no: 2}) SET r.stars = '3', x.year = '1990' "
        "CREATE (a)-[:LIKES]->(:Song {year: 1990})<-[:LIKES]-(b)"
    )
    for path in ("F(i)S{year<2000}(j)F|i=j", "FSFSF"):
        answers = [songs.similar(path, 1, measure="count", engine=engine) for engine in ("cypher", "matrix")]
        assert len(answers[0]) == 1
        assert answers[0].equals(answers[1])
