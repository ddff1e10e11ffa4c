import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from subprocess import PIPE

import psutil
import pytest

import pathrec
from pathrec.api.server import local_server
from pathrec.store.local import jars
from tests.neo4j_fixtures import SMALL_SERVER
from tests.store import faults


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """A server that two commands started at once over a stale process id, with their output and notes.

    The tests share it, because every start takes ten seconds.
    """
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**SMALL_SERVER, "PATHREC_HOME": str(tmp_path_factory.mktemp("served"))}.items():
            patch.setenv(name, value)
        server = local_server()
        server.folder.mkdir(mode=0o700)
        (server.folder / "server.json").write_text(json.dumps({"format": 1, "port": 0, "pid": os.getpid()}))
        command = [sys.executable, "-m", "pathrec", "db", "start", "--json"]
        starts = [subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) for _ in range(2)]
        try:
            yield server, [start.communicate() for start in starts]
        finally:
            server.stop()


@pytest.fixture
def server(started, home, monkeypatch):
    monkeypatch.setenv("PATHREC_HOME", str(started[0].folder.parent))
    return started[0]


def processes(server):
    return [process for process in psutil.process_iter() if server._is_ours(process)]


def test_status_and_stop_start_nothing(cli, home):
    assert cli("db", "status", "--json").json["running"] is False
    assert cli("db", "stop", "--json").json["uri"] is None
    assert not list(home.iterdir())


def test_two_commands_get_one_private_server(started, server, cli):
    (first, notes), (second, more_notes) = started[1]
    assert json.loads(first) == json.loads(second) == cli("db", "status", "--json").json
    [process] = processes(server)
    [listening] = [held.laddr for held in process.net_connections() if held.status == "LISTEN"]
    assert listening.ip in ("127.0.0.1", "::ffff:127.0.0.1")
    assert server.password_file.stat().st_mode & 0o077 == 0
    assert server.password_file.read_text() not in first + notes + more_notes + " ".join(process.cmdline())
    # A command that died while starting the server leaves it to the next.
    (server.folder / "server.json").write_text(json.dumps({"format": 1, "port": listening.port}))
    assert cli("datasets").status == 0
    assert processes(server) == [process]


def test_a_password_file_that_no_longer_fits_is_named(server, cli, request):
    request.addfinalizer(partial(server.password_file.write_text, server.password_file.read_text()))
    server.password_file.write_text("outdated")
    refused = [cli("datasets")]
    server._record(port=server._state()["port"])  # as while the server starts
    refused.append(cli("db", "start"))
    assert all(done.status == 2 and f"Delete {server.password_file}" in done.err for done in refused)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_and_a_kill_in_a_load_an_append_and_a_publish_lose_nothing(server, cli):
    """Three changes meet a full disk, and three more the server's death. One restart serves both."""
    [process], port, errors = processes(server), server._state()["port"], {}

    def fill_and_kill():
        # Every write to a file now fails, as on a full disk, and this needs no rights to mount one.
        errors["disk"] = faults.strike("disk", lambda: process.rlimit(psutil.RLIMIT_FSIZE, (0, 0)))
        process.kill()
        while psutil.pid_exists(process.pid) and (process.status() != "zombie" or process.num_threads() > 1):
            threading.Event().wait(0.05)

    with pathrec.connect() as db:
        faults.prepare(db, "disk")
        faults.prepare(db, "kill")
        errors["kill"] = faults.strike("kill", fill_and_kill)
        assert all("disk" in error and "pathrec db stop" in error for error in errors["disk"]), errors
        assert all("Lost the connection" in error for error in errors["kill"]), errors
        assert not cli("db", "status", "--json").json["running"]
        # The restart also finds its password gone and its port taken.
        server.password_file.unlink()
        with socket.create_server(("127.0.0.1", port)):
            faults.check_recovery(db, "disk", "kill")
    assert not cli("db", "stop", "--json").json["running"]
    assert not processes(server)


def test_a_server_that_cannot_start_says_why(cli, monkeypatch):
    server = local_server()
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
