"""Users' files all the way through a real database."""

import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import pathrec
from pathrec import InputError
from tests.loaders.reading import ITEM, edges, manifest, nodes, saved
from tests.loaders.sample import IDS, sample
from tests.loaders.shop import write_shop

CUT = "2024-04-01"


def test_a_shops_export_from_its_folder_to_recommendations(cli, db):
    events = write_shop(Path("shop"))
    load, similar = (shlex.split(line)[1:] for line in cli("init", "shop", "--json").json["next"])
    purchases = events[events["event_type"] == "purchase"]
    assert cli(*load, "--json").json["relations"]["PURCHASE"] == len(purchases.groupby(["user_id", "product_id"]))
    assert len(cli(*similar, "--json").json) == 10

    products = pd.read_csv("shop/products.csv", sep=";", decimal=",", dtype={"SKU": str}).set_index("SKU")
    bought = purchases.groupby("user_id")["product_id"].agg(set)
    cheap = set(products.index[products["Price"] < 50])
    path = "Customer-[PURCHASE]->Product{price<50}<-[PURCHASE]-Customer"
    found = cli("similar", "shop", path, "C1", "--measure", "count", "-k", 100, "--json").json
    shared = {user: len(own & bought["C1"] & cheap) for user, own in bought.drop("C1").items()}
    assert {row["id"]: row["score"] for row in found} == {user: count for user, count in shared.items() if count}

    assert cli("train", "shop", "ease", "--split", f"time:{CUT}", "--run", "first", "--json").json["metrics"]
    listed = cli("recommend", "first", "C1", "C2", "--where", "in_stock and price<50", "--json").json
    assert [row["user"] for row in listed] == ["C1"] * 10 + ["C2"] * 10
    for row in listed:
        assert row["item"] in cheap - bought[row["user"]] and products["In Stock"][row["item"]]

    # Later events, repeats of earlier purchases among them, leave no trace in the model.
    later = events[events["event_time"] >= CUT]
    again = purchases[purchases["event_time"] < CUT].iloc[::2].assign(event_time=pd.Timestamp("2024-04-20"))
    changed = pd.concat(
        [events.drop(later.index), again, later.assign(product_id=later["product_id"].to_numpy()[::-1])]
    )
    other = pathrec.read("shop.toml", frames={"PURCHASE": changed}).train("ease", split=f"time:{CUT}")
    pairs = pd.DataFrame({"user": "C1", "item": products.index})
    assert list(other.predict(pairs)["score"]) == pytest.approx(list(pathrec.open_run("first").predict(pairs)["score"]))


def test_ids_and_merges_survive_a_load_a_dump_and_a_run(cli, db, home):
    expected = pathrec.read(sample())
    first = db.load(sample())
    assert first.report.rows["merged"] == 2 and edges(first)[0] == ("ann", "007", 5, 30)
    assert db.load(sample()).version == expected.version
    assert sorted(first.train("popular", split="none").recommend("bob", include_seen=True)["item"]) == sorted(IDS)

    shutil.rmtree(home / "copies")  # so that the dump comes from the database itself
    dumped = cli("dump", "test", "backup", "--json").json["manifest"]
    assert cli("load", dumped, "--name", "restored").status == 0
    assert db.dataset("restored").version == expected.version
    assert cli("dump", "test", "atomic", "--format", "recbole").status == 0
    assert sorted(nodes(pathrec.read("atomic", preset="recbole"))) == sorted(IDS)


def test_a_bad_frame_writes_nothing(db):
    frame = pd.DataFrame({"user": [1, 2], "item": ["x", "y"], "w": [1, None]})
    with pytest.raises(InputError, match="row 2"):
        db.load(manifest("r", weight="w"), frames={"r": frame})
    assert db._connection.read("MATCH (n) RETURN count(n)")[0][0] == 0


def test_odd_names_are_refused_or_kept_literally(db):
    db._connection.write("CREATE (:Marker {kept: true})")

    def named(name):
        frame = pd.DataFrame({"user": ["a"], "item": ["1"], name: [2]})
        listed = {name: {"file": "r", "id": "item", "properties": {name: "int"}}}
        return db.load(manifest("r", listed, type=name, to={**ITEM, "node": name}, weight=name), frames={"r": frame})

    for name in ["a`) DETACH DELETE (m", "a\nb", "a\\u0060b"]:
        with pytest.raises(InputError, match="may not hold"):
            named(name)
    name = "a \"b' }) DETACH DELETE m //"
    named(name)
    [(labels, kind, weight, value)] = db._connection.read(
        "MATCH ()-[r]->(n) WHERE type(r) = $name RETURN labels(n), type(r), r[$name], n[$name]", name=name
    )
    assert name in labels and (kind, weight, value) == (name, 2, 2)
    assert db._connection.read("MATCH (m:Marker) RETURN properties(m)")[0][0] == {"kept": True}


def test_appended_ids_are_read_as_the_manifest_says(db):
    content = manifest(saved("r.csv", "user,item\na,7\n"), {"Item": {"id_type": "int"}})
    db.load(content)
    appended = db.load(content, append=True, frames={"RATED": saved("new.csv", "user,item\nb,7.0\n")})
    assert edges(appended) == [("a", "7"), ("b", "7")]


def test_a_file_that_is_appended_again_still_accounts_for_its_bad_rows(db):
    content = manifest(saved("r.csv", "user,item\na,x\na,\n"), repeats="count")
    db.load(content, skip_bad_rows=True)
    again = db.load(content, append=True, skip_bad_rows=True).report
    assert again.rows == {"read": 2, "loaded": 0, "merged": 1, "rejected": 1, "ignored": 0}
