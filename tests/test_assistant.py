"""`pathrec mcp`, through the SDK's client."""

import asyncio
import json
import os
import sys

import pytest

from tests.paths.films import write_films

mcp = pytest.importorskip("mcp")

from pathrec.cli.assistant import MAX_ANSWER, Server, Tools, bounded  # noqa: E402
from tests.store.test_connection import ENDLESS, wait_until  # noqa: E402


class Asking:
    def __init__(self, client):
        self.client = client

    async def answer(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text


def test_every_tool_over_standard_input_and_output(db, tmp_path):
    films = db.load(write_films(tmp_path))
    run, commit = films.train("ease", run="best", split="none"), db._connection.last_commit()
    command = mcp.StdioServerParameters(command=sys.executable, args=["-m", "pathrec", "mcp"], env=dict(os.environ))
    stray = []

    async def heard(message):
        stray.append(message)

    async def converse():
        async with mcp.Client(command, message_handler=heard) as client:
            tools, ask = (await client.list_tools()).tools, Asking(client)
            assert " ".join(t.name for t in tools) == "datasets runs schema search paths similar why recommend explain"
            assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
            assert [row["name"] for row in (await ask.answer("datasets"))["datasets"]] == ["films"]
            assert [row["run"] for row in (await ask.answer("runs", dataset="films"))["runs"]] == ["best"]
            assert (await ask.answer("schema", dataset="films"))["node_types"][1]["properties"] == {"year": "int"}
            found = await ask.answer("search", dataset="films", node_type="M", text="toy stroy", k=1)
            assert found["nodes"] == [{"id": "1", "name": "Toy Story", "near": True}]
            assert (await ask.answer("paths", dataset="films", source="M", target="M"))["paths"][0]["path"] == "MUM"
            like = await ask.answer("similar", dataset="films", path="MUM", node="matrix", where="year > 2005")
            assert [(row["id"], row["score"]) for row in like["nodes"]] == [("5", 0.66667)]
            assert like["notes"] == ["Taking 'matrix' for Movie The Matrix [3]."]
            assert (await ask.answer("why", dataset="films", node=42, other=8, path="UMU"))["through"][0]["id"] == "3"
            assert (await ask.answer("why", dataset="films", node=1, other=2, source="M"))["paths"]

            for asked in [{"user": "42"}, {"history": ["3", "4"]}]:
                items = (await ask.answer("recommend", run="best", k=2, **asked))["items"]
                expected = run.recommend(asked.get("user"), 2, history=asked.get("history"), why=True)
                assert [[row["item"], row["reason"]] for row in items] == expected[["item", "reason"]].values.tolist()
            told = await ask.answer("explain", run="best", user="42", item="4", where="year < 2000")
            assert (told["reason"], told["kept_out"]) == (run.explain("42", "4").reason, "filter")
            assert sum(event["amount"] for event in told["events"]) == pytest.approx(told["score"], abs=1e-3)

            for tool, arguments, message in [
                ("query", {"cypher": "RETURN 1"}, "There is no tool 'query'"),
                ("similar", {"dataset": "films", "path": "MUM", "node": "matrx"}, "Did you mean:\n  3  The Matrix"),
                ("similar", {"dataset": "films", "path": "MUM", "node": "1", "k": 51}, "less than or equal to 50"),
                ("schema", {"dataset": "flims"}, "Did you mean 'films'?"),
                ("recommend", {"run": "best", "user": "42", "wher": "year > 1"}, "Did you mean 'where'?"),
                ("recommend", {"run": "best", "user": "nobody"}, "`search` finds ids"),
                ("recommend", {"run": "best"}, "Give a `user`"),
                ("recommend", {"run": str(run.folder), "user": "42"}, "There is no finished run"),
                ("recommend", {"run": "best", "history": str(tmp_path / "ratings.csv")}, "valid list"),
            ]:
                assert message in await ask.refusal(tool, **arguments)

    asyncio.run(converse())
    assert (stray, db._connection.last_commit()) == ([], commit)


def test_other_data_sets_are_hidden_and_a_call_ends_at_the_time_limit(db, tmp_path, monkeypatch):
    db.load(write_films(tmp_path)).train("popular", run="hidden", split="none")

    async def converse():
        async with mcp.Client(Server(Tools(db, ["other"], []), 60)) as client:
            ask = Asking(client)
            assert (await ask.answer("datasets"))["datasets"] == (await ask.answer("runs"))["runs"] == []
            assert "no data set 'films' here" in await ask.refusal("schema", dataset="films")
            assert "no run 'hidden' here" in await ask.refusal("recommend", run="hidden", user="42")
        monkeypatch.setattr(db, "datasets", lambda: db._connection.read(ENDLESS))
        async with mcp.Client(Server(Tools(db, [], []), 0.3)) as client:
            assert "no answer within 0.3 s" in await Asking(client).refusal("datasets")

    asyncio.run(converse())
    wait_until(db, False)


def test_answers_are_bounded():
    found = bounded({"few": list(range(51)), "text": "\ud800" * 5000}, ["a note"])
    assert (found["few"], found["text"]) == (list(range(50)), "?" * 1000 + "...")
    assert found["notes"] == ["a note", "`few` is cut to the first 50 of 51. Ask a narrower question."]
    found = bounded({"nodes": [{"id": "1", "name": "x" * 5000, "score": 1.0}] * 50}, [])
    assert len(json.dumps(found)) < MAX_ANSWER
    assert (len(found["nodes"]), list(found["nodes"][0])) == (25, ["id", "name", "score"])


def test_the_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "pathrec.cli.assistant")
    monkeypatch.setitem(sys.modules, "mcp.server", None)
    finished = cli("mcp")
    assert (finished.status, finished.out) == (2, "")
    assert "pip install '.[mcp]'" in finished.err
