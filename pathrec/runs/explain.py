"""A score taken apart, and a model's learned numbers, under the user's own ids and names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathrec.errors import InputError, choices
from pathrec.models.base import Evidence
from pathrec.runs.recommend import Ids, find_items, find_users

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_EVIDENCE = {"source": "str", "kind": "str", "id": "str", "name": "str"}
_NUMBERS = dict.fromkeys(["strength", "rating", "contribution"], "float64")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`parts` add up to `score`. `evidence` lists the users and items behind each part."""

    user: str
    item: str
    name: str  # the item's
    score: float
    rating: float | None
    fallback: bool
    parts: pd.DataFrame
    evidence: pd.DataFrame

    def __repr__(self) -> str:
        item = self.item if self.name == self.item else f"{self.name} ({self.item})"
        rating = "" if self.rating is None else f", predicted rating {self.rating:.2f}"
        fallback = " (a fallback: nothing personal to go on)" if self.fallback else ""
        lines = [f"{item} for user {self.user}: score {self.score:.4f}{rating}{fallback}", ""]
        for source, contribution in self.parts.itertuples(index=False):
            lines.append(f"{contribution:+10.4f}  {source}")
            lines += map(_evidence_line, self.evidence[self.evidence["source"] == source].to_dict("records"))
        return "\n".join(lines)


def _evidence_line(row: dict[Any, Any]) -> str:
    who = "the rest" if row["kind"] == "rest" else f"{row['kind']} {row['name']}"
    if row["kind"] != "rest" and row["name"] != row["id"]:
        who += f" ({row['id']})"
    notes = [
        f"{word} {row[key]:.3g}" for word, key in [("rated", "rating"), ("strength", "strength")] if pd.notna(row[key])
    ]
    share = f"{row['contribution']:+.4f}  " if pd.notna(row["contribution"]) else ""
    return f"{'':14}{share}{', '.join([who, *notes])}"


def explain(run: "Run", user: object, item: object) -> Explanation:
    users, items = find_users(run.users, [user]), find_items(run, [item])
    answers = run.scorer.predict(users, items)
    parts = run.scorer.explain(int(users[0]), int(items[0]))

    def named(source: str, piece: Evidence) -> tuple[Any, ...]:
        nodes = run.users if piece.kind == "user" else run.items
        who = (None, None) if piece.row is None else (nodes.ids[piece.row], nodes.names[piece.row])
        return source, piece.kind, *who, piece.strength, piece.rating, piece.contribution

    evidence = [named(part.source, piece) for part in parts for piece in part.evidence]
    return Explanation(
        run.users.ids[users[0]],
        run.items.ids[items[0]],
        run.items.names[items[0]],
        float(answers.score[0]),
        None if answers.rating is None else float(answers.rating[0]),
        bool(answers.fallback[0]),
        pd.DataFrame([(part.source, float(part.contribution)) for part in parts], columns=["source", "contribution"]),
        pd.DataFrame(evidence, columns=[*_EVIDENCE, *_NUMBERS]).astype(_EVIDENCE | _NUMBERS),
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
