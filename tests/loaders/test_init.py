"""From a folder of exports to a first similarity query, with no editing."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import pathrec
from pathrec import InputError
from pathrec.loaders.text import read_toml
from tests.loaders import exports
from tests.loaders.reading import edges, nodes, saved
from tests.loaders.shop import write_shop


def follow(cli, *files):
    """Draft a manifest, and do in memory what its suggested commands say."""
    load, similar = map(shlex.split, cli("init", *files, "--json").json["next"])
    dataset = pathrec.read(load[2], skip_bad_rows="--skip-bad-rows" in load)
    assert dataset.name == similar[2] and len(dataset.similar(*similar[3:]))
    return dataset


def outline(dataset):
    return [
        f"{r.source}{'=' if r.symmetric else '>'}{r.target}"
        + (f" {r.weight} {r.feedback}" if r.weight else "")
        + " timed" * r.timed
        for r in dataset._graph.schema.relations.values()
    ]


EXPORTS = {
    exports.reviews: ["Reviewer>Product overall rating timed", "Product>Category", "Product>Product"],
    exports.books: ["User>Book Book-Rating rating", "Book>BookAuthor"],
    exports.invoices: ["Customer>Product Quantity implicit timed", "Customer>Country"],
    exports.plays: ["User>Artist weight implicit", "User=User"],
    exports.clicks: ["Visitor>Item count implicit timed"] * 3,
    exports.loans: ["Patron>Catalogue count implicit timed", "Catalogue>Shelf"],
    exports.places: ["User>Business stars rating timed", "Business>Category", "Business>Amenity", "User=User"],
    exports.orders: ["Customer>Product quantity implicit timed", "Product>Category"],
    write_shop: [
        *["Customer>Product count implicit timed"] * 3,
        *["Customer=Customer", "Product>Category", "Product>Tag", "Customer>City"],
    ],
}


@pytest.mark.parametrize("write", EXPORTS, ids=lambda write: write.__name__)
def test_invented_exports(cli, write):
    Path("my export").mkdir()
    write(Path("my export"))
    dataset = follow(cli, "my export")
    assert outline(dataset) == EXPORTS[write]
    assert dataset.report.rows["rejected"] == (10 if write is exports.invoices else 0)


def test_movielens(cli, shared):
    dataset = follow(cli, shared / "data" / "ml-latest-small")
    assert outline(dataset)[0] == "User>Movie rating rating timed"
    assert dataset.report.relations["RATED"] == 100_836 and nodes(dataset, "Movie")["1"][0] == "Toy Story (1995)"


@pytest.mark.parametrize(
    "content",
    [
        "date,rating,movie_id,user_id\n2024-01-31,4,1,a\n2024-01-30,5,1,b\n",
        "user_id;movie_id;rating;date\na;1.0;4,0;45322\nb;1.0;5,0;45321\n",
        "# exported\na\t1\t4\t1706659200\nb\t1\t5\t1706572800\n",
    ],
    ids=["column order", "spreadsheet", "no header"],
)
def test_ratings_join_their_movies_however_they_are_saved(cli, content):
    dataset = follow(cli, saved("ratings.csv", content), saved("movies.csv", "movie_id,title\n1,Up\n2,Heat\n"))
    assert edges(dataset) == [("a", "1", 4, 1706659200), ("b", "1", 5, 1706572800)]
    assert nodes(dataset, "Movie") == {"1": ("Up",), "2": ("Heat",)}


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("written", "title"),
    [
        (r'"The \"Big\" One"', 'The "Big" One'),
        (r'"12\" Single"', '12" Single'),
        (r'"C:\Films\"', "C:\\Films\\"),
        (r'"a \""b"" c"', r'a \"b" c'),
    ],
)
def test_a_backslash_before_a_quote(cli, separator, written, title):
    plain = "".join(f"{n},Film {n}\n" for n in range(2, 300))
    ratings = saved("ratings.csv", "user_id,movie_id\na,1\nb,1\n")
    first = saved("movies-1.csv", "movie_id,title\n0,Up\n".replace(",", separator))
    second = saved("movies-2.csv", f"Films\nmovie_id,title\n{plain}1,{written}\n".replace(",", separator))
    assert nodes(follow(cli, ratings, second), "Movie")["1"] == (title,)
    both = pathrec.read(pathrec.init(ratings, first, second, out="both.toml"))
    assert nodes(both, "Movie")["1"] == (title,)


def test_what_was_sniffed_is_written_down_and_settles_the_next_export(caplog):
    header = "user;item;rating;date\n"
    draft = pathrec.init(saved("r.csv", f"{header}José;1;4,5;31/01/2024\nZoë;1;3;01/02/2024\n".encode("cp1252")))
    answer = {"separator": ";", "encoding": "cp1252", "decimal": ",", "time_format": "day-first"}
    assert answer.items() <= read_toml(draft)["relations"][0].items()
    saved("r.csv", f"{header}Zoë;1;1,250;01/02/2024\n".encode("cp1252"))
    assert edges(pathrec.read(draft)) == [("Zoë", "1", 1.25, 1706745600)]
    saved("r.csv", f"{header}Zoë;1;1;01/02/2024\n")
    assert edges(pathrec.read(draft)) == [("Zoë", "1", 1, 1706745600)]


def test_what_files_or_columns_disagree_on_is_not_written_down():
    days = saved("r-1.csv", "user,item\nZoë,1\n"), saved("r-2.csv", "user;item\nJosé;2\n".encode("cp1252"))
    items = saved("items.csv", "item_id\tprice\tmass\n1\t4,5\t0.25\n2\t3,5\t1.5\n")
    dataset = pathrec.read(pathrec.init(*days, items))
    assert edges(dataset, "R") == [("José", "2"), ("Zoë", "1")]
    assert nodes(dataset) == {"1": ("1", 4.5, 0.25), "2": ("2", 3.5, 1.5)}


@pytest.mark.parametrize("name", ["shop.xls", "shop.ods"])
def test_the_other_workbook_formats(name):
    dataset = pathrec.read(pathrec.init(Path(__file__).parents[1] / "fixtures" / "workbooks" / name))
    assert edges(dataset) == [("José", "007", 4.5, 1706702400), ("ann", "7", 3, 1706659200)]
    assert nodes(dataset) == {"007": ("Bond", True), "7": ("1984", False)}


def test_bad_rows_are_left_to_the_users_say(cli):
    done = cli("init", saved("r.csv", "user,item,rating\na,1,4\nb,1,n/a\n,1,2\nc,1,5\n"), "--out", "m.toml")
    assert "Bad rows: 2" in done.err and "pathrec load m.toml --skip-bad-rows" in done.out
    with pytest.raises(InputError, match="2 rows are bad"):
        pathrec.read("m.toml")


def test_ratings_among_several_kinds_of_words_are_no_times(cli):
    cells = [1, 2, 3, 4, 5, "unrated", "skipped", "later"]
    dataset = follow(cli, saved("r.csv", "user,item,rating\n" + "".join(f"u{cell},1,{cell}\n" for cell in cells)))
    assert (outline(dataset), dataset.report.bad_rows) == (["User>Item rating rating"], 3)


def test_what_cannot_be_read_for_sure_is_left_out_aloud(cli):
    done = cli("init", saved("r.csv", "user,item,date\na,1,01/02/2024\nb,1,03/02/2024\n"), "--out", "m.toml")
    assert "the day or the month first" in done.err and "# guess" in done.out
    assert outline(pathrec.read("m.toml")) == ["User>Item"]


def test_likes_and_dislikes_become_a_weight(cli):
    assert edges(follow(cli, saved("r.csv", "user,item,liked\na,1,TRUE\nb,1,FALSE\n"))) == [
        ("a", "1", 1),
        ("b", "1", 0),
    ]


@pytest.mark.parametrize(
    ("content", "weights"),
    [
        ("customer,sku,quantity\na,x,5\na,x,-5\nb,x,2\n", [0, 2]),
        ("user,item,vote\na,x,-1\nb,x,1\n", [-1, 1]),
        ("user,item,clicked,page,slot\na,x,0,3,1\nb,x,1,4,2\n", [0, 1]),
    ],
    ids=["returns", "votes", "clicks"],
)
def test_what_may_undo_a_liking_is_the_weight(content, weights):
    graph = pathrec.read(pathrec.init(saved("r.csv", content)))._graph
    assert list(graph.edges(graph.schema.main.name).weight) == weights


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are Unicode in any locale")
def test_an_ascii_locale_changes_nothing():
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "pathrec", "init", saved("thé.csv", "user,item\nZoë,x\n"), "--name", "café"]
    done = subprocess.run(command, env=ascii_only, capture_output=True, encoding="utf-8", check=True)
    assert "Zoë" in done.stdout and pathrec.read("café.toml").name == "café"


def test_odd_names_cannot_break_out_of_the_manifest():
    Path("a'b\n[x]").mkdir()
    file = saved("a'b\n[x]/r [1].csv", 'user,"item""\\ id",rating\n"a\n= 1",1,4\n')
    assert edges(pathrec.read(pathrec.init(file))) == [("a\n= 1", "1", 4)]


def test_refusals(cli):
    saved("m.toml", "mine")
    Path("empty").mkdir()
    for arguments, message in [
        ([saved("r.csv", "user,item\na,1\n"), "--out", "m.toml"], "--overwrite"),
        (["empty"], "no table"),
        (["absent.csv"], "no file"),
        ([saved("page.xls", "<table>\n<tr><td>user</td><td>item</td></tr>\n</table>")], "HTML or XML"),
        ([saved("names.csv", "name\nann\nbob\n")], "two columns of ids"),
        ([saved("half.csv", "item,rating\n1,4\n1,5\n")], "two columns of ids"),
        ([saved("titles.csv", "movie_id,title\n1,Up\n2,Heat\n")], "two columns of ids"),
        ([saved("wide.csv", "user,Up,Heat,Big\nann,4,,5\nbob,,3,1\n")], "a row for each pair"),
    ]:
        done = cli("init", *arguments)
        assert done.status == 2 and message in done.err
    assert Path("m.toml").read_text() == "mine"
