"""Every row is loaded, merged or rejected, and ids stay as they were written."""

import json

import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import pathrec
from pathrec import InputError
from tests.loaders.reading import edges, manifest, nodes, read, saved

RATINGS = 'Export\nuser,item,w,note\na,1,4,"two\nlines"\n\na,1,5,\n,1,3,\nb,1,x,"p,q"\nb,9,2,\nb,2\nb,3,1,\nc,2,1,\n'


@pytest.fixture
def dirty():
    items = {"file": saved("items.csv", "id,year\n1,1\n2,2\n2,3\n3,soon\n"), "id": "id", "properties": {"year": "int"}}
    return saved("m.toml", tomli_w.dumps(manifest(saved("r.csv", RATINGS), {"Item": items}, weight="w")))


def test_a_dry_run_names_each_problem_and_writes_nothing(cli, dirty, home):
    done = cli("load", dirty, "--dry-run", "--json")
    report = json.loads(done.out)
    assert done.status == 2 and "6 rows are bad, so a load would stop" in done.err
    assert sorted((p["file"], p["line"], p["kind"]) for p in report["problems"]) == [
        ("items.csv", 4, "duplicate"),
        ("items.csv", 5, "bad value"),
        ("r.csv", 6, "duplicate"),
        ("r.csv", 7, "empty id"),
        ("r.csv", 8, "bad value"),
        ("r.csv", 9, "unlisted"),
        ("r.csv", 10, "malformed"),
        ("r.csv", 11, "unlisted"),
    ]
    assert report["rows"] == {"read": 12, "loaded": 4, "merged": 2, "rejected": 6, "ignored": 0}
    shown = cli("load", dirty, "--dry-run", "--skip-bad-rows")
    assert shown.status == 0 and "line 11: '3' has a bad row of its own in items.csv" in shown.out
    assert not any(home.iterdir())


def test_a_dry_run_refuses_a_name_that_a_load_would(cli, dirty):
    assert "cannot name a data set" in cli("load", dirty, "--dry-run", "--name", "a:b").err


def test_rows_are_rejected_only_when_asked_and_go_to_a_file(dirty, home):
    with pytest.raises(InputError, match="--skip-bad-rows"):
        pathrec.read(dirty)
    dataset = pathrec.read(dirty, skip_bad_rows=True)
    assert edges(dataset) == [("a", "1", 5), ("c", "2", 1)]
    assert dataset.report.rejects == home / "rejected" / "test.csv"
    rejected = pd.read_csv(dataset.report.rejects)
    assert list(rejected["row"]) == ["3,soon", ",1,3,", 'b,1,x,"p,q"', "b,9,2,", "b,2", "b,3,1,"]


def test_rejected_rows_never_replace_an_input(dirty, tmp_path):
    with pytest.raises(InputError, match="one of the files to load"):
        pathrec.read(dirty, skip_bad_rows=True, rejects=tmp_path / "r.csv")
    assert (tmp_path / "r.csv").read_text() == RATINGS


def test_a_placeholder_is_leave_to_reject():
    dataset = read("user,item,w\na,1,n/a\na,2,3\n", weight="w", missing="n/a")
    assert dataset.report.rows["rejected"] == len(pd.read_csv(dataset.report.rejects)) == 1


ROW = st.tuples(st.sampled_from(["a", "b", "", '"c,\nd"']), st.sampled_from("12"), st.sampled_from(["1", "2", "NaN"]))


@settings(max_examples=12)
@given(st.lists(ROW | st.sampled_from([(), ("short",), ("a", "1", "1", "long")]), max_size=12))
def test_the_account_and_the_line_numbers_match_a_plain_reading(rows):
    text, kept, bad = "user,item,w\nz,1,1\n", {("z", "1"): 1.0}, []
    for row in rows:
        if len(row) == 3 and row[0] and row[2] != "NaN":
            kept[row[0].strip('"'), row[1]] = float(row[2])
        elif row:
            bad.append(text.count("\n") + 1)
        text += ",".join(row) + "\n"
    dataset = read(text, weight="w", skip_bad_rows=True)
    count = 1 + sum(map(bool, rows))
    merged = count - len(kept) - len(bad)
    assert dataset.report.rows == {
        "read": count,
        "loaded": len(kept),
        "merged": merged,
        "rejected": len(bad),
        "ignored": 0,
    }
    assert edges(dataset) == sorted((*pair, weight) for pair, weight in kept.items())
    assert (list(pd.read_csv(dataset.report.rejects)["line"]) if bad else []) == bad


def test_ids_that_a_spreadsheet_changed_are_named_with_the_cure():
    items = {"file": saved("items.csv", "id\n007\n12345678901234567890\n"), "id": "id"}
    ratings = "user,item\na,7.0\nb,12345678901234567890\n"
    with pytest.raises(InputError, match=r"spells '7\.0' as '007'.*id_type = \"int\" under \[nodes.Item\]"):
        read(ratings, nodes={"Item": items})
    integers = {"Item": {**items, "id_type": "int"}}
    assert edges(read(ratings, nodes=integers)) == [("a", "7"), ("b", "12345678901234567890")]
    with pytest.raises(InputError, match=r"'7\.5' in column 'item' is not a whole number"):
        read("user,item\na,7.5\n", nodes=integers)


@pytest.mark.parametrize(
    ("one", "other", "warning"),
    [
        ("7", "7.0", "'7' and '7.0' are two Item nodes"),
        ("DRAMA", "Drama.", "are two Item nodes"),
        ("e\u0301", "é", r"'e\u0301' and '\xe9'"),
        ("1.0", "2.0", "spelled like '1.0', not '1'"),
        ("9.78E+12", "x", "a spreadsheet rounded"),
        ("1", "10", None),
        ("0", "100", None),
    ],
)
def test_ids_that_look_alike_stay_apart_with_a_warning(caplog, one, other, warning):
    assert list(nodes(read(f"user,item\na,{one}\na,{other}\n"))) == [one, other]
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(("repeats", "merged"), [("mean", 3), ("sum", 6), ("latest", 4)])
def test_an_empty_weight_is_kept_only_when_asked(repeats, merged):
    content = "user,item,rating\na,1,\nb,1,2\nb,1,-\nb,1,4\n"
    keys = {"weight": "rating", "missing": "-", "repeats": repeats}
    with pytest.raises(InputError, match="line 2: column 'rating' is empty"):
        read(content, **keys)
    np.testing.assert_equal(edges(read(content, empty_weight="keep", **keys)), [("a", "1", np.nan), ("b", "1", merged)])
    with pytest.raises(InputError, match="line 6: 'x' in column 'rating' is not a number"):
        read(content + "c,1,x\n", empty_weight="keep", **keys)


def test_spaces_around_an_id_in_json_are_pointed_out(caplog):
    content = '{"user": "ann ", "item": 1}\n{"user": "ann", "item": 1}\n'
    assert edges(read(content, "ratings.jsonl")) == [("ann", "1"), ("ann ", "1")]
    assert "'ann' and 'ann ' are two User nodes" in caplog.text
