"""Fetching the jars of Neo4j Community. They are GPLv3, so pathrec runs them and never bundles them."""

import hashlib
import logging
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from pathrec._downloads import download_folder, failure_cause
from pathrec._progress import track
from pathrec.errors import ServerError

if TYPE_CHECKING:
    from requests import Response

log = logging.getLogger(__name__)
LOCK = Path(__file__).with_name("jars.lock")
_TRIES = 3
_PAUSE_SECONDS = 2  # when a busy server names no time
_LONGEST_PAUSE = 20


def library_folder(lock: Path = LOCK) -> Path:
    """Where the jars of a lock are kept. The folder exists only once all of them are checked."""
    return download_folder(f"neo4j-{_sha256(lock)[:12]}")


def fetch_library(lock: Path = LOCK) -> Path:
    """The folder of the server's jars, fetched if need be. An interrupted fetch goes on where it stopped."""
    folder = library_folder(lock)
    if folder.exists():
        return folder  # perhaps read-only, with no room for a lock
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return folder
        log.info("Fetching Neo4j Community (about 130 MB, GPLv3), once, into %s.", folder)
        jars = [line.split() for line in lock.read_text().splitlines()]
        draft = folder.with_suffix(".part")
        (draft / "checked").mkdir(parents=True, exist_ok=True)
        repository, ended = _repository(), threading.Event()
        with track("Fetching Neo4j", len(jars)) as advance, ThreadPoolExecutor(8) as pool:
            try:
                for _ in pool.map(lambda jar: _fetch(repository, jar[1], jar[0], draft / "checked", ended), jars):
                    advance(1)
            finally:
                ended.set()  # after a failure or Ctrl-C, nobody waits to try again
        (draft / "checked").rename(folder)
        shutil.rmtree(draft)
    return folder


def _repository() -> str:
    # jgo knows Maven's default. Its own downloads call every refusal "not found", and sleep in silence.
    from jgo.maven import MavenContext

    return (os.environ.get("PATHREC_MAVEN_MIRROR") or MavenContext().remote_repos["central"]).rstrip("/")


def _fetch(repository: str, coordinates: str, sha256: str, folder: Path, ended: threading.Event) -> None:
    import requests

    kept = folder / (coordinates.replace(":", "_") + ".jar")
    if kept.exists() and _sha256(kept) == sha256:
        return
    group, name, version, *classifier = coordinates.split(":")
    url = "/".join([repository, *group.split("."), name, version, "-".join([name, version, *classifier]) + ".jar"])
    for tries_left in reversed(range(_TRIES)):
        pause: float | None = 0
        try:
            response = requests.get(url, timeout=30)
            response.raise_for_status()
        except OSError as error:
            # Never the error's own text, which may hold the mirror's password.
            problem = failure_cause(error) or f"the request failed ({type(error).__name__})"
            if isinstance(error, requests.HTTPError) and error.response is not None:
                pause = _pause(error.response)
        else:
            if hashlib.sha256(response.content).hexdigest() == sha256:
                kept.write_bytes(response.content)
                return
            problem = "it has the wrong checksum"
        if pause is None or pause > _LONGEST_PAUSE or not tries_left or ended.is_set():
            break
        if pause:
            log.info("The repository is busy. Trying %s again in %.0f s.", name, pause)
        if ended.wait(pause):
            break
    raise ServerError(
        f"Could not fetch {coordinates}: {problem}. What was fetched is kept. You can also set PATHREC_MAVEN_MIRROR "
        "to another Maven repository, or NEO4J_URI to use a server of your own."
    )


def _pause(response: "Response") -> float | None:
    """The seconds until a refused request is worth repeating, if it ever is."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    if response.status_code != 429 and response.status_code < 500:
        return None
    try:
        return Retry().parse_retry_after(response.headers["Retry-After"])
    except (KeyError, InvalidHeader, ValueError):
        return _PAUSE_SECONDS


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
