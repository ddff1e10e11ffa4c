"""The same table, as people and their programs save it."""

import codecs
import gzip
import io

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec import InputError
from pathrec.loaders import limits
from tests.loaders.reading import edges, manifest, nodes, read, saved

CSV = "user,item,rating\nJosé,007,4.5\nann,7,3\nann,NA,1\n"
EDGES = [("José", "007", 4.5), ("ann", "7", 3), ("ann", "NA", 1)]
FRAME = pd.DataFrame(EDGES, columns=["user", "item", "rating"])
HEADER, BODY = CSV.split("\n", 1)
NUMBERED = {"from": {"node": "User", "column": 1}, "to": {"node": "Item", "column": 2}, "weight": 3}
DAY = 1706659200  # 2024-01-31


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as book:
        for name, rows in sheets.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, header=False, index=False)
    return content.getvalue()


SAVED = {
    "plain.csv": CSV,
    "windows.csv": codecs.BOM_UTF8 + CSV.replace("\n", "\r\n").encode(),
    "mac.csv": CSV.replace("\n", "\r").rstrip(),
    "unicode.txt": CSV.replace(",", "\t").encode("utf-16"),
    "unmarked.txt": CSV.encode("utf-16-le"),
    "ansi.csv": CSV.encode("cp1252"),
    "german.csv": "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
    "quoted-commas.csv": CSV.replace("4.5", '"4,5"'),
    "colons.dat": CSV.replace(",", "::"),
    "bars.txt": CSV.replace(",", "|"),
    "aligned.txt": " " + CSV.replace(",", "    "),
    "padded.csv": CSV.replace(",", " , "),
    "quoted.csv": FRAME.to_csv(index=False, quoting=1),
    "index.csv": FRAME.to_csv(),
    "trailing.csv": CSV.replace("\n", ",\n"),
    "trailing-rows.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing-header.csv": HEADER + ",\n" + BODY,
    "titles.csv": "Ratings; all shops\nExported 2024-01-31,,\n\n" + CSV,
    "gaps.csv": HEADER + "\n\n,,\n" + BODY.replace("\n", "\n  \n") + "\n\n",
    "shouted.csv": " USER ,Item,Rating\n" + BODY,
    "joined.csv": CSV + CSV,
    "joined-marks.csv": 2 * (codecs.BOM_UTF8 + CSV.encode()),
    "dos.csv": CSV + "\x1a",
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "table.parquet": FRAME.to_parquet(),
    "indexed.parquet": FRAME.set_index("user").to_parquet(),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "text.xls": CSV.replace(",", "\t"),
    "array.json": FRAME.to_json(orient="records", indent=2),
    "book.xlsx": workbook(
        Notes=[["see", "over"]], Data=[["Title", *[None] * 3], [None] * 4, [None, *FRAME], *([None, *e] for e in EDGES)]
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_reads_the_same(name):
    assert edges(read(SAVED[name], name, weight="rating")) == EDGES


@pytest.mark.parametrize("separator", [",", ";", "\t", "::", "|", " "])
def test_columns_by_number_mean_no_header(separator):
    assert edges(read(BODY.replace(",", separator), **NUMBERED)) == EDGES


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CSV.replace(",", "~"), {"separator": "~", "weight": "rating"}),
        (CSV.encode("mac-roman"), {"encoding": "mac-roman", "weight": "rating"}),
        (CSV.replace("José", "'José'"), {"quote": "'", "weight": "rating"}),
        (CSV.replace("\n", ',"\\"a\\", b"\n'), {"escape": "\\", "weight": "rating"}),
        (CSV, {**NUMBERED, "header": True}),
        ("a title\n" + CSV, {**NUMBERED, "skip": 2}),
        (workbook(Old=[[*FRAME], ["x", "y", 1]], New=[[*FRAME], *EDGES]), {"sheet": "New", "weight": "rating"}),
    ],
    ids=["separator", "encoding", "quote", "escape", "header", "skip", "sheet"],
)
def test_keys_override_what_is_sniffed(content, keys):
    assert edges(read(content, **keys)) == EDGES


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('id,title\n1,"Heat, ""The"""\n2,"Two\nlines"\n', ['Heat, "The"', "Two\nlines"]),
        ('id\ttitle\n1\t"Weird" Al\n2\t12" single\n', ['"Weird" Al', '12" single']),
        ('id\ttitle\n1\t"Open\n2\t"Two\n""lines"""\n', ['"Open', 'Two\n"lines"']),
        ('id::title\n1::Léon: "Pro\n2::Up, up\n', ['Léon: "Pro', "Up, up"]),
        ("id;title\n1;A, b, c\n2;D, e, f\n", ["A, b, c", "D, e, f"]),
    ],
)
def test_names_keep_their_quotes_and_separators(content, names):
    items = {"Item": {"file": saved("items.txt", content), "id": "id", "name": "title"}}
    assert nodes(read("user,item\na,1\n", nodes=items)) == {"1": (names[0],), "2": (names[1],)}


