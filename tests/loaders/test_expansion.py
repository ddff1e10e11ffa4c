"""A small file cannot ask for much memory, and columns that nobody names cost none."""

import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pathrec
from pathrec import InputError
from pathrec.graph_schema.schema import PROVENANCE
from pathrec.loaders import limits
from pathrec.loaders.sources import read_table
from pathrec.loaders.table import Layout
from pathrec.loaders.text import read_toml
from tests.loaders.reading import ITEM, edges, manifest, read, saved

ROWS = 2000
PAIRS = {"user": [f"u{n % 50}" for n in range(ROWS)], "item": [n // 50 for n in range(ROWS)]}
LONG = pa.DictionaryArray.from_arrays(np.arange(ROWS, dtype=np.int32) % 2, ["x" * 10_000, "y"])
UNPACKS = "unpacks to more than the limit"


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 1 << 16)


def parquet(columns, **options):
    pq.write_table(pa.table(columns), "r.parquet", compression="zstd", store_schema=False, **options)
    return "r.parquet"


@pytest.mark.parametrize(
    ("notes", "options"),
    [
        (LONG, {}),
        (LONG.dictionary_decode(), {"use_dictionary": False}),
        (["x" * 10_000] * ROWS, {"use_dictionary": False, "column_encoding": {"notes": "DELTA_BYTE_ARRAY"}}),
        (pa.array([b"x" * 10_000] * ROWS, pa.binary(10_000)), {}),
        (pa.ListArray.from_arrays(range(ROWS + 1), LONG), {}),
        (pa.ListArray.from_arrays(np.arange(ROWS + 1) * 1000, np.zeros(1000 * ROWS, bool)), {}),
    ],
    ids=["dictionary", "plain", "delta", "fixed", "list", "long list"],
)
def test_a_parquet_column_that_expands_matters_only_if_it_is_named(small_limit, caplog, notes, options):
    file = parquet({"notes": notes, **PAIRS, "part": ["train", "test"] * (ROWS // 2)}, **options)
    graph = pathrec.read(manifest(file))._graph
    assert (graph.edge_count("RATED"), graph.schema.main.columns) == (ROWS, ("part",))
    with pytest.raises(InputError, match=UNPACKS):
        pathrec.read(manifest(file, columns=["notes"]))
    pathrec.init(file)
    assert "Left out, as too large or too rare: notes" in caplog.text


def test_parquet_rows_are_counted_before_they_are_made(small_limit):
    with pytest.raises(InputError, match=UNPACKS):
        pathrec.read(manifest(parquet({"user": np.ones(500_000, np.int8), "item": np.ones(500_000, np.int8)})))


def events(rows, **keys):
    """The manifest of many events on three pairs, in a file like those of the first release's dumps."""
    pairs = pd.DataFrame({"user": ["a", "b", "a"], "item": ["b", "a", "a"], "t": [5.0, 5.0, 7.0], "w": [1.0, 1, 4]})
    table = pa.table(pairs.loc[np.repeat(range(3), rows)].reset_index(drop=True))
    content = manifest("r.parquet", to={**ITEM, "node": "User"}, columns=[], **keys)
    pq.write_table(table, "r.parquet", compression="zstd")
    return content


@pytest.mark.parametrize(
    "keys",
    [
        {"repeats": "count"},
        {"repeats": "count", "symmetric": True},
        {"repeats": "count", "time": "t"},
        {"repeats": "mean", "weight": "w"},
        {"repeats": "sum", "weight": "w", "time": "t", "symmetric": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [(20_000, 20_000, 1), (30_000, 10_000, 3)], ids=str)
def test_counting_runs_of_equal_rows_gives_what_unpacking_them_gives(monkeypatch, keys, rows):
    content = events(rows, **keys)
    expected = pathrec.read(content)
    monkeypatch.setattr(limits, "SMALL_BYTES", 330_000)
    monkeypatch.setattr(limits, "EXPANSION", 1)
    with pytest.raises(InputError, match=UNPACKS):
        read_table("r.parquet", Layout(("user", "item"), header=True))
    found = pathrec.read(content)
    assert (found.version, found.report.rows) == (expected.version, expected.report.rows)
    assert found.report._digests == expected.report._digests


def test_a_dump_of_millions_of_counted_events_loads_back(monkeypatch):
    ends = {end: pa.DictionaryArray.from_arrays(np.repeat([0, 1], [8_000_000, 5]), ["a", "b"]) for end in PAIRS}
    content = manifest(parquet(ends), repeats="count")
    dataset = pathrec.read(content)
    assert edges(dataset) == [("a", "a", 8_000_000), ("b", "b", 5)]
    assert pathrec.read(dataset.dump("backup")).version == dataset.version
    monkeypatch.setattr(limits, "REPEATED_CELLS", 10**7)
    with pytest.raises(InputError, match=UNPACKS):
        pathrec.read(content)


def test_more_events_than_a_file_may_hold_load_on_trust_and_their_dump_without(small_limit, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION", 1)
    content = events((20_000, 1, 1), repeats="count", time="t")
    np.save("v.npy", np.zeros((2, 65_000), bool))
    content["nodes"] = {"User": {"features": {"look": {"file": "v.npy", "ids": saved("ids.txt", "a\nb\n")}}}}
    with pytest.raises(InputError, match=f"{UNPACKS}.*PATHREC_TRUST_FILES"):
        pathrec.read(content)
    monkeypatch.setenv("PATHREC_TRUST_FILES", "1")
    dataset = pathrec.read(content)
    monkeypatch.delenv("PATHREC_TRUST_FILES")
    assert pathrec.read(dataset.dump("backup")).version == dataset.version


def test_rows_that_alternate_are_no_runs(small_limit):
    ends = dict.fromkeys(PAIRS, pa.DictionaryArray.from_arrays(np.arange(500_000) % 2, ["a" * 100, "b"]))
    with pytest.raises(InputError, match=UNPACKS):
        pathrec.read(manifest(parquet(ends), repeats="count"))


@pytest.mark.parametrize("name", ["r.parquet", "r.jsonl"])
def test_an_unnamed_column_is_read_when_it_is_asked_for(name):
    columns = {**PAIRS, "order": [{"id": n, "lines": [n, 7]} for n in range(ROWS)]}
    parquet(columns)
    saved("r.jsonl", "\n".join(map(json.dumps, pa.table(columns).to_pylist())))
    table = read_table(name, Layout(("user", "item"), header=True)).keeping(np.array([5, 3]))
    assert list(table.cells) == [0, 1]
    assert (list(table["order.id"]), list(table[4])) == (["5", "3"], ["5\x1f7", "3\x1f7"])


def test_a_side_relation_learns_its_rows_pairs_from_columns_that_it_does_not_name():
    tags = {"tag": [f"t{n}" for n in range(ROWS)], **PAIRS}
    content = manifest(saved("r.csv", "user,item\nu1,0\n"))
    content["relations"].append({"type": "TAGGED", "file": "t", "from": ITEM, "to": {"node": "Tag", "column": "tag"}})
    found, expected = (
        pathrec.read(content, frames={"t": source})._graph.edges("TAGGED").columns
        for source in (parquet(tags), pa.table(tags).to_pandas())
    )
    assert set(found[PROVENANCE[0]]) == set(PAIRS["user"])
    np.testing.assert_equal(found, expected)


def test_json_rows_may_have_keys_of_their_own_and_deep_lists():
    lines = [json.dumps({"user": n, "item": 1, f"key {n}": n}) for n in range(1500)]
    lines.append(f'{{"user": "deep", "item": {"[" * 600}7{"]" * 600}}}')
    found = edges(read("\n".join(lines), "r.jsonl"))
    assert len(found) == 1501 and found[-1] == ("deep", "7")
    assert list(read_table("r.jsonl", Layout()).cells) == [0, 1]


@pytest.mark.parametrize(
    ("name", "text"),
    [("r.csv.gz", "user,item\n" + "a,b\n" * rows) for rows in (100_000, 10_000)] + [("r.json.gz", str([[]] * 5000))],
    ids=["bytes", "cells", "objects"],
)
def test_gzip(small_limit, name, text):
    with pytest.raises(InputError, match=UNPACKS):
        read(gzip.compress(text.encode()), name)


def test_a_long_list_beside_a_long_text(small_limit):
    with pytest.raises(InputError, match=UNPACKS):
        read(f"user,item,note\na,{'|'.join('x' * 5000)},{'y' * 5000}\n", to={**ITEM, "split": "|"})


@pytest.mark.parametrize("cell", ["AZ1048576", "XFD1048576"])
def test_a_cell_far_from_the_table(monkeypatch, cell):
    monkeypatch.setattr(limits, "SMALL_BYTES", 8 << 20)
    book = openpyxl.Workbook()
    book.active.append(["user", "item"])
    book.active[cell] = 1
    book.save("r.xlsx")
    with pytest.raises(InputError, match="far from the table"):
        pathrec.read(manifest("r.xlsx"))


@pytest.mark.parametrize("part", ["a", '"a.b"', " 'a' "])
def test_a_key_of_many_parts(tmp_path, part):
    with pytest.raises(InputError, match="dotted parts"):
        read_toml(tmp_path / saved("m.toml", ".".join([part] * 1000) + " = 1"))


@pytest.mark.parametrize(("shape", "message"), [((10**12, 0), "have 0 numbers"), ((1, 20_000), UNPACKS)])
def test_vectors(small_limit, shape, message):
    np.save("v.npy", np.ones(shape, bool))
    items = {"Item": {"features": {"look": {"file": "v.npy"}}}}
    with pytest.raises(InputError, match=message):
        read("user,item\n" + "".join(f"a,{n}\n" for n in range(200)), nodes=items)
