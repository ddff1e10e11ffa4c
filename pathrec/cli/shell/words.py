"""Cutting a line into words, so that neither `U(i)M(j)U|i=j` nor "Ocean's" needs quotes."""

import re
from typing import NamedTuple

# A quote counts only at the start of a word. Braces and backticks, which paths use, may hold spaces.
_WORD = re.compile(r"""(?P<mark>["'])(?P<quoted>.*?)(?:(?P=mark)(?=\s|$)|$)|(?:\{[^}]*\}|`[^`]*`|\S)+""")


class Word(NamedTuple):
    text: str
    start: int
    end: int


def words_of(line: str) -> list[Word]:
    return [Word(found["quoted"] if found["mark"] else found[0], *found.span()) for found in _WORD.finditer(line)]


def quoted(text: str) -> str | None:
    """The text as one word, if it can be written as one."""
    ways = text, f'"{text}"', f"'{text}'"
    return next((way for way in ways if [word.text for word in words_of(f"{way} x")] == [text, "x"]), None)
