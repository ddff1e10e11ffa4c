"""A run's lists and predictions for an audience, and its reverse lists: the best users for an item."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, Threads, row_blocks, running
from pathrec.errors import InputError
from pathrec.evaluation.evaluator import with_itself
from pathrec.evaluation.top_k import NO_ITEM, spread
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.base import Trace
from pathrec.rules import ITEM_LISTS, PAGED_RULES, Rules
from pathrec.runs.audience import Audience
from pathrec.runs.history import History
from pathrec.runs.lookup import Ids, Unknown, answered, find_items, find_rows, id_list
from pathrec.runs.reasons import Reasoner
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


def _list_block(lister: _Lister, block: tuple[Audience, Sparse, Trace | None]) -> tuple[Array, Array, dict[str, Array]]:
    scorer, (audience, left_out, trace) = lister.scorer, block
    from_sessions = None if trace else audience.from_sessions(scorer)
    scores = trace.scores[None] if trace else audience.scores(scorer, from_sessions)
    found, best = lister.shaper.lists(scores, left_out, lister.k)
    who, place = np.nonzero(found != NO_ITEM)
    if scorer.scale is None:
        return found, best, {"fallback": ~audience.personal(scorer)[who]}
    answers = audience.predict(scorer, who, found[who, place], from_sessions)
    assert answers.rating is not None
    return found, best, {"fallback": answers.fallback, "rating": answers.rating}


def _had_nothing(run: "Run") -> str:
    return "had no edges for the model to follow" if run.info.job.target else "had no interactions in training"


def lists(
    run: "Run",
    audience: Audience,
    k: int,
    shaper: Shaper,
    include_seen: bool,
    unknown: Unknown,
    runner: BlockMap,
    why: bool = False,
) -> Iterator[pd.DataFrame]:
    """A block of users at a time. There is always one block, so that the columns are known."""
    words = run.info.words
    what = f"are unknown or {_had_nothing(run)}" if audience.sessions is None else f"have no {words['item']} to go on"
    what += audience.unread(run)
    audience = audience.take(
        answered(~audience.personal(run.scorer), audience.ids, f"{words['users']} {what}", unknown)
    )
    left_out = audience.left_out(run, include_seen)
    spans = row_blocks(len(audience), (4 if audience.sessions is None else 8) * len(run.items), most=_USERS_AT_ONCE)
    # One user's scores and reasons share their work.
    alone = why and len(audience) == 1 and run.scorer.scale is None and isinstance(runner, Threads)
    trace = run.scorer.trace(audience.who(0)) if alone else None
    parts = [(audience.take(span), left_out[span]) for span in spans] if len(spans) > 1 else [(audience, left_out)]
    results = spread(runner, _list_block, _Lister(run.scorer, shaper, k), [(*part, trace) for part in parts])
    with track("Recommending", len(audience)) as advance:
        for (found, scores, marks), (block, _) in zip(results, parts, strict=True):
            if why:
                marks["reason"] = _reasons(run, block, found, scores, marks["fallback"], shaper, trace)
            yield list_rows("user", block.ids, run.items, found, scores, shaper.skipped, **marks)
            advance(len(block))


def _reasons(
    run: "Run", audience: Audience, found: Array, scores: Array, fallback: Array, shaper: Shaper, trace: Trace | None
) -> Any:
    texts = list[str]()
    for place, listed in enumerate(found != NO_ITEM):
        if len(items := found[place, listed].astype(int)):
            reasoner = Reasoner(run, audience.ids[place], int(audience.rows[place]), audience.who(place))
            reasons = reasoner.reasons(items, scores[place, listed], fallback[len(texts) :], shaper.boosts, trace)
            texts += [reason.text for reason in reasons]
    return pd.array(texts, "str")


def _reverse_reasons(run: "Run", items: Array, found: Array, scores: Array, fallback: Array) -> Any:
    """A user is asked once, for all the lists that hold them."""
    which, place = np.nonzero(found != NO_ITEM)
    users, texts = found[which, place], np.empty(len(which), object)
    for user in np.unique(users).tolist():
        at, reasoner = users == user, Reasoner(run, run.users.ids[user], user, user, reverse=True)
        reasons = reasoner.reasons(items[which[at]], scores[which[at], place[at]], fallback[at], [])
        texts[at] = [reason.text for reason in reasons]
    return pd.array(texts, "str")


def reverse_lists(
    run: "Run",
    asked: Ids | None,
    k: int,
    rules: Rules,
    repeats: bool,
    unknown: Unknown | None,
    scheduler: str | None,
    why: bool,
) -> Iterator[pd.DataFrame]:
    """A block of items at a time. Users whom the model knows nothing of are in no list."""
    if unfit := [key for key in PAGED_RULES if key not in (*ITEM_LISTS, "offset") and getattr(rules, key)]:
        raise InputError(
            f"A reverse list cannot take --{unfit[0].replace('_', '-')}, since a run keeps no properties or neighbours "
            f"of its {run.users.type} nodes. It takes --allow, --deny, --offset and --after."
        )
    if asked is None:
        items = run.items.id_order
    elif unknown in (None, "error"):
        items = find_items(run, asked)
    else:  # an unknown item has no fallback
        ids = np.array(id_list(asked), object)
        items = find_rows(run.items, ids, strict=False)
        policy: Unknown = "skip" if unknown == "fallback" else unknown
        items = items[answered(items == len(run.items), ids, "ids are unknown", policy)]
    lister = _Lister(run.scorer, Shaper.of(replace(run, items=run.users), rules), k)
    left_out = sp.csr_array(run.seen.shape[::-1], dtype=bool) if repeats else run.seen.T.tocsr()
    left_out = with_itself(left_out, len(run.users)) if run.leaves_out_itself else left_out
    blocks = [(items[span], left_out[items[span]]) for span in row_blocks(max(len(items), 1), 8 * len(run.users))]

    def batches() -> Iterator[pd.DataFrame]:
        with running(scheduler) as runner, track("Recommending", len(items)) as advance:
            results = spread(runner, _reverse_block, lister, blocks)
            for (found, scores, marks), (block, _) in zip(results, blocks, strict=True):
                if why:
                    marks["reason"] = _reverse_reasons(run, block, found, scores, marks["fallback"])
                rows = list_rows("user", run.items.ids[block], run.users, found, scores, lister.shaper.skipped, **marks)
                yield rows.rename(columns={"user": "item", "item": "user"})
                advance(len(block))

    return batches()


def _reverse_block(lister: _Lister, block: tuple[Array, Sparse]) -> tuple[Array, Array, dict[str, Array]]:
    scorer, (items, left_out) = lister.scorer, block
    scores = scorer.reverse_scores(items) if len(items) else np.zeros(left_out.shape)
    found, best = lister.shaper.lists(scores, left_out, lister.k)
    which, place = np.nonzero(found != NO_ITEM)
    if scorer.scale is None:
        return found, best, {"fallback": np.zeros(len(which), bool)}
    answers = scorer.predict_many(found[which, place], items[which])
    return found, best, {"fallback": answers.fallback, "rating": np.asarray(answers.rating)}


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
        f"pairs have an unknown id or a {run.info.words['user']} {'that' if run.info.job.target else 'who'} "
        + _had_nothing(run)
        + audience.unread(run),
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
    return Answers.joined(parts, places)
