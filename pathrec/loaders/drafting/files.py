"""Reading the files that `init` was given: which hold tables or lists, and which are parts of one table."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.graph_schema.where import Where
from pathrec.loaders import words
from pathrec.loaders.drafting.ends import named_ends
from pathrec.loaders.drafting.exports import PART_NAME, Export, part_of, some
from pathrec.loaders.lists import ENTRY, OWNER, list_cells
from pathrec.loaders.sources import JSON_ENDINGS, TABLE_ENDINGS, WORKBOOK_ENDINGS, is_workbook, read_table
from pathrec.loaders.table import Layout, Table, is_header, is_header_word
from pathrec.loaders.text import ending, first_lines, media_type, unpacked
from pathrec.loaders.workbook import filled_sheets

_NETWORKX = "Read such a graph with networkx, and give it to `pathrec.read` or `db.load`."
_ADVICE = {
    **dict.fromkeys([".graphml", ".gexf", ".gml"], _NETWORKX),
    **dict.fromkeys([".npy", ".npz", ".jpg", ".jpeg", ".png"], "Vectors and images go in a node type's `features`."),
    **dict.fromkeys([".kg", ".link"], "`load --preset recbole` reads RecBole's knowledge graph."),
}


def frame_export(frame: pd.DataFrame) -> Export:
    if frame.empty:
        raise InputError("The frame has no rows, or no columns.")
    return Export([], "", read_table(frame, Layout()))


def read_exports(paths: Sequence[Path]) -> tuple[list[Export], list[str]]:
    """The tables, and a note on each file of a folder that is none."""
    groups: dict[object, list[Export]] = {}
    left_out = []
    for given in paths:
        files = _files_in(given) if given.is_dir() else [given]
        tables = [path for path in files if path is given or ending(path) in TABLE_ENDINGS or _role_ending(path)]
        # With no usual ending among them, the content must tell.
        tables = tables or [path for path in files if ending(path) not in (*_ADVICE, ".toml", ".md", ".py", ".zip")]
        left_out += _passed_over([path for path in files if path not in tables and ending(path) != ".toml"])
        headers = {path: stem for path in tables if (stem := _header_for(path, tables))}
        for path in (path for path in tables if path not in headers):
            try:
                header = max((file for file, stem in headers.items() if path.name.startswith(stem)), default=None)
                for export in _read(path, header):
                    header_row = enumerate(export.table.header or ())
                    if unread := [name for at, name in header_row if name and at in export.table.unread]:
                        left_out.append(f"Left out, as too large or too rare: {some(unread)} of {export}.")
                    shape = export.titles or export.table.header or ("a part" if part_of(path) else export.table.width)
                    groups.setdefault(("".join(export.name_words), str(shape), str(export.options)), []).append(export)
            except InputError as error:
                if not given.is_dir():
                    raise
                left_out.append(f"Left out: {error}")
    if not groups:
        found = " ".join([f"Tables end in {', '.join(TABLE_ENDINGS)}.", *left_out])
        raise InputError(f"There is no table among the files in {', '.join(map(str, paths))}. {found}")
    for group in groups.values():
        folders = list(dict.fromkeys(export.paths[0].parent.name for export in group))
        if len({re.sub(f"[^a-z]|{PART_NAME}", "", name.lower().split("=")[0]) for name in folders}) > 1:
            left_out.append(
                f"Unsure: the files like {group[0]} in {some(folders)} are read as one table. "
                "If each folder is a data set of its own, name just one."
            )
    return [part for group in groups.values() for part in _nodes_and_edges(_stacked(group))], left_out


def _nodes_and_edges(export: Export) -> list[Export]:
    """APOC exports a graph as one table, in which a row has either a node's id or an edge's two ends."""
    if not (ends := named_ends(export)) or ends[0].filled == 1:
        return [export]
    is_edge = (ends[0].cells != "") | (ends[1].cells != "")
    key = next((f for f in export.fields if f.is_id and ((f.cells != "") != is_edge).all()), None)
    if key is None:
        return [export]
    return [
        replace(
            export,
            table=replace(export.table, cells=export.table.cells[rows]),
            options={**export.options, "where": str(Where(sign, (), str(key.label), ""))},
        )
        for sign, rows in (("!=", ~is_edge), ("=", is_edge))
    ]


def _passed_over(files: list[Path]) -> list[str]:
    by_advice: dict[str, list[str]] = {}
    endings = Counter(map(ending, files))
    for path in files:
        name = path.name if endings[ending(path)] <= 10 else f"{endings[ending(path)]:,} {ending(path)} files"
        by_advice.setdefault(_ADVICE.get(ending(path), "If one is a table, name it."), []).append(name)
    return [
        f"Left out, for their endings: {some(list(dict.fromkeys(names)), 50)}. {advice}"
        for advice, names in by_advice.items()
    ]


def _files_in(folder: Path) -> list[Path]:
    unwanted = re.compile(r"(?i)[.~_]|readme|licen[cs]e")
    files = sorted(folder.glob("*")) + sorted(folder.glob("[!._]*/*"))
    return [path for path in files if not unwanted.match(path.name) and path.is_file()]


def _role_ending(path: Path) -> str:
    """The "item" of u.item."""
    word = ending(path)[1:]
    return word if word in words.USERS | words.ITEMS else ""


def _header_for(path: Path, files: Sequence[Path]) -> str | None:
    """neo4j-admin's movies_header.csv is the header of the files that start with "movies"."""
    named = re.match(r"(?i)(.+?)[-_.]headers?\.", path.name)
    return named[1] if named and sum(file.name.startswith(named[1]) for file in files) > 1 else None


