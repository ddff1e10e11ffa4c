"""A score taken apart, and a model's learned numbers, under the user's own ids and names."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathrec._html import pieces_html
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.models.base import ChainNode, Evidence, Part
from pathrec.rules import Rules
from pathrec.runs.audience import Audience
from pathrec.runs.history import History
from pathrec.runs.lookup import Ids, find_items, find_users, no_such_user
from pathrec.runs.reasons import Reasoner
from pathrec.runs.scorer import Answers
from pathrec.runs.shaping import boosts
from pathrec.runs.why_not import standing

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

_PARTS = {"source": "str", "contribution": "float64", "reason": "str", "reading": "str", "share": "float64"}
_EVIDENCE = dict.fromkeys(["source", "kind", "id", "name"], "str")
_EVIDENCE |= dict.fromkeys(["strength", "rating", "contribution", "share"], "float64") | {"chain": "object"}
_EVENTS = dict.fromkeys(["kind", "id", "name"], "str")
_EVENTS |= dict.fromkeys(["rating", "amount", "share"], "float64") | {"chain": "object"}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The `reason` in words, and the `events` that it names; then the model's own `parts`, with the `evidence` of each.

    Both the events and the parts add up to `score`.
    """

    user: str
    item: str
    name: str  # the item's
    score: float
    rating: float | None
    fallback: bool
    reason: str
    events: pd.DataFrame
    # Where it stands in the list that `recommend` gives with the same arguments.
    kept_out: str | None
    rank: int
    gap: float | None
    why_not: str | None
    parts: pd.DataFrame
    evidence: pd.DataFrame
    user_name: str
    words: dict[str, str]  # the graph's own, for user, item and rating

    @property
    def asker(self) -> str:
        named = self.words["user"] != "user" and self.user_name != self.user
        return f"{self.words['user']} " + (f"{self.user_name} ({self.user})" if named else self.user)

    def _opening(self) -> list[str]:
        item = self.item if self.name == self.item else f"{self.name} ({self.item})"
        rating = "" if self.rating is None else f", predicted {self.words['rating']} {self.rating:.2f}"
        fallback = " (a fallback: nothing personal to go on)" if self.fallback else ""
        place = f"Not in the list. {self.why_not}" if self.why_not else f"It is in place {self.rank:,} of the list."
        return [f"{item} for {self.asker}: score {self.score:.4f}{rating}{fallback}", self.reason, place]

    def __repr__(self) -> str:
        lines = [*self._opening(), ""]
        lines += (_line(row["amount"], row, self.words) for row in self.events.to_dict("records"))
        lines += ["", "By the parts of the model:"]
        for source, contribution, reason, reading, share in self.parts.itertuples(index=False):
            evidence = self.evidence[self.evidence["source"] == source]
            told = pd.notna(reason) and reason not in set(evidence["name"])  # a chain is its own reason
            name = f"{reading} -- " * (source != reading) + source + f": {reason}" * told
            lines.append(_line(contribution, {"kind": "part", "name": name, "share": share}, self.words))
            lines += (f"{'':8}{_line(row['contribution'], row, self.words)}" for row in evidence.to_dict("records"))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def shown(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
            return rows.assign(share=rows["share"].map(_percent))[[*columns, "share"]]

        events, parts = shown(self.events, "name", "amount"), shown(self.parts, "reading", "source", "contribution")
        return pieces_html(["\n".join(self._opening()), events, "By the parts of the model:", parts])


def _percent(share: float) -> str:
    return f"{share:+.0%}" if pd.notna(share) else ""


def _line(amount: float, row: dict[Any, Any], words: dict[str, str]) -> str:
    who = "the rest" if row["kind"] == "rest" else row["name"]
    if row["kind"] in ("user", "item"):
        who = f"{words[row['kind']]} {who}" + f" ({row['id']})" * (who != row["id"])
    labels = {"rating": "rated" if words["rating"] == "rating" else words["rating"], "strength": "strength"}
    notes = [f"{word} {row[key]:.3g}" for key, word in labels.items() if pd.notna(row.get(key))]
    return f"{f'{amount:+.4f}' if pd.notna(amount) else '':>10}{_percent(row['share']):>7}  {', '.join([who, *notes])}"


def _frame(rows: list[tuple[Any, ...]], columns: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def _spelled(chain: Sequence[ChainNode]) -> list[dict[str, Any]] | None:
    return [node._asdict() for node in chain] or None


def explain(
    run: "Run", user: object, item: object, k: int, history: History | None, repeats: bool, rules: Rules
) -> Explanation:
    audience = Audience.of(run, None if user is None else [user], history, strict=user is None)
    if user is None and (history is None or len(audience) != 1):
        raise InputError("Name one user, or give the history of one session.")
    id, row, scorer = audience.ids[0], int(audience.rows[0]), run.scorer
    if row == len(run.users) and (audience.named is None or not audience.named.nnz):
        raise NotFoundError(no_such_user(run.users, id))
    if unread := audience.unread(run):
        log.warning("The history has no %s to go on%s.", run.info.words["item"], unread)
    items, who, from_sessions = find_items(run, [item]), audience.who(0), audience.from_sessions(scorer)
    parts = scorer.explain(who, asked := int(items[0]))
    # Many models predict a pair by scoring all items again. That is needed only for a rating, or to tell a fallback.
    if from_sessions is None and scorer.scale is None and any(part.evidence for part in parts):
        trace = scorer.trace(who)
        scores, answers = trace.scores[None], Answers(trace.scores[items], np.zeros(1, bool), None)
    else:
        trace, scores = None, audience.scores(scorer, from_sessions)
        answers = audience.predict(scorer, np.zeros(1, int), items, from_sessions)
    itself = run.leaves_out_itself and id == run.items.ids[asked]
    place = standing(run, scores, audience.left_out(run, repeats), asked, itself, k, rules)
    score, raising = float(answers.score[0]), boosts(run, rules)
    for boost in raising:
        if boost.fits[asked]:
            before, score = score, float(boost.applied(np.array(score)))
            text = f"{'raised' if boost.factor >= 1 else 'lowered'} by a rule, with the factor {boost.factor:g}"
            parts = [*parts, Part(f"boost {boost.condition}", score - before, reason=text)]
    reasoner = Reasoner(run, id, row, who)
    (reason,) = reasoner.reasons(items, np.array([score]), answers.fallback, raising, trace)
    return Explanation(
        id,
        run.items.ids[asked],
        run.items.names[asked],
        score,
        None if answers.rating is None else float(answers.rating[0]),
        bool(answers.fallback[0]),
        reason.text,
        _frame([(*event[:-1], _spelled(event.chain)) for event in reason.events], _EVENTS),
        *place,
        *_tables(run, parts, reasoner),
        run.users.names[row] if row < len(run.users) else id,
        run.info.words,
    )


def _tables(run: "Run", parts: list[Part], reasoner: Reasoner) -> tuple[pd.DataFrame, pd.DataFrame]:
    sources = {part.source: reasoner.source(part.source) for part in parts}
    whole = sum(abs(part.contribution) for part in parts if not sources[part.source].usual) or 1.0

    def share(part: Part, amount: float | None) -> float | None:
        return None if amount is None or sources[part.source].usual else amount / whole

    def who(piece: Evidence) -> tuple[str | None, str | None]:
        nodes = run.users if piece.kind == "user" else run.items
        return (None, piece.text) if piece.row is None else (nodes.ids[piece.row], nodes.names[piece.row])

    def in_words(part: Part) -> str | None:
        if part.reason is None or "{item}" not in part.reason:
            return part.reason
        # A reason about a node that has been forgotten goes with it.
        name = who(part.evidence[0])[1] if part.evidence else None
        return None if name is None else part.reason.replace("{item}", name)

    shares = [
        (part.source, part.contribution, in_words(part), sources[part.source].reading, share(part, part.contribution))
        for part in parts
    ]
    evidence = [
        (part.source, one.kind, *who(one), *one[2:5], share(part, one.contribution), _spelled(one.chain))
        for part in parts
        for one in part.evidence
    ]
    return _frame(shares, _PARTS), _frame(evidence, _EVIDENCE)


def readings(run: "Run", user: object, sources: Sequence[str]) -> dict[str, str]:
    row = int(find_users(run.users, [user])[0])
    reasoner = Reasoner(run, run.users.ids[row], row, row)
    return {source: reasoner.source(source).reading for source in sources}


def learned_table(run: "Run", name: str, ids: Ids | None) -> pd.DataFrame:
    tables = run.scorer.tables()
    if name not in tables:
        raise InputError(f"{run.info.model} has no table {name!r}. {choices(name, tables)}")
    per, columns, values = tables[name]
    if per == "model":
        return pd.DataFrame(np.reshape(values, (1, -1)), columns=list(columns))
    nodes = run.users if per == "user" else run.items
    rows = nodes.id_order if ids is None else find_users(nodes, ids) if per == "user" else find_items(run, ids)
    who = pd.DataFrame({per: nodes.ids[rows], "name": nodes.names[rows]}, dtype="str")
    return pd.concat([who, pd.DataFrame(values[rows], columns=list(columns))], axis=1)
