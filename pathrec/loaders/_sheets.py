"""A program that writes the filled rows of a workbook's sheets as JSON. `workbook.py` runs it and watches its memory.

Arguments: the workbook, the file to write, the most cells to look at, and the sheet's name if only one is wanted.
"""

import datetime as dt
import json
import sys
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

DAMAGED, TOO_LARGE = 3, 4  # exit statuses


def _sheets(book: CalamineWorkbook, most_cells: int, wanted: list[str]) -> list[dict[str, Any]]:
    sheets = []
    for about in book.sheets_metadata:
        rows = []
        if not wanted or about.name in wanted:
            sheet = book.get_sheet_by_name(about.name)
            height, width = (end + 1 for end in sheet.end or (-1, -1))
            if (most_cells := most_cells - height * width) < 0:
                sys.exit(TOO_LARGE)
            cells = sheet.to_python(skip_empty_area=False)
            rows = [(number, row) for number, row in enumerate(cells, 1) if row.count("") < len(row)]
        sheets.append({"name": about.name, "visible": about.visible == SheetVisibleEnum.Visible, "rows": rows})
    return sheets


def _spelled(value: object) -> str:
    return value.isoformat() if isinstance(value, dt.date) else str(value)


if __name__ == "__main__":
    source, destination, most_cells, *wanted = sys.argv[1:]
    try:
        with Path(source).open("rb") as file:
            found = _sheets(CalamineWorkbook.from_filelike(file), int(most_cells), wanted)
        Path(destination).write_text(json.dumps(found, default=_spelled))
    except CalamineError as error:
        Path(destination).write_text(json.dumps(str(error)))
        sys.exit(TOO_LARGE if "limit exceeded" in str(error) else DAMAGED)