def _read(path: Path, header: Path | None) -> list[Export]:
    if _ADVICE.get(ending(path)) == _NETWORKX:
        raise InputError(f"{path} is no table. {_NETWORKX}")
    stem = _role_ending(path) or Path(re.sub(r"(?i)\.gz$", "", path.name)).stem
    stem = path.parent.stem if re.match(r"part-[0-9]", stem) else stem  # as Spark writes a table
    if header:
        titles = list(read_table(header, Layout(least_width=2, header=False)).cells.iloc[0])
        table = read_table(path, Layout(least_width=len(titles), header=False))
        if table.width != len(titles):
            raise InputError(f"{path} has {table.width} columns, but {header.name} names {len(titles)}.")
        stem = re.sub(r"(?i)[-_.]headers?\..*", "", header.name)
        return [Export([path], stem, table, {"header": False}, {"separator": table.separator}, titles)]
    if ending(path) == ".parquet" or ending(path) in WORKBOOK_ENDINGS:
        return _tables(path, stem, [])
    lines = first_lines(path)
    if ending(path) in JSON_ENDINGS:
        return [_json(path, stem, "".join(lines))]
    remarks = _remarks(lines)
    lists = _lists(path, stem, [line for line in lines[len(remarks) :] if line.strip()], len(remarks))
    return [replace(export, remarks=" ".join(remarks)) for export in lists or _tables(path, stem, remarks)]


def _remarks(lines: list[str]) -> list[str]:
    """The comments at the top, but for a last one that could be the header."""
    count = len(list(itertools.takewhile(lambda line: re.match(r"[#%](?!\w)|sep=.$", line), lines[:-1])))
    if lines[0].startswith("%%MatrixMarket"):
        return lines[: count + 1]  # the next line has its size
    is_header = count and any(0 < lines[count - 1].count(mark) == lines[count].count(mark) for mark in "\t,;|")
    return lines[: count - bool(is_header)]


def _tables(path: Path, stem: str, remarks: list[str]) -> list[Export]:
    layout, sheets = Layout(least_width=2, skip=len(remarks), sniff_escape=True), {}
    if ending(path) in WORKBOOK_ENDINGS and is_workbook(media_type(content := b"".join(unpacked(path))), path):
        sheets = filled_sheets(content, path, layout)
    exports = []
    for name, table in (sheets or {stem: read_table(path, layout)}).items():
        options: dict[str, Any] = {"sheet": name} if len(sheets) > 1 else {}
        if table.header is None and len(table):
            if len(table.broken) > max(5, len(table) / 2):
                raise InputError(
                    f"The lines of {path} differ in length, so it is no table. If each is an id and then a list, "
                    "write a relation with lists = true."
                )
            if remarks or (table.broken and table.broken[0].line < table.cells.index[0]):
                options["skip"] = int(table.cells.index[0]) - 1
            options["header"] = False
        if len(table):
            dialect = {"separator": table.separator, "encoding": table.encoding}
            exports.append(Export([path], options.get("sheet", stem), table, options, dialect))
    if not exports:
        raise InputError(f"{path} has no rows. Export it again.")
    return exports


