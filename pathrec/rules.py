"""The rules that shape a list. Each field is a flag, an argument in Python and a parameter of the HTTP API.

`pathrec --help` reads the fields, so nothing heavy is imported here.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any

from pathrec.errors import InputError
from pathrec.job import Option, options

ITEM_LISTS = "allow", "deny", "after"
_MOST_PAIRS = 20
_LARGEST_FACTOR = 1e6


@dataclass(frozen=True, kw_only=True)
class Rules:
    where: Annotated[str | None, Option("Only items whose properties fit, such as 'year >= 2000'.", "EXPR")] = None
    allow: Annotated[list[str] | None, Option("Only these items.", "FILE|ITEM")] = None
    deny: Annotated[list[str] | None, Option("Never these items.", "FILE|ITEM")] = None
    boost: Annotated[
        list[str] | None, Option("Raise or lower the scores of items that fit, as in 'price < 20:1.5'.", "EXPR:FACTOR")
    ] = None
    at_most: Annotated[
        list[str] | None,
        Option("At most N items for each neighbour of a type, or value of a property, as in Genre:2.", "NAME:N"),
    ] = None
    new_share: Annotated[float, Option("The share of the places that is kept for new items.", "SHARE")] = 0.0
    new: Annotated[
        str | None, Option("Which items are new. By default, those that the model was not trained on.", "EXPR")
    ] = None
    diversity: Annotated[float, Option("From 0 to below 1: how far to avoid items like those above.", "D")] = 0.0
    offset: Annotated[int, Option("Begin after this many places.", "N", kind="page")] = 0
    after: Annotated[
        list[str] | None, Option("Continue a list that has shown these items.", "FILE|ITEM", kind="page")
    ] = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Rules":
        """From arguments. Items may be numbers, one may stand for a list, and a mapping for its "KEY:VALUE" entries."""
        from pathrec.graph_schema.nodes import as_id

        values = {key: value for key, value in given.items() if value is not None}
        for key in values.keys() & {"boost", "at_most", *ITEM_LISTS}:
            value = values[key]
            if isinstance(value, Mapping) and key not in ITEM_LISTS:
                value = [f"{name}:{number}" for name, number in value.items()]
            several = isinstance(value, Iterable) and not isinstance(value, str)
            values[key] = [as_id(entry) for entry in (value if several else [value])]
        return cls(**values)

    def __post_init__(self) -> None:
        if not (isinstance(self.offset, Integral) and 0 <= self.offset < 2**31):
            raise InputError(f"The offset must be a whole number from 0 to {2**31 - 1:,}, not {self.offset!r}.")
        if not (isinstance(self.new_share, Real) and 0 <= self.new_share <= 1):
            raise InputError(f"The share for new items must be from 0 to 1, not {self.new_share!r}. A fifth is 0.2.")
        if not (isinstance(self.diversity, Real) and 0 <= self.diversity < 1):
            raise InputError(f"The diversity must be from 0 to below 1, not {self.diversity!r}. Try 0.5.")
        if self.new is not None and not self.new_share:
            raise InputError("Saying which items are new does nothing without a share for them, as in --new-share 0.2.")
        for condition, factor in self.boosts:
            if not 1 / _LARGEST_FACTOR <= factor <= _LARGEST_FACTOR:
                raise InputError(
                    f"The boost of {condition!r:.200} has the factor {factor:g}. Give one from "
                    f"{1 / _LARGEST_FACTOR:f} to {_LARGEST_FACTOR:,.0f}: above 1 raises scores, below 1 lowers them."
                )
        for name, most in self.limits:
            if not (most >= 1 and most.is_integer()):
                raise InputError(f"The limit for each {name:.200} must be a whole number of 1 or more, not {most:g}.")

    @property
    def boosts(self) -> list[tuple[str, float]]:
        return _pairs(self.boost, "boost", "a condition and a factor, as in 'price < 20:1.5'")

    @property
    def limits(self) -> list[tuple[str, float]]:
        return _pairs(self.at_most, "limit", "a node type or a property, and a number, as in Genre:2")


PAGED_RULES = list(options(Rules))
# Those that make sense where whole lists are written or measured.
RULES = [key for key, (_, option) in options(Rules).items() if option.kind != "page"]


def _pairs(entries: list[str] | None, what: str, form: str) -> list[tuple[str, float]]:
    if len(entries or ()) > _MOST_PAIRS:
        raise InputError(f"A list takes at most {_MOST_PAIRS} {what}s.")
    pairs = []
    for entry in entries or ():
        name, _, number = entry.rpartition(":")
        try:
            pairs.append((name.strip(), float(number if name.strip() else "")))
        except ValueError:
            raise InputError(f"{entry!r:.200} is no {what}. Give {form}.") from None
    return pairs
