"""Telling pathrec's commits from other people's.

Neo4j numbers a database's commits. Each of pathrec's creates a marker node, and the markers are later folded into a
counter on every catalogue entry. While the last number less these counts stays the same, nobody else has committed.
"""

import base64
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pathrec.store.layout import LOCK_ENTRY, RESERVED

CATALOGUE, MARKER = f"{RESERVED}Dataset", f"{RESERVED}Commit"
MARK = f"CREATE (:{MARKER})"
OWN_COMMITS = f"coalesce(entry.commits, 0) + COUNT {{ (:{MARKER}) }}"
# In a bookmark, as PackStream: a database's id of 16 bytes, and the number of its last commit.
_POSITION = re.compile(rb"\xcc\x10(.{16})(?:([\x00-\x7f])|\xc9(.{2})|\xca(.{4})|\xcb(.{8}))", re.DOTALL)
_SYSTEM = (1).to_bytes(16, "big")


class Commit(NamedTuple):
    """Changes with every commit in a database."""

    database: str
    number: int | None  # None if the bookmark is of an unknown form. Then `database` is the whole of it

    def others(self, own: int) -> str | None:
        """Text that changes with every commit but pathrec's."""
        return None if self.number is None else f"{self.database}:{self.number - own}"


def commit_of(bookmarks: Iterable[str]) -> Commit:
    packed = b"".join(base64.b64decode(text[3:] + "==") for text in bookmarks if text.startswith("FB:"))
    found = [(id, b"".join(number)) for id, *number in _POSITION.findall(packed) if id != _SYSTEM]
    if len(found) != 1:
        return Commit(" ".join(sorted(bookmarks)), None)
    return Commit(found[0][0].hex(), int.from_bytes(found[0][1], "big"))


def fold_markers(run: Callable[..., Any]) -> None:
    # The entries are locked first, so that two writers never count the same markers.
    [(names,)] = run(f"MATCH (entry:{CATALOGUE}) {LOCK_ENTRY} RETURN collect(entry.name)")
    run(
        f"MATCH (marker:{MARKER}) DELETE marker WITH count(*) AS folded WHERE folded > 0 "
        f"MATCH (entry:{CATALOGUE}) WHERE entry.name IN $names "
        "SET entry.commits = coalesce(entry.commits, 0) + folded + 1",
        names=names,
    )
