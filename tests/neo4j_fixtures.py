"""One real Neo4j for the whole test session: a container where Docker runs, else pathrec's own server.

With PATHREC_TEST_SERVER=FOLDER, the server in that folder is used and left running for the next session.
"""

import os
import secrets
from contextlib import closing
from pathlib import Path

import pytest

import pathrec
from pathrec.store import appender, loader, writer
from pathrec.store.address import Address
from pathrec.store.connection import Connection
from pathrec.store.layout import KEY, NodeBinding
from pathrec.store.local import launch
from pathrec.store.local.server import LocalServer

IMAGE = "neo4j:5.26.30-community"
# Tests ask many small questions, which Java's optimising compiler, threaded collector and class checks only slow down.
SMALL_SERVER = {
    "PATHREC_JAVA_OPTIONS": "-Xms768m -Xmx1g -XX:MetaspaceSize=256m -XX:TieredStopAtLevel=1 -XX:-UseParallelGC "
    "-XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -XX:ReservedCodeCacheSize=128m",
    "PATHREC_PAGE_CACHE": "256m",
}

# Planning a query costs ten times as much as running it here, so plans are kept however the data changes,
# and however long the lists and texts among its parameters are.
KEPT_PLANS = """dbms.cypher.min_replan_interval=24h
server.memory.query_cache.per_db_cache_num_entries=3000
internal.cypher.use_parameter_size=false
"""
_INDEXING = [(loader, "add_indexes"), (loader, "drop_indexes"), (appender, "add_indexes")]


def docker_answers():
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
        return False
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def tune_server(patch):
    for name, value in SMALL_SERVER.items():
        patch.setenv(name, value)
    patch.setattr(launch, "_SETTINGS", launch._SETTINGS + KEPT_PLANS)


@pytest.fixture(scope="session")
def own_server(tmp_path_factory):
    """Not started yet, in a home that is no ASCII name. The tests of starting it leave it running for the others."""
    server = LocalServer(tmp_path_factory.mktemp("served") / "Zoë's" / "neo4j")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def neo4j_address(own_server):
    kept = os.environ.get("PATHREC_TEST_SERVER")
    if not kept and docker_answers():
        from testcontainers.community.neo4j import Neo4jContainer

        password = secrets.token_hex(16)
        container = Neo4jContainer(IMAGE, password=password)
        container.ports = {7687: ("127.0.0.1", None)}
        with container.with_env("NEO4J_dbms_usage__report_enabled", "false"):
            yield Address(container.get_connection_url(), "neo4j", password, "neo4j")
        return
    with pytest.MonkeyPatch.context() as patch:
        tune_server(patch)
        address = (LocalServer(Path(kept).resolve()) if kept else own_server).start()
    yield address


@pytest.fixture(scope="session")
def neo4j_connection(neo4j_address):
    with closing(Connection(lambda: neo4j_address)) as connection:
        usual = [NodeBinding(f"test:{name}", "id", None, KEY) for name in ("User", "Movie", "Item")]
        writer.add_indexes(connection, usual)
        yield connection


def keep_indexes(patch):
    """Making or dropping an index has the server plan every query again, and small data needs none."""
    for module, name in _INDEXING:
        patch.setattr(module, name, lambda connection, wanted: None)


@pytest.fixture
def indexing(db, monkeypatch):
    """Loads make their indexes, and drops remove them."""
    for module, name in _INDEXING:
        monkeypatch.setattr(module, name, getattr(writer, name))


def _emptied(connection, patch):
    patch.setenv("NEO4J_URI", connection.address.uri)
    patch.setenv("NEO4J_USERNAME", connection.address.username)
    patch.setenv("NEO4J_PASSWORD", connection.address.password)
    keep_indexes(patch)
    connection.write("MATCH (n) DETACH DELETE n")
    return pathrec.connect()


@pytest.fixture
def db(neo4j_connection, home, monkeypatch):
    """An empty database, which `cli` and child processes use too."""
    with _emptied(neo4j_connection, monkeypatch) as database:
        yield database


@pytest.fixture(scope="module")
def module_home(tmp_path_factory):
    """One PATHREC_HOME for a module. To give it to the tests too, define a `home` fixture there that returns it."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATHREC_HOME", str(folder))
        yield folder


@pytest.fixture(scope="module")
def module_db(neo4j_connection, module_home):
    """As `db`, but emptied once for a module. A test that takes `db` empties it again, and so must come last."""
    with pytest.MonkeyPatch.context() as patch, _emptied(neo4j_connection, patch) as database:
        yield database
