"""A run without one of its users or items, or another node that its model names.

The run's own tables lose the node's row. A model keeps its row numbers, with that row blanked, and its `Scorer`
translates: so this works on any stored state, and imports no outside code.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Schema
from pathrec.models.base import Model
from pathrec.models.carried_over import CarriedOver
from pathrec.models.erasure import Erasure
from pathrec.models.registry import BUILT_IN, model_class
from pathrec.models.training import State
from pathrec.runs.record import RunRecord
from pathrec.runs.shaping import Neighbours
from pathrec.runs.storage import copied
from pathrec.runs.tombstones import Tombstone

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_ENDS = "users", "items"


def ids_of(run: "Run", node_type: str) -> list[str]:
    ends = [end for end in _ENDS if getattr(run, end).type == node_type]
    ids = [id for end in ends for id in run.all_ids(end)]
    ids += [id for nodes in other_nodes(run) if nodes.type == node_type for id in nodes.ids if id]
    return ids + (ids_of(run.trained, node_type) if run.trained else [])


def other_nodes(run: "Run") -> list[Nodes]:
    """Those beside users and items that an explanation can name: on its model's chains, and the items' neighbours."""
    found = [nodes for state in _model_states(run) for nodes in _class_of(run.info.model).other_nodes(state).values()]
    return found + [nodes for _, nodes in run.neighbours.values() if nodes]


def _model_states(run: "Run") -> list[State]:
    return [scorer["model"] for scorer in (run.state, run.tested and run.tested["model"]) if scorer]


def _class_of(model: str) -> type[Model]:
    return model_class(model) if model in BUILT_IN else Model


def without_forgotten(run: "Run", tombstones: Sequence[Tombstone]) -> "Run":
    """A copy without these nodes, or `run` itself if it holds none of them."""
    found = [(one.type, id) for one in tombstones if (id := one.find(ids_of(run, one.type))) is not None]
    if found:
        run = _copied(run)
    for node_type, id in dict.fromkeys(found):
        run = erased(run, node_type, id)
    return run


def _copied(run: "Run") -> "Run":
    states = copied({"state": run.state, "test": run.test, "tested": run.tested})
    return replace(run, **states, trained=run.trained and _copied(run.trained))


def erased(run: "Run", node_type: str, id: str) -> "Run":
    """This uses `run` up: its states, which may be large, are changed in place."""
    if run.trained is not None:
        trained = erased(run.trained, node_type, id)
        # Behind a stand-in is the trained model itself, with the nodes that have left the data since.
        state = run.state | {"model": trained.state["model"]} if "stand_in" in run.state else run.state
        run = replace(run, trained=trained, state=state, info=replace(run.info, split=trained.info.split))
    kept = [(run.all_ids(end) != id) | (getattr(run, end).type != node_type) for end in _ENDS]
    users, items = kept[0][: len(run.users)], kept[1][: len(run.items)]
    schema, kind = run.info.graph_schema, _class_of(run.info.model)
    for state in _model_states(run):
        if (nodes := kind.other_nodes(state).get(node_type)) is not None:
            for row in np.flatnonzero(nodes.ids == id).tolist():
                kind.forget(state, Erasure(schema, node_type, row, len(nodes)))
    for fit in [run.test | {"model": run.state}, *([run.tested] if run.tested else [])]:
        for name, state in [(run.info.model, fit["model"]), *fit["baselines"].items()]:
            _erase_scorer(state, _class_of(name), schema, users, items, fit["trained"])

    def cut(matrix: Sparse) -> Sparse:
        return matrix[users][:, items].sorted_indices()

    def unnamed(nodes: Nodes | None) -> Nodes | None:
        if nodes is None or nodes.type != node_type:
            return nodes
        return Nodes(node_type, *(np.where(nodes.ids == id, "", texts) for texts in (nodes.ids, nodes.names)))

    source, target, weight = run.test["rows"]
    rows = _test_columns({"user": source, "item": target, "weight": weight}, *kept)
    test = {
        "rows": list(rows.values()),
        "details": _test_columns(run.test["details"], *kept),
        "trained": cut(run.test["trained"]),
        "candidates": run.test["candidates"][kept[1][: len(run.test["candidates"])]],
    }
    if history := run.test.get("history"):
        events = Histories(**history["events"]).among(users, items)
        test["history"] = {"events": vars(events), "values": cut(history["values"])}
    return replace(
        run,
        info=run.info if len(rows["user"]) == len(source) else _on_other_rows(run.info, kept),
        users=Nodes(run.users.type, run.users.ids[users], run.users.names[users]),
        items=Nodes(run.items.type, run.items.ids[items], run.items.names[items]),
        properties=run.properties[items].reset_index(drop=True),
        neighbours={
            name: Neighbours(matrix[items], unnamed(nodes)) for name, (matrix, nodes) in run.neighbours.items()
        },
        added=None if run.added is None else run.added[items],
        unknown_ids={
            end: np.array(run.unknown_ids[end], object)[mask[len(getattr(run, end)) :]].tolist()
            for end, mask in zip(_ENDS, kept, strict=True)
        },
        seen=cut(run.seen),
        histories=run.histories.among(users, items),
        test=run.test | test,
        tested=run.tested and run.tested | {"trained": cut(run.tested["trained"])},
    )


def _erase_scorer(state: State, kind: type[Model], schema: Schema, users: Array, items: Array, trained: Sparse) -> None:
    """`users` and `items` mask the run's rows that stay."""
    fallback, erasures = state["fallback"], {}
    for key, node_type, kept in ("user_rows", schema.main.source, users), ("item_rows", schema.main.target, items):
        if not kept.all():
            held = fallback.get(key, np.ones(len(kept), bool)).copy()
            row = int(np.flatnonzero(held)[kept.argmin()])
            held[row], fallback[key] = False, held
            erasures[node_type] = Erasure(schema, node_type, row, len(held))
    for erasure in erasures.values():
        if "stand_in" in state:
            CarriedOver.forget(state["stand_in"], erasure)
        else:
            kind.forget(state["model"], erasure)
    emptied = (np.diff(trained.indptr) > 0) & (np.diff(trained[:, items].indptr) == 0)
    fallback["personal"] = (fallback["personal"] & ~emptied)[users]
    fallback["user_part"], fallback["item_part"] = fallback["user_part"][users], fallback["item_part"][items]


def _test_columns(columns: dict[str, Any], users: Array, items: Array) -> dict[str, Any]:
    """Parallel columns without the node's entries, and with those of "user" and "item" numbered anew."""
    masks = {key: mask for key, mask in [("user", users), ("item", items)] if key in columns}
    if not masks:
        return columns
    stays = np.all([mask[columns[key]] for key, mask in masks.items()], axis=0)
    numbered = {key: (mask.cumsum() - 1).astype(columns[key].dtype)[columns[key]] for key, mask in masks.items()}
    return {key: None if column is None else column[stays] for key, column in (columns | numbered).items()}


def _on_other_rows(record: RunRecord, kept: list[Array]) -> RunRecord:
    """So that the run is paired only with those that lost the same test rows."""
    gone = [np.flatnonzero(~mask).tolist() for mask in kept]
    fingerprint = hashlib.sha256(f"{record.split.fingerprint} {gone}".encode()).hexdigest()[:16]
    return replace(record, split=replace(record.split, fingerprint=fingerprint))
