"""Large files pass through in pieces, and give what they would give whole."""

import random

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.graph_schema import edges
from pathrec.loaders import delimited, spool
from pathrec.loaders.sources import read_table
from pathrec.loaders.table import Layout

CELLS = ["a", "é", "", '"two\nlines"', '"say ""b"""']


@pytest.fixture
def small_pieces(monkeypatch):
    for module, name in [(spool, "PIECE_BYTES"), (spool, "HELD_BYTES"), (delimited, "_BATCH_CELLS")]:
        monkeypatch.setattr(module, name, 24)


@pytest.mark.parametrize(
    ("separator", "encoding", "end"), [(",", "utf-8", "\n"), ("\t", "utf-16", "\r\n"), (";", "cp1252", "\r")]
)
def test_cells_and_line_numbers_do_not_depend_on_where_pieces_end(small_pieces, tmp_path, separator, encoding, end):
    draw, lines = random.Random(0), ["An export in plain letters", "", f"user{separator}item"]
    expected, broken = {}, []
    for number in range(80):
        line, cell = len(lines) + 1, draw.choice(CELLS)
        if draw.random() < 0.1:
            lines.append("")
        elif draw.random() < 0.1:
            lines.append(separator.join("xyz"))
            broken.append(line)
        else:
            lines += f" u{number} {separator}{cell}".split("\n")
            expected[line] = [f"u{number}", cell[1:-1].replace('""', '"') if '"' in cell else cell]
    (tmp_path / "rows.txt").write_bytes(end.join(lines).encode(encoding))
    table = read_table(tmp_path / "rows.txt", Layout(("user", "item"), separator=separator))
    assert spool._mapped
    spool.release()
    assert dict(zip(table.cells.index, table.cells.to_numpy().tolist(), strict=True)) == expected
    assert [bad.line for bad in table.broken] == broken


@pytest.mark.parametrize(("last", "problem"), [(b"\xff,b\n", "is not utf-8"), (b"a\0,b\n", "holds a NUL")])
def test_a_fault_in_a_later_piece_has_its_line(small_pieces, tmp_path, last, problem):
    (tmp_path / "rows.csv").write_bytes(b"a,b\n" * 40 + last)
    with pytest.raises(pathrec.InputError, match=f"line 41, {problem}"):
        read_table(tmp_path / "rows.csv", Layout(encoding="utf-8"))


def test_a_files_digest_does_not_depend_on_blocks(monkeypatch):
    draw = np.random.default_rng(0)
    rows = pd.DataFrame(draw.integers(9, size=(50, 3)), columns=["user", "item", "order"]).astype("str")
    rows.loc[[3, 20], "user"] = ""
    ends = {"from": {"node": "User", "column": "user"}, "to": {"node": "Item", "column": "item"}}
    manifest = {"relations": [{"type": "BOUGHT", **ends, "repeats": "count"}]}
    whole = pathrec.read(manifest, frames={"BOUGHT": rows}, skip_bad_rows=True).report._digests
    monkeypatch.setattr(edges, "BLOCK_ROWS", 7)
    assert pathrec.read(manifest, frames={"BOUGHT": rows}, skip_bad_rows=True).report._digests == whole
