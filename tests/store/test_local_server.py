import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import psutil
import pytest

import pathrec
from pathrec.api.server import local_server
from pathrec.store.local import jars
from tests.neo4j_fixtures import SMALL_SERVER


@pytest.fixture
def server(monkeypatch):
    for name, value in SMALL_SERVER.items():
        monkeypatch.setenv(name, value)
    yield local_server()
    local_server().stop()


def processes(server):
    return [process for process in psutil.process_iter() if server._is_ours(process)]


def test_status_and_stop_start_nothing(cli, home):
    assert cli("db", "status", "--json").json["running"] is False
    assert cli("db", "stop", "--json").json["uri"] is None
    assert not list(home.iterdir())


def test_the_life_of_the_local_server(server, cli):
    """One test, because every start takes ten seconds."""
    server.folder.mkdir(mode=0o700)
    (server.folder / "server.json").write_text(json.dumps({"format": 1, "port": 0, "pid": os.getpid()}))
    command = [sys.executable, "-m", "pathrec", "db", "start", "--json"]
    starts = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    (first, notes), (second, more_notes) = (start.communicate() for start in starts)
    assert json.loads(first) == json.loads(second) == cli("db", "status", "--json").json
    [process] = processes(server)
    [listening] = [held.laddr for held in process.net_connections() if held.status == "LISTEN"]
    assert listening.ip in ("127.0.0.1", "::ffff:127.0.0.1")
    assert server.password_file.stat().st_mode & 0o077 == 0
    assert server.password_file.read_text() not in first + notes + more_notes + " ".join(process.cmdline())

    # A command that died while starting the server leaves it to the next.
    (server.folder / "server.json").write_text(json.dumps({"format": 1, "port": listening.port}))
    with pathrec.connect() as db:
        db._connection.write("CREATE (:Kept)")
        assert processes(server) == [process]
        process.kill()
        while psutil.pid_exists(process.pid) and (process.status() != "zombie" or process.num_threads() > 1):
            threading.Event().wait(0.05)
        assert not cli("db", "status", "--json").json["running"]
        with socket.create_server(("127.0.0.1", listening.port)):
            assert db._connection.read("MATCH (n:Kept) RETURN count(n)") == [(1,)]
    assert not cli("db", "stop", "--json").json["running"]
    assert not processes(server)


def test_a_server_that_cannot_start_says_why(server, cli, monkeypatch):
    server.folder.mkdir()
    server.password_file.write_text("never used")
    monkeypatch.setenv("PATHREC_JAVA_OPTIONS", "-Xnonsense")
    done = cli("db", "start")
    assert done.status == 1
    assert "-Xnonsense" in done.err


def test_jars_are_checked_and_a_damaged_one_is_fetched_again(tmp_path, monkeypatch):
    published = tmp_path / "mirror/org/x/a/1/a-1-linux.jar"
    published.parent.mkdir(parents=True)
    published.write_bytes(b"tampered")
    lock = tmp_path / "jars.lock"
    lock.write_text(f"{hashlib.sha256(b'whole').hexdigest()} org.x:a:1:linux\n")
    monkeypatch.setattr(jars, "downloads", lambda: tmp_path / "cache")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")) as mirror:
        threading.Thread(target=mirror.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("PATHREC_MAVEN_MIRROR", f"http://127.0.0.1:{mirror.server_port}")
        with pytest.raises(pathrec.ServerError, match="wrong checksum"):
            jars.fetch_library(lock)
        assert not jars.library_folder(lock).exists()
        published.write_bytes(b"whole")
        (jars.library_folder(lock).with_suffix(".part") / "maven/org/x/a/1/a-1-linux.jar").write_bytes(b"who")
        assert [jar.read_bytes() for jar in jars.fetch_library(lock).iterdir()] == [b"whole"]
        mirror.shutdown()
