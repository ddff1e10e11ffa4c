"""Files of rejected rows. The one under PATHREC_HOME says which nodes each row names, so that they can be forgotten."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from pathrec import _files
from pathrec._files import replacing
from pathrec._row_files import check_destination, unguarded, write_rows
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.loaders.stored import Forgotten

COLUMNS = ["part", "file", "line", "reason", "row"]
# A further column, of JSON pairs of node type and id. An id is "" where it could not be read.
NODES = "nodes"
_WORD = re.compile(r"\w+(?:[.@+-]\w+)*")
_CELL_END = re.compile(r'::|[,;|\t"]')


def home_file(dataset: str) -> Path:
    return _files.home() / "rejected" / (re.sub(r"[^\w-]", "_", dataset) + ".csv")


def check_replaceable(path: Path) -> None:
    """Rejected rows replace only rejected rows: the manifest's other files are easily named by mistake."""
    check_destination(path)
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet as pq

            header = pq.read_schema(path).names
        else:
            header = list(pd.read_csv(path, nrows=0))
    except (OSError, ValueError):
        header = []
    if header[: len(COLUMNS)] != COLUMNS:
        raise InputError(
            f"{path} holds other data, perhaps as one of the files to load. Name another file for the rejected rows."
        )


def with_nodes(rows: pd.DataFrame, ends: pd.DataFrame, ids: pd.DataFrame) -> pd.DataFrame:
    """`ends` has the node types that each part reads from each file, and `ids` what it found in the lines it left."""
    wanted = rows[["file", "line"]].drop_duplicates().merge(ends.drop_duplicates())
    named = wanted.merge(ids, how="left").fillna({"id": ""})[["file", "line", "type", "id"]].drop_duplicates()
    by_line = defaultdict(list)
    for file, line, *node in named.to_numpy(object).tolist():
        by_line[file, line].append(node)
    lines = zip(rows["file"], rows["line"], strict=True)
    return rows.assign(**{NODES: [json.dumps(by_line[line], ensure_ascii=False) for line in lines]})


def of_forgotten(rows: pd.DataFrame, forgotten: Forgotten) -> Array:
    """Which rows name a forgotten node. Where the id could not be read, any word or cell of the row may be it."""
    places, ids = defaultdict[str, list[int]](list), defaultdict[str, list[str]](list)
    for at, (text, nodes) in enumerate(zip(rows["row"], rows[NODES], strict=True)):
        for node_type, id in json.loads(nodes):
            possible = [id] if id else [*_WORD.findall(text), *map(str.strip, _CELL_END.split(text))]
            places[node_type] += [at] * len(possible)
            ids[node_type] += possible
    found = np.zeros(len(rows), bool)
    for node_type, own in places.items():
        found[np.array(own)[forgotten.marks(node_type, ids[node_type])]] = True
    return found


def save(rows: pd.DataFrame, path: Path, keep_earlier: bool) -> None:
    with replacing(path) as draft:
        write_rows(rows, draft)
        if keep_earlier and path.is_file():
            write_rows(pd.concat([_read(path), _read(draft)]).fillna("").drop_duplicates(), draft)
        draft.chmod(0o600)


def is_named(dataset: str, node_type: str, id: str, *, surely: bool) -> bool:
    """Whether a data set's rejected rows name a node: `surely` as an id that was read, or else perhaps."""
    path = home_file(dataset)
    return path.is_file() and bool(_naming(_read(path), node_type, id, [] if surely else [id]).any())


def purge(dataset: str, node_type: str, id: str, name: str | None) -> int:
    """Remove the rows that name a node, or may. Returns their number."""
    path = home_file(dataset)
    if not path.is_file():
        return 0
    rows = _read(path)
    going = _naming(rows, node_type, id, filter(None, (id, name)))
    if going.all():
        path.unlink()
    elif going.any():
        save(rows[~going], path, keep_earlier=False)
    return int(going.sum())


def _naming(rows: pd.DataFrame, node_type: str, id: str, spellings: Iterable[str]) -> Array:
    """The rows with this id, and those whose id is not known that have all the words of a spelling."""
    sought = [(spelling, set(_WORD.findall(spelling))) for spelling in spellings]

    def names(text: str, nodes: str) -> bool:
        ids = [found for kind, found in json.loads(nodes) if kind == node_type] if nodes else [""]
        if id in ids or "" not in ids:
            return id in ids
        words = set(_WORD.findall(text))
        return any(own <= words if own else spelling in text for spelling, own in sought)

    return np.fromiter(map(names, rows["row"], rows.get(NODES, [""] * len(rows))), bool, len(rows))


def _read(path: Path) -> pd.DataFrame:
    try:
        rows = pd.read_csv(path, dtype=str, keep_default_na=False)
        if "row" in rows:
            return unguarded(rows)
    except ValueError:
        pass
    raise InputError(f"{path} is not as pathrec wrote it. Move or delete it, and try again.")
