"""Small tables that users hand in, and those that they get back."""

import csv
import errno
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pathrec
from pathrec import InputError, PathrecError
from pathrec._row_files import write_batches, write_rows
from pathrec.loaders.columns import parse_numbers, read_columns
from pathrec.runs.tables import read_ids
from tests.loaders.reading import edges, manifest, read, saved


@pytest.mark.parametrize("content", ["Rating;Item ID;USER\ntrue;007;a\n", "a\t007\t1\n"])
def test_columns_are_found_by_header_or_else_by_position(content):
    table = read_columns(saved("pairs.csv", content), ["user", "item"], ["rating", "rank"])
    assert table[["user", "item"]].to_numpy().tolist() == [["a", "007"]] and "rank" not in table
    assert list(parse_numbers(table["rating"])) == [1]


@pytest.mark.parametrize("header", ["movie,stars,customer", "SKU,Vote,Client ID", "book_id,rating,memberNo"])
def test_columns_are_found_by_their_usual_names(caplog, header):
    table = read_columns(saved("pairs.csv", f"{header},score\n007,4,a,0.5\n"), ["item"], ["user", "rating"])
    assert table.to_dict("records") == [{"item": "007", "user": "a", "rating": "4"}] and not caplog.text


def test_two_headers_that_fit_are_named():
    with pytest.raises(InputError, match="'movie' or 'book' could be the item"):
        read_columns(saved("pairs.csv", "user,movie,book\na,1,2\n"), ["user", "item"])


def test_an_empty_id_is_refused_with_its_line():
    with pytest.raises(InputError, match="line 3: the item is empty"):
        read_columns(saved("pairs.csv", "user,item\na,1\nb,\n"), ["user", "item"])


def test_text_stays_text():
    batches = [pd.DataFrame({"id": ["=1+1"]}), pd.DataFrame({"id": ["-7"]})]
    for name in ("rows.csv", "rows.parquet"):
        write_batches(batches, Path(name))
    assert Path("rows.csv").read_text() == """id\n"'=1+1"\n-7\n"""
    assert list(pd.read_parquet("rows.parquet")["id"]) == ["=1+1", "-7"]


ID = st.text(""" '=+-@\t\r\n",;|:7a.é\N{NO-BREAK SPACE}""", min_size=1, max_size=4).filter(str.strip)


@settings(max_examples=15)
@given(st.lists(st.tuples(ID, ID), min_size=1, max_size=5, unique=True))
@example([("@u1", "-i26"), ("'@u1", "'tis"), ("''=x", "'-7"), ("-7", "'")])
@example([("a", "''@x")])
def test_our_own_csv_is_inert_and_reads_back_exactly(tmp_path_factory, pairs):
    file = tmp_path_factory.mktemp("rows") / "rows.csv"
    rows = pd.DataFrame(pairs, columns=["user", "item"]).assign(rating=-0.5)
    write_batches([rows[:1], rows[1:]], file)
    with file.open(newline="", encoding="utf-8") as opened:
        for cell in (cell for row in csv.reader(opened) for cell in row):
            assert not cell.lstrip().startswith(tuple("=+-@")) or float(cell) is not None
    assert list(read_columns(file, ["user", "item"]).itertuples(index=False, name=None)) == pairs
    assert edges(pathrec.read(manifest(file, weight="rating"))) == sorted((*pair, -0.5) for pair in pairs)
    write_rows(rows[["item"]], file)
    assert read_ids(str(file)) == list(rows["item"])


def test_the_apostrophes_of_a_users_own_file_are_text():
    assert edges(read("user,item\n'@u1,'tis\n")) == [("'@u1", "'tis")]
    assert edges(read("""user,item\n"'@u1","x"\n"@u1","x"\n""")) == [("'@u1", "x"), ("@u1", "x")]
    assert read_ids(saved("deny.csv", "item\n'-i26\n-i26\n")) == ["'-i26", "-i26"]


def test_our_rows_are_still_understood_when_another_program_saved_them_again():
    assert read_ids(saved("deny.csv", "rank;item\r\n1;'-i26\r\n2;'tis\r\n3;-7\r\n")) == ["-i26", "'tis", "-7"]


def test_rejected_rows_read_back():
    rejects = read("user,item\n=a,\nb,1\n", skip_bad_rows=True).report.rejects
    assert list(read_columns(rejects, ["row"])["row"]) == ["=a,"]


def test_a_failed_write_keeps_the_old_file():
    def batches():
        yield pd.DataFrame({"id": ["new"]})
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(PathrecError, match="No space left"):
        write_batches(batches(), Path(saved("rows.csv", "old")))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
