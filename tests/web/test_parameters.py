"""Every route refuses what it does not take."""

import json

import pytest

from tests.web.serving import answer, client_of

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def client():
    return client_of(allow_writes=True)


def routes(client):
    for path, methods in client.app.openapi()["paths"].items():
        for method, operation in methods.items():
            parameters = {one["name"] for one in operation.get("parameters", []) if one["in"] == "query"}
            yield method, "http://localhost" + path.format(run="shop"), parameters


def body_schema(client, method, address):
    document = client.app.openapi()
    (operation,) = (
        methods[method]
        for path, methods in document["paths"].items()
        if address == "http://localhost" + path.format(run="shop") and method in methods
    )
    body = operation.get("requestBody")
    name = body and body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    return document["components"]["schemas"].get(name)


def test_no_route_takes_an_unknown_parameter(client):
    everywhere = set().union(*(parameters for _, _, parameters in routes(client)))
    assert {"deny", "k", "dataset"} < everywhere
    for method, address, parameters in routes(client):
        for name in [*sorted(everywhere - parameters)[::4], *{"run"} - parameters, "K", "deny[]", ""]:
            error = answer(client.request(method, address, params={name: "1"}), 400)
            has_body = body_schema(client, method, address) is not None
            assert f"{name!r}: there is no such parameter" in error and ("JSON body" in error) == has_body


def test_only_lists_may_be_repeated(client):
    repeatable = set()
    for method, address, parameters in routes(client):
        for name in parameters:
            if "given 2 times" not in client.request(method, address, params={name: ["1", "1"]}).text:
                repeatable.add(f"{address.rpartition('/')[2]}?{name}")
    lists = {
        f"{path.format(run='shop').rpartition('/')[2]}?{one['name']}"
        for path, methods in client.app.openapi()["paths"].items()
        for operation in methods.values()
        for one in operation.get("parameters", [])
        if '"type": "array"' in json.dumps(one["schema"])
    }
    assert not {one.partition("?")[2] for one in lists} & {"k", "dataset", "where"}
    rules = [
        f"{route}?{name}"
        for route in ("recommend", "related")
        for name in ("allow", "deny", "boost", "at_most", "after")
    ]
    several = [f"{route}?{name}" for route in ("similar", "cypher") for name in ("path", "weight", "node")]
    assert repeatable == lists >= {*rules, *several, "related?item", "explain?boost", "reverse?allow", "report?run"}


def test_no_route_drops_a_body_or_a_key(client):
    good = {"recommend": '"history": [{"item": "1"%s}]%s', "predict": '"pairs": [{"user": "1", "item": "1"%s}]%s'}
    others = {
        "events": {"dataset": "shop", "events": []},
        "items": {"dataset": "shop", "items": []},
        "forget": {"dataset": "shop", "user": "1"},
        "jobs": {"dataset": "shop", "model": "ease"},
        "explain": {"user": "1", "item": "1"},
    }
    for method, address, _ in routes(client):
        if (schema := body_schema(client, method, address)) is None:
            assert "takes no body" in answer(client.request(method, address, json={"k": 1}), 400)
            continue
        assert schema["additionalProperties"] is False
        if (name := address.rpartition("/")[2]) not in good:
            error = answer(client.post(address, json={"other": 1, **others.get(name, {})}), 400)
            assert "other: there is no such" in error or name not in others
            continue
        body = "{" + good[name] + "}"
        assert "no finished run" in answer(client.post(address, content=body % ("", ""), headers=JSON), 404)
        for extra, complaint in [
            (("", ', "other": 1'), "other: there is no such"),
            ((', "other": 1', ""), "other: there is no such"),
            (("", ', "unknown": "skip", "unknown": "skip"'), "'unknown' is given 2 times"),
            ((', "item": "2"', ""), "'item' is given 2 times"),
        ]:
            assert complaint in answer(client.post(address, content=body % extra, headers=JSON), 400)


@pytest.mark.parametrize("body", ["[" * 100_000, '{"k": ' + "9" * 5000 + "}", b"\xff\xfe\xfd", "{"], ids=range(4))
def test_a_body_that_cannot_be_read_is_the_clients_error(client, body):
    answer(client.post("/runs/shop/recommend", content=body, headers=JSON), 400)
