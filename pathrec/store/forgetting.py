"""Erasing one node and its edges."""

import uuid

import numpy as np

from pathrec.errors import InputError, NotFoundError
from pathrec.store import catalogue
from pathrec.store.binding import Binding
from pathrec.store.connection import Connection
from pathrec.store.layout import bind
from pathrec.store.lease import leased
from pathrec.store.quoting import quote
from pathrec.store.sweeping import sweep


def forget(connection: Connection, dataset: str, wanted: str, node_type: str | None) -> tuple[str, str, int]:
    """Erase the node with this id, or else this exact name. Returns its type, its id and its number of edges."""
    with leased(connection, dataset) as lease:
        entry = catalogue.leased_entry(lease)
        binding = bind(dataset, entry.schema)
        types = [entry.schema.node_type(node_type).name] if node_type else list(binding.nodes)
        node_type, id = _find(connection, binding, types, wanted)
        sweep(lease)  # a killed load's draft may hold the node too
        nodes = binding.nodes[node_type]
        node = f"MATCH (n:{quote(nodes.label)} {{{quote(nodes.id)}: $id}})"
        erased = 0
        with catalogue.changing(lease) as run:
            for name, relation in entry.schema.relations.items():
                if node_type in (relation.source, relation.target):
                    [(weights,)] = run(
                        f"{node} MATCH (n)-[r:{quote(name)}]-() RETURN collect(coalesce(r[$weight], $nan))",
                        id=id,
                        weight=binding.relations[name].weight,
                        nan=np.nan,
                    )
                    entry = entry.recounted(name, np.array(weights, np.float64), np.empty(0))
                    erased += len(weights)
            run(f"{node} DETACH DELETE n", id=id)
            # A version made from the id would let anyone confirm who was erased.
            catalogue.record(run, entry.resized(node_type, -1).after(uuid.uuid4().hex))
    return node_type, id, erased


def _find(connection: Connection, binding: Binding, types: list[str], wanted: str) -> tuple[str, str]:
    """Erasing cannot be undone, so nothing but one exact match will do."""
    for field in ("id", "name"):
        found = [
            (name, id)
            for name in types
            for (id,) in connection.read(
                f"MATCH (n:{quote(binding.nodes[name].label)} {{{field}: $wanted}}) RETURN n.id LIMIT 5", wanted=wanted
            )
        ]
        if len(found) == 1:
            return found[0]
        if found:
            listed = ", ".join(f"{name} {id!r}" for name, id in found)
            raise InputError(f"{wanted!r} fits several nodes: {listed}. Give an id, and --type (node_type=).")
    raise NotFoundError(f"No {' or '.join(types)} has exactly the id or name {wanted!r}. Nothing was erased.")
