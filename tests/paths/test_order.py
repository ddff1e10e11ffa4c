"""Paths with order and time: both engines and the printed query against enumeration, and what is refused."""

import random
from dataclasses import replace

import numpy as np
import pytest

from pathrec.algorithms import node_scores
from pathrec.algorithms.measures import measures_for
from pathrec.algorithms.path_counts import MatrixCounter, PathCounts
from pathrec.cli.completion import words_of
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.schema import BASKET
from tests.graphs import as_dataset, make_graph
from tests.paths import event_enumeration as slow
from tests.paths.test_engines import assert_same_answer

TYPES = {"U": "User", "M": "Movie", "G": "Genre"}
DAY = 86400


def graph_of(events):
    graph = make_graph(
        {name: (*map(TYPES.get, slow.ENDS[name]), [e[:2] for e in listed]) for name, listed in events.items()},
        nodes={TYPES[letter]: ids for letter, ids in slow.NODES.items()},
        properties={"Movie": {"year": slow.YEARS}},
        options={
            "RATED": {"timed": True, "weight": "rating", "levels": (1.0, 2.0), "columns": (BASKET,)},
            "VIEWED": {"timed": True},
            "KNOWS": {"timed": True, "symmetric": True},
        },
        interactions={"RATED": 1.0, "VIEWED": 0.5},
    )
    for name in ["RATED", "VIEWED", "KNOWS"]:
        sources, targets, times, values, baskets = zip(*events[name], strict=True)
        ends = zip(slow.ENDS[name], [sources, targets], strict=True)
        rows = Edges(*(graph.nodes(TYPES[end]).rows(ids).astype(np.int32) for end, ids in ends), time=np.array(times))
        if name == "RATED":
            rows = replace(rows, weight=np.array(values, float), columns={BASKET: np.array(baskets, object)})
        graph.edge_tables[name] = rows.merged("latest")
    return graph


def before(cut, events, counts):
    left = {name: [e for e in listed if name == "IN" or e.time < cut] for name, listed in events.items()}
    graph = counts.graph
    view = graph.showing({name: graph.edges(name).before(cut, "latest") for name in ["RATED", "VIEWED", "KNOWS"]})
    view.schema = graph.schema
    return left, counts.on(view)


def check_measures(rng, events, counts, paths):
    filled = 0
    for number in range(paths):
        hops = slow.random_hops(rng, mirrored := number % 3 == 0)
        path = counts.path(slow.text(hops))
        assert counts.path(path.long) == counts.path(path.short) == path
        ordered = any(hop.order in ("next", "previous") for hop in hops)
        for measure in ["count", "pcrw", *["pathsim", *["hetesim"] * (not ordered)] * mirrored]:
            expected = slow.measure(events, hops, measure)
            found = [node_scores.node_scores(counts, path, measure, row) for row in range(len(expected))]
            np.testing.assert_allclose(found, expected, rtol=1e-12, err_msg=f"{measure} of {path}")
        filled += expected.any()
    assert filled > paths / 3


@pytest.mark.parametrize("seed", range(6))
def test_the_matrix_engine_equals_enumeration(seed, monkeypatch):
    if seed % 3 == 0:  # from the node, as along a path whose halves are too large to keep
        monkeypatch.setattr(node_scores, "_is_small", lambda *_: False)
    rng = random.Random(seed)
    events = slow.random_events(rng)
    counts = PathCounts(graph_of(events))
    check_measures(rng, events, counts, 9)
    check_measures(rng, *before(300, events, counts), 6)


def in_cypher_alone(monkeypatch):
    count = MatrixCounter.count

    def refuse(self, graph, chain, *rest):
        assert not chain.steps, "Neo4j should count this"
        return count(self, graph, chain, *rest)

    monkeypatch.setattr(MatrixCounter, "count", refuse)


def test_the_cypher_engine_and_the_printed_query_equal_enumeration(db, monkeypatch):
    rng = random.Random(101)
    events = slow.random_events(rng)
    data = db._write(graph_of(events))
    in_cypher_alone(monkeypatch)
    check_measures(rng, events, data._counts("cypher"), 6)
    check_measures(rng, *before(300, events, data._counts("cypher")), 3)
    rows = 0
    for number in range(2):
        hops = slow.random_hops(rng, number % 2 == 0)
        path, nodes = slow.text(hops), slow.NODES[hops[0].ends[0]][: 1 + number]
        for measure in measures_for(data._counts().path(path).chain):
            rows += assert_same_answer(data, path, nodes, measure=measure)
    assert rows > 4


