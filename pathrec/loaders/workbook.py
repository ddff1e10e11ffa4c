"""Spreadsheets: .xlsx, .xls and .ods."""

import io
import json
import logging
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil

from pathrec.errors import InputError, choices
from pathrec.loaders import _sheets, limits
from pathrec.loaders.structured import as_texts, cell_text
from pathrec.loaders.table import Layout, Table, find_header, holds
from pathrec.loaders.text import Budget, check_size

log = logging.getLogger(__name__)


class _Sheet(NamedTuple):
    name: str
    visible: bool
    rows: list[tuple[int, list[Any]]]  # those that are not empty, with their numbers

    @property
    def head(self) -> list[list[str]]:
        return [[cell_text(cell).strip() for cell in row] for _, row in self.rows[: limits.HEADER_SEARCH_ROWS]]


def _read_sheets(content: bytes, path: Path, only: str | None = None) -> list[_Sheet]:
    """The parser makes every cell up to a sheet's farthest, and cannot be stopped, so it has a process of its own."""
    budget = Budget(path)
    with suppress(zipfile.BadZipFile):
        size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
        check_size(path, size, limits.FILE_BYTES)
        budget.spend(size)
    memory = max(8 * limits.SMALL_BYTES, 2 * budget.limit)
    with tempfile.TemporaryDirectory(prefix="pathrec-") as folder:
        book, result = Path(folder, "book"), Path(folder, "sheets.json")
        book.write_bytes(content)
        cells = budget.limit // limits.CELL_BYTES
        status = _run([_sheets.__file__, str(book), str(result), str(cells), *([only] if only else [])], memory)
        if status == _sheets.DAMAGED:
            error = json.loads(result.read_bytes())
            raise InputError(f"{path} is a locked or damaged workbook ({error}). Save it again, as .xlsx or CSV.")
        if status or result.stat().st_size > memory // 4:
            raise InputError(
                f"{path} is damaged, or needs more than the limit of {limits.size_text(memory)} for a workbook of its "
                "size. Delete any cell that lies far from the table, or save the sheet as CSV."
            )
        return [_Sheet(**sheet) for sheet in json.loads(result.read_bytes())]


def _run(arguments: list[str], memory: int) -> int:
    """The exit status of a Python program that is ended if it takes more memory."""
    with psutil.Popen([sys.executable, "-P", *arguments], stderr=subprocess.DEVNULL) as process:
        try:
            # On Windows, the interpreter of a virtual environment is a child of its launcher.
            while process.poll() is None:
                family = [process, *(process.children() if psutil.WINDOWS else ())]
                if sum(member.memory_info().rss for member in family) > memory:
                    break
                time.sleep(0.005)
        except psutil.NoSuchProcess:
            pass
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return process.wait() or 0


def filled_sheets(content: bytes, path: Path, layout: Layout) -> dict[str, Table]:
    return {s.name: _table(s, path, layout) for s in _read_sheets(content, path) if s.visible and len(s.rows) > 1}


def read_workbook(content: bytes, path: Path, layout: Layout) -> Table:
    """The named sheet; else the first that has the wanted headers; else the longest. Hidden ones come last."""
    found = _read_sheets(content, path, layout.sheet)
    if layout.sheet is not None and layout.sheet not in (names := [sheet.name for sheet in found]):
        raise InputError(f"{path} has no sheet {layout.sheet!r}. {choices(layout.sheet, names)}")
    sheets = [sheet._replace(rows=[row for row in sheet.rows if row[0] > layout.skip]) for sheet in found]
    if not (sheets := [sheet for sheet in sheets if sheet.rows]):
        raise InputError(f"{path} is empty. Export it again.")
    fitting = [sheet for sheet in sheets if any(holds(row, layout.names) for row in sheet.head)]
    rivals = [sheet for sheet in fitting or sheets if sheet.visible] or fitting or sheets
    chosen = rivals[0] if layout.names and fitting else max(rivals, key=lambda sheet: len(sheet.rows))
    if fitting and len(rivals) > 1:
        others = choices("", [sheet.name for sheet in rivals])
        log.warning(f"{path}: read the sheet {chosen.name!r} alone. Set `sheet` for another. {others}")
    return _table(chosen, path, layout)


def _table(sheet: _Sheet, path: Path, layout: Layout) -> Table:
    head = sheet.head
    at = find_header(head, layout, str(path))
    header, body = (None, sheet.rows) if at is None else (head[at], sheet.rows[at + 1 :])
    index = pd.Index([number for number, _ in body], dtype="int64")
    columns = list(zip(*(row for _, row in body), strict=True)) or [()] * len(head[0])
    # One stray cell can make thousands of empty columns.
    blank = {c for c, column in enumerate(columns) if column.count("") == len(body) and not (header and header[c])}
    texts = {c: pd.array(as_texts(column), dtype="str") for c, column in enumerate(columns) if c not in blank}
    unread = dict.fromkeys(blank, lambda: pd.Series("", index, dtype="str"))
    return Table(str(path), pd.DataFrame(texts, index), header, unit="row", unread=unread).tidied()