@pytest.mark.parametrize(
    ("cells", "keys", "values"),
    [
        (["1,234.5", "2"], {}, [1234.5, 2]),
        (["1.234,5", "2,000"], {}, [1234.5, 2]),
        (["1\N{NO-BREAK SPACE}234,5", "\N{MINUS SIGN}2"], {}, [1234.5, -2]),
        (["$4.50", "1e2"], {}, [4.5, 100]),
        (["TRUE", "false"], {}, [1, 0]),
        (["no", "1"], {}, [0, 1]),
        (["1,234", "2"], {"decimal": ","}, [1.234, 2]),
        (["1,234", "2"], {"decimal": "."}, [1234, 2]),
    ],
)
def test_numbers(cells, keys, values):
    found = edges(read("user\titem\tw\na\t1\t{}\na\t2\t{}\n".format(*cells), weight="w", **keys))
    assert [weight for *_, weight in found] == values


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        *((cell, None) for cell in ["2024-01-31", "2024/1/31", "31.01.2024", "31/01/24", "1/31/2024 12:00 AM"]),
        *((cell, None) for cell in ["31 Jan 2024", "January 31, 2024", "2024-01-31T01:00:00+01:00", "20240131"]),
        *((cell, None) for cell in [DAY, DAY * 1000, DAY * 10**9, f"{DAY:,}", "2024-01-31 00:00:00 UTC"]),
        ("45322", "spreadsheet"),
        ("2024 31 01", "%Y %d %m"),
    ],
)
def test_times(cell, form):
    assert edges(read(f"user\titem\tt\na\t1\t{cell}\n", time="t", time_format=form)) == [("a", "1", DAY)]


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("", {}, "is empty"),
        ("\n\n", {}, "is empty"),
        (HEADER, {}, "no usable rows"),
        (bytes(range(256)), {}, "binary"),
        (gzip.compress(CSV.encode())[:-12], {"name": "r.csv.gz"}, "damaged gzip"),
        (SAVED["book.xlsx"][:-30], {}, "damaged workbook"),
        (b"PAR1 nothing PAR1", {"name": "r.parquet"}, "damaged Parquet"),
        (CSV, {"weight": "ratings"}, "no column 'ratings'. Did you mean 'rating'"),
        (CSV, {**NUMBERED, "weight": 9}, "no column 9, only 3"),
        ("user,item,Item,ITEM\na,1,2,3\n".replace("item", "iTem"), {}, "3 columns called 'item'"),
        (CSV.encode("cp1252"), {"encoding": "utf-8"}, "line 2, is not utf-8"),
        (CSV.replace("ann,7", 'ann,"7'), {}, "line 3: a quote is not closed"),
        (CSV.replace("José", '"\\"J\\""'), {}, "line 2: .*set escape"),
        (CSV.replace("4.5", "4,5"), {}, "line 2: it has more than the table's 3 fields"),
        ("user,item,w\na,1,5\na,2,n\n", {"weight": "w"}, "line 3: 'n' in column 'w' is not a number"),
        ("user;item;w\na;1;1.234\n", {"weight": "w"}, "line 2: .* decimals or thousands"),
        ("user,item,t\na,1,01/02/2024\n", {"time": "t"}, "line 2: .* the day or the month first"),
        ("user,item,t\na,1,13/02/2024\na,2,02/14/2024\n", {"time": "t"}, "in another order"),
        ("user,item,t\na,1,45322\n", {"time": "t"}, "a spreadsheet's day numbers"),
        ("user,item,t\na,1,2024-13-01\na,2,May\n", {"time": "t"}, "2 rows are bad"),
        ("user,item,w\n1,1,1\n2,2,2\nTotal,,3\n", {}, "line 4: it looks like a row of totals"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_their_cause(content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, **keys)


def test_a_missing_file_is_named():
    with pytest.raises(InputError, match=r"no file absent\.csv"):
        pathrec.read(manifest("absent.csv"))
    with pytest.raises(InputError, match="is a folder"):
        pathrec.read(manifest("."))


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("FILE_BYTES", CSV * 100, "more than the limit"),
        ("FILE_BYTES", gzip.compress(CSV.encode() * 100), "more than the limit"),
        ("LINE_BYTES", CSV + "x" * 5000, "line 5, is longer than the limit"),
        ("COLUMNS", HEADER + ",x" * 1000, "1,003 columns, past the limit"),
        ("ID_BYTES", CSV + "é" * 501 + ",1,1", "line 5: the id is longer than the limit"),
        ("BROKEN_LINES", CSV + "x\n" * 1001, "lines that do not fit the table. The first is line 5"),
    ],
    ids=["file", "unpacked", "line", "columns", "id", "broken"],
)
def test_limits(monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(InputError, match=message):
        read(content, "r.csv.gz" if isinstance(content, bytes) else "r.csv")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)  # sparse
    with pytest.raises(InputError, match="limit of 4 GiB"):
        pathrec.read(manifest("huge.csv"))


