"""Guessing what the rows of a relation measure: events, weights, times, repeats and symmetry."""

import pandas as pd

from pathrec.loaders import words
from pathrec.loaders.drafting.exports import Export, Field
from pathrec.loaders.manifest import Section

_MOST_RATING_LEVELS = 21
_VOTE = r"(0|-?1)(\.0*)?"
_NO_WEIGHTS = frozenset({"price", "amount", "total", "cost", "year", "age", "rank", "position", "fold", "split"})


def event_field(spare: list[Field]) -> Field | None:
    """The column that says what happened, in a file that holds several relations."""
    for field in spare:
        if field.kind[0] == "str" and 2 <= len(field.distinct) <= 12:
            known = sum(words.confidence(value) > 0 for value in field.distinct)
            if known >= 2 or (field.says(words.EVENTS) and (known or field.says(frozenset({"event"})))):
                return field
    return None


def describe(section: Section, export: Export, ends: list[Field], spare: list[Field], rows: pd.Series) -> None:
    """Set the keys for the rows that the mask selects."""
    filled = [field for field in spare if (field.cells[rows] != "").mean() >= 0.5]
    timed = [field for field in filled if field.is_time]
    if timed and (doubt := timed[0].time_doubt) and "spreadsheet" not in doubt:
        section.comments["time"] = f"Left out: the times in {export}, {doubt} Then add: time = {timed[0].label!r}"
    elif timed:
        section.set("time", timed[0].label, "guess: when it happened")
        if doubt:
            section.set("time_format", "spreadsheet", "guess: the numbers are days since 1900")
        else:
            section.set("time_format", timed[0].date_order)

    if baskets := [
        field for field in filled if field.says(words.BASKETS) and field.says(words.IDS) and not field.is_unique
    ]:
        section.set("basket", baskets[0].label, "guess: rows with one value were bought together")

    numbers = [field for field in filled if field.is_number and field not in timed]
    ratings = [field for field in filled if field.says(words.RATINGS) and field.is_number]
    varying = [field for field in numbers if field.cells[rows].nunique() > 1]
    amounts = [field for field in varying if field.says(words.AMOUNTS)]
    unknown = [
        field for field in varying if len(export.fields) <= 4 and not field.is_id and not field.says(_NO_WEIGHTS)
    ]
    repeated = pd.concat([end.cells[rows] for end in ends], axis=1).duplicated().any()
    labels = [field for field in numbers if field.says(words.VERDICTS) and field.distinct.str.fullmatch(_VOTE).all()]
    if labels and not ratings and not amounts:
        section.set("weight", labels[0].label, "guess: 1 is liked; 0 or -1 is seen, but not liked")
        section.set("feedback", "implicit")
    elif weight := next(iter(ratings or amounts or unknown), None):
        levels = weight.cells[rows].nunique()
        if ratings or (not amounts and levels <= _MOST_RATING_LEVELS):
            section.set("weight", weight.label, 'guess: a rating; for counts add feedback = "implicit"')
            if repeated:
                section.set("repeats", "latest", "guess: some pairs are listed again, and the latest rating counts")
        else:
            section.set("weight", weight.label, "guess: an amount, not a rating")
            section.set("feedback", "implicit")
            if levels > _MOST_RATING_LEVELS:
                section.set("bins", 5, "guess: five levels of equal size, for paths to select")
            if repeated:
                section.set("repeats", "sum", "guess: some pairs are listed again, and their amounts add up")
    elif verdicts := [field for field in filled if field.kind[0] == "bool" and field.says(words.VERDICTS)]:
        section.set("weight", verdicts[0].label, "guess: true is 1, liked; false is 0, seen but not liked")
    elif repeated and section.keys["from"]["node"] != section.keys["to"]["node"]:
        section.set("repeats", "count", "guess: some pairs are listed again, and how often is their weight")
    for field in spare if "weight" not in section.keys else ():
        if field.words[-1:] in (["rating"], ["star"]) and not field.is_number:
            section.comments["weight"] = f"Left out: column {field.label!r} of {export}, as it holds no plain numbers."


def judge_symmetry(section: Section, export: Export, ends: list[Field]) -> None:
    pairs, mirrored = (pd.MultiIndex.from_arrays([end.cells for end in order]) for order in (ends, ends[::-1]))
    share = mirrored.isin(pairs).mean()
    friendly = any(word.startswith("friend") for word in [*export.words, *ends[1].words])
    if share >= 0.95:
        section.set("symmetric", True, "guess: the pairs are listed both ways")
    elif friendly:
        section.set("symmetric", True, f"guess: friendship is mutual, though {share:.0%} of rows have their reverse")
    else:
        section.comments["symmetric"] = (
            f"guess: direction matters ({share:.0%} of rows have their reverse); if not, add symmetric = true"
        )
