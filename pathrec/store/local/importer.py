"""Building a store beside the local server's own, with Neo4j's bulk importer."""

import errno
import hashlib
import logging
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pathrec.store.local.server import LocalServer

log = logging.getLogger(__name__)
# A store's first two records: a flag and half of the UUID from which `db.info()` makes the database's id.
_ID_FILE, _ID_BYTES = "databases/neo4j/neostore", 18


class UnfitError(Exception):
    """Why the importer cannot do this load. The database is as it was."""


@contextmanager
def importer_turn(server: LocalServer) -> Iterator[Path]:
    """A folder to build in, for one process at a time. What a killed one left there goes first."""
    from filelock import FileLock, Timeout

    folder, lock = server.data / "importing", FileLock(server.folder / "importer.lock")
    try:
        turn = lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another load's import to finish.")
        turn = lock.acquire()
    with turn:
        if folder.exists():
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if _report_option(folder) in process.cmdline():
                        process.kill()
            shutil.rmtree(folder, ignore_errors=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def build_store(server: LocalServer, folder: Path, arguments: Sequence[str], identity: str) -> Path:
    """Import the files in `folder`, and delete them. Gives the new `data` folder, whose database has this id."""
    from pathrec.store.local.launch import admin_tool

    records = _id_records(server.data, identity)
    (folder / "conf").mkdir()
    (folder / "conf/neo4j.conf").write_text("db.tx_log.preallocate=false\n")
    (folder / "arguments").write_text("\n".join(arguments))
    # Without --verbose it does not say why it failed, even on a full disk.
    options = ["--verbose", "--bad-tolerance=0", _report_option(folder), "@arguments"]
    try:
        admin_tool(folder, ["database", "import", "full", "neo4j", *options], server.environment())
    except subprocess.CalledProcessError as error:
        if os.strerror(errno.ENOSPC) in error.output:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(server.folder)) from None
        raise UnfitError(f"it failed: {error.output}") from None
    for file in folder.glob("*.csv"):
        file.unlink()
    # Runs outlive a dropped data set, and know its database by its id. The importer has no option for that.
    with (folder / "data" / _ID_FILE).open("rb+") as store:
        store.write(records)
        store.flush()
        os.fsync(store.fileno())
    return folder / "data"


def _report_option(folder: Path) -> str:
    return f"--report-file={folder / 'report'}"


def _id_records(data: Path, identity: str) -> bytes:
    with (data / _ID_FILE).open("rb") as file:
        records = file.read(_ID_BYTES)
    found = uuid.UUID(bytes=records[1:9] + records[10:])
    if not hashlib.sha256(str(found).encode()).hexdigest().startswith(identity):
        raise UnfitError("this release of Neo4j keeps the database's id in an unknown way")
    return records
