"""Lists of items from a run: for its users, for new ones, and around an item."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.evaluation.evaluator import padded, with_itself
from pathrec.evaluation.top_k import NO_ITEM, Ranker, rank_block, spread, top_k
from pathrec.graph_schema.lookup import find_node, whole_row
from pathrec.graph_schema.nodes import UNKNOWN, Nodes, as_id
from pathrec.graph_schema.where import parse_where
from pathrec.runs.scorer import Scorer

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

Unknown = Literal["error", "skip", "fallback"]
Ids = str | int | Iterable[object]
_GO_ON = "To go on, choose --unknown skip or --unknown fallback."


def id_list(ids: Ids) -> list[str]:
    return [as_id(value) for value in (ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])]


def find_rows(nodes: Nodes, ids: Ids, strict: bool = True) -> Array:
    """Rows by id, or else by name. Unless strict, by whole name only, and with a row past the last for none."""
    asked = np.array(id_list(ids), object)
    rows = nodes.rows(asked)
    missing = np.flatnonzero(rows == UNKNOWN)
    find = find_node if strict else whole_row
    found = {text: find(nodes, text) for text in dict.fromkeys(asked[missing])}
    rows[missing] = [found[text] for text in asked[missing]]
    return np.where(rows == UNKNOWN, len(nodes), rows)


def find_users(users: Nodes, ids: Ids, strict: bool = True) -> Array:
    """By id or whole name only: a guess, and even a suggestion, would give away another person."""
    asked = id_list(ids)
    rows = find_rows(users, asked, strict=False)
    if strict and len(missing := np.flatnonzero(rows == len(users))):
        raise NotFoundError(f"No {users.type} has the id or whole name {asked[missing[0]]!r:.200}.")
    return rows


def find_items(run: "Run", ids: Ids) -> Array:
    return (find_users if run.one_type else find_rows)(run.items, ids)


def allowed_items(run: "Run", where: str | None, allow: Ids | None, deny: Ids | None) -> Array:
    allowed = np.ones(len(run.items), bool)
    if where is not None:
        item_type = run.info.graph_schema.node_types[run.items.type]
        allowed &= parse_where(where, item_type).mask(run.properties)
    for name, ids in [("allow", allow), ("deny", deny)]:
        if ids is not None:
            asked = id_list(ids)
            rows = find_rows(run.items, asked, strict=False)
            if len(lacking := np.flatnonzero(rows == len(allowed))):
                first = asked[lacking[0]]
                log.warning("The run lacks %d of the %s list's items, such as %r.", len(lacking), name, first)
            allowed &= np.isin(np.arange(len(allowed)), rows, invert=name == "deny")
    return allowed


def answered(unknown_ones: Array, ids: Array, what: str, unknown: Unknown) -> Array:
    """Which entries to answer, after raising or warning about the unknown ones, as chosen."""
    policies = ["error", "skip", "fallback"]
    if unknown not in policies:
        raise InputError(f"Unknown ids cannot be handled by {unknown!r}. {choices(unknown, policies)}")
    if unknown_ones.any():
        problem = f"{unknown_ones.sum():,} of {len(unknown_ones):,} {what}, such as {ids[unknown_ones.argmax()]!r}."
        if unknown == "error":
            raise NotFoundError(f"{problem} {_GO_ON}")
        log.warning("%s They %s.", problem, "are skipped" if unknown == "skip" else "get a fallback")
    return ~unknown_ones if unknown == "skip" else np.ones(len(unknown_ones), bool)


def _by_id(run: "Run") -> Array | None:
    """Ties go by id, so that a list does not depend on the order in which the items were loaded."""
    return None if run.items.in_id_order else run.items.id_order


def list_rows(owner: str, ids: Array, items: Nodes, found: Array, scores: Array) -> pd.DataFrame:
    """A row for each entry of some lists, one list for each of `ids`."""
    row, place = np.nonzero(found != NO_ITEM)
    columns = {
        owner: pd.array(ids[row], "str"),
        "rank": place + 1,
        "item": pd.array(items.ids[found[row, place]], "str"),
        "name": pd.array(items.names[found[row, place]], "str"),
        "score": scores[row, place].astype(float),
    }
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class _Lister:
    scorer: Scorer
    ranker: Ranker


def _list_block(lister: _Lister, users: Array) -> tuple[Array, Array, dict[str, Array]]:
    found, scores = rank_block(lister.ranker, users)
    listed = found != NO_ITEM
    owners = np.repeat(users, listed.sum(axis=1))
    if lister.scorer.scale is None:
        return found, scores, {"fallback": ~lister.scorer.knows(owners)}
    answers = lister.scorer.predict(owners, found[listed])
    assert answers.rating is not None
    return found, scores, {"fallback": answers.fallback, "rating": answers.rating}


def recommend(
    run: "Run",
    users: Ids | None,
    k: int,
    allowed: Array,
    include_seen: bool,
    unknown: Unknown | None,
    runner: BlockMap,
) -> Iterator[pd.DataFrame]:
    """The lists, a block of users at a time. There is always one block, so that the columns are known."""
    if users is None:
        ids, rows = run.users.ids[run.users.id_order], run.users.id_order
    else:
        ids = np.array(id_list(users), object)
        try:
            rows = find_users(run.users, ids, strict=unknown is None)
        except NotFoundError as error:
            raise NotFoundError(f"{error}\n{_GO_ON}") from None
        ids[rows < len(run.users)] = run.users.ids[rows[rows < len(run.users)]]
    what = "users are unknown or had no interactions in training"
    keep = answered(~run.scorer.knows(rows), ids, what, unknown or "fallback")
    ids, rows = ids[keep], rows[keep]
    shape = len(run.users) + 1, len(run.items)
    left_out = sp.csr_array(shape, dtype=bool) if include_seen else padded(run.seen, shape)
    left_out = with_itself(left_out, len(run.items)) if run.one_type else left_out
    ranker = Ranker(run.scorer.scores, left_out, allowed, k, order=_by_id(run))
    blocks, done = ranker.blocks(rows) or [rows], 0
    with track("Recommending", len(rows)) as advance:
        for found, scores, marks in spread(runner, _list_block, _Lister(run.scorer, ranker), blocks):
            yield list_rows("user", ids[done : done + len(found)], run.items, found, scores).assign(**marks)
            done += len(found)
            advance(len(found))


def recommend_for(
    run: "Run",
    ids: Array,
    history: Sparse,
    left_out: Sparse,
    k: int,
    allowed: Array,
    unknown: Unknown | None,
) -> Iterator[pd.DataFrame]:
    """The lists of new users. One whose history is empty counts as unknown."""
    keep = answered(np.diff(history.indptr) == 0, ids, "new users have no item to go on", unknown or "fallback")
    if run.one_type:
        own = run.items.rows(ids)
        known = np.flatnonzero(own != UNKNOWN)
        left_out = left_out + sp.csr_array((np.ones(len(known), bool), (known, own[known])), shape=left_out.shape)
    ids, history, left_out = ids[keep], history[keep], left_out[keep]
    for block in row_blocks(len(ids), 8 * len(allowed), most=256) or [slice(0, 0)]:
        answers = run.scorer.predict_for(history[block])
        found, best = top_k(answers.score, k, left_out[block], allowed, order=_by_id(run))
        listed = np.nonzero(found != NO_ITEM)[0], found[found != NO_ITEM]
        rows = list_rows("user", ids[block], run.items, found, best).assign(fallback=answers.fallback[listed])
        yield rows if answers.rating is None else rows.assign(rating=answers.rating[listed])


def related(run: "Run", items: Ids, k: int, allowed: Array, by: str | None) -> pd.DataFrame:
    views = run.scorer.model.related_by()
    if by is not None and by not in views:
        raise InputError(f"{run.info.model} cannot relate items by {by!r}. {choices(by, views)}")
    rows = find_items(run, items)
    if not len(rows):
        raise InputError("Name at least one item.")
    itself = sp.eye_array(len(allowed), format="csr")
    frames = []
    for block in row_blocks(len(rows), 8 * len(allowed)):
        found, scores = top_k(run.scorer.related(rows[block], by), k, itself[rows[block]], allowed, order=_by_id(run))
        frames.append(list_rows("source", run.items.ids[rows[block]], run.items, found, scores))
    return pd.concat(frames, ignore_index=True)
