"""The index on each node type's ids."""

import logging
from collections.abc import Collection

from pathrec.store.address import SettingsError
from pathrec.store.binding import NodeBinding
from pathrec.store.connection import Connection
from pathrec.store.quoting import quote

log = logging.getLogger(__name__)


def _indexed(connection: Connection) -> dict[tuple[str, str], str]:
    """The name of the index on each label and property that has one."""
    rows = connection.read(
        "SHOW RANGE INDEXES YIELD name, entityType, labelsOrTypes, properties "
        "WHERE entityType = 'NODE' AND size(properties) = 1 RETURN labelsOrTypes[0], properties[0], name"
    )
    return {(label, key): name for label, key, name in rows}


def _statement(nodes: NodeBinding) -> str:
    return f"CREATE INDEX IF NOT EXISTS FOR (n:{quote(nodes.label)}) ON (n.{quote(nodes.id)})"


def add_indexes(connection: Connection, wanted: Collection[NodeBinding]) -> None:
    present = _indexed(connection)
    if missing := [nodes for nodes in wanted if (nodes.label, nodes.id) not in present]:
        with connection.transaction() as run:
            for nodes in missing:
                run(_statement(nodes))


def warn_of_missing_indexes(connection: Connection, wanted: Collection[NodeBinding]) -> None:
    try:
        present = _indexed(connection)
    except SettingsError:  # a read-only account may not list them
        return
    for nodes in wanted:
        if (nodes.label, nodes.id) not in present:
            log.warning(
                "%s.%s has no index, so finding one node means reading all. To add it, run:\n  %s",
                *(nodes.label, nodes.id, _statement(nodes)),
            )


def drop_indexes(connection: Connection, dataset: str) -> None:
    for (label, _), name in _indexed(connection).items():
        if label.startswith(f"{dataset}:"):
            connection.write(f"DROP INDEX {quote(name)} IF EXISTS")