def test_an_attached_graph_has_an_event_for_each_relationship(db, monkeypatch):
    db._connection.write("""
        CREATE (u:User {id: 1}), (a:Movie {id: 'a'}), (b:Movie {id: 'b'}), (c:Movie {id: 'c'}),
          (u)-[:SAW {stars: 5, time: 0}]->(a), (u)-[:SAW {stars: 4, time: 86400000}]->(b),
          (u)-[:SAW {stars: 3, time: 1700000000000}]->(a), (u)-[:SAW {stars: 1, time: 1700000000500}]->(c)""")
    data = db.attach("own")
    in_cypher_alone(monkeypatch)
    for path, node, expected in [
        ("MU(next 1d)M", "a", {"b": 1, "c": 1}),
        ("M(4)U(4, previous 2)M", "b", {"a": 1}),
        ("MU(4, previous 3)M", "c", {"a": 2, "b": 1}),
        ("U(last 2, fade 0.5)M", 1, {"c": 1, "a": 0.5}),
    ]:
        assert scores(data, path, node) == expected
        assert assert_same_answer(data, path, node, measure="pcrw") == len(expected)


def scores(data, path, node):
    found = data.similar(path, node, measure="count")
    return dict(zip(found["id"], found["score"], strict=True))


def log(rows, **options):
    rows = [(user, movie, 1, day * DAY) for user, movie, day in rows]
    relations = {"RATED": ("User", "Movie", rows), "IN": ("Movie", "Genre", [(rows[0][1], "g")])}
    return make_graph(relations, options={"RATED": options})


LOG = [("u", "a", 1), ("u", "b", 2), ("u", "c", 2), ("u", "a", 3), ("u", "b", 9), ("v", "a", 4), ("v", "b", 5)]


def test_events_edited_with_cypher_are_counted_as_they_are_read(db):
    data = db._write(log(LOG))
    db._connection.write("MATCH ({id: 'u'})-[r:RATED]->({id: 'a'}) SET r.time = 0")
    assert scores(data, "MU(next)M", "a") == {"b": 2, "c": 1}


def test_why_and_the_subgraph_name_the_users_and_count_their_events():
    data = as_dataset(log(LOG))
    why = data.why("MU(next)M", "a", "b", measure="count")
    assert (why.score, why.through[["id", "count"]].values.tolist()) == (3, [["u", 2], ["v", 1]])
    assert why.atomic.values.tolist() == [["MU(next)M", 3]]
    walks = data.subgraph("MU(next 3, fade 0.5)M", "a", "b")
    assert (walks.nodes["id"].tolist(), walks.shown, walks.count) == (["a", "u", "v", "b"], 3.25, 3.25)
    assert data.subgraph("MU(next)M", "c", "b").shown == 0
    assert data.subgraph("MU(next)M", "a", "b", max_nodes=3).nodes["id"].tolist() == ["a", "u", "b"]


def test_faded_scores_keep_their_order_however_small():
    data = as_dataset(log([("u", "a", 1), ("u", "b", 2), ("v", "a", 100)]))
    assert scores(data, "U(fade 1d)M", "u") == {"b": 0.5**98, "a": 0.5**99}
    assert data.similar("U(fade 1d)M", "u", measure="count")["id"].tolist() == ["b", "a"]
    assert data.similar("U(fade 2h)M", "u", measure="pcrw").empty


def test_several_nodes_add_their_scores_and_are_left_out():
    data = as_dataset(log(LOG))
    assert scores(data, "MUM", ["a", "b", "a"]) == {"c": 2}
    with pytest.raises(InputError, match="from 1 to 100 nodes"):
        data.similar("MUM", [])


def test_paths_lists_the_ordered_forms_that_the_data_can_take():
    listed = {"MU(next)M", "MU(together)M", "U(last 3)M", "U(last 1)MU(next)M"}
    assert set(as_dataset(log(LOG)).paths()["path"]) >= {*listed, "U(last 30d)M"}
    assert "U(last 30d)M" not in set(as_dataset(log(LOG, positions=True)).paths()["path"]) >= listed
    joining = as_dataset(log(LOG)).paths_between("a", "b", "Movie", max_length=2).paths.set_index("path")
    assert joining.loc["MU(next)M", ["count", "pcrw"]].tolist() == pytest.approx([3, 2.5 / 3])


