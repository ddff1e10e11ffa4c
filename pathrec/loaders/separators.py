"""Which mark separates the columns of a text file, where ids, times and names may hold the others."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pathrec.errors import InputError
from pathrec.loaders.table import Layout, holds, is_header_word
from pathrec.loaders.text import ending

_MARKS = ("\t", "::", ";", ",", "|")  # the likeliest to separate first
_BY_ENDING = {".csv": (",", ";"), ".tsv": ("\t",)}
_QUOTED = re.compile(r'(?<![^\t\n,;|: ])"(?:[^"]|"")*+"(?![^\t\n,;|: ])')
_SAMPLE = 1 << 20  # characters


def find_separator(head: Sequence[str], layout: Layout, path: Path) -> str:
    """The mark under which the header has the wanted names; else the one that cuts the first lines evenly."""
    text = "".join(head)[:_SAMPLE]
    if layout.names and (mark := _of_header(text, layout.names, path)):
        return mark
    lines = [re.sub(" +", " ", line.strip(" ")) for line in _QUOTED.sub("x", text).split("\n") if line.strip()]
    rivals = _even_marks(lines, layout, path)
    return rivals[0] if len(rivals) == 1 else _sniffed(lines, rivals, layout, path)


def _of_header(text: str, names: Sequence[str], path: Path) -> str | None:
    lines = [line for line in _QUOTED.sub(lambda cell: re.sub(r"\W", "", cell[0]), text).split("\n") if line.strip()]
    for line, below in itertools.pairwise(lines):
        # A header of one name holds no mark, and then the first serves.
        marks = [mark for mark in _MARKS if mark in line] or [*_BY_ENDING.get(ending(path), "\t"), " "]
        if mark := next((mark for mark in marks if holds(line.split(mark), names)), None):
            return None if holds(below.split(mark), names) else mark  # ids such as item::7 are no header
    return None


def _even_marks(lines: list[str], layout: Layout, path: Path) -> list[str]:
    """The marks that cut most lines into equally many cells, less those that are part of the values."""
    # No id or name holds a tab, though a text may hold any number, and one may pad another separator.
    tabs = np.array([len(re.findall("(?<![,;|])\t", line)) for line in lines])
    if np.mean((tabs > 0) & (np.abs(tabs - np.median(tabs)) <= 1)) > 0.5:
        return ["\t"]
    usual, fitting = {}, {}
    for mark in (*_MARKS[1:], " "):
        counts = Counter(line.count(mark) for line in lines if mark in line)
        usual[mark], fitting[mark] = counts.most_common(1)[0] if counts else (0, 0)
    enough = max(len(lines) // 2 + 1, 0.8 * max(fitting[mark] for mark in _MARKS[1:]))
    even = [mark for mark in usual if fitting[mark] >= enough and (mark != " " or layout.least_width > 1)]
    rows = [line for line in lines if any(line.count(mark) == usual[mark] for mark in even if mark != " ")]
    if not rows:
        return even
    # A header lacks the marks within values.
    if " " in even and re.fullmatch(r"[\w ]+", lines[0]) and sum(map(is_header_word, lines[0].split())) > 1:
        return [" "]
    rivals = [mark for mark in even if mark != " " and mark in rows[0]]
    # Spaces, or a tab that leaves one column, separate only if all other marks are the prefixes of ids.
    weak = "\t" if layout.least_width < 2 else " "
    if all(_ends_prefixes(mark, weak, rows, path) for mark in rivals):
        return [weak]
    wide = [mark for mark in even if usual[mark] + 1 >= layout.least_width and mark in (*rivals, " ")]
    rivals = [mark for mark in wide if mark != " "] or wide or rivals
    for is_within in (_is_punctuation, partial(_ends_prefixes, path=path)):
        within = [mark for mark in rivals if any(is_within(mark, other, rows) for other in rivals if other != mark)]
        rivals = [mark for mark in rivals if mark not in within] or rivals
    return rivals


def _holding(mark: str, separator: str, rows: list[str]) -> list[list[str]]:
    """By column, the cells that would hold the mark."""
    columns = itertools.zip_longest(*(row.split(separator) for row in rows), fillvalue="")
    return list(filter(None, ([cell.strip() for cell in column if mark in cell] for column in columns)))


def _is_punctuation(mark: str, separator: str, rows: list[str]) -> bool:
    """As in "Smith, John" and in 4,5."""
    pattern = rf"[^{mark}]+{mark} [^{mark}]+|\W?[0-9][-0-9./:T ]*,[-0-9.]+Z?"
    cells = itertools.chain(*_holding(mark, separator, rows))
    return mark in ",;" and all(re.fullmatch(pattern, cell) for cell in cells)


def _ends_prefixes(mark: str, separator: str, rows: list[str], path: Path) -> bool:
    """As in Gene::9021. A prefix says what kind of thing an id names, so a column has few."""
    columns = _holding(mark, separator, rows)
    expected = _BY_ENDING.get(ending(path), ())
    if separator in expected and separator in rows[0] and (mark == "::" or (mark == "|" and len(columns) > 1)):
        return True
    if len(columns) < 2 and (separator == " " or mark == "," or (mark != "::" and len(rows) < 2)):
        return False
    rest = ".+" if mark == "::" and separator != " " else ".*[0-9].*"
    few = len(rows) if expected and mark == "::" else max(len(rows) / 5, 2 if len(columns) > 1 else 1)
    return all(
        len({cell.partition(mark)[0] for cell in column}) <= few
        and all(cell.count(mark) == 1 and re.fullmatch(rf"[^\W\d]\D*{re.escape(mark)}{rest}", cell) for cell in column)
        for column in columns
    )


def _sniffed(lines: list[str], rivals: list[str], layout: Layout, path: Path) -> str:
    import clevercsv  # slow to import

    # The sniffer takes single characters, and is misled by what the cells hold.
    marks = [mark[0] for mark in rivals or (_MARKS if layout.least_width < 2 else (*_MARKS, " "))]
    sample = "\n".join(re.sub("(?<!:):(?!:)", "x", line[:1000]).replace("::", ":") for line in lines[:30])
    dialect = clevercsv.Detector().detect(re.sub(f"[^\n{''.join(marks)}]+", "x", sample), delimiters=marks)
    if dialect is None:
        raise InputError(f"Cannot tell what separates the columns of {path}. Add a header, or set `separator`.")
    found = (dialect.delimiter or ",").replace(":", "::")  # a single column has no separator
    for rival in (mark for mark in rivals if mark != found):
        # Only a list or a name, at one end of the row, is surely no separator.
        around = sum(found in cell for cell in lines[len(lines) // 2].split(rival)) > 1
        if around or _MARKS.index(rival) < _MARKS.index(found):
            both = f"{rivals[0]!r} or {rivals[1]!r}"
            raise InputError(f"Either {both} could separate the columns of {path}. Add a header, or set `separator`.")
    return found
