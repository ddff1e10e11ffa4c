"""Servers for tests: one that is called in process, and one on a loopback socket."""

import threading
from contextlib import contextmanager

from fastapi.testclient import TestClient

from pathrec.errors import ServerError
from pathrec.web.app import address_of, create_app, listen, server_for
from pathrec.web.guard import Options


class NoDatabase:
    def datasets(self, *name):
        raise ServerError("Neo4j is away.")

    dataset = datasets


def client_of(database=None, **options):
    return TestClient(create_app(database or NoDatabase(), Options(**options)), "http://localhost:8000/api/v1")


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if status == 200 else response.json()["error"]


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
