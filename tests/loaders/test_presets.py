"""Published layouts: in miniature, and the real ones that are quick to read."""

import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

import pathrec
from pathrec import InputError, _files
from tests.loaders.reading import edges, nodes, saved

SMALL = {
    "README.txt": "Summary\n=======\n\nUsage License\n=============\n\nFor research only.\n\nCitation\n========\n",
    "ratings.csv": "userId,movieId,rating,timestamp\r\n1,1,4.5,9\r\n",
    "movies.csv": 'movieId,title,genres\r\n1,"Up, Up (2009)",Comedy|Drama\r\n2,Untitled,(no genres listed)\r\n',
    "tags.csv": "userId,movieId,tag,timestamp\r\n1,1,balloons,9\r\n",
}


def read(preset, files):
    for name, content in files.items():
        saved(name, content)
    return pathrec.read(".", preset=preset)


@pytest.mark.parametrize(
    ("preset", "folder", "counts"),
    [
        ("movielens", "ml-100k", {"User": 943, "Movie": 1682, "RATED": 100_000, "Occupation": 21}),
        ("movielens-hin", "movielens-hin", {"User": 943, "RATED": 100_000, "IN_GENRE": 2891, "Age": 8}),
        ("yelp", "yelp-hin", {"User": 16_239, "Business": 14_284, "RATED": 198_397, "FRIEND_OF": 79_295}),
        ("amazon", "amazon-hin", {"User": 6170, "Item": 2753, "RATED": 195_791, "Brand": 334, "View": 3857}),
        ("citeulike", "citeulike-t", {"User": 7947, "Article": 25_975, "SAVED": 134_860, "TAGGED": 290_830}),
        ("recbole", "ml-100k-recbole", {"User": 943, "Item": 1682, "Entity": 34_628, "LINKED_TO": 1598}),
        ("lattice", "amazon-baby", {"User": 19_445, "Item": 7050, "INTERACTED": 160_792}),
    ],
)
def test_real_data_has_its_published_counts(shared, preset, folder, counts):
    report = pathrec.read(shared / "data" / folder, preset=preset).report
    assert counts.items() <= {**report.nodes, **report.relations}.items()
    assert report.rows["rejected"] == 0


def test_movielens_1m():
    files = {
        "ratings.dat": "1::2::5::978300760\n",
        "movies.dat": "2::Léon: A Film (1994)::Crime|Drama\n".encode("latin-1"),
        "users.dat": "1::F::1::10::01234\n",
    }
    dataset = read("movielens", files)
    assert edges(dataset) == [("1", "2", 5, 978300760)]
    assert nodes(dataset, "Movie") == {"2": ("Léon: A Film (1994)", 1994)}
    assert nodes(dataset, "User") == {"1": ("1", 1, "F", "K-12 student", "01234")}
    assert edges(dataset, "OF_AGE") == [("1", "<18")]


def test_douban_keeps_the_direction_of_follows():
    names = ["user_movie", "user_group", "user_user", "movie_actor", "movie_director", "movie_type"]
    dataset = read("douban", {f"{name}.dat": "2\t1\t1\n" for name in names})
    assert edges(dataset, "FOLLOWS") == [("2", "1")] and set(dataset.report.relations.values()) == {1}


def test_citeulike_lines_start_with_a_count():
    files = {"users.dat": "2 0 2\n1 1", "citations.dat": "1 1\n1 0\n0", "tags.dat": "a\nb", "item-tag.dat": "0\n0\n1 1"}
    dataset = read("citeulike", files)
    assert edges(dataset, "SAVED") == [("0", "0"), ("0", "2"), ("1", "1")]
    assert (edges(dataset, "TAGGED"), edges(dataset, "CITATION")) == ([("2", "1")], [("0", "1")])
    with pytest.raises(InputError, match=r"users\.dat, line 2: it starts with '3' but lists 1"):
        read("citeulike", {"users.dat": "2 0 2\n3 1"})


@pytest.mark.parametrize(
    ("preset", "files"),
    [
        ("lattice", {"train.json": '{"0": [2]}', "val.json": '{"0": [1]}', "test.json": '{"0": [0], "1": []}'}),
        ("mmrec", {"baby.inter": "userID\titemID\trating\tx_label\n0\t2\t0\t0\n0\t1\t0\t1\n0\t0\t0\t2\n"}),
    ],
)
def test_multimodal_layouts_keep_their_split_and_features(preset, files):
    vectors = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
    np.save("image_feat.npy", vectors)
    dataset = read(preset, {**files, "i_id_mapping.csv": "asin\titemID\nB2\t2\n007\t0\nB1\t1\n"})
    assert list(dataset._graph.edges("INTERACTED").columns["split"]) == ["test", "valid", "train"]
    assert nodes(dataset) == {"0": ("007",), "1": ("B1",), "2": ("B2",)}
    np.testing.assert_array_equal(dataset._graph.feature("Item", "image"), vectors)


@pytest.mark.parametrize(
    ("preset", "header"),
    [("recbole", "user_id:token,item_id:token,RATING:float,x:token"), ("mmrec", "userID,itemID,RATING,x_label")],
)
def test_a_bad_row_is_named_by_file_and_line(preset, header):
    with pytest.raises(InputError, match=r"a\.inter, line 4: 'x' in column 'RATING'"):
        read(preset, {"a.inter": f"{header}\n0,0,4,0\n\n0,1,x,0\n"})


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({**SMALL, "movies.csv": "movieId,title,genres\n1,Up,Drama\n\n,Heat,Crime\n"}, "movies.csv, line 4"),
        ({**SMALL, "tags.csv": "movieId,tag\n1,\n,funny\n"}, "tags.csv, line 3"),
        (
            {"ratings.dat": "1::2::5::9\n", "movies.dat": "2::Up::Drama\n", "users.dat": "\n1::F::old::10::01234\n"},
            "users.dat, line 2",
        ),
    ],
)
def test_a_bad_row_of_movielens_is_named_by_file_and_line(files, place):
    with pytest.raises(InputError, match=place):
        read("movielens", files)


