"""The data sets of one database by name, loaded or attached, each as it is now."""

import shutil
from contextlib import suppress
from pathlib import Path

from pathrec._versions import DROPPED, note_version, noted_version
from pathrec.errors import NotFoundError, choices
from pathrec.store import catalogue
from pathrec.store.attached.graph import AttachedGraph, Attachment
from pathrec.store.connection import Connection
from pathrec.store.graph import StoredGraph, dataset_folder, file_name, folders_by_address
from pathrec.store.loaded import open_loaded


class DatasetRegistry:
    def __init__(self, connection: Connection, home: Path, address: str) -> None:
        self._connection = connection
        self._attachments = home / "attached" / address
        self._address = address
        self._opened: dict[str, StoredGraph] = {}
        self._outdated: set[str] = set()

    def names(self) -> list[str]:
        attached = filter(None, map(Attachment.read, self._attachments.glob("[!.]*.json")))
        return sorted({*catalogue.names(self._connection), *(attachment.name for attachment in attached)})

    def attachment(self, name: str) -> Attachment | None:
        return Attachment.read(self._attachment_file(name))

    def open(self, name: str) -> StoredGraph:
        """The same object for as long as the data set does not change. Costs one small query."""
        known = self._opened.get(name)
        graph: StoredGraph | None
        if attachment := self.attachment(name):
            same = isinstance(known, AttachedGraph) and known.attachment == attachment
            graph = known.refreshed() if same else AttachedGraph(self._connection, attachment)  # type: ignore[union-attr]
        else:
            graph = open_loaded(self._connection, name)
        if graph is None:
            if noted_version(server := self._connection.identity(), name):  # it was dropped from another machine
                self._clear(server, name)
            raise NotFoundError(f"There is no data set {name!r}. {choices(name, self.names())}")
        if graph is not known or name in self._outdated:
            self._opened[name] = graph
            self._outdated.discard(name)
            self._note(graph.server, name, graph.version)
        return graph

    def note_change(self, name: str) -> None:
        """Tell the runs that a data set has changed, without the cost of opening or naming each of its versions."""
        if known := self._opened.get(name):
            self._note(known.server, name, "changed")
            self._outdated.add(name)

    def attach(self, attachment: Attachment) -> None:
        """Keep an attachment, once its graph has proved readable."""
        AttachedGraph(self._connection, attachment)
        attachment.save(self._attachment_file(attachment.name))

    def remove(self, name: str) -> None:
        """Remove all that this machine keeps of a data set."""
        self._attachment_file(name).unlink(missing_ok=True)
        self._clear(self._connection.identity(), name)

    def _clear(self, server: str, name: str) -> None:
        self._opened.pop(name, None)
        shutil.rmtree(dataset_folder(server, name), ignore_errors=True)
        self._note(server, name, DROPPED)

    def _note(self, server: str, name: str, version: str) -> None:
        """Runs of release 0.1 name no server. Its folders of copies, which are emptied here, show which it used."""
        earlier = folders_by_address(name)
        for folder in earlier:
            for copies in folder.glob("*/"):
                shutil.rmtree(copies, ignore_errors=True)
        with suppress(OSError):  # a full disk must not stop reading
            note_version(server, name, version)
            if not earlier or self._address in (folder.parent.name for folder in earlier):
                note_version(None, name, version)

    def _attachment_file(self, name: str) -> Path:
        return self._attachments / f"{file_name(name)}.json"
