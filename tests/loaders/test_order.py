"""Positions, baskets and events without a time."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import pathrec
from pathrec import InputError
from pathrec.graph_schema.schema import BASKET
from tests.loaders.reading import edges, manifest, read, saved

LINES = "user,item,order,at\nann,tea,1,12\nann,jam,1,10\nann,tea,2,30\nbob,tea,1,20\nbob,jam,,25\nbob,oats,,26\n"


def events(dataset, relation="RATED"):
    graph = dataset._graph
    kind, rows = graph.schema.relations[relation], graph.edges(relation).unmerged()
    ends = graph.nodes(kind.source).ids[rows.source], graph.nodes(kind.target).ids[rows.target]
    return sorted(zip(*ends, rows.time.tolist(), *([rows.columns[BASKET]] if kind.has_baskets else []), strict=True))


def test_a_basket_is_one_users_and_one_moment():
    dataset = read(LINES, position="at", basket="order")
    assert dataset._graph.schema.main.positions
    assert events(dataset) == [
        ("ann", "jam", 10, "1"),
        ("ann", "tea", 10, "1"),
        ("ann", "tea", 30, "2"),
        ("bob", "jam", 25, ""),
        ("bob", "oats", 26, ""),
        ("bob", "tea", 20, "1"),
    ]


def test_positions_are_not_times():
    as_times, as_positions = read(LINES, time="at", time_format="seconds"), read(LINES, position="at")
    assert events(as_times) == events(as_positions)
    assert as_times.version != as_positions.version
    with pytest.raises(InputError, match="`time` or `position`, not both"):
        read(LINES, time="at", position="at")
    with pytest.raises(InputError, match="'tea' in column 'item' is not a number"):
        read(LINES, position="item")


def test_an_event_without_a_time_is_kept_when_asked(tmp_path):
    content = "user,item,day\nann,tea,2024-05-01\nann,jam,\n"
    with pytest.raises(InputError, match="'day' is empty"):
        read(content, time="day")
    dataset = read(content, time="day", empty_time="keep")
    assert [np.isnan(time) for _, _, time in events(dataset)] == [True, False]
    dataset.dump(tmp_path / "dump")
    assert pathrec.read(tmp_path / "dump" / "manifest.toml").version == dataset.version


def test_positions_and_baskets_survive_neo4j_an_append_and_a_dump(db, tmp_path):
    keys = {"position": "at", "basket": "order", "repeats": "count"}
    db.load(manifest(saved("first.csv", LINES), **keys))
    later = "ann,tea,3,40\nann,oats,3,41\n"
    more = manifest(saved("more.csv", "user,item,order,at\n" + later), **keys)
    with pytest.raises(InputError, match="must have a `position`"):
        db.load(manifest("more.csv", time="at", time_format="seconds"), append=True)
    for _ in range(2):
        stored = db.load(more, append=True)
    whole = read(LINES + later, **keys)
    assert events(stored) == events(whole)
    stored.dump(tmp_path / "dump")
    assert db.load(tmp_path / "dump" / "manifest.toml", name="copy").version == whole.version


def test_sequences_with_their_attributes_and_times():
    saved("Toys.txt", "1 5 7 5\n2 7\n\n1 9")
    saved("Toys_times.txt", "1 86400 86400 172800\n2 86400\n1 259200\n")
    saved("Toys_item2attributes.json", '{"5": [1, 2], "8": [2], "7": []}')
    dataset = pathrec.read(".", preset="sequences")
    assert events(dataset, "INTERACTED") == [("1", "5", 1), ("1", "5", 3), ("1", "7", 2), ("1", "9", 4), ("2", "7", 1)]
    assert edges(dataset, "HAS_ATTRIBUTE") == [("5", "1"), ("5", "2"), ("8", "2")]
    timed = pathrec.read("Toys.txt", preset="timed-sequences")
    assert [time for *_, time in events(timed, "INTERACTED")] == [86400, 172800, 86400.001, 259200, 86400]

    saved("Tools.txt", "1 2 3\n")
    with pytest.raises(InputError, match=r"has Tools\.txt, Toys\.txt\. Name the one file"):
        pathrec.read(".", preset="sequences")
    saved("Tools_times.txt", "1 86400\n")
    with pytest.raises(InputError, match="a time for each item"):
        pathrec.read("Tools.txt", preset="timed-sequences")


def test_baskets():
    dataset = pathrec.read(saved("shop.json", '{"a": [[1, 2], [], ["x", 1]], "b": [[2]]}'), preset="baskets")
    expected = [("a", "1", 1, "1"), ("a", "1", 3, "3"), ("a", "2", 1, "1"), ("a", "x", 3, "3"), ("b", "2", 1, "1")]
    assert events(dataset, "BOUGHT") == expected


@pytest.mark.parametrize(
    "content", ["[[1, 2]]", '{"a": [1, [2]]}', '{"a": {"b": 1}}', '{"a": [1', '{"a": ["\\ud800"]}']
)
def test_json_that_holds_no_lists_of_ids(content):
    with pytest.raises(InputError, match=r"shop\.json.*(form|JSON)"):
        pathrec.read(saved("shop.json", content), preset="baskets")


@pytest.mark.parametrize(
    ("preset", "file", "counts"),
    [
        ("sequences", "amazon-sequences/Beauty.txt", [22_363, 12_101, 198_502]),
        ("baskets", "tafeng", [13_858, 11_997, 571_933]),
    ],
)
def test_published_sequences(shared, preset, file, counts):
    graph = pathrec.read(shared / "data" / file, preset=preset)._graph
    assert [graph.size("User"), graph.size("Item"), len(graph.edges(graph.schema.main.name).unmerged())] == counts


def test_the_example_order_log_is_drafted_with_its_baskets():
    runpy.run_path(Path(__file__).parents[2] / "examples" / "orders.py")["main"](Path("shop"))
    schema = pathrec.read(pathrec.init("shop"))._graph.schema
    assert (schema.main.name, schema.main.timed, schema.main.has_baskets) == ("ORDERS", True, True)
    assert [t.letter for t in schema.node_types.values()] == ["C", "P", "Ca", "B"]
    assert list(schema.node_types["Product"].properties) == ["category", "brand", "price", "in_stock"]
