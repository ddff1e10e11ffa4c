"""Where an item stands in a list, and what keeps it out."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.evaluation.top_k import NO_ITEM
from pathrec.graph_schema.english import words_of
from pathrec.rules import Rules
from pathrec.runs.shaping import Shaper, allowed_items

if TYPE_CHECKING:
    from pathrec.runs.run import Run

_FILTERS = {"where": "It does not fit {}", "allow": "It is not on the allow list", "deny": "It is on the deny list"}


class Standing(NamedTuple):
    kept_out: str | None  # seen, itself, filter, rule, page or score
    rank: int  # in the list; or else by its score, among the list's candidates
    gap: float | None  # the lowest listed score less its own
    why_not: str | None


def standing(run: "Run", scores: Array, left_out: Sparse, item: int, itself: bool, k: int, rules: Rules) -> Standing:
    """`scores` and `left_out` have one row, as `Shaper.lists` takes them."""
    shaper = Shaper.of(run, rules)

    def listed(shaper: Shaper, k: int = k) -> list[int]:
        return [row for row in shaper.lists(scores, left_out, k)[0][0].tolist() if row != NO_ITEM]

    def place(values: Array) -> int:
        ahead = (values > values[item]) | ((values == values[item]) & (shaper.rank < shaper.rank[item]))
        ahead[left_out.indices] = False
        return int((ahead & shaper.allowed).sum()) + 1

    if item in (found := listed(shaper)):
        return Standing(None, shaper.skipped + found.index(item) + 1, None, None)
    boosted, last = shaper.boosted(scores)[0], shaper.skipped + k
    rank, gap = place(boosted), float(boosted[found].min() - boosted[item]) if found else None

    def kept_out(cause: str, text: str) -> Standing:
        return Standing(cause, rank, gap, f"{text}. By its score it would be in place {rank:,}.")

    if itself:
        return kept_out("itself", f"No {words_of(run.users.type)} is in its own list")
    if item in left_out.indices:
        return kept_out("seen", "It is in the history, and lists leave those out unless asked to include seen ones")
    for key, text in _FILTERS.items():
        if not allowed_items(run, Rules(**{key: getattr(rules, key)}), warn=False)[item]:
            return kept_out("filter", text.format(rules.where))
    before = listed(replace(shaper, offset=0), shaper.offset) if shaper.offset else []
    if item in shaper.shown or item in before:
        return kept_out("page", "It is on an earlier page")
    if rank > last and place(scores[0]) <= last:
        return kept_out("rule", f"A boost moves it down from place {place(scores[0]):,}")
    if not shaper.by_score_alone and (rank <= last or gap is None or gap < 0):
        above = np.array([*shaper.shown[shaper.shown < len(boosted)], *before, *found], int)
        for (name, most), (groups, _) in zip(rules.limits, shaper.limits, strict=True):
            if (groups.of_item[above].sum(axis=0)[groups.of_item[[item]].indices] >= most).any():
                return kept_out("rule", f"The list takes at most {most:g} for each {name}, and has that many like it")
        if rules.new_share and item in listed(replace(shaper, new=None, new_share=0)):
            return kept_out("rule", "A place that it would have had is kept for a new one")
        if rules.diversity and (rank <= last or not rules.new_share):
            return kept_out("rule", "It is too much like those above it for a diverse list")
    behind = "" if gap is None or gap < 0 else f", {gap:.3g} below the lowest of the {len(found):,} listed"
    tied = ", tied with the last one listed, whose id comes first"
    return Standing("score", rank, gap, f"Its score puts it in place {rank:,}{tied if gap == 0 else behind}.")