def _json(path: Path, stem: str, head: str) -> Export:
    if (first := re.match(r'\s*\{\s*"([^"]*)"\s*:\s*\[', head)) and not is_header_word(first[1]):
        with suppress(InputError):  # JSON Lines may begin so too
            lists = read_table(path, Layout(lists=True))
            return Export([path], stem, lists, {"lists": True}, {"encoding": lists.encoding})
    [export] = _tables(path, stem, [])
    if len(export.table) == 1 and (len(export.table.lists) > 1 or export.table.width > 50):
        advice = _NETWORKX if '"nodes"' in head else ""
        raise InputError(f"{path} holds one object, and a table has one for each row. {advice}".strip())
    return export


def _lists(path: Path, stem: str, lines: list[str], skip: int) -> list[Export]:
    """If the lines have ids in differing numbers."""
    separator = None
    rows = [cells for line in lines if all(map(_is_numbered, cells := list(filter(None, list_cells(line, None)))))]
    is_numbered = len(rows) > 0.8 * len(lines) and _is_ragged(rows, 0.9) and not _is_table(lines, 2)
    if ending(path) != ".adjlist" and not is_numbered:
        # Words could be a table's text, unless they come again and again.
        separator = next((mark for mark in "\t;," if sum(mark in line for line in lines) > len(lines) / 2), None)
        rows = [list(filter(None, list_cells(line, separator))) for line in lines]
        cells = list(itertools.chain(*rows))
        is_marked = separator or all(re.match(r"\S+:(\s|$)", line) for line in lines)
        recur = len(set(cells)) < 0.6 * len(cells) and _is_ragged(rows, 0.6)
        runs_on = any(line.count('"') % 2 for line in lines)
        if not (is_marked and recur) or runs_on or _is_table(lines, 1) or is_header(rows[0], rows[1:]):
            return []
    if len(rows) > 2 and all(row[:1] == [str(len(row) - 1)] for row in rows[:-1]):
        raise InputError(f"{path} has lists that start with their length, and no ids. Try `load --preset citeulike`.")
    layout = Layout(lists=True, skip=skip, separator=separator)
    if not _has_owners(table := read_table(path, layout)):
        table = read_table(path, layout := replace(layout, lists="lines"))
    options = {"lists": layout.lists, "skip": skip or None}
    return [Export([path], stem, table, options, {"separator": separator, "encoding": table.encoding})]


def _is_numbered(cell: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", cell) and re.search("[0-9]", cell))


def _is_ragged(rows: list[list[str]], most: float) -> bool:
    widths = Counter(map(len, rows))
    return len(widths) > 2 and max(widths.values()) < most * len(rows)


def _is_table(lines: list[str], least: int) -> bool:
    """Whether some mark is in nearly every line equally often, and at least that often."""
    bare = [re.sub('"[^"]*"', "", line) for line in lines]
    usual = [Counter(line.count(mark) for line in bare).most_common(1)[0] for mark in ("\t", ",", ";", "|", "::")]
    return any(count >= least and lines_with >= 0.9 * len(lines) for count, lines_with in usual)


def _has_owners(table: Table) -> bool:
    """The first of a basket's items is like the others: it comes again here and there, and as an entry too."""
    firsts = table[OWNER][~table.cells.index.duplicated()]
    runs = int((firsts != firsts.shift()).sum())
    return runs <= 1.2 * firsts.nunique() or firsts.isin(table[ENTRY]).mean() < 0.5


def _stacked(group: list[Export]) -> Export:
    if len(group) == 1:
        return group[0]
    group = sorted(group, key=lambda export: [None, *words.PARTS].index(part_of(export.paths[0])))
    escape = next(filter(None, (export.table.escape for export in group)), None)  # some days have no quotes
    cells = pd.concat([export.table.cells for export in group], join="inner")
    table = replace(group[0].table, cells=cells, escape=escape, unread={})
    dialect = {key: value for key, value in group[0].dialect.items() if all(e.dialect[key] == value for e in group)}
    return replace(group[0], paths=[export.paths[0] for export in group], table=table, dialect=dialect)