def atomic(*lines):
    return "".join(line.replace(" ", "\t") + "\n" for line in lines)


@pytest.mark.parametrize(
    ("inter", "item", "values"),
    [
        (("user_id:token artist_id:token weight:float tag_value:token_seq", "u i 30 7"), "artist_id", (30,)),
        (
            ("review_id:token user_id:token business_id:token stars:float date:float", "r u i 4 9"),
            "business_id",
            (4, 9),
        ),
        (("user_id:token play_hours:float products:token product_id:token timestamp:float", "u 2 5 i 9"), "id", (2, 9)),
        (("transaction_date:float customer_id:token product_id:token amount:float", "9 u i 2"), "product_id", (2, 9)),
        (("user_id:token zone:float venue_id:token click_times:float", "u 60 i 3"), "venue_id", ()),
        (("session_id:token artist_id:token track_id:token", "u a i"), "track_id", ()),
    ],
    ids=["lastfm", "yelp", "steam", "ta-feng", "venues", "tracks"],
)
def test_recbole_fields_have_each_data_sets_own_names(inter, item, values):
    items = atomic(f"{item}:token title:token", "i Up") if item != "id" else atomic("title:token id:token", "Up i")
    dataset = read("recbole", {"a.inter": atomic(*inter), "a.item": items})
    assert edges(dataset, dataset._graph.schema.main.name) == [("u", "i", *values)]
    assert nodes(dataset) == {"i": ("Up",)}


def test_recbole_fields_that_leave_a_doubt_are_refused():
    with pytest.raises(InputError, match="identifies the item"):
        read("recbole", {"a.inter": atomic("user_id:token artist_id:token track_id:token", "u a t")})


def test_a_recbole_label_is_the_implicit_weight():
    files = {"a.inter": atomic("user_id:token item_id:token label:float", "u i 0", "u j 1")}
    for dataset in (read("recbole", files), pathrec.read(pathrec.init("."))):
        main = dataset._graph.schema.main
        assert (edges(dataset, main.name), main.feedback) == ([("u", "i", 0), ("u", "j", 1)], "implicit")


def test_lattice_items_are_whole_numbers():
    with pytest.raises(InputError, match=r"train\.json: the list of '0' holds more than ids"):
        read("lattice", {"train.json": '{"0": [2, null]}', "val.json": '{"0": [1]}', "test.json": '{"0": [0]}'})
    with pytest.raises(InputError, match=r"train\.json, list 2: 'x' in column 2 is not a whole number"):
        read("lattice", {"train.json": '{"0": [2], "1": ["x"]}'})


def test_lightgcn_keeps_its_split_and_no_places_in_the_lists():
    columns = read("lightgcn", {"train.txt": "0 1 2\n", "test.txt": "0 3\n"})._graph.edges("INTERACTED").columns
    assert {name: list(cells) for name, cells in columns.items()} == {"split": ["train", "train", "test"]}


def test_recbole_keeps_its_split_and_the_lines_of_its_parts():
    files = {f"a.{part}.inter": atomic("user_id:token item_id:token", f"u {part}") for part in ("train", "test")}
    assert list(read("recbole", files)._graph.edges("INTERACTED").columns["split"]) == ["test", "train"]
    with pytest.raises(InputError, match=r"a\.valid\.inter, line 3"):
        read("recbole", {"a.valid.inter": atomic("user_id:token item_id:token", "u i", " j")})


@pytest.mark.parametrize(
    ("preset", "folder", "message"),
    [("yelpp", ".", "Did you mean 'yelp'"), ("yelp", None, "needs the folder"), ("yelp", ".", "no user_business.dat")],
)
def test_refusals(preset, folder, message):
    with pytest.raises(InputError, match=message):
        pathrec.read(folder, preset=preset)


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The archive on a local server, beside its checksum."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in SMALL.items():
            archive.writestr(f"ml-latest-small/{name}", text)
    saved("small.zip", content.getvalue())
    saved("small.zip.md5", f"MD5 (small.zip) = {hashlib.md5(content.getvalue()).hexdigest()}\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        monkeypatch.setenv("PATHREC_MOVIELENS_URL", f"http://127.0.0.1:{server.server_port}/small.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_files, "downloads", lambda: tmp_path / "cache")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield Path("small.zip")
        server.shutdown()


def test_movielens_small_is_downloaded_once_and_shows_its_terms(cli, published):
    for _ in range(2):
        done = cli("load", "--preset", "movielens-small", "--dry-run", "--json")
        assert done.json["relations"] == {"RATED": 1, "IN_GENRE": 2, "TAGGED": 1}
        assert "For research only." in done.err
        published.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("gone", "message"), [(None, "published checksum"), ("small.zip.md5", "not the expected"), ("small.zip", "is gone")]
)
def test_a_failed_download_leaves_nothing(cli, published, gone, message):
    published.write_bytes(published.read_bytes()[:-40])
    if gone:
        Path(gone).unlink()
    done = cli("load", "--preset", "movielens-small", "--dry-run")
    assert done.status == 1 and message in done.err
    assert not list(Path().glob("cache/*/*"))
