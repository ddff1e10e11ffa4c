"""Files of lists, such as adjacency lists, sequences and baskets, as a table of owner, entry and position."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pathrec.errors import InputError
from pathrec.loaders.table import Layout, Table
from pathrec.loaders.text import Budget, ending

OWNER, ENTRY, POSITION = 1, 2, 3

_JSON_FORMS = '{"user": [item, ...], ...} or {"user": [[item, ...], ...], ...}'
# A line's number, its owner, its entries, and the size of each basket if they are in baskets.
_List = tuple[int, str, list[str], list[int] | None]


def read_lists(text: bytes, path: Path, layout: Layout) -> Table:
    """Positions count an owner's entries, or baskets, from 1. An owner that is listed again carries on."""
    is_json = ending(path) == ".json"
    budget = Budget(path)
    budget.spend(cells=3 * sum(map(text.count, (b" ", b",", b"\t", b";", b"\n"))))
    heads = []
    entries: list[str] = []
    positions: list[int] = []
    reached: dict[str, int] = {}
    for line, owner, own, baskets in _json_lists(text, path) if is_json else _text_lists(text, layout):
        budget.spend(len(owner) * len(own))
        first = reached.get(owner, 0) + 1
        steps = range(first, first + len(own if baskets is None else baskets))
        reached[owner] = steps.stop - 1
        heads.append((line, owner, len(own)))
        entries += own
        positions += steps if baskets is None else np.repeat(steps, baskets).tolist()
    if not entries:
        raise InputError(f"{path} holds no lists: each line should be an id, and then the ids that it lists.")
    lines, owners, sizes = zip(*heads, strict=True)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    columns = pa.array(owners).take(rows), pa.array(entries), pa.array(positions).cast(pa.string())
    cells = pd.DataFrame({at: pd.Series(column, dtype="str") for at, column in enumerate(columns)})
    return Table(str(path), cells.set_axis(np.array(lines)[rows]), None, unit="list" if is_json else "line")


def _text_lists(text: bytes, layout: Layout) -> Iterator[_List]:
    lines = text.decode().split("\n")
    filled = [(number, line) for number, line in enumerate(lines, 1) if number > layout.skip and line.strip()]
    # Lines of words above lines of numbers are a title and a header.
    numbered = next((at for at, (_, line) in enumerate(filled) if not re.search(r"[^\W\d]", line)), 0)
    if layout.header or any(re.search(r"[^\W\d]", line) for _, line in filled[numbered:]) or numbered > 3:
        numbered = int(bool(layout.header))
    for count, (number, line) in enumerate(filled[numbered:], 1):
        cells = list_cells(line, layout.separator)
        owner = str(count) if layout.lists == "lines" else cells.pop(0)
        yield number, owner, list(filter(None, cells)), None


def list_cells(line: str, separator: str | None) -> list[str]:
    """The first may end in a colon, and any may be in quotes."""
    gap = re.escape(separator) if separator else r"[\s,;]+"
    first, *cells = re.split(gap, line.strip()) if '"' not in line else _quoted_cells(line.strip(), gap)
    cells = [*re.split(r":(?:\s+|$)", first, maxsplit=1), *cells]
    return [cell.strip() for cell in cells] if separator else cells


def _quoted_cells(line: str, gap: str) -> list[str]:
    cells = re.finditer(rf'(?:^|{gap})(?: *"((?:[^"]|"")*)"|((?:(?!{gap}).)*))', line)
    return [cell[2] if cell[1] is None else cell[1].replace('""', '"') for cell in cells]


def _json_lists(text: bytes, path: Path) -> Iterator[_List]:
    try:
        # Numbers stay as written, and pairs keep a key that is there twice.
        content = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Copy it again.") from None
    if not isinstance(content, tuple):
        raise InputError(f"{path} must have the form {_JSON_FORMS}.")
    for number, (owner, value) in enumerate(content, 1):
        own = value if isinstance(value, list) else [] if value is None else [value]
        baskets = [len(basket) for basket in own] if own and all(isinstance(one, list) for one in own) else None
        own = [entry for basket in own for entry in basket] if baskets else own
        if not all(isinstance(entry, str) for entry in own) or not _is_text(owner + "".join(own)):
            raise InputError(f"{path}: the list of {owner[:60]!a} holds more than ids. The form is {_JSON_FORMS}.")
        yield number, owner, own, baskets


def _is_text(text: str) -> bool:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)
