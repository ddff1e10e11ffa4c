"""Servers for tests: one that is called in process, and one on a loopback socket."""

import threading
import time
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from pathrec.errors import ServerError
from pathrec.web.app import address_of, create_app, listen, server_for
from pathrec.web.guard import Options


class NoDatabase:
    def datasets(self, *name):
        raise ServerError("Neo4j is away.")

    dataset = datasets
    _own_server = property(datasets)


def client_of(database=None, **options):
    return TestClient(create_app(database or NoDatabase(), Options(**options)), "http://localhost:8000/api/v1")


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if status == 200 else response.json()["error"]


def metrics_of(client):
    """Each sample's value, by its name and its labels' values."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It never came about.")


def records(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


@contextmanager
def listening(database=None, **options):
    with listen("127.0.0.1", 0) as listener:
        server = server_for(create_app(database or NoDatabase(), Options(**options)), listener)
        address = address_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
