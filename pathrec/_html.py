"""Text and tables for a notebook or a report, with all text escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, TypeAlias

import pandas as pd

_MOST_ROWS = 60


class Html(str):
    """Markup that is safe as it is. A notebook shows it as a page."""

    def _repr_html_(self) -> str:
        return str(self)


Piece: TypeAlias = str | pd.DataFrame


def tag(name: str, *content: str, **attributes: object) -> Html:
    """An element. Content that is not `Html` is text. In an attribute's name, _ stands for -."""
    given = "".join(f' {key.strip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items())
    inner = "".join(part if isinstance(part, Html) else escape(part) for part in content)
    return Html(f"<{name}{given}>{inner}</{name}>")


def pieces_html(pieces: Sequence[Piece]) -> Html:
    """A heading, then paragraphs and tables."""
    heading = isinstance(pieces[0], str) and not isinstance(pieces[0], Html)
    # The classes keep a notebook from reading "$5 or $10" as a formula.
    return tag("div", *blocks(pieces, heading), class_="tex2jax_ignore mathjax_ignore")


def blocks(pieces: Iterable[Piece], heading: bool = False, most_rows: int = _MOST_ROWS) -> list[Html]:
    made = []
    for piece in pieces:
        if not isinstance(piece, str):
            made.append(_table(piece, most_rows))
        elif isinstance(piece, Html):
            made.append(piece)
        elif piece:
            first, *rest = piece.split("\n")
            lines = [part for line in rest for part in (Html("<br>"), line)]
            made.append(tag("p", tag("b", first) if heading and not made else first, *lines))
    return made


def _table(rows: pd.DataFrame, most: int) -> Html:
    columns = [_column(str(name), column[:most].tolist()) for name, column in rows.items()]
    head, *body = [tag("tr", *cells) for cells in zip(*columns, strict=True)] or [Html()]
    more = [tag("p", f"And {len(rows) - most:,} more rows.")] if len(rows) > most else []
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), *more, style="overflow-x:auto")


def _column(name: str, values: list[Any]) -> list[Html]:
    values = [None if pd.api.types.is_scalar(value) and pd.isna(value) else value for value in values]
    numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    digits = next((few for few in (0, 1) if all(round(number, few) == number for number in numbers)), 4)

    def text(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return format(value, ".2e" if 0 < abs(value) < 0.0001 else f".{digits}f")
        return "" if value is None else str(value)

    side = f"text-align:{'right' if numbers else 'left'}"
    return [tag("th", name, scope="col", style=side), *(tag("td", text(value), style=side) for value in values)]