def test_a_frame_converts_valid_types_and_names_bad_rows(home):
    frame = pd.DataFrame(
        {
            "user": np.array([1, 2, 3, 4, 2**60 + 1], np.int64),
            "item": [7.0, "007", " ", None, np.int16(9)],
            "rating": np.array([4.1, np.nan, 3, 2, 1], np.float32),
            "when": pd.Timestamp("2024-01-31 01:00", tz="Europe/Oslo"),
        }
    )
    content = manifest("ratings.csv", weight="rating", time="when")
    with pytest.raises(InputError, match=r"(?s)3 rows are bad.*row 4: .*'item' is empty.*row 3: .*row 2: .*'rating'"):
        pathrec.read(content, frames={"RATED": frame})
    assert not any(home.iterdir())
    dataset = pathrec.read(content, frames={"ratings.csv": frame}, skip_bad_rows=True)
    assert edges(dataset) == [("1", "7", 4.1, DAY), (str(2**60 + 1), "9", 1, DAY)]


def test_typed_cells_keep_their_values():
    typed = {
        "half": np.float16([1.125]),
        "stay": pd.to_timedelta([90], "s"),
        "day": pd.period_range("2024-01-31", periods=1),
    }
    frames = {"r": pd.DataFrame({"user": [b"a"], "item": [1], **typed})}
    for weight, value in {"half": 1.125, "stay": 90}.items():
        content = manifest("r", weight=weight, time="day", decimal=",")
        assert edges(pathrec.read(content, frames=frames)) == [("a", "1", value, DAY)]


def test_a_header_that_is_read_as_data_is_pointed_out(caplog):
    assert len(edges(read("user,item\nann,x\nbob,y\n", **{**NUMBERED, "weight": None}))) == 3
    assert "starts with 'user', which was read as data" in caplog.text


def test_json_keeps_long_numbers_and_flattens_objects():
    content = '{"user": 12345678901234567890, "order": {"items": [1, "007"]}}\n{"user": 2, "order": {"items": []}}\n'
    found = edges(read(content, "orders.jsonl", to={"node": "Item", "column": "order.items"}))
    assert found == [("12345678901234567890", "007"), ("12345678901234567890", "1")]


def test_a_list_in_every_row_is_not_taken_for_the_columns():
    lists = {"from": {"node": "User", "column": 1}, "to": {"node": "Item", "column": 2, "split": "|"}}
    assert edges(read("0;a|b|c\n1;a|b\n2;d|e|f\n3;a|b|c\n", **lists))[:4] == [*zip("0001", "abca", strict=True)]
    with pytest.raises(InputError, match=r"Either ';' or '\|' could separate"):
        read("0;a|b|c\n1;d|e|f\n", **lists)
