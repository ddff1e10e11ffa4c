"""Times and ids keep their values, however a format stores them."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pathrec
from pathrec import InputError
from pathrec.loaders.columns import read_columns
from pathrec.loaders.times import times
from tests.loaders.reading import edges, manifest, nodes, read, saved

EIGHT = dt.datetime(2024, 3, 1, 8, tzinfo=dt.UTC).timestamp()


def seconds(*cells, form=None):
    return times(pd.Series(map(str, cells), dtype="str"), lambda at: f"line {at + 1}", form).tolist()


def parquet(int96=False, **columns):
    pq.write_table(pa.table(columns), "r.parquet", use_deprecated_int96_timestamps=int96, store_schema=False)
    return "r.parquet"


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-01 10:00 GMT+0200",
        "2024-03-01 03:00 GMT-5",
        "2024-03-01 13:30:00 UTC+05:30",
        "2024-03-01 13:30 gmt+530",
        "2024-03-01T18:00:00UTC+10",
        "01.03.2024 09:00 (UTC+01:00)",
        "Fri Mar 01 2024 09:00:00 GMT+0100 (Central European Standard Time)",
        "Fri, 01 Mar 2024 08:00:00 GMT",
    ],
)
def test_an_offset_after_gmt_is_ahead_of_it(cell):
    assert seconds(cell) == [EIGHT]


@pytest.mark.parametrize("zone", ["EST", "CET", "Etc/GMT+2"])
def test_a_zone_that_is_not_understood_is_no_time(zone):
    assert np.isnan(seconds(f"2024-03-01 08:00 {zone}")[0])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([86_400_000, 0, -86_400_000, 1_700_000_000_000], [86_400, 0, -86_400, 1.7e9]),
        ([63_072_000_000, 63_158_400_000, 946_684_800_000], [63_072_000, 63_158_400, 946_684_800]),
        ([1_700_000_000, 253_402_300_799], [1.7e9, 253_402_300_799]),
        ([1_700_000_000_000, 253_402_300_799_000], [1.7e9, 253_402_300_799]),
    ],
)
def test_a_column_has_one_unit(cells, expected):
    assert seconds(*cells) == expected


def test_seconds_among_milliseconds_are_refused():
    with pytest.raises(InputError, match=r"line 2: 1700000001 looks like seconds, but .* line 1 like milliseconds"):
        seconds(1_700_000_000_000, 1_700_000_001)


@pytest.mark.parametrize(
    ("spell", "form"),
    [
        (str, None),
        (lambda n: str(Decimal(n).scaleb(-9)), None),
        (lambda n: pd.Timestamp(n).isoformat(), None),
        (lambda n: pd.Timestamp(n).strftime("%d %b %Y %H:%M:%S.%f") + f"{n % 1000:03} GMT+0", None),
        (lambda n: pd.Timestamp(n).strftime("%Y %d %m %H:%M:%S.%f") + f"{n % 1000:03}", "%Y %d %m %H:%M:%S.%f"),
    ],
    ids=["count", "fraction", "ISO", "words", "pattern"],
)
@pytest.mark.parametrize("start", [1_700_000_000 * 10**9, -(10**18)])
def test_times_a_nanosecond_apart_keep_their_order(spell, form, start):
    exact = start + np.random.default_rng(0).integers(-1500, 1500, 300)
    found = np.array(seconds(*map(spell, exact.tolist()), form=form))
    np.testing.assert_array_equal(np.sign(found[:, None] - found), np.sign(exact[:, None] - exact))
    np.testing.assert_allclose(found, exact / 1e9, rtol=0, atol=1e-3)


@pytest.mark.parametrize("int96", [False, True])
def test_parquet_times(int96):
    ends = {"user": ["a", "a"], "item": ["x", "x"], "w": [1, 2]}
    close = pa.array([int(EIGHT) * 10**9 + 1, int(EIGHT) * 10**9], pa.timestamp("ns"))
    assert edges(pathrec.read(manifest(parquet(int96, **ends, t=close), weight="w", time="t")))[0][2] == 1
    far = pa.array([dt.datetime(9999, 12, 31), dt.datetime(2024, 1, 1)])
    assert edges(pathrec.read(manifest(parquet(int96, **ends, t=far), time="t"))) == [("a", "x", 253_402_214_400)]


def test_decimal_ids_lose_their_padding():
    ids = ["0", "100", "12345678901234567890123", "4.5", "42"]
    column = pa.array(map(Decimal, ids), pa.decimal128(38, 10))
    frame = pd.DataFrame({"user": "a", "item": column.to_pylist()})
    assert list(nodes(pathrec.read(manifest(parquet(user=["a"] * 5, item=column))))) == ids
    assert list(nodes(pathrec.read(manifest("r"), frames={"r": frame}))) == ids


@pytest.mark.parametrize(("kind", "limit"), [(np.float64, 2**53), (np.float32, 2**24)])
def test_a_float_that_stands_for_several_ids_is_refused(kind, limit):
    assert list(nodes(pathrec.read(manifest(parquet(user=["a"], item=kind([limit - 1])))))) == [str(limit - 1)]
    large = kind([1, limit])
    for source in (
        parquet(user=["a", "b"], item=large),
        pd.DataFrame({"user": "a", "item": large}),
        pd.DataFrame({"user": "a", "item": ["x", large[1]]}),
    ):
        with pytest.raises(InputError, match=r"row 2: .* not an exact id"):
            pathrec.read(manifest("r"), frames={"r": source})
        with pytest.raises(InputError, match=r"row 2: .* not an exact id"):
            read_columns(source, ["user", "item"])
    weighed = pathrec.read(manifest(parquet(user=["a"], item=[1], w=large[1:]), weight="w"))
    assert edges(weighed) == [("a", "1", limit)]


@pytest.mark.parametrize("rounded", ["9.78E+12", "1.2345678901234568e+17", "9007199254740992.0"])
def test_rounded_ids_that_would_merge_are_refused(rounded):
    with pytest.raises(InputError, match=r"(?s)2 rows are bad.*not an exact id"):
        read(f"user,item\na,{rounded}\nb,{rounded}\nc,1\n")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_when_asked(state):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for sheet, users in [(book.active, "xyz"), (book.create_sheet("Today"), "a")]:
        for row in [("user", "item"), *((user, 1) for user in users)]:
            sheet.append(row)
    book["Sheet"].sheet_state, book.active = state, 1
    book.save(content)
    file = saved("r.xlsx", content.getvalue())
    assert edges(pathrec.read(manifest(file))) == edges(pathrec.read(pathrec.init(file)), "R") == [("a", "1")]
    assert len(edges(pathrec.read(manifest(file, sheet="Sheet")))) == 3
