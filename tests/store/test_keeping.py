"""A load drops nothing unasked, and an append counts nothing twice."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import pathrec
from pathrec import InputError
from pathrec.store import catalogue
from pathrec.store.lease import leased
from tests.loaders.reading import ITEM, USER, manifest, saved
from tests.store import comparing
from tests.store.comparing import edges, nodes

HEAD = "user,item,w,t\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(text, name="r.csv", **keys):
    """A manifest for rows that are written with spaces between them."""
    timing = {"time_format": "seconds"} if "time" in keys else {}
    return manifest(saved(name, HEAD + text.replace(" ", "\n") + "\n"), **{"weight": "w", **timing, **keys})


def test_the_command_refuses_to_drop_pairs_until_told(db, cli, tmp_path, home):
    assert cli("load", comparing.manifest(tmp_path, "a,x,1\nb,x,2\nb,y,3\n")).status == 0
    day = comparing.manifest(tmp_path, "c,x,1\nd,x,bad\n")
    for options in ([], ["--dry-run"]):
        refused = cli("load", day, "--skip-bad-rows", *options)
        assert refused.status == 2 and "RATED: 3 edges now, 1 after" in refused.err and "--replace" in refused.err
    assert not (home / "rejected").exists()
    assert cli("load", day, "--skip-bad-rows", "--append", "--replace").status == 2
    assert cli("load", day, "--skip-bad-rows", "--dry-run", "--replace").status == 0
    assert len(edges(db.dataset("test"))) == 3
    assert cli("load", day, "--skip-bad-rows", "--replace", "--json").json["relations"] == {"RATED": 1}


@pytest.mark.parametrize(
    ("keys", "new", "loss"),
    [
        ({"repeats": "sum"}, "a,x,2,1", "repeated rows"),
        ({"repeats": "sum"}, "a,x,1,1 a,x,1,2", None),
        ({"repeats": "count"}, "a,x,2,1", "repeated rows"),
        ({"repeats": "mean"}, "a,x,2,1", "repeated rows"),
        ({"repeats": "sum", "time": "t"}, "a,x,3,2", "repeated rows"),
        ({"time": "t"}, "a,x,2,1", "repeated rows"),
        ({"time": "t"}, "a,x,4,5", None),
    ],
)
def test_the_old_file_does_not_undo_an_append_to_known_pairs(db, keys, new, loss):
    db.load(rows("a,x,2,1", **keys))
    version = db.load(rows("a,x,3,2", **keys), append=True).version
    if loss:
        with pytest.raises(InputError, match=loss):
            db.load(rows(new, **keys))
    else:
        db.load(rows(new, **keys))
    assert (db.dataset("test").version == version) == bool(loss)


def test_relations_nodes_and_columns_are_not_dropped_either(db):
    def shop(items="x,Tea,4\ny,Mug,9\n", more=True, weight="w", **keys):
        item = {"file": saved("i.csv", "id,name,price\n" + items), "id": "id", "name": "name"}
        content = rows("a,x,1,1", nodes={"Item": {**item, "properties": {"price": "int"}, **keys}}, weight=weight)
        content["relations"] += [{"type": "SEEN", "file": "r.csv", "from": USER, "to": ITEM}] * more
        return content

    db.load(shop())
    for changes, loss in [
        ({"more": False}, "SEEN: 1 edges now, 0 after"),
        ({"items": "x,Tea,4\n"}, "Item: 2 nodes now, 1 after"),
        ({"properties": {}, "name": None}, "lose their price, names"),
        ({"weight": None}, "without their weights"),
    ]:
        with pytest.raises(InputError, match=loss):
            db.load(shop(**changes))
    assert nodes(db.load(shop("x,Green tea,5\ny,Mug,\n"))) == {"x": ("Green tea", 5), "y": ("Mug", None)}


def test_a_retried_append_says_so_and_a_flag_adds_it_again(db, cli):
    Path("m.toml").write_text(
        'name = "test"\n[[relations]]\ntype = "RATED"\nfile = "day*.csv"\nweight = "w"\nrepeats = "sum"\n'
        'from = { node = "User", column = "user" }\nto = { node = "Item", column = "item" }\n'
    )
    saved("day1.csv", "user,item,w\na,x,1\na,x,1\nb,x,4\n")
    saved("day2.csv", "user,item,w\na,x,1\n")
    db.load("m.toml")
    saved("day3.csv", "user,item,w\na,x,1\nb,x,4\n")
    assert cli("load", "m.toml", "--append", "--json").json["repeated"] == 4
    saved("resaved.csv", "\ufeffw;item;user\r\n4.0;x;b\r\n1;x;a\r\n1;x;a\r\n")
    said = cli("load", "m.toml", "--append", "--file", "RATED=resaved.csv").out
    assert "Nothing changed" in said and "--again" in said
    assert edges(db.dataset("test")) == [("a", "x", 4), ("b", "x", 8)]
    assert cli("load", "m.toml", "--append", "--file", "RATED=resaved.csv", "--again", "--json").json["changed"]
    assert edges(db.dataset("test")) == [("a", "x", 6), ("b", "x", 12)]


def test_a_file_is_new_if_any_of_its_relations_finds_it_so(db):
    def day(text):
        content = rows(text, repeats="count", where={"t": "buy"})
        content["relations"].append({**content["relations"][0], "type": "SEEN", "where": {"t": "view"}})
        return content

    db.load(day("a,x,1,buy a,x,1,view"))
    assert edges(db.load(day("a,x,1,buy b,x,1,view"), append=True)) == [("a", "x", 2)]


def test_a_column_that_is_not_read_tells_two_orders_apart(db):
    db.load(rows("a,x,1,order-1", repeats="sum"))
    assert edges(db.load(rows("a,x,1,order-2", repeats="sum"), append=True)) == [("a", "x", 2)]
    narrower = {"RATED": pd.DataFrame({"user": ["a"], "item": "x", "w": 1.0})}
    assert db.load(rows("", repeats="sum"), frames=narrower, append=True).report.repeated == 1


def test_edges_made_with_cypher_are_stored_data_too(db):
    db.load(rows("a,x,1,1"))
    db._connection.write("MATCH (a:User), (x:Item) CREATE (:Fan)-[:RATED]->(x), (x)-[:SUITS]->(a)")
    with pytest.raises(InputError, match=r"RATED: 1 edges that were added.*\n  SUITS: 1"):
        db.load(rows("a,x,1,1 b,x,1,1"))


def test_properties_set_with_cypher_are_stored_data_too(db):
    db.load(rows("a,x,1,1"))
    db._connection.write("MATCH (a:User)-[r]->() SET a.segment = 'gold', r.checked = true")
    db.load(rows("b,x,1,1"), append=True)
    more = rows("a,x,1,1 b,x,1,1 c,x,1,1")
    with pytest.raises(InputError, match=r"User: 1 nodes would lose their segment.*\n  RATED: 1 edges .* checked"):
        db.load(more)
    db._connection.write("MATCH ()-[r]->() REMOVE r.checked")
    users = {"file": saved("u.csv", "id,segment\na,gold\nb,\nc,\n"), "id": "id", "properties": {"segment": "str"}}
    assert nodes(db.load({**more, "nodes": {"User": users}}), "User")["a"] == ("a", "gold")


def test_a_data_set_without_a_ledger_knows_the_file_that_made_it(db):
    content = rows("a,x,1,1 a,x,2,1 b,x,4,1", repeats="sum")
    db.load(content)
    with leased(db._connection, "test") as lease:
        catalogue.record(lease.write, replace(catalogue.find(db._connection, "test"), notes={}))
    assert not db.load(content, append=True).report.changed
    for _ in range(2):
        assert edges(db.load(rows("a,x,8,1", repeats="sum"), append=True)) == [("a", "x", 11), ("b", "x", 4)]


@pytest.mark.parametrize(
    ("new", "total"),
    [
        ("a,x,1,2 a,x,1,2 b,x,1,3 a,x,1,4 c,x,1,5 c,x,1,6 c,x,1,7", 9),  # the export starts before the last one ended
        ("a,x,1,2 a,x,1,2 a,x,1,2 b,x,1,3", 6),  # with a row that came late
        ("c,x,1,1 c,x,1,2 c,x,1,3 b,x,1,3", 9),  # other rows of the same days, and one happens to be equal
    ],
)
def test_overlapping_exports_count_once_and_coincidences_twice(db, new, total):
    keys = {"repeats": "sum", "time": "t"}
    db.load(rows("a,x,1,1 b,x,1,1 a,x,1,2 a,x,1,2 b,x,1,3", **keys))
    for _ in range(2):
        assert sum(edge[2] for edge in edges(db.load(rows(new, **keys), append=True))) == total


def test_a_node_file_that_a_relation_shares_is_appended_with_the_columns_it_has(db):
    item = {"file": "r.csv", "id": "item", "name": "t", "properties": {"w": "int"}}
    content = rows("a,x,1,Tea a,y,2,Mug", nodes={"Item": item}, repeats="sum")
    db.load(content)
    shop = db.load(content, append=True, frames={"Item": saved("stock.csv", "item,w\nx,7\nz,3\n")})
    assert nodes(shop) == {"x": ("Tea", 7), "y": ("Mug", 2), "z": ("z", 3)}
    assert edges(shop) == [("a", "x", 1), ("a", "y", 2)]
    with pytest.raises(InputError, match="no column 'user'"):
        db.load(content, append=True, frames={"RATED": "stock.csv"})


def test_an_append_heeds_unlisted_where_a_file_or_the_manifest_decides(db):
    items = {"Item": {"file": saved("i.csv", "id\nx\n"), "id": "id"}}
    content, day = rows("a,x,1,1", nodes=items), {"RATED": saved("day.csv", HEAD + "b,x,1,1\nb,new,1,1\n")}
    db.load(content)
    strict = rows("a,x,1,1", nodes=items, to={**ITEM, "unlisted": "error"})
    for given, frames in [(strict, day), (content, {**day, "Item": "i.csv"})]:
        with pytest.raises(InputError, match="'new' is no Item in the data set"):
            db.load(given, append=True, frames=frames)
    assert list(nodes(db.load(content, append=True, frames=day))) == ["new", "x"]


def test_a_restored_dump_keeps_its_bands(db):
    def banded(text):
        return rows(text, to={"node": "Band", "column": "t", "bins": 3})

    db.load(pathrec.read(banded("a,x,1,-1.5 b,x,1,2 c,x,1,3 d,x,1,40")).dump("backup"))
    assert edges(db.load(banded("e,x,1,2.5 f,x,1,3"), append=True))[-2:] == [("e", "2..3", 1), ("f", ">=3", 1)]


def test_rejected_rows_of_appends_add_up_and_replace_no_other_file(db):
    db.load(rows("a,x,1,1"))
    for day in ("@b,x,oops,1", "c,x,oops,1", "c,x,oops,1"):
        report = db.load(rows(day), append=True, skip_bad_rows=True).report
    assert list(pd.read_csv(report.rejects)["row"]) == ["'@b,x,oops,1", "c,x,oops,1"]
    assert db.forget("test", "@b")["rejected"] == 1
    with pytest.raises(InputError, match="holds other data"):
        db.load(rows("d,x,oops,1", "day.csv"), append=True, skip_bad_rows=True, rejects="r.csv")


@pytest.mark.parametrize(
    ("text", "events", "total"),
    [("x,y,1,0 x,y,2,0 y,x,4,0", 3, 7), ("x,y,1,0 x,y,1,0 y,x,1,0", 3, 3), ("x,y,1,0 y,x,2,0 y,x,1,0 x,y,2,0", 2, 3)],
)
def test_count_and_sum_take_the_same_symmetric_rows(text, events, total):
    keys = {"to": {"node": "User", "column": "item"}, "symmetric": True}
    assert edges(pathrec.read(rows(text, **keys, repeats="sum"))) == [("x", "y", total)]
    for weight in ("w", None):
        assert edges(pathrec.read(rows(text, **keys, repeats="count", weight=weight))) == [("x", "y", events)]
