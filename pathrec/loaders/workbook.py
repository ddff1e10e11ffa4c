"""Spreadsheets: .xlsx, .xls and .ods."""

import io
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from pathrec.errors import InputError, choices
from pathrec.loaders import limits
from pathrec.loaders.structured import as_texts, cell_text
from pathrec.loaders.table import Layout, Table, find_header, holds
from pathrec.loaders.text import check_size, read_bytes

log = logging.getLogger(__name__)


@contextmanager
def _opened(content: bytes, path: Path) -> Iterator[CalamineWorkbook]:
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
            check_size(path, sum(entry.file_size for entry in entries), limits.FILE_BYTES)
        yield CalamineWorkbook.from_filelike(io.BytesIO(content))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is a locked or damaged workbook ({error}). Save it again, as .xlsx or CSV.") from None


def filled_sheets(path: Path) -> list[str]:
    with _opened(read_bytes(path), path) as book:
        return [name for name in book.sheet_names if book.get_sheet_by_name(name).height > 1]


def read_workbook(content: bytes, path: Path, layout: Layout) -> Table:
    """The named sheet; else the first that has the wanted headers; else the longest."""
    with _opened(content, path) as book:
        if layout.sheet is not None and layout.sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {layout.sheet!r}. {choices(layout.sheet, book.sheet_names)}")
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)[layout.skip :]
            for name in ([layout.sheet] if layout.sheet else book.sheet_names)
        }
    heads = {
        name: [[cell_text(cell).strip() for cell in row] for row in rows[: limits.HEADER_SEARCH_ROWS]]
        for name, rows in sheets.items()
        if rows
    }
    if not heads:
        raise InputError(f"{path} is empty. Export it again.")
    fitting = [name for name, head in heads.items() if any(holds(row, layout.names) for row in head)]
    name = fitting[0] if layout.names and fitting else max(heads, key=lambda sheet: len(sheets[sheet]))
    if len(fitting) > 1:
        log.warning(f"{path}: read the sheet {name!r} alone. Set `sheet` for another. {choices('', fitting)}")
    at = find_header(heads[name], layout, str(path))
    start = 0 if at is None else at + 1
    body = sheets[name][start:]
    cells = pd.DataFrame(
        {c: pd.array(as_texts(row[c] for row in body), dtype="str") for c in range(len(heads[name][0]))},
        index=pd.RangeIndex(len(body)) + layout.skip + start + 1,
    )
    return Table(str(path), cells, None if at is None else heads[name][at], unit="row").tidied()
