"""What release 0.1 stored, which every later release must open. Add fixtures for new formats; never edit these."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from pathrec.store.cypher import quote
from tests.graphs import make_graph
from tests.store.comparing import assert_same, count, from_neo4j, full, published

KEPT = Path(__file__).parents[1] / "fixtures/stored-1"


@pytest.fixture
def stored(db):
    """`full()` as the data set "test", with a run published in it; and a graph of the user's own."""
    kept = json.loads(
        (KEPT / "graph.json").read_text(),
        object_hook=lambda held: bytes.fromhex(held["bytes"]) if "bytes" in held else held,
    )
    nodes = [f"(n{at}:{':'.join(map(quote, node['labels']))} $n{at})" for at, node in enumerate(kept["nodes"])]
    edges = [f"(n{e['from']})-[:{quote(e['type'])} $e{at}]->(n{e['to']})" for at, e in enumerate(kept["edges"])]
    values = {f"{part[0]}{at}": one["properties"] for part in kept for at, one in enumerate(kept[part])}
    db._connection.write("CREATE " + ", ".join(nodes + edges), **values)
    return db


def test_a_data_set_is_read_queried_changed_and_dropped(stored):
    assert_same(from_neo4j("test"), full())
    dataset = stored.dataset("test")
    assert dataset.similar("U(i)M(j)U|i=j", "ann")["id"].tolist() == ["bob"]
    friends = {"FRIEND": ("User", "User", [("al", "bob")])}
    stored._append(make_graph(friends, options={"FRIEND": {"symmetric": True}}))
    assert dataset.similar("UUU", "al", measure="count")["id"].tolist() == ["ann", "bob"]
    assert stored.forget("test", "7.0", node_type="Movie")["edges"] == 1
    assert dataset._graph.schema.main.levels == (2, 3.5, 11 / 3)
    stored.drop("test")
    assert count(stored, "()") == count(stored, "(:Fan|Song|_PathrecForgotten)")


def test_a_publication_is_read_carried_through_a_load_and_removed(stored):
    def answers():
        parts = {"recommendations": "ann", "similar": "7", "weights": "ann", "item_embeddings": "7"}
        return {part: [list(row) for row in published(stored, "home", id, part)] for part, id in parts.items()}

    expected = json.loads((KEPT / "published.json").read_text())
    assert answers() == expected
    stored._write(make_graph({"RATED": ("User", "Movie", [("ann", id) for id in full().nodes("Movie").ids])}))
    assert [row[0] for row in answers()["recommendations"]] == [row[0] for row in expected["recommendations"]]
    stored.unpublish("home")
    assert count(stored, "()-[r WHERE r.publication IS NOT NULL]->()") == count(stored, "(:_PathrecPublication)") == 0


def test_an_attachment_is_found_and_opened(stored, home, neo4j_address):
    server, name = (hashlib.sha256(text.encode()).hexdigest()[:20] for text in (f"{neo4j_address.uri} neo4j", "songs"))
    (home / "attached" / server).mkdir(parents=True)
    shutil.copy(KEPT / "attachment.json", home / "attached" / server / f"{name}.json")
    assert stored.dataset("songs").similar("F(i)S{year>1970}(j)F|i=j", 1)["name"].tolist() == ["Bo"]
