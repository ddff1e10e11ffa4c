import hashlib
import ssl
import threading
import time
import urllib.error
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import pathrec
from pathrec import _files
from pathrec.loaders.presets.movielens import fetch_movielens
from pathrec.store.local import jars


@pytest.fixture
def lock(tmp_path):
    lock = tmp_path / "jars.lock"
    lock.write_text(f"{hashlib.sha256(b'whole').hexdigest()} org.x:a:1:linux\n")
    return lock


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Gives its `answers` of (status, Retry-After, body) in turn, and the last for ever."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status, after, body = server.answers[: len(server.asked)][-1]
            self.send_response(status)
            if after:
                self.send_header("Retry-After", after)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        monkeypatch.setenv("PATHREC_MAVEN_MIRROR", f"http://me:secret@127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("PATHREC_MOVIELENS_URL", f"http://127.0.0.1:{server.server_port}/small.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_files, "downloads", lambda: tmp_path / "cache")
        monkeypatch.setattr(jars, "_PAUSE_SECONDS", 0.01)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_jars_are_checked_and_a_damaged_one_is_fetched_again(mirror, lock):
    mirror.answers = [(200, None, b"tampered")]
    with pytest.raises(pathrec.ServerError, match="wrong checksum"):
        jars.fetch_library(lock)
    assert not jars.library_folder(lock).exists()
    mirror.answers = [(200, None, b"whole")]
    (jars.library_folder(lock).with_suffix(".part") / "checked/org.x_a_1_linux.jar").write_bytes(b"who")
    assert [jar.read_bytes() for jar in jars.fetch_library(lock).iterdir()] == [b"whole"]
    assert set(mirror.asked) == {"/org/x/a/1/a-1-linux.jar"}


@pytest.mark.parametrize(
    ("status", "after", "requests", "message"),
    [
        (401, None, 1, "access was refused"),
        (404, None, 1, "not found"),
        (429, None, 3, "too many requests"),
        (429, "soon", 3, "too many requests"),
        (429, "3600", 1, "too many requests"),
        (503, "Fri, 31 Dec 2100 23:59:59 GMT", 1, "unavailable"),
        (502, None, 3, "unavailable"),
    ],
)
def test_a_refusal_is_named_and_repeated_only_if_that_can_help_soon(mirror, lock, status, after, requests, message):
    mirror.answers = [(status, after, b"")]
    with pytest.raises(pathrec.ServerError, match=rf"{message} \(HTTP {status}\)") as refusal:
        jars.fetch_library(lock)
    assert len(mirror.asked) == requests and "secret" not in str(refusal.value)


def test_a_pause_is_announced_and_may_end_at_a_date(mirror, lock, caplog):
    caplog.set_level("INFO", "pathrec")
    mirror.answers = [(503, None, b""), (429, formatdate(time.time(), usegmt=True), b""), (200, None, b"whole")]
    assert len(list(jars.fetch_library(lock).iterdir())) == 1
    assert "The repository is busy" in caplog.text


def test_without_a_cache_folder_downloads_go_to_the_home(mirror, lock, home, tmp_path):
    (tmp_path / "cache").touch()
    mirror.answers = [(200, None, b"whole")]
    assert jars.fetch_library(lock).is_relative_to(home)


def test_a_failing_publisher_is_not_blamed_on_the_connection(mirror, monkeypatch):
    mirror.answers = [(503, None, b"")]
    with pytest.raises(pathrec.PathrecError, match=r"unavailable \(HTTP 503\)"):
        fetch_movielens()

    def expired(url, timeout):
        error = ssl.SSLCertVerificationError(1, "certificate verify failed")
        error.verify_message = "certificate has expired"
        raise urllib.error.URLError(error) from error

    monkeypatch.setattr("urllib.request.urlopen", expired)
    with pytest.raises(pathrec.PathrecError, match="the server's certificate has expired") as refusal:
        fetch_movielens()
    assert "connection" not in str(refusal.value)
