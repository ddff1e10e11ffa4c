"""Finding the files that a manifest names, and reading each in its own format."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pathrec._row_files import has_guards, unguarded
from pathrec.errors import InputError
from pathrec.loaders import structured
from pathrec.loaders.lists import read_lists
from pathrec.loaders.spool import Spool
from pathrec.loaders.structured import read_json_lines
from pathrec.loaders.table import Layout, Table
from pathrec.loaders.text import decode, detect_encoding, ending, media_type, unpacked

Source: TypeAlias = str | PathLike[str] | pd.DataFrame

_HEAD_BYTES = 1 << 20
_MARKUP = rb"(?i)\s*<(\?xml|!doctype|html|table)"
WORKBOOK_ENDINGS = (".xlsx", ".xls", ".ods")
JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
_DELIMITED_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".inter")
_GRAPH_ENDINGS = (".sif", ".edges", ".edgelist", ".adjlist", ".mtx", ".nt")
TABLE_ENDINGS = (*_DELIMITED_ENDINGS, *_GRAPH_ENDINGS, ".parquet", *WORKBOOK_ENDINGS, *JSON_ENDINGS)


def find_files(patterns: Sequence[str], folder: Path) -> list[Path]:
    """Each name, or the files that it matches as a pattern, in order. None is listed twice."""
    files: list[Path] = []
    for pattern in patterns:
        path = folder / expanded(pattern)
        if not glob.has_magic(pattern) or os.path.exists(path):  # noqa: PTH110 (false for a name that the system refuses)
            files.append(path)
            continue
        matches = sorted(glob.glob(str(expanded(pattern)), root_dir=folder, recursive=True))  # noqa: PTH207
        if not matches:
            raise InputError(f"No file matches {path}. Patterns are relative to the manifest's folder.")
        files += [folder / match for match in matches]
    return list(dict.fromkeys(files))


def expanded(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser() if Path(path).parts[:1] == ("~",) else Path(path)


def is_workbook(kind: str, path: Path) -> bool:
    """`kind` is the content's media type: many ".xls" exports are text."""
    return "spreadsheet" in kind or (ending(path) in WORKBOOK_ENDINGS and not kind.startswith("text/"))


def read_table(source: Source, layout: Layout, label: str = "the frame") -> Table:
    if isinstance(source, pd.DataFrame):
        return structured.read_frame(source, label)
    if not isinstance(source, str | PathLike):
        raise InputError(f"Expected a file's path or a pandas DataFrame, not {type(source).__name__}.")
    path = expanded(source)
    content = Spool(unpacked(path))
    if ending(path) == ".parquet" or "parquet" in (kind := media_type(content.read(_HEAD_BYTES))):
        from pathrec.loaders.parquet import read_parquet

        return read_parquet(content.read(), path, layout)
    if is_workbook(kind, path):
        from pathrec.loaders.workbook import read_workbook

        return read_workbook(content.read(), path, layout)
    ours = has_guards(content)
    encoding = "utf-8" if ours else layout.encoding or detect_encoding(content, path)
    content = content if ours else Spool(decode(content, path, encoding))
    if ending(path) in WORKBOOK_ENDINGS and re.match(_MARKUP, content.read(_HEAD_BYTES)):
        raise InputError(f"{path} is HTML or XML under a workbook's name. Open it, and save it as .xlsx or CSV.")
    if layout.lists:
        return replace(read_lists(content.read(), path, layout), encoding=encoding)
    if ending(path) in JSON_ENDINGS:
        return replace(read_json_lines(content.read(), path, layout), encoding=encoding)
    from pathrec.loaders.delimited import read_delimited  # its libraries are slow to import

    table = replace(read_delimited(content, path, layout, strip=not ours), encoding=encoding)
    if ours and (cells := unguarded(table.cells)) is not table.cells:
        return replace(table, cells=cells).without_junk()
    table = table.tidied() if ours else table.without_junk()
    return replace(table, cells=unguarded(table.cells)) if layout.guarded else table
