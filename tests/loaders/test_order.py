"""Positions, baskets and events without a time."""

import numpy as np
import pytest

import pathrec
from pathrec import InputError
from pathrec.graph_schema.schema import BASKET
from tests.loaders.reading import manifest, read, saved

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
