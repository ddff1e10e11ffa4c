"""A user's own Cypher: it can change nothing, ends at its limits, and gives plain values."""

import io
import json
import sys
from contextlib import closing, suppress
from functools import partial

import pandas as pd
import pytest

import pathrec
from pathrec import InputError, ServerError
from pathrec.store import query
from tests.paths.films import write_films
from tests.store.proxy import Proxy
from tests.store.test_connection import ENDLESS, wait_until


@pytest.fixture(scope="module")
def db(module_db, tmp_path_factory):
    module_db.load(write_films(tmp_path_factory.mktemp("films")))
    return module_db


CHANGES = [
    "MATCH (n) DETACH DELETE n",
    "CALL () { CREATE () } IN TRANSACTIONS",
    "CALL db.createLabel('New')",
    "CREATE INDEX FOR (n:New) ON n.x",
    "CREATE USER somebody SET PASSWORD 'long enough'",
    "USE system CREATE USER somebody SET PASSWORD 'long enough'",
    "RETURN 1; CREATE ()",
    "PROFILE CREATE ()",
    "CALL dbms.killConnections([])",
]


def test_nothing_can_change(db):
    def state():
        return db._connection.last_commit(), db._connection.read("SHOW USERS")

    before = state()
    for text in CHANGES:
        with pytest.raises(InputError, match=r"may only read|Neo4j refuses"):
            db.query(text)
    with db._connection.transaction(keep=False, purpose="bystander") as run:
        [(id,)] = db._connection.read(
            "SHOW TRANSACTIONS YIELD transactionId, metaData WHERE metaData.purpose = 'bystander' RETURN transactionId"
        )
        with pytest.raises(InputError, match="may only read"):
            db.query("TERMINATE TRANSACTIONS $id", {"id": id})
        assert run("RETURN 1") == [(1,)]
    assert state() == before
    assert db.query("RETURN 'CREATE ()' AS delete // SET").to_dict("list") == {"delete": ["CREATE ()"]}


def relay_until(text, link, source):
    """From then on the server seems to be busy for ever."""
    with suppress(OSError):
        while (data := source.recv(65536)) and text not in data:
            link[source is link[0]].sendall(data)


def test_limits(db, caplog, monkeypatch):
    with pytest.raises(ServerError, match=r"ran past 0\.3 s"):
        db.query(ENDLESS, time_limit=0.3)
    wait_until(db, False)
    with closing(Proxy(db._connection.address.uri)) as proxy, pathrec.connect(proxy.uri) as behind:
        proxy._relay = partial(relay_until, b"AS unheard")
        with pytest.raises(ServerError, match=r"ran past 0\.3 s"):
            behind.query("RETURN 1 AS unheard", time_limit=0.3)
    counting = "UNWIND range(1, $n) AS n RETURN n"
    first = db.query(counting, {"n": 10**9}, max_rows=3)
    assert (first["n"].tolist(), first.attrs["truncated"]) == ([1, 2, 3], True)
    assert "only the first 3 rows" in caplog.text
    assert not db.query(counting, {"n": 3}, max_rows=3).attrs["truncated"]
    monkeypatch.setattr(query, "MAX_MEGABYTES", 1)
    with pytest.raises(InputError, match="larger than 1 MB"):
        db.query("RETURN range(1, 1000000) AS one_row")
    assert db.dataset("films").similar("UMU", 42)["id"][0] == "7"


def test_values_on_screen_and_in_files(db, cli, tmp_path):
    text = """MATCH path = (m:`films:Movie` {id: $id})<-[edge]-() RETURN m, edge, path, [1, null] AS list,
        datetime('2020-01-02T03:04:05.000000006Z') AS time, duration('P1M2D') AS span, point({x: 1, y: 2}) AS place"""
    [row] = cli("query", text, "--param", 'id="6"', "--json").json
    assert row["m"]["properties"]["year"] == 2012
    assert (row["edge"]["type"], row["edge"]["end"]) == ("RATED", row["m"]["element_id"])
    assert (row["path"]["nodes"][0], row["path"]["edges"]) == (row["m"], [row["edge"]])
    assert (row["time"], row["span"]) == ("2020-01-02T03:04:05.000000006+00:00", "P1M2D")
    assert (row["list"], row["place"]) == ([1, None], {"x": 1, "y": 2, "srid": 7203})
    assert "year: 2012})<-[:RATED {rating: 3.0}]-(:User:`films:User` {" in cli("query", text, "--param", 'id="6"').out
    assert "give it as text" in cli("query", text, "--param", "id=6").out
    for name, read in {"rows.csv": pd.read_csv, "rows.parquet": pd.read_parquet}.items():
        assert cli("query", text, "--param", 'id="6"', "--out", tmp_path / name).status == 0
        assert json.loads(read(tmp_path / name)["path"][0]) == row["path"]
    each = "UNWIND $values AS value RETURN value"
    assert db.query(each, {"values": [2**62 + 1, None]})["value"].tolist() == [2**62 + 1, pd.NA]
    assert db.query(each, {"values": [b"\x00\xff", 1]})["value"].tolist() == ["0x00ff", 1]
    for value in [object(), 2**64, "\ud800"]:
        with pytest.raises(InputError, match="cannot be sent"):
            db.query(each, {"values": [value]})


def test_bad_input_gets_a_message(db, cli):
    for arguments, message in {
        ("MATCH (n RETURN n",): "line 1, column 10",
        ("CALL () { RETURN 1 AS x } IN TRANSACTIONS RETURN x",): "IN TRANSACTIONS",
        ("RETURN $missing",): "missing",
        ("RETURN 1 / 0",): "by zero",
        ("RETURN date('+100000-01-01')",): "toString()",
        (" ",): "is empty",
        ("RETURN 1", "--param", "k"): "NAME=VALUE",
        ("RETURN 1", "--time-limit", "nan"): "above 0",
        ("RETURN 1", "--out", "rows.txt"): "must end in",
    }.items():
        finished = cli("query", *arguments)
        assert (finished.status, finished.out, message in finished.err) == (2, "", True), finished.err


def test_the_printed_query_runs_and_the_shell_takes_cypher_as_it_is(db, cli, monkeypatch):
    question = "similar", "films", "UMU", 42
    monkeypatch.setattr(sys, "stdin", io.StringIO(cli(*question, "--show-cypher").out))
    assert cli("query", "-", "--json").json == cli(*question, "--json").json
    lines = """query --param x=1 RETURN  'a  "b"' AS text, $x AS x;\nquery "RETURN 2 AS x" --max-rows 1\n"""
    monkeypatch.setattr(sys, "stdin", io.StringIO(lines))
    assert cli("shell", "films", "--json").out == '[{"text": "a  \\"b\\"", "x": 1}]\n[{"x": 2}]\n'
