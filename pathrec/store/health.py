"""Checks of Java and of a server, for `doctor`. They start nothing and change nothing."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pathrec.errors import PathrecError
from pathrec.store.connection import Connection
from pathrec.store.lease import LEASE, leftovers
from pathrec.store.local.launch import java

OLDEST_SERVER = (5, 26)
_SMALL_HEAP = 900 * 2**20


@dataclass(frozen=True)
class Check:
    check: str
    status: Literal["ok", "note", "problem"]
    found: str
    cure: str = ""


def check_java() -> Check:
    cure = "Set PATHREC_JAVA to a Java 17 or 21."
    try:
        said = subprocess.run([java(), "-version"], capture_output=True, errors="replace", timeout=60).stderr
    except PathrecError as error:
        return Check("java", "problem", "not found", str(error))
    except (OSError, subprocess.TimeoutExpired) as error:
        return Check("java", "problem", str(error), cure)
    version = re.search(r'version "((\d+)[^"]*)"', said)
    if version and version[2] in ("17", "21"):
        return Check("java", "ok", version[1])
    return Check("java", "problem", version[1] if version else "it gives no version", cure)


def check_server(connection: Connection) -> Iterator[Check]:
    try:
        [(version, edition)] = connection.read(
            "CALL dbms.components() YIELD name, versions, edition WHERE name = 'Neo4j Kernel' "
            "RETURN versions[0], edition"
        )
    except PathrecError as error:
        yield Check("server", "problem", "cannot be used", str(error))
        return
    yield Check("server", "ok", connection.address.uri)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_SERVER:
        yield Check("version", "problem", version, "Upgrade to Neo4j 5.26 or later, or unset NEO4J_URI.")
        return
    yield Check("version", "ok", f"{version} {edition}")
    yield _check_rights(connection)
    yield _check_heap(connection)
    for name in sorted(leftovers(connection)):
        yield Check("leftovers", "note", f"an unfinished change to {name!r}", "The next load deletes it.")


def _check_rights(connection: Connection) -> Check:
    try:
        with connection.transaction(keep=False) as run:
            run(f"CREATE (:{LEASE})")
    except PathrecError:
        return Check("rights", "note", "read only", "That is enough to attach. Loading needs the architect role.")
    return Check("rights", "ok", "read and write")


def _check_heap(connection: Connection) -> Check:
    heap = connection.heap()
    if heap is None:
        return Check("server memory", "note", "this account may not see it", "Ask for a heap of 1 GiB or more.")
    found = f"{heap / 2**30:.1f} GiB of heap"
    if heap >= _SMALL_HEAP:
        return Check("server memory", "ok", found)
    cure = "Large loads need 1 GiB or more: raise server.memory.heap.max_size, or -Xmx in PATHREC_JAVA_OPTIONS."
    return Check("server memory", "note", found, cure)
