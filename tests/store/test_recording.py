"""Recording events, and following them through the change log."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.store import catalogue, changes, loaded, recorder
from tests.graphs import make_graph
from tests.store.comparing import assert_same, count, edges, from_neo4j, full, small, writing
from tests.store.test_following import EDITS

DAY = 86_400
GENRES = [("w", "sad"), ("x", "sad"), ("y", "odd")]


def shop(ratings, rule="latest", genres=GENRES, friends=("ab", "cb"), years=None):
    return make_graph(
        {"RATED": ("User", "Movie", ratings), "FRIEND": ("User", "User", friends), "OF": ("Movie", "Genre", genres)},
        properties={"Movie": {"year": years or {"w": 1999, "x": 2001}}},
        options={"RATED": {"repeats": rule}, "FRIEND": {"symmetric": True}},
    )


def event(user, item, rating=None, time=None, **more):
    return {"user": user, "item": item, "rating": rating, "time": time, **more}


def freshly_read(monkeypatch, folder):
    """With no copies, and without disturbing those of the test's home."""
    with monkeypatch.context() as patch:
        patch.setenv("PATHREC_HOME", str(folder))
        graph = from_neo4j("test")
        graph.read_tables()
    return graph


def assert_identical(found, expected):
    assert (found.version, found.position) == (expected.version, expected.position)
    for name in expected.schema.node_types:
        assert found.nodes(name).ids.tolist() == expected.nodes(name).ids.tolist()
    assert_same(found, expected.in_id_order())


