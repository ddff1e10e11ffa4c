"""What the rows of a relation measure: kinds of event, times, baskets, weights and repeats."""

from dataclasses import dataclass

import numpy as np

from pathrec._types import Array
from pathrec.graph_schema.edges import pair_keys
from pathrec.loaders import words
from pathrec.loaders.drafting.draft import Draft
from pathrec.loaders.drafting.ends import Ends, baskets_of
from pathrec.loaders.drafting.exports import Export, some
from pathrec.loaders.drafting.fields import SUPPORT, Field
from pathrec.loaders.manifest_text import Section, spelled

_MOST_RATING_LEVELS = 21
_VOTE = r"(0|-?1)(\.0*)?"
_POSITIONS = {"position", "sequence", "seq", "step", "index", "number", "order"}
_PLAIN = words.VERDICTS | words.TIMES | words.BASKETS | words.IDS | {"quantity", "qty", "weight", "event", "purchase"}
_NO_WEIGHTS = words.PRICES | _POSITIONS | {"amount", "total", "year", "age", "rank", "ordering", "fold", "split"}


def event_field(spare: list[Field]) -> Field | None:
    """The column that says what happened, in a file that holds several kinds of interaction."""
    for field in spare:
        if field.is_text and 2 <= len(field.distinct) <= 12:
            known = sum(words.confidence(value) > 0 for value in field.distinct)
            if known >= 2 or (field.says(words.EVENTS) and (known or field.says({"event"}))):
                return field
    return None


