"""Forgetting a node: in the database, and in all that this home keeps."""

from typing import TYPE_CHECKING, Any

from pathrec.errors import InputError, NotFoundError, choices
from pathrec.graph_schema.nodes import as_id
from pathrec.loaders import rejected
from pathrec.runs.forget import find_in_runs, forget_in_runs, warn_trainings
from pathrec.store import erasure
from pathrec.store.erasure import Found, Tombstones
from pathrec.store.graph import StoredGraph
from pathrec.store.lease import leased

if TYPE_CHECKING:
    from pathrec.api.database import Database


def forget(db: "Database", name: str, node: object, node_type: str | None) -> dict[str, Any]:
    wanted = as_id(node)
    if db._registry.attachment(name):
        graph: StoredGraph | None = db._registry.open(name)
        found = _find(db, name, graph, wanted, node_type, None)
        if found.stored:
            raise InputError(
                f"{name!r} is attached, and pathrec does not write to an attached graph. Delete {found.type} "
                f"{found.id!r} with Cypher, then forget it again to erase it from the runs."
            )
        edges, rows = 0, rejected.purge(name, found.type, found.id, found.name)
    else:
        with leased(db._connection, name) as lease:
            graph = db._held(name)
            tombstones = Tombstones(db._connection, name)
            found = _find(db, name, graph, wanted, node_type, tombstones)
            # First, since only the database knows the name that these rows may have.
            rows = rejected.purge(name, found.type, found.id, found.name)
            if found.stored:
                warn_trainings(name, found.type, found.id, server=db._connection.identity())
            edges = erasure.forget(lease, found, tombstones)
    elsewhere = forget_in_runs(name, found.type, found.id, name=found.name, server=db._connection.identity())
    if graph:
        graph = db._registry.open(name)  # opening the new version removes the copies of the old
    in_runs = any(elsewhere[key] for key in ("runs", "training", "failed"))
    if not (found.stored or found.in_provenance or rows or in_runs):
        said = [f"{found.type} {found.id!r} was forgotten already, so nothing was erased.", *elsewhere["notes"]]
        raise NotFoundError(" ".join(said) + erasure.other_types(graph, wanted, found.type))
    return {"dataset": name, "type": found.type, "id": found.id, "edges": edges, "rejected": rows, **elsewhere}


def _find(
    db: "Database",
    name: str,
    graph: StoredGraph | None,
    wanted: str,
    node_type: str | None,
    tombstones: Tombstones | None,
) -> Found:
    """The node may have left the database, or the database its data set, while runs and rejected rows have it."""
    types = graph.schema.node_types if graph else {}
    letters = {kind.letter: kind.name for kind in types.values()}
    kind = node_type if node_type in types else letters.get(node_type or "", node_type)
    kind = kind or (graph.schema.main.source if graph else None)
    if graph and kind and kind in types and (found := erasure.find(graph, kind, wanted, "id")):
        return found
    # Before names: a second try must not hit someone whose name is the erased id.
    if kind and tombstones and tombstones.marks(kind, [wanted])[0]:
        return Found(kind, wanted)
    if graph and kind and kind in types and (found := erasure.find(graph, kind, wanted, "name")):
        return found
    if in_runs := find_in_runs(name, wanted, kind, server=db._connection.identity()):
        return Found(*in_runs)
    others = erasure.other_types(graph, wanted, kind)
    if kind and rejected.is_named(name, kind, wanted, surely=bool(others) or kind not in types):
        return Found(kind, wanted)
    if graph is None:
        hint = choices(name, db._registry.names())
        raise NotFoundError(f"There is no data set {name!r}, and no run of it holds {wanted!r}. {hint}")
    raise NotFoundError(
        f"No {graph.schema.node_type(kind or '').name} has exactly the id or name {wanted!r}. "
        f"Nothing was erased.{others}"
    )
