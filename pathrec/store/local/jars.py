"""Fetching the jars of Neo4j Community. They are GPLv3, so pathrec runs them and never bundles them."""

import hashlib
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from pathrec._folders import downloads
from pathrec._progress import track
from pathrec.errors import ServerError

log = logging.getLogger(__name__)
LOCK = Path(__file__).with_name("jars.lock")
_TRIES = 3


def library_folder(lock: Path = LOCK) -> Path:
    """Where the jars of a lock are kept. The folder exists only once all of them are checked."""
    return downloads() / f"neo4j-{_sha256(lock)[:12]}"


def fetch_library(lock: Path = LOCK) -> Path:
    """The folder of the server's jars, fetched if need be. An interrupted fetch goes on where it stopped."""
    folder = library_folder(lock)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return folder
        log.info("Fetching Neo4j Community (about 130 MB, GPLv3), once, into %s.", folder)
        jars = [line.split() for line in lock.read_text().splitlines()]
        draft = folder.with_suffix(".part")
        (draft / "checked").mkdir(parents=True, exist_ok=True)
        with track("Fetching Neo4j", len(jars)) as advance, ThreadPoolExecutor(8) as pool:
            for _ in pool.map(lambda jar: _fetch(jar[1], jar[0], draft), jars):
                advance(1)
        (draft / "checked").rename(folder)
        shutil.rmtree(draft)
    return folder


def _fetch(coordinates: str, sha256: str, draft: Path) -> None:
    from jgo.maven import MavenContext

    kept = draft / "checked" / (coordinates.replace(":", "_") + ".jar")
    if kept.exists():
        return
    mirror = os.environ.get("PATHREC_MAVEN_MIRROR", "").rstrip("/")
    context = MavenContext(
        repo_cache=draft / "maven", local_repos=[], remote_repos={"mirror": mirror} if mirror else None, timeout=30
    )
    group, name, version, *classifier = coordinates.split(":")
    artifact = context.project(group, name).at_version(version).artifact(*classifier)
    for _ in range(_TRIES):
        try:
            fetched = artifact.resolve()
        except (OSError, RuntimeError) as error:
            problem = type(error).__name__ if isinstance(error, OSError) else "not found"
            continue
        if _sha256(fetched) == sha256:
            fetched.replace(kept)
            return
        # jgo keeps a file that was cut short.
        fetched.unlink()
        problem = "wrong checksum"
    raise ServerError(
        f"Could not fetch {coordinates} ({problem}). Check the network and the disk, set PATHREC_MAVEN_MIRROR "
        "to a Maven repository that you can reach, or set NEO4J_URI to use a server of your own."
    )


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
