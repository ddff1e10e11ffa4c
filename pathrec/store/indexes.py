"""The index on each node type's ids."""

from collections.abc import Collection

from pathrec.store.binding import NodeBinding
from pathrec.store.connection import Connection
from pathrec.store.quoting import quote


def indexed(connection: Connection) -> dict[tuple[str, str], str]:
    """The name of the index on each label and property that has one."""
    rows = connection.read(
        "SHOW RANGE INDEXES YIELD name, entityType, labelsOrTypes, properties "
        "WHERE entityType = 'NODE' AND size(properties) = 1 RETURN labelsOrTypes[0], properties[0], name"
    )
    return {(label, key): name for label, key, name in rows}


def index_statement(nodes: NodeBinding) -> str:
    return f"CREATE INDEX IF NOT EXISTS FOR (n:{quote(nodes.label)}) ON (n.{quote(nodes.id)})"


def add_indexes(connection: Connection, wanted: Collection[NodeBinding]) -> None:
    present = indexed(connection)
    if missing := [nodes for nodes in wanted if (nodes.label, nodes.id) not in present]:
        with connection.transaction() as run:
            for nodes in missing:
                run(index_statement(nodes))


def drop_indexes(connection: Connection, dataset: str) -> None:
    for (label, _), name in indexed(connection).items():
        if label.startswith(f"{dataset}:"):
            connection.write(f"DROP INDEX {quote(name)} IF EXISTS")
