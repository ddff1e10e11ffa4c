"""A mark within ids, times or names is not what separates the columns."""

import pytest

import pathrec
from pathrec import InputError
from pathrec.loaders.columns import read_columns
from pathrec.loaders.sources import read_table
from pathrec.loaders.table import Layout
from pathrec.runs.tables import read_ids
from tests.loaders.reading import edges, read, saved

ROWS = {
    "prefixes": lambda n: [f"{['Drug', 'Gene'][n % 2]}::D{n}", f"Illness::ICD:{7 * n}"],
    "a prefix": lambda n: [f"Side Effect::C{n}", f"{n}", "5"],
    "bars": lambda n: [f"u|{n}", f"i|{n}"],
    "semicolons": lambda n: [f"u;{n}", f"i;{n}", "3"],
    "commas": lambda n: [f"u,{n}", f"i,{n}"],
    "times": lambda n: ["ab"[n % 2], f"x{n}", f"2024-03-01 10:{n:02} GMT-0500"],
    "dates": lambda n: [f"u{n}", f"x{n}", f"Mar {n}, 2024 10:00"],
    "names": lambda n: [f"Smith {n}, Ann", f"Story {n}, The"],
    "places": lambda n: [["ann", "bob"][n % 2], "New York", "4"],
    "decimals": lambda n: [f"{n}", f"x {n}", f"4,{n}"],
    "lists": lambda n: [f"{n}", f"Film {n}", "|".join("abc"[: 1 + n % 3])],
}
CASES = [
    (kind, mark) for kind in ROWS for mark in ("\t", ",", ";", "|", "::", " ") if mark not in "".join(ROWS[kind](1))
]


@pytest.mark.parametrize(("kind", "mark"), CASES)
def test_the_real_separator_wins(kind, mark):
    for count, header in [(3, []), (25, []), (3, ["user", "item", "more"])]:
        rows = [ROWS[kind](n + 1) for n in range(count)]
        lines = [header[: len(rows[0])], *rows] if header else rows
        file = saved("rows.txt", "".join(mark.join(line) + "\n" for line in lines))
        assert read_table(file, Layout(least_width=2)).cells.to_numpy().tolist() == rows


@pytest.mark.parametrize(("name", "mark"), [("e.tsv", "\t"), ("e.csv", ","), ("e.dat", "|")])
def test_init_and_load_and_pairs_agree(name, mark):
    pairs = [(f"user::{n}", f"item::{n}") for n in range(3)]
    content = "".join(mark.join(pair) + "\n" for pair in pairs)
    ends = {"from": {"node": "User", "column": 1}, "to": {"node": "Item", "column": 2}}
    assert edges(read(content, name, **ends)) == edges(pathrec.read(pathrec.init(name)), "E") == pairs
    assert list(read_columns(name, ["user", "item"]).itertuples(index=False, name=None)) == pairs


@pytest.mark.parametrize("ids", [["item::1", "item::2"], ["Drug::a", "Gene::b"], ["Drug::a"], ["sku|1", "sku|2"]])
@pytest.mark.parametrize("header", [[], ["item"]])
def test_a_list_of_ids_stays_one_column(ids, header):
    assert read_ids(saved("deny.csv", "\n".join([*header, *ids]))) == ids


def test_one_bad_line_does_not_change_the_separator():
    content = "".join(f"Drug::{n},Gene::{n}{',x' * (n == 5)}\n" for n in range(20))
    table = read_table(saved("e.txt", content), Layout(least_width=2))
    assert (table.separator, [bad.line for bad in table.broken]) == (",", [6])


def test_a_real_doubt_is_named():
    with pytest.raises(InputError, match="Either ';' or ',' could separate"):
        read_columns(saved("pairs.csv", "u1;a,i1;b\nu2;c,i2;d\n"), ["user", "item"])


def test_tabs_between_the_words_of_a_text_separate_nothing():
    rows = [[f"{n}", "\t".join("a" * 5 * n)] for n in range(1, 6)]
    file = saved("plots.dat", "".join("::".join(row) + "\n" for row in rows))
    assert read_table(file, Layout()).cells.to_numpy().tolist() == rows