@pytest.mark.parametrize(("rule", "timed"), [("latest", 1), ("mean", 0), ("sum", 0), ("count", 1)])
def test_recording_equals_loading_all_the_rows(db, readings, rule, timed):
    draw = random.Random(rule)
    rows = [
        (draw.choice("gfedcba"[: 3 + at // 6]), draw.choice("wxyz"), draw.randint(1, 5), 99 - at)[: 3 + timed]
        for at in range(30)
    ]
    dataset = db._write(shop(rows[:10], rule))
    events = [event(*row) | ({"rating": None} if rule == "count" else {}) for row in rows]
    assert dataset.record(events[10]).recorded == 1
    dataset._graph.read_tables()
    readings.clear()
    dataset.record(pd.DataFrame(events[11:20]))
    friends = [event("d", "a", relation="FRIEND"), event("b", "a", relation="FRIEND")]
    items = [{"item": "w", "year": 2020, "Genre": ["odd", "new"]}, {"item": "v", "year": "1950", "OF": "sad"}]
    done = dataset.record([*events[20:], *friends], items)
    expected = shop(
        rows,
        rule,
        [*GENRES[1:], ("w", "odd"), ("w", "new"), ("v", "sad")],
        ("ab", "cb", "ad"),
        {"w": 2020, "x": 2001, "v": 1950},
    )
    assert (done.recorded, done.items, done.version) == (12, 2, dataset.version)
    assert_same(dataset._graph, expected)
    assert_same(pathrec.connect().dataset("test")._graph, expected)
    assert not readings
    # A reading finds the checksum that the records kept.
    assert_identical(from_neo4j("test"), dataset._graph)
    assert readings


@pytest.mark.parametrize(
    ("seed", "rule"),
    [(0, "latest"), *(pytest.param(*more, marks=pytest.mark.slow) for more in [(1, "mean"), (2, "sum")])],
)
def test_after_any_writes_the_patched_graph_equals_a_fresh_read(db, monkeypatch, tmp_path, readings, seed, rule):
    draw, times = random.Random(seed), iter(range(1, 999))
    monkeypatch.setattr(loaded, "_SNAPSHOT_ROWS", 12)

    def ratings(size):
        return [(draw.choice(users), draw.choice("wxyzuv"), draw.randint(1, 5), next(times)) for _ in range(size)]

    def record():
        update = {"item": draw.choice("wxyt"), "name": f"Film {next(times)}", "year": next(times)}
        friends = event(*draw.sample(users, 2), relation="FRIEND")
        genres = draw.sample(["sad", "odd", "new"], draw.randrange(3))
        dataset.record([*(event(*row) for row in ratings(3)), friends], update | {"Genre": genres})

    def append():
        db._append(shop(ratings(3), rule, friends=[draw.sample(users, 2)], years={"x": next(times)}))

    def forget():
        user = draw.choice([id for id in dataset._graph.nodes("User").ids if id in users])
        db.forget("test", users.pop(users.index(user)))

    def edit():
        (user, other), values = draw.sample(users, 2), {"skip": draw.randrange(8), "rating": 2, "time": next(times)}
        db._connection.write(next(edits), user=user, other=other, movie="x", odd="many", **values)

    users, edits = list("abcdef"), iter(EDITS[seed::3][:: 1 + seed % 2])
    dataset = db._write(shop(ratings(25), rule))
    users += "ghi"
    for step in [record, append, forget, record, edit, *draw.sample([record, append, forget, edit] * 2, 8), record]:
        before, tidy = dataset._graph, not any(nodes.edited for nodes in dataset._graph.binding.nodes.values())
        readings.clear()
        step()
        graph, anew = dataset._graph, pathrec.connect().dataset("test")._graph
        assert step is not record or not tidy or not before.position or not readings
        expected = freshly_read(monkeypatch, tmp_path / "elsewhere")
        assert_identical(graph, expected)
        assert_identical(anew, expected)


def test_a_graph_tells_what_changed_and_keeps_its_features(db):
    dataset = db._write(full())
    before, plot = dataset._graph, dataset._graph.feature("Movie", "plot")
    dataset.record(event("bob", "new", 3), {"item": "7", "price": 2, "in_stock": "yes", "properties": {"name": "n"}})
    graph = dataset._graph
    changed = graph.changed_since(before.position)
    assert (graph.lineage, graph.folder) == (before.lineage, before.folder)
    assert [rows.tolist() for rows in changed.pairs["RATED"]] == [[1], [5]]
    assert {name: sorted(rows) for name, rows in changed.nodes.items()} == {"Movie": [2, 5]}
    assert np.array_equal(graph.feature("Movie", "plot"), [*plot, [0, 0, 0]])
    assert before.feature("Movie", "near").shape == (5, 5)  # still readable
    assert_identical(graph, from_neo4j("test"))
    db.forget("test", "bob")
    assert graph.changed_since(before.position) is None
    assert dataset._graph.lineage != graph.lineage


def test_a_key_counts_once_across_threads_connections_and_failures(db, monkeypatch):
    dataset = db._write(shop([("a", "w", 1)], "sum"))
    events = [event("new", "w", 1, key=f"order {number}") for number in range(8)]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(recorder, "Recorded", lambda *_: 1 / 0)  # after all writes, and before the commit
        dataset.record(events)

    def post(_):
        with pathrec.connect() as other:
            return sum(other.dataset("test").record([one, one]).recorded for one in events)

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(post, range(3))) == 8
    version = dataset.version
    again = dataset.record(events)
    assert (again.recorded, again.repeated, again.events, dataset.version) == (0, 8, [], version)
    assert edges(dataset) == [("a", "w", 1), ("new", "w", 8)]
    assert count(db, "(:User {id: 'new'})") == 1


def test_a_bad_batch_is_refused_whole_with_its_row_named(db):
    dataset, good = db._write(shop([("a", "w", 1, 5)])), event("b", "x", 2, key="k")
    for bad, message in [
        (event("b", None, 2), "item is missing"),
        (event(" ", "x", 2), "user is empty"),
        (event(1.5, "x", 2), "text or a whole number"),
        (event("\ud800", "x", 2), "Unicode"),
        (event("b" * 2001, "x", 2), "limit is 2,000"),
        (event("b", "x"), "rating is missing"),
        (event("b", "x", "inf"), "not a number"),
        (event("b", "x", 2, "yesterday"), "time is 'yesterday'"),
        (event("b", "x", 2, ratng=2), "Did you mean 'rating'"),
        (event("b", "x", 2, relation="RATE"), "Did you mean 'RATED'"),
        (event("b", "c", 2, relation="FRIEND"), "keeps no ratings"),
        (event("b", "y", 2, key="k"), "another user or item"),
        (["b", "x"], "no row"),
    ]:
        with pytest.raises(pathrec.InputError, match=rf"events\[1\]: .*{message}"):
            dataset.record([good, bad])
    for bad in ({"item": "w", "year": 1.5}, {"item": "w", "yaer": 1}, {"year": 1}, {"item": "w", "Genre": [[]]}):
        with pytest.raises(pathrec.InputError, match=r"items\[0\]"):
            dataset.record(good, [bad])
    with pytest.raises(pathrec.InputError, match="at most 10,000"):
        dataset.record([good] * 10_001)
    assert_same(from_neo4j("test"), shop([("a", "w", 1, 5)]))
    times = [DAY, DAY * 1.0, "1970-01-02T02:00+02:00", date(1970, 1, 2), np.datetime64("1970-01-02"), "86400"]
    assert {one["time"] for one in dataset.record([event(7, "x", 2, time) for time in times]).events} == {DAY}
    assert dataset.record(event(7, "x", 2, 1_700_000_000_000)).events[0]["time"] == 1.7e9


def test_attached_graphs_and_those_in_memory_take_no_events(db):
    db._connection.write("CREATE (:U {id: 'ann'})-[:R]->(:I {id: 'x'})")
    for dataset, message in ((db.attach("own"), "does not write"), (db._write(small()).snapshot(), "in Neo4j")):
        with pytest.raises(pathrec.InputError, match=message):
            dataset.record(event("ann", "x"))


def purchases(rows, prices="w,1,sad x,2,sad", **options):
    """A manifest and its frames. Rows are user, item, quantity and time; prices are item, price and genre."""
    item, genre = {"node": "Item", "column": "item"}, {"node": "Genre", "column": "genre"}
    bought = {"type": "RATED", "from": {"node": "User", "column": "user"}, "to": item | {"unlisted": "add"}}
    manifest = {
        "name": "test",
        "nodes": {"User": {}, "Genre": {}, "Item": {"id": "item", "properties": {"price": "float"}}},
        "relations": [
            bought | {"weight": "quantity", "feedback": "implicit", "repeats": "sum", "columns": []} | options,
            {"type": "OF", "from": item, "to": genre},
        ],
    }
    items = pd.DataFrame([row.split(",") for row in prices.split()], columns=["item", "price", "genre"])
    rows = pd.DataFrame([row.split(",") for row in rows.split()], columns=["user", "item", "quantity", "at"])
    return {"source": manifest, "frames": {"RATED": rows, "Item": items, "OF": items}}


def totals(dataset):
    return {user + item: quantity for user, item, quantity, *_ in edges(dataset)}


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("options", [{"time": "at"}, {}], ids=["dates", "no times"])
def test_a_load_neither_drops_a_recorded_event_nor_counts_it_twice(db, append, options):
    first, second, third = "a,w,1,2024-01-01", "a,w,2,2024-01-02 b,x,1,2024-01-02", "a,w,4,2024-01-03 c,x,1,2024-01-03"
    dataset = db.load(**purchases(first, **options))
    events = [
        event("a", "w", 2, "2024-01-02T18:30:05Z", key="held"),
        event("b", "x", 1, "2024-01-03T02:00:00Z"),  # the evening before, in the shop's zone
        event("a", "w", 4, "2024-01-03T09:00:00Z"),
        event("new", "y", 1, "2024-01-03T09:00:00Z", key="late"),
    ]
    dataset.record(events)
    expected = {"aw": 7, "bx": 1, "newy": 1}
    for _ in range(2):
        db.load(**purchases(second if append else f"{first} {second}", **options), append=append)
        assert totals(dataset) == expected
    db.load(**purchases(third if append else f"{first} {second} {third}", **options), append=append)
    assert totals(dataset) == totals(pathrec.connect().dataset("test")) == expected | {"cx": 1}
    assert (dataset.record([events[0], events[3]]).repeated, count(db, "(:`test:_PathrecPending`)")) == (2, 1)
    db.load(**purchases(first, **options), replace=True)
    assert totals(dataset) == {"aw": 1}
    assert dataset.record(events[3]).recorded == 1


@pytest.mark.parametrize("append", [False, True])
def test_an_item_update_outlasts_exports_that_show_what_it_replaced(db, append):
    def shown():
        graph = dataset._graph.in_id_order()
        prices = dict(zip(graph.nodes("Item").names, graph.properties("Item")["price"], strict=True))
        return prices, edges(dataset, "OF")

    dataset = db.load(**purchases("a,w,1,0"))
    dataset.record(items=[{"item": "w", "price": 999, "Genre": "odd"}, {"item": "y", "name": "Why", "price": 3}])
    recorded = shown()
    assert recorded == ({"w": 999, "x": 2, "Why": 3}, [("w", "odd"), ("x", "sad")])
    db.load(**purchases("a,w,1,0 b,x,1,0"), append=append)
    assert shown() == recorded
    db.load(**purchases("a,w,1,0 b,x,1,0", "w,5,odd x,2,sad"), append=append)
    assert shown() == (recorded[0] | {"w": 5}, recorded[1])
    assert count(db, "(:`test:_PathrecPending`)") == 2


def test_a_column_that_was_loaded_as_a_property_and_as_neighbours_is_updated_as_both(db, tmp_path):
    given = purchases("a,w,1,0")
    given["source"]["nodes"]["Item"]["properties"] = {"genre": "str", "price": "str"}
    dataset = db.load(**given)
    (file := tmp_path / "items.csv").write_text("item,genre\nx,new\n")
    dataset.record(items=[{"item": "y", "genre": "odd", "price": "3"}, {"item": "w", "Genre": "odd"}])
    dataset.record(items=file)
    assert edges(dataset, "OF") == [("w", "odd"), ("x", "new"), ("y", "odd")]
    assert dataset._graph.in_id_order().properties("Item")["genre"].tolist() == ["odd", "new", "odd"]


def test_no_column_of_a_file_is_passed_over_and_a_time_in_the_future_is_told(db, tmp_path, caplog):
    dataset, file = db.load(**purchases("a,w,1,2024-01-01", time="at")), tmp_path / "day.csv"
    file.write_text("customer_id,product_id,quantity,placed\na,x,3,2024-01-02\n")
    with pytest.raises(pathrec.InputError, match="quantity, placed, and only user, item, quantity can be told"):
        dataset.record(file)
    file.write_text(file.read_text().replace("placed", "time"))
    dataset.record(file)
    assert totals(dataset) == {"aw": 1, "ax": 3} and "future" not in caplog.text
    with pytest.raises(pathrec.InputError, match=r"events\[0\]: rating and quantity are the same field"):
        dataset.record(event("a", "x", 1, quantity=2))
    dataset.record(event("a", "x", time="2204-01-02"))
    assert "1 of these events is in the future" in caplog.text


def test_a_basket_is_one_moment_and_positions_go_on(db):
    dataset = db.load(**purchases("a,w,1,7 b,w,1,", position="at", basket="quantity", empty_time="keep"))
    assert_identical(from_neo4j("test"), dataset._graph)
    batches = [[event("a", "x", basket="9"), event("a", "y", basket=9), event("a", "z")], [event("a", "w", basket=9)]]
    batches.append([event("b", "w"), event("c", "w")])
    assert [[one["time"] for one in dataset.record(batch).events] for batch in batches] == [[8, 8, 9], [8], [1, 1]]
    assert from_neo4j("test").version == dataset.version


def test_forgetting_erases_events_keys_and_their_trace_in_the_log(db, home, readings):
    dataset = db._write(shop([("a", "w", 1, 5)]))
    dataset.record(event("a", "x", 2))
    behind = pathrec.connect().dataset("test")
    dataset.record([event("bob", "w", 2, key="secret"), event("a", "bob", relation="FRIEND"), event("c", "w", 3)])
    readings.clear()
    db.forget("test", "bob")
    everything = str(db._connection.read("MATCH (n) RETURN properties(n)")).encode()
    everything += b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"bob" not in everything and b"secret" not in everything
    assert dataset.record([event("bob", "w", 2, key="secret"), event("a", "y", 1)]).forgotten == 1
    assert_identical(behind._graph, dataset._graph)
    assert not readings
    assert_identical(behind._graph, from_neo4j("test"))
    db.drop("test")
    assert count(db, "()") == count(db, "(:_PathrecForgotten)")
    with pytest.raises(pathrec.NotFoundError):
        dataset.record(event("a", "y", 1))


def test_a_reader_behind_the_trimmed_log_reads_everything(db, monkeypatch):
    monkeypatch.setattr(changes, "KEPT_ROWS", 3)
    monkeypatch.setattr(changes, "_TRIMMED_AT_ONCE", 1)
    rows = [("a", "w", 1, time) for time in range(8)]
    dataset = db._write(shop(rows[:1]))
    for row in rows[1:]:
        dataset.record(event(*row))
    assert count(db, "(:`test:_PathrecChange`)") == 4
    assert_same(dataset._graph, shop(rows))


def test_reading_and_training_go_on_while_events_stream_in(db, home):
    rows = [(user, item, 3, 0) for user in "abc" for item in "wx"]
    dataset, positions = db._write(shop(rows, "mean")), {}

    def post():
        row = (f"u{len(rows) // 3}", "wxyz"[len(rows) % 2], len(rows) % 5 + 1, len(rows))
        rows.append(row)
        positions[dataset.record(event(*row)).position] = len(rows)

    post()
    with writing(post):
        graphs = [dataset._graph, from_neo4j("test")]
        db._connection.write("CREATE (:Unrelated)")
        graphs += [dataset._graph, pathrec.connect().dataset("test")._graph]
        shutil.rmtree(home / "copies")
        assert "b" in dataset.similar("UMU", "a", k=10**6)["id"].tolist()
        assert len(dataset.train("popular", split="none").recommend(["u2"]))
    for graph in graphs:
        assert graph.entry.tidy
        assert_same(graph, shop(rows[: positions[graph.position]], "mean"))
    assert dataset.version == catalogue.find(db._connection, "test").version


def test_the_command_records_files_and_runs_know_that_they_are_stale(db, cli, tmp_path):
    run = db._write(shop([("a", "w", 1, 5)])).train("popular", split="none")
    (tmp_path / "events.csv").write_text("user id,item,rating,timestamp,key\nb,x,4,1970-01-02,k\nb,x,4,1970-01-02,k\n")
    (tmp_path / "items.jsonl").write_text(json.dumps({"item": "x", "year": 1980}))
    done = cli("record", "test", tmp_path / "events.csv", "--items", tmp_path / "items.jsonl", "--json").json
    assert (done["recorded"], done["repeated"], done["items"], run.info.data_state) == (1, 1, 1, "changed")
    assert_same(db.dataset("test")._graph, shop([("a", "w", 1, 5), ("b", "x", 4, DAY)], years={"w": 1999, "x": 1980}))
    assert cli("record", "test").status == 2
