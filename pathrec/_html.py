"""Text and tables for a notebook, with all text escaped."""

from collections.abc import Sequence
from html import escape

import pandas as pd


def pieces_html(pieces: Sequence[str | pd.DataFrame]) -> str:
    """A heading, then paragraphs and tables."""
    parts = []
    for number, piece in enumerate(pieces):
        if isinstance(piece, str):
            first, *rest = escape(piece).split("\n")
            parts.append(f"<p>{'<br>'.join([first if number else f'<b>{first}</b>', *rest])}</p>")
        else:
            parts.append(piece.to_html(index=False, na_rep="", border=0, float_format="{:.4g}".format, max_rows=60))
    return f"<div>{''.join(parts)}</div>"