@dataclass
class Measures:
    """Sets the keys of a relation's section, from the rows that a mask selects."""

    draft: Draft
    section: Section
    export: Export
    ends: Ends
    spare: list[Field]
    rows: Array
    rates: bool  # whether the source could have an opinion of the target, as a gene cannot

    def describe(self, counts_repeats: bool) -> None:
        filled = [field for field in self.spare if (field.codes[self.rows] >= 0).mean() >= 0.5]
        # What an end fixes, such as a release date or a mean rating, is not about the event.
        own = [field for field in filled if not any(_is_about(field, end) for end in self.ends)]
        time = self._time([field for field in own if field.is_time])
        basket = self._basket(own, time) if counts_repeats else None
        position = None if time or not counts_repeats else self._position(own, basket)
        rest = [f for f in own if not f.is_time and f not in (basket, position)]
        for field in [f for f in rest if basket and _is_about(f, basket)]:
            self.draft.leave_out(field, "it describes the basket")
            rest.remove(field)
        self._weight(rest, counts_repeats)

    def _time(self, timed: list[Field]) -> Field | None:
        if not timed:
            return None
        field = max(timed, key=lambda field: len(field.distinct) > 2 * len(timed[0].distinct))
        for other in timed:
            self.draft.leave_out(other, f"the time is taken from {field}")
        if (doubt := field.time_doubt) and "spreadsheet" not in doubt:
            self.section.comments["time"] = f"Once the doubt above is settled, add: time = {spelled(field.label)}"
            self.draft.doubt(f"Left out: the times in {self.export}, {doubt} Then add: time = {spelled(field.label)}")
            return None
        self.draft.set(self.section, "time", field, "when it happened")
        if doubt:
            self.section.set("time_format", "spreadsheet", "guess: the numbers are days since 1900")
        else:
            self.section.set("time_format", field.date_order)
        if empty := int((field.codes[self.rows] < 0).sum()):
            self.section.set("empty_time", "keep", f"guess: the {empty:,} rows without a time count too")
        return field

    def _basket(self, fields: list[Field], time: Field | None) -> Field | None:
        """A session is no basket if its events have times of their own, which would be lost."""
        groups = [f for f in fields if f.can_be_id and len(f.distinct) < (f.codes >= 0).sum()]
        shown = [f for f in baskets_of(self.export, groups) if self.ends[0].determined_by(f) >= SUPPORT]
        named = [f for f in groups if f.says(words.BASKETS) and set(f.subject) <= words.BASKETS | {"sale"}]
        named = [f for f in named if not time or f in shown or not f.says({"session", "visit", "playlist"})]
        basket = max(named or shown, key=lambda field: len(field.distinct), default=None)
        if basket:
            self.draft.set(self.section, "basket", basket, "a user's rows with one value are one basket")
            if SUPPORT < len(basket.distinct) == len(self.ends[0].distinct) and basket is not self.ends[0]:
                self.draft.doubt(
                    f"Unsure: each value of {self.ends[0]} in {self.export} has just one basket, so nobody would "
                    "have a history. If another column tells the customers apart, put that in `from`."
                )
        return basket

    def _position(self, fields: list[Field], basket: Field | None) -> Field | None:
        """A number that tells each of a user's events, or baskets, from the others."""
        users = self.ends[0].codes[self.rows]
        events = len(np.unique(pair_keys(users, basket.codes[self.rows] + 1))) if basket else len(users)
        for field in fields:
            if field is not basket and field.kind == "int" and field.says(_POSITIONS) and field.filled == 1:
                is_row_number = field.is_unique and not basket
                if len(np.unique(pair_keys(users, field.codes[self.rows]))) == events >= SUPPORT and not is_row_number:
                    self.draft.set(self.section, "position", field, "it orders each user's events")
                    return field
        return None

    def _weight(self, fields: list[Field], counts_repeats: bool) -> None:
        section = self.section
        numbers = [field for field in fields if field.is_number and not field.is_id and not field.is_key]
        scores = set() if self.rates else {"score"}
        ratings = [field for field in numbers if field.says(words.RATINGS - scores)]
        varying = [field for field in numbers if len(self._counts(field)[0]) > 1 or field.doubt]
        amounts = [field for field in varying if field.says(words.AMOUNTS | scores)]
        labels = [f for f in numbers if f.says(words.VERDICTS) and f.distinct.str.fullmatch(_VOTE).all()]
        verdicts = [field for field in fields if field.kind == "bool" and field.says(words.VERDICTS)]
        pairs = pair_keys(self.ends[0].codes[self.rows], self.ends[1].codes[self.rows] + 1)
        repeated = len(np.unique(pairs)) < len(pairs)
        if labels and not ratings and not amounts:
            self.draft.set(section, "weight", labels[0], "1 is liked; 0 or -1 is seen, but not liked")
            section.set("feedback", "implicit")
        elif weight := next(iter(ratings or amounts), None) or self._unnamed_weight(varying):
            if ratings or (not amounts and self._is_scale(weight)):
                self._rating(weight, repeated)
            else:
                self._amount(weight, repeated)
            if (empty := int((weight.codes[self.rows] < 0).sum())) > 0 and not counts_repeats:
                section.set("empty_weight", "keep", f"guess: the {empty:,} edges without a weight count too")
        elif verdicts:
            self.draft.set(section, "weight", verdicts[0], "true is 1, liked; false is 0, seen but not liked")
        elif repeated and counts_repeats:
            section.set("repeats", "count", "guess: some pairs are listed again, and how often is their weight")
        for field in self.spare:
            if field.is_number and "weight" in section.keys and len(field.distinct) > 1 and not field.is_id:
                self.draft.leave_out(field, "an edge has only one weight")
            elif field.words[-1:] in (["rating"], ["star"]) and not field.is_number and "weight" not in section.keys:
                self.draft.doubt(f"Left out: column {field.label!r} of {self.export}, as it holds no plain numbers.")

    def _unnamed_weight(self, numbers: list[Field]) -> Field | None:
        """The one number that is left, in a table that has little else."""
        left = [f for f in numbers if not f.says(_NO_WEIGHTS) and not f.numbers_rows]
        left = [f for f in left if self.rates or not f.words or 0 not in f.numbers]  # 0 would undo an edge
        is_narrow = sum(len(field.distinct) > 1 for field in self.export.fields) <= 4 or not self.export.has_words
        if len(left) > 1 and is_narrow:
            self.draft.doubt(
                f"Unsure: {some(list(map(str, left)), 10)} of {self.export} could each be a rating or an amount, so "
                f"none is used. To choose one, add to its relation: weight = {spelled(left[0].label)}"
            )
        return left[0] if len(left) == 1 and is_narrow else None

    def _counts(self, field: Field) -> tuple[Array, Array]:
        codes = field.codes[self.rows]
        values = field.numbers[codes[codes >= 0]]
        return np.unique(values[~np.isnan(values)], return_counts=True)

    def _is_scale(self, field: Field) -> bool:
        """Few levels, in whole or half steps, between -10 and 10. Between equals, only a sign shows an opinion."""
        levels = self._counts(field)[0]
        if not self.rates and not (levels < 0).any():
            return False
        return len(levels) <= _MOST_RATING_LEVELS and bool((levels % 0.5 == 0).all() and (abs(levels) <= 10).all())

    def _rating(self, field: Field, repeated: bool) -> None:
        self.draft.set(self.section, "weight", field, 'a rating; for counts add feedback = "implicit"')
        if (mark := _unrated(*self._counts(field))) is not None:
            self.section.set("unrated", [mark], "guess: a mass outside the scale means not rated")
            self.draft.doubt(
                f"Unsure: in {field} of {self.export}, {mark} is far commoner than the ratings next to it, so it is "
                "drafted as not rated. If it is a rating, delete `unrated`."
            )
        if repeated:
            self.section.set("repeats", "latest", "guess: some pairs are listed again, and the latest rating counts")

    def _amount(self, field: Field, repeated: bool) -> None:
        self.draft.set(self.section, "weight", field, "an amount, not a rating")
        self.section.set("feedback", "implicit")
        if len(self._counts(field)[0]) > _MOST_RATING_LEVELS:
            self.section.set("bins", 5, "guess: five levels of equal size, for paths to select")
        if repeated:
            self.section.set("repeats", "sum", "guess: some pairs are listed again, and their amounts add up")


def _is_about(field: Field, other: Field) -> bool:
    """Whether a column describes what another names. A plain header, such as "rating", outweighs the values."""
    return not set(field.words) <= _PLAIN and field.determined_by(other) >= SUPPORT


def _unrated(levels: Array, counts: Array) -> int | None:
    """0, -1 or 99, if many rows have it and the others form a scale of their own."""
    for mark in (0, -1, 99):
        own = levels == mark
        scale, share = levels[~own], counts[own].sum() / max(counts.sum(), 1)
        if len(scale) < 3 or share < 0.1:
            continue
        if mark == 99 and scale.max() <= 10:
            return mark
        if mark < 1 and scale.min() > 0 and counts[own].sum() > 3 * counts[~own][scale <= 1].sum():
            return mark
    return None
