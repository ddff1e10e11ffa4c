"""Starting, finding and stopping the local server. Every command of one home shares it."""

import errno
import json
import logging
import os
import shutil
import socket
import time
import zlib
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from pathrec._files import replacing
from pathrec._progress import track
from pathrec.errors import ServerError, check_format, explained
from pathrec.store.address import Address, PasswordError
from pathrec.store.connection import Connection

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)
FORMAT = 1
_START_SECONDS = 600  # recovery after a kill in the middle of a large load takes minutes
_STOP_SECONDS = 30  # then it is killed, and recovers from its log at the next start
_TRIES = 3
_LEAST_FREE_BYTES = 2**20
_UNWRITTEN = bytes(2**20)


class LocalServer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.password_file = folder / "password"
        self.data = folder / "data"
        self._state_file = folder / "server.json"
        self._imported = self.data / "imported"  # while it exists, it is the database

    def running(self) -> Address | None:
        """The server's address, if it is up. Starts nothing."""
        state = self._state()
        with suppress(psutil.Error, FileNotFoundError):
            if "pid" in state and self._is_ours(psutil.Process(state["pid"])):
                return self._address(state["port"])
        return None

    def start(self) -> Address:
        """The server's address, once it answers."""
        if address := self.running():
            return address
        try:
            with self._lock():
                return self.running() or self._start()
        except OSError as error:
            raise ServerError(f"Neo4j cannot start in {self.folder}. {explained(error)}") from error

    def stop(self) -> None:
        if self.folder.exists():
            with self._lock():
                self._stop()

    def environment(self) -> Mapping[str, str]:
        """The variables with which the server was started. They may give it more memory than this process's would."""
        with suppress(psutil.Error, KeyError):
            if self._is_ours(process := psutil.Process(self._state()["pid"])):
                return process.environ()
        return os.environ

    def transaction_log(self) -> list[int]:
        """Checksums of its newest file, which every commit changes. The size would not do: it may be set ahead."""
        files = self.data.glob("transactions/neo4j/neostore.transaction.db.*")
        if (newest := max(files, key=lambda file: int(file.suffix[1:]), default=None)) is None:
            return []
        with newest.open("rb") as file:
            blocks = iter(partial(file.read, len(_UNWRITTEN)), b"")
            return [zlib.crc32(block.rstrip(b"\0")) for block in blocks if block != _UNWRITTEN]

    def replace_store(self, built: Path, logged: list[int]) -> bool:
        """Restart on the database in another `data` folder, unless the `transaction_log` has moved on from `logged`."""
        with self._lock():
            settings = self.environment()
            self._stop()
            if unchanged := bool(logged) and self.transaction_log() == logged:
                built.rename(self._imported)
            self._start(settings)
        return unchanged

    def _move_in_imported(self) -> None:
        """A database is two folders. If this is killed between them, the next start goes on."""
        for part in ("databases/neo4j", "transactions/neo4j"):
            if (self._imported / part).exists():
                shutil.rmtree(self.data / part, ignore_errors=True)
                (self._imported / part).rename(self.data / part)
        shutil.rmtree(self._imported, ignore_errors=True)

    def _start(self, settings: Mapping[str, str] = os.environ) -> Address:
        from pathrec.store.local.launch import launch

        if not self.password_file.exists() or "port" not in self._state():
            self._stop()
        for _ in range(_TRIES):
            self._check_disk()
            # A command that was killed while starting may have left a server that is coming up.
            process = orphan = self._find()
            port = self._state().get("port", 0)
            if process is None:
                self._move_in_imported()
                port = _free_port(port)
                self._record(port=port)
                process = launch(self.folder, port, settings)
                log.info("Starting Neo4j. It stays up for later commands, until `pathrec db stop`.")
            if self._await_answer(process, port):
                self._record(port=port, pid=process.pid)
                return self._address(port)
            if orphan is None and _free_port(port) == port:
                break  # only losing the port to another program is worth a new try
        console = self.folder / "console.log"
        lines = console.read_text(errors="replace").splitlines()
        causes = [line for line in lines if "Caused by" in line or "ERROR" in line][-1:] or lines[:3]
        raise ServerError(f"Neo4j did not start: {' '.join(causes)[:500]}\nSee {console}, or run `pathrec doctor`.")

    def _await_answer(self, process: psutil.Process, port: int) -> bool:
        deadline = time.monotonic() + _START_SECONDS
        with track("Starting Neo4j"):
            # Not by its arguments, which a process lacks for a moment after it is launched.
            while _is_alive(process):
                if time.monotonic() > deadline:
                    raise ServerError(f"Neo4j runs but does not answer. See {self.folder / 'console.log'}.")
                if self._answers(process, port):
                    return True
                self._check_disk()
                time.sleep(0.2)
        self._check_disk()
        return False

    def _check_disk(self) -> None:
        """On a full disk Neo4j may stay up and never answer, and cannot write why."""
        disk = shutil.disk_usage(self.folder)
        if disk.free < _LEAST_FREE_BYTES < disk.total:
            self._stop()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _answers(self, process: psutil.Process, port: int) -> bool:
        try:
            # Whoever else holds the port must not be sent the password.
            if all(held.laddr.port != port for held in process.net_connections("tcp")):
                return False
            with closing(Connection(lambda: self._address(port))) as connection:
                connection.read("RETURN 1")
        except PasswordError:
            raise
        except (ServerError, psutil.Error):
            return False
        return True

    def _stop(self) -> None:
        from pathrec.store.local.launch import ask_to_stop

        process = self._find()
        if process is None:
            return
        with suppress(OSError):  # a full disk must not prevent a stop
            self._record(port=self._state().get("port", 0))
        deadline = time.monotonic() + _STOP_SECONDS
        with suppress(psutil.NoSuchProcess):
            ask_to_stop(process)
            while self._is_ours(process):
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.05)

    def _find(self) -> psutil.Process | None:
        return next((process for process in psutil.process_iter() if self._is_ours(process)), None)

    def _is_ours(self, process: psutil.Process) -> bool:
        """Process ids are used again, so the server is known by its arguments."""
        try:
            return f"--home-dir={self.folder}" in process.cmdline()
        except psutil.Error:
            return False

    def _address(self, port: int) -> Address:
        cure = f"Delete {self.password_file}. The next command sets a new password, and the data stays."
        return Address(f"bolt://127.0.0.1:{port}", "neo4j", self.password_file.read_text().strip(), "neo4j", cure)

    def _lock(self) -> "BaseFileLock":
        from filelock import FileLock

        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.folder / "server.lock")

    def _state(self) -> dict[str, Any]:
        try:
            state = json.loads(self._state_file.read_text())
            found = int(state["format"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {}
        check_format(found, FORMAT, f"The database in {self.folder}")
        return state

    def _record(self, **state: int) -> None:
        with replacing(self._state_file) as draft:
            draft.write_text(json.dumps({"format": FORMAT, **state}))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _free_port(preferred: int) -> int:
    """The last port if it is still free, so that saved connections keep working; else any."""
    try:
        listener = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return listener.getsockname()[1]
