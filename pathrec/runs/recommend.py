"""A run's lists and predictions for an audience."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.evaluation.top_k import NO_ITEM, spread
from pathrec.graph_schema.nodes import Nodes
from pathrec.runs.audience import Audience, in_order
from pathrec.runs.history import History
from pathrec.runs.lookup import Unknown, answered
from pathrec.runs.scorer import Answers, Scorer
from pathrec.runs.shaping import Shaper
from pathrec.runs.tables import TableSource, numbered, read_pairs

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_USERS_AT_ONCE = 256


def list_rows(
    owner: str, ids: Array, items: Nodes, found: Array, scores: Array, skipped: int, **marks: Array
) -> pd.DataFrame:
    """A row for each entry of some lists, one list for each of `ids`."""
    row, place = np.nonzero(found != NO_ITEM)
    columns = {
        owner: pd.array(ids[row], "str"),
        "rank": skipped + place + 1,
        "item": pd.array(items.ids[found[row, place]], "str"),
        "name": pd.array(items.names[found[row, place]], "str"),
        "score": scores[row, place].astype(float),
    }
    return pd.DataFrame(columns | marks, copy=False)


@dataclass(frozen=True, eq=False)
class _Lister:
    scorer: Scorer
    shaper: Shaper
    k: int


def _list_block(lister: _Lister, block: tuple[Audience, Sparse]) -> tuple[Array, Array, dict[str, Array]]:
    scorer, (audience, left_out) = lister.scorer, block
    from_sessions, folded = audience.from_sessions(scorer), audience.folded
    if from_sessions is None and len(audience):
        scores = scorer.scores(audience.rows)
    else:
        scores = np.empty(left_out.shape)
        if from_sessions is not None:
            scores[folded] = from_sessions.score
        if not folded.all():
            scores[~folded] = scorer.scores(audience.rows[~folded])
    found, best = lister.shaper.lists(scores, left_out, lister.k)
    who, place = np.nonzero(found != NO_ITEM)
    if scorer.scale is None:
        return found, best, {"fallback": ~audience.personal(scorer)[who]}
    answers = audience.predict(scorer, who, found[who, place], from_sessions)
    assert answers.rating is not None
    return found, best, {"fallback": answers.fallback, "rating": answers.rating}


def lists(
    run: "Run", audience: Audience, k: int, shaper: Shaper, include_seen: bool, unknown: Unknown, runner: BlockMap
) -> Iterator[pd.DataFrame]:
    """A block of users at a time. There is always one block, so that the columns are known."""
    what = "are unknown or had no interactions in training" if audience.sessions is None else "have no item to go on"
    audience = audience.take(answered(~audience.personal(run.scorer), audience.ids, f"users {what}", unknown))
    left_out = audience.left_out(run, include_seen)
    spans = row_blocks(len(audience), (4 if audience.sessions is None else 8) * len(run.items), most=_USERS_AT_ONCE)
    blocks = [(audience.take(span), left_out[span]) for span in spans] if len(spans) > 1 else [(audience, left_out)]
    results = spread(runner, _list_block, _Lister(run.scorer, shaper, k), blocks)
    with track("Recommending", len(audience)) as advance:
        for (found, scores, marks), (block, _) in zip(results, blocks, strict=True):
            yield list_rows("user", block.ids, run.items, found, scores, shaper.skipped, **marks)
            advance(len(block))


def predictions(
    run: "Run", source: TableSource | Iterable[Sequence[object]], history: History | None, unknown: Unknown
) -> pd.DataFrame:
    pairs, times = read_pairs(source, timed=run.scorer.scale is not None and run.has_clock)
    who, users = pd.factorize(pairs["user"])
    audience, items = Audience.of(run, users, history, strict=False), numbered(run.items, pairs["item"])[0]
    unknown_user = ~audience.personal(run.scorer)[who]
    keep = answered(
        unknown_user | (items >= len(run.items)),
        np.where(unknown_user, pairs["user"], pairs["item"]),
        "pairs have an unknown id or a user who had no interactions in training",
        unknown,
    )
    answers = _predicted(run.scorer, audience, who[keep], items[keep], None if times is None else times[keep])
    columns = {name: values for name, values in answers._asdict().items() if values is not None}
    return pairs[keep].reset_index(drop=True).assign(**columns)


def _predicted(scorer: Scorer, audience: Audience, who: Array, items: Array, times: Array | None) -> Answers:
    """A session is scored for all items, so only a block of them is held at a time."""
    if not audience.folded.any():
        return audience.predict(scorer, who, items, None, times)
    parts, places = [], []
    for span in row_blocks(len(audience), 8 * len(scorer.item_part), most=_USERS_AT_ONCE):
        block, inside = audience.take(span), np.flatnonzero((who >= span.start) & (who < span.stop))
        at = None if times is None else times[inside]
        parts.append(block.predict(scorer, who[inside] - span.start, items[inside], block.from_sessions(scorer), at))
        places.append(inside)
    return in_order(parts, places)
