"""Faults while events stream in. `tests/store/test_local_server.py` also kills Neo4j itself under them."""

import json
import subprocess
import sys
from contextlib import closing, suppress

import httpx2 as httpx

import pathrec
from tests.store.proxy import Proxy
from tests.web.serving import answer, client_of, metrics_of, until
from tests.web.shop import check_each_once, event, items, listed, open_shop, post, streaming

# It dies when a refreshed run's model is on disk, and the rest is not.
DYING = """
import os
from pathrec.cli.main import main
from pathrec.runs import files
usual = files.write_state
files.write_state = lambda *given: (usual(*given), os.kill(os.getpid(), 9))
main()
"""


def test_a_server_that_is_killed_in_a_refresh_loses_no_event_and_no_run(db):
    open_shop(db)
    trained = pathrec.open_run("shop")
    command = [sys.executable, "-c", DYING, "serve", "--port", "0", "--json", "--allow-writes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            api = json.loads(server.stdout.readline())["api"]
            client = httpx.Client(base_url=api, timeout=60, trust_env=False)
            with client, streaming(client) as (sent, acknowledged), suppress(httpx.TransportError):
                client.post("/runs/shop/refresh")
            assert server.wait(30) == -9
        finally:
            server.kill()
    left = pathrec.open_run("shop")
    assert left.info.id == trained.info.id and left.recommend().equals(trained.recommend())
    check_each_once(client_of(db, allow_writes=True), sent, acknowledged)


def test_without_neo4j_lists_say_so_and_writes_are_refused_until_it_is_back(db, neo4j_address):
    open_shop(db)
    with (
        closing(Proxy(neo4j_address.uri)) as proxy,
        pathrec.connect(proxy.uri) as through,
        client_of(through, allow_writes=True) as client,
    ):
        until(lambda: listed(client, "c0")["freshness"] == "current")
        with streaming(client) as (sent, acknowledged):
            proxy.close()
        until(lambda: listed(client, "c0")["freshness"] == "offline")
        found = listed(client, "c0")
        assert "p0" not in items(found) and "Neo4j cannot be reached" in found["warnings"][0]
        assert answer(client.get("/health"))["database"] == "down" and metrics_of(client)["pathrec_database_up",] == 0
        assert "Neo4j" in post(client, event(10**5), status=503)

        through._connection._locate = lambda: neo4j_address
        until(lambda: listed(client, "c0")["freshness"] == "current")
        check_each_once(client, sent, acknowledged)
