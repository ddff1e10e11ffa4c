"""A score taken apart, and a model's learned numbers, under the user's own ids and names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathrec.errors import InputError, NotFoundError, choices
from pathrec.models.base import Evidence, Part
from pathrec.rules import Rules
from pathrec.runs.audience import Audience
from pathrec.runs.history import History
from pathrec.runs.lookup import Ids, find_items, find_users, no_such_user
from pathrec.runs.shaping import boosts

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_PARTS = {"source": "str", "contribution": "float64", "reason": "str"}
_EVIDENCE = {"source": "str", "kind": "str", "id": "str", "name": "str"}
_NUMBERS = dict.fromkeys(["strength", "rating", "contribution"], "float64")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`parts` add up to `score`; some have a `reason` in words. `evidence` lists the nodes or chains behind each."""

    user: str
    item: str
    name: str  # the item's
    score: float
    rating: float | None
    fallback: bool
    parts: pd.DataFrame
    evidence: pd.DataFrame
    user_name: str
    words: dict[str, str]  # the graph's own, for user, item and rating

    @property
    def asker(self) -> str:
        named = self.words["user"] != "user" and self.user_name != self.user
        return f"{self.words['user']} " + (f"{self.user_name} ({self.user})" if named else self.user)

    def __repr__(self) -> str:
        item = self.item if self.name == self.item else f"{self.name} ({self.item})"
        rating = "" if self.rating is None else f", predicted {self.words['rating']} {self.rating:.2f}"
        fallback = " (a fallback: nothing personal to go on)" if self.fallback else ""
        lines = [f"{item} for {self.asker}: score {self.score:.4f}{rating}{fallback}", ""]
        for source, contribution, reason in self.parts.itertuples(index=False):
            evidence = self.evidence[self.evidence["source"] == source]
            told = pd.notna(reason) and reason not in set(evidence["name"])  # a chain is its own reason
            lines.append(f"{contribution:+10.4f}  {source}" + (f": {reason}" if told else ""))
            lines += (_evidence_line(row, self.words) for row in evidence.to_dict("records"))
        return "\n".join(lines)


def _evidence_line(row: dict[Any, Any], words: dict[str, str]) -> str:
    who = {"rest": "the rest", "chain": row["name"]}.get(row["kind"], f"{words.get(row['kind'])} {row['name']}")
    if pd.notna(row["id"]) and row["name"] != row["id"]:
        who += f" ({row['id']})"
    labels = {"rating": "rated" if words["rating"] == "rating" else words["rating"], "strength": "strength"}
    notes = [f"{word} {row[key]:.3g}" for key, word in labels.items() if pd.notna(row[key])]
    share = f"{row['contribution']:+.4f}  " if pd.notna(row["contribution"]) else ""
    return f"{'':14}{share}{', '.join([who, *notes])}"


def explain(run: "Run", user: object, item: object, history: History | None, rules: Rules) -> Explanation:
    audience = Audience.of(run, None if user is None else [user], history, strict=user is None)
    if user is None and (history is None or len(audience) != 1):
        raise InputError("Name one user, or give the history of one session.")
    if audience.rows[0] == len(run.users) and (audience.named is None or not audience.named.nnz):
        raise NotFoundError(no_such_user(run.users, audience.ids[0]))
    items = find_items(run, [item])
    answers = audience.predict(run.scorer, np.zeros(1, int), items, audience.from_sessions(run.scorer))
    if audience.sessions is not None and (audience.folded[0] or audience.rows[0] == len(run.users)):
        parts = run.scorer.explain_session(audience.sessions, int(items[0]))
    else:
        parts = run.scorer.explain(int(audience.rows[0]), int(items[0]))
    score = float(answers.score[0])
    for boost in boosts(run, rules):
        if boost.fits[items[0]]:
            before, score = score, float(boost.applied(np.array(score)))
            reason = f"{'raised' if boost.factor >= 1 else 'lowered'} by a rule, with the factor {boost.factor:g}"
            parts = [*parts, Part(f"boost {boost.condition}", score - before, reason=reason)]

    def who(piece: Evidence) -> tuple[str | None, str | None]:
        nodes = run.users if piece.kind == "user" else run.items
        return (None, piece.text) if piece.row is None else (nodes.ids[piece.row], nodes.names[piece.row])

    def in_words(part: Part) -> str | None:
        if part.reason is None or "{item}" not in part.reason:
            return part.reason
        # A reason about a node that has been forgotten goes with it.
        name = who(part.evidence[0])[1] if part.evidence else None
        return None if name is None else part.reason.replace("{item}", name)

    shares = [(part.source, part.contribution, in_words(part)) for part in parts]
    evidence = [
        (part.source, piece.kind, *who(piece), piece.strength, piece.rating, piece.contribution)
        for part in parts
        for piece in part.evidence
    ]
    return Explanation(
        audience.ids[0],
        run.items.ids[items[0]],
        run.items.names[items[0]],
        score,
        None if answers.rating is None else float(answers.rating[0]),
        bool(answers.fallback[0]),
        pd.DataFrame(shares, columns=list(_PARTS)).astype(_PARTS),
        pd.DataFrame(evidence, columns=[*_EVIDENCE, *_NUMBERS]).astype(_EVIDENCE | _NUMBERS),
        run.users.names[audience.rows[0]] if audience.rows[0] < len(run.users) else audience.ids[0],
        run.info.words,
    )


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
