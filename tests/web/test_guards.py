import json
import signal
import subprocess
import sys
from urllib.request import urlopen

import pytest

from pathrec.web.app import listen
from tests.web.serving import answer, client_of

TOKEN = "a-token-of-enough-length"


@pytest.fixture(scope="module")
def client():
    return client_of(allowed_hosts=["Recs.example"])


@pytest.fixture(scope="module")
def writable():
    return client_of(allow_writes=True)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:9", "[::1]:8000", "recs.example:443"])
def test_our_own_names_pass(client, host):
    assert answer(client.get("/runs", headers={"Host": host})) == []


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "x@localhost", "192.0.2.1", "", "[::1"])
def test_any_other_host_header_is_refused(client, host):
    for address in ["/runs", "/health", "http://localhost/", "http://localhost/static/js/main.js"]:
        assert "--allow-host" in answer(client.get(address, headers={"Host": host}), 400)


def test_another_site_may_link_here_but_not_call(client):
    answer(client.get("/runs", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}), 403)
    answer(client.get("/runs", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}))


@pytest.mark.parametrize("route", ["/events", "/items", "/forget", "/runs/shop/refresh"])
def test_a_write_needs_the_switch_and_comes_from_no_other_site(client, writable, route):
    assert "--allow-writes" in answer(client.post(route), 403)
    for headers in [
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},  # a form
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "empty"},
        {"Origin": "http://localhost:9000"},
        {"Origin": "null"},
    ]:
        assert "other sites" in answer(writable.post(route, headers=headers), 403)
    assert writable.post(route, headers={"Origin": "http://localhost:8000"}).status_code in (400, 404)
    assert "--allow-host" in answer(writable.post(route, headers={"Host": "other.example"}), 400)
    assert writable.post(route, json={"dataset": "x" * 5_000_000}).status_code == 413


def test_with_a_token_every_route_that_holds_data_demands_it():
    client, bearer = client_of(host="0.0.0.0", token=TOKEN), {"Authorization": f"Bearer {TOKEN}"}
    described = answer(client.get("http://localhost/openapi.json", headers=bearer))
    for path, methods in described["paths"].items():
        for method in methods if path != "/api/v1/health" else []:
            for given in ["", TOKEN, "Bearer ", f"Bearer {TOKEN}x", "Bearer é".encode()]:
                answer(client.request(method, f"http://localhost{path}", headers={"Authorization": given}), 401)
    answer(client.get("http://localhost/metrics"), 401)
    assert answer(client.get("/runs", headers=bearer | {"Host": "192.0.2.1:8000"})) == []
    answer(client.get("/runs", headers=bearer | {"Host": "other.example"}), 400)
    assert answer(client.get("/health"))["status"] == "ok"
    assert TOKEN not in json.dumps(described) + client.get("http://localhost/").text


def test_a_huge_body_is_refused(client):
    assert client.post("/runs/any/recommend", json={"users": ["x" * 5_000_000]}).status_code == 413


def test_every_answer_has_a_described_shape(client):
    described = answer(client.get("http://localhost/openapi.json"))
    for path, methods in described["paths"].items():
        for operation in methods.values():
            (success,) = (one for status, one in operation["responses"].items() if status.startswith("2"))
            ((kind, content),) = success["content"].items()
            assert path.startswith("/api/v1/") and operation["description"] and "422" not in operation["responses"]
            assert kind == "text/html" if path.endswith("/report") else {"$ref", "items"} & set(content["schema"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--host", ""], "needs a token"),
        (["--token", "short"], "at least 16"),
        (["--time-limit", "0"], "above 0"),
        (["--allow-host", "https://recs.example"], "no scheme"),
    ],
)
def test_wrong_options_are_refused_before_anything_listens(cli, monkeypatch, arguments, complaint):
    monkeypatch.delenv("PATHREC_TOKEN", raising=False)
    monkeypatch.setattr("pathrec.web.app.listen", lambda *address: pytest.fail("It began to listen."))
    finished = cli("serve", *arguments)
    assert finished.status == 2 and complaint in finished.err


def test_a_taken_port_is_named(cli):
    with listen("127.0.0.1", 0) as taken:
        finished = cli("serve", "--port", taken.getsockname()[1])
    assert finished.status == 2 and "--port" in finished.err


def test_the_command_serves_a_run_on_loopback_and_starts_no_database(films, home):
    run = films.train("popular", run="shop")
    command = [sys.executable, "-m", "pathrec", "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            api = json.loads(server.stdout.readline())["api"]
            assert api.startswith("http://127.0.0.1:")
            with urlopen(f"{api}/runs/shop/recommend?user=3") as response:
                served = [row["item"] for row in json.load(response)["recommendations"]]
        finally:
            server.send_signal(signal.SIGINT)
        assert server.communicate() == ("", "") and server.returncode == 0
    assert served == run.recommend(["3"])["item"].tolist()
    assert not (home / "neo4j").exists()
