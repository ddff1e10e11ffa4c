"""The data sets of one database by name, loaded or attached, each as it is now."""

import shutil
from contextlib import suppress
from pathlib import Path

from pathrec._versions import DROPPED, note_version
from pathrec.errors import NotFoundError, choices
from pathrec.store import catalogue
from pathrec.store.attached.attachment import Attachment
from pathrec.store.attached.graph import AttachedGraph
from pathrec.store.connection import Connection
from pathrec.store.copies import file_name
from pathrec.store.graph import StoredGraph
from pathrec.store.layout import bind


class Shelf:
    def __init__(self, connection: Connection, home: Path, server: str) -> None:
        self._connection = connection
        self._attachments = home / "attached" / server
        self._copies = home / "copies" / server
        self._opened: dict[str, StoredGraph] = {}

    def names(self) -> list[str]:
        attached = filter(None, map(Attachment.read, self._attachments.glob("[!.]*.json")))
        return sorted({*catalogue.names(self._connection), *(attachment.name for attachment in attached)})

    def attachment(self, name: str) -> Attachment | None:
        return Attachment.read(self._attachment_file(name))

    def open(self, name: str) -> StoredGraph:
        """The same object for as long as the data set does not change. Costs one small query."""
        known = self._opened.get(name)
        graph: StoredGraph | None = None
        if attachment := self.attachment(name):
            same = isinstance(known, AttachedGraph) and known.attachment == attachment
            graph = known.refreshed() if same else self._read_attached(attachment)  # type: ignore[union-attr]
        elif entry := catalogue.find(self._connection, name, known.entry if known else None):
            same = known is not None and entry is known.entry
            graph = known if same else StoredGraph(self._connection, entry, bind(name, entry.schema), self._root(name))
        if graph is None:
            raise NotFoundError(f"There is no data set {name!r}. {choices(name, self.names())}")
        if graph is not known:
            self._opened[name] = graph
            with suppress(OSError):  # a full disk must not stop reading
                note_version(name, graph.version)
        return graph

    def attach(self, attachment: Attachment) -> None:
        """Keep an attachment, once its graph has proved readable."""
        self._read_attached(attachment)
        attachment.save(self._attachment_file(attachment.name))

    def remove(self, name: str) -> None:
        """Remove all that this machine keeps of a data set."""
        self._attachment_file(name).unlink(missing_ok=True)
        self._opened.pop(name, None)
        shutil.rmtree(self._root(name), ignore_errors=True)
        note_version(name, DROPPED)

    def _read_attached(self, attachment: Attachment) -> AttachedGraph:
        return AttachedGraph(self._connection, attachment, self._root(attachment.name))

    def _root(self, name: str) -> Path:
        return self._copies / file_name(name)

    def _attachment_file(self, name: str) -> Path:
        return self._attachments / f"{file_name(name)}.json"
