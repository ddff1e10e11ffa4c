"""Small tables that users hand in, and those that they get back."""

import errno
from pathlib import Path

import pandas as pd
import pytest

from pathrec import InputError, PathrecError
from pathrec._row_files import write_batches
from pathrec.loaders.columns import parse_numbers, read_columns
from tests.loaders.reading import saved


@pytest.mark.parametrize("content", ["Rating;Item ID;USER\ntrue;007;a\n", "a\t007\t1\n"])
def test_columns_are_found_by_header_or_else_by_position(content):
    table = read_columns(saved("pairs.csv", content), ["user", "item"], ["rating", "rank"])
    assert table[["user", "item"]].to_numpy().tolist() == [["a", "007"]] and "rank" not in table
    assert list(parse_numbers(table["rating"])) == [1]


def test_an_empty_id_is_refused_with_its_line():
    with pytest.raises(InputError, match="line 3: the item is empty"):
        read_columns(saved("pairs.csv", "user,item\na,1\nb,\n"), ["user", "item"])


def test_text_stays_text():
    batches = [pd.DataFrame({"id": ["=1+1"]}), pd.DataFrame({"id": ["-7"]})]
    for name in ("rows.csv", "rows.parquet"):
        write_batches(batches, Path(name))
    assert Path("rows.csv").read_text() == "id\n'=1+1\n-7\n"
    assert list(pd.read_parquet("rows.parquet")["id"]) == ["=1+1", "-7"]


def test_a_failed_write_keeps_the_old_file():
    def batches():
        yield pd.DataFrame({"id": ["new"]})
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(PathrecError, match="No space left"):
        write_batches(batches(), Path(saved("rows.csv", "old")))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