@pytest.mark.parametrize(
    ("typed", "short", "reading"),
    [
        ("U(last)M", "U(last 1)M", "the rated movies (in the user's last moment) of a user"),
        ("U(1,last 2 weeks)M", "U(1, last 14d)M", "the rated movies (in the last 14 days) of a user"),
        ("U(fade 36h)M", "U(fade 36h)M", "the rated movies (halving every 36 hours) of a user"),
        ("MU(next 1)M", "MU(next)M", "the movies that the users of a movie rated next"),
        ("MU(together)M", "MU(together)M", "the movies that the users of a movie rated at the same moment"),
        (
            "MU(previous 7,fade .8)M",
            "MU(previous 7, fade 0.8)M",
            "the movies that the users of a movie rated in the 7 moments before (fading by 0.8 a moment)",
        ),
    ],
)
def test_spelling_and_reading(typed, short, reading):
    info = as_dataset(log(LOG)).path(typed)
    assert (info.path, info.reading) == (short, reading)


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("M(last 3)G", {}, "IN has no times"),
        ("GM(next)U", {}, "IN has no times"),
        ("U(last 7d)M", {"positions": True}, "positions and no times, so it has no durations"),
        ("UM(next)U", {"positions": True}, "order only the RATED events of one User"),
        ("U(next)M", {}, "no step before it"),
        ("U(last 3, 1)M", {}, "Values come first"),
        ("MU(nxt)M", {}, "Did you mean 'next'"),
        ("MU(Together)M", {}, "Did you mean 'together'"),
        ("MU(within 7d)M", {}, "'within' is no word for order or time.*last, fade, next"),
        ("U(last 0)M", {}, "whole number of moments"),
        ("U(last 3m)M", {}, "Units: y, w, d, h, min, s"),
        ("U(fade 3)M", {}, "factor from 0 to 1"),
        ("U(last 2, last 3)M", {}, "of this kind already"),
        ("MU(next, previous)M", {}, "one of next, previous and together"),
        ("MU(next, fade 0.5)M", {}, "nothing to fade"),
        ("MU(next)M", {}, "takes no next or previous.*use the measure count or pcrw"),
    ],
)
def test_what_cannot_be_ordered_is_refused(path, options, message):
    with pytest.raises(InputError, match=message):
        as_dataset(log(LOG, **options)).similar(path, "a", measure="hetesim")


@pytest.mark.parametrize("day", [1, np.nan])
def test_a_single_event_with_or_without_a_time(day):
    data = as_dataset(log([("u", "a", day)]))
    assert scores(data, "U(last 1d)M", "u") == ({"a": 1} if day == 1 else {})
    for path in ["MU(next 7d)M", "MU(previous)M", "MU(together)M"]:
        assert all(data.similar(path, "a", measure=measure).empty for measure in data.path(path).measures)
        count = path == "MU(together)M" and day == 1
        assert data.why(path, "a", "a", measure="count").score == data.subgraph(path, "a", "a").shown == count
    assert "MU(next)M" in set(data.paths()["path"])
    assert data.paths_between("u", "a").paths["count"].min() == 1


@pytest.mark.parametrize("apart", [0, 1])
def test_a_user_with_100_000_events(apart):
    data = as_dataset(log([("u", at % 50_000, at * apart / 1000) for at in range(100_000)]))
    assert scores(data, "MU(next 2)M", 5) == ({"6": 2, "7": 2} if apart else {})
    assert set(scores(data, "MU(together)M", 5).values()) == (set() if apart else {4})
    if apart:
        with pytest.raises(InputError, match="pairs of moments"):
            scores(data, "MU(next 1y)M", 5)


def test_baskets_without_times_from_the_command_line_and_the_shell(db, cli, tmp_path, monkeypatch):
    (tmp_path / "lines.csv").write_text("user,item,order\nu,a,1\nu,b,1\nu,a,2\nu,c,2\nu,d,\nv,a,1\nv,b,1\n")
    (tmp_path / "shop.toml").write_text(
        'name = "shop"\n[nodes.User]\n[nodes.Item]\n[[relations]]\ntype = "BOUGHT"\nfile = "lines.csv"\n'
        'from = { node = "User", column = "user" }\nto = { node = "Item", column = "item" }\nbasket = "order"\n'
    )
    data = db.load(tmp_path / "shop.toml")
    in_cypher_alone(monkeypatch)
    assert data.path("IU(together)I").reading == "the items that the users of an item took in the same basket"
    assert scores(data, "IU(together)I", "a") == {"b": 2, "c": 1}
    both = cli("similar", "shop", "IU(together)I", "b", "c", "--combine", "--measure", "count", "--json")
    assert both.json == [{"id": "a", "name": "a", "score": 3}]
    refused = cli("similar", "shop", "IU(next)I", "a")
    assert (refused.status, "BOUGHT has no times" in refused.err) == (2, True)
    assert [word.text for word in words_of("similar U(>=4, last 3)M 42")] == ["similar", "U(>=4, last 3)M", "42"]
