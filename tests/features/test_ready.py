import numpy as np
import pandas as pd
import pydantic
import pytest

import pathrec
from pathrec.errors import InputError
from pathrec.loaders.features import FeatureSource, read_feature

IDS = np.array(["007", "1e3", "7", "7.0", "NA"], object)
LISTED = ["NA", "7", "1e3", "007", "7.0"]
LINES = "\n".join(LISTED)
VECTORS = np.array([[5, 1], [3, 1], [2, 1], [1, 1], [4, 1]], np.float16)  # the first number is the place in IDS


@pytest.fixture
def read(tmp_path):
    def read(nodes=IDS, **source):
        return read_feature("plot", FeatureSource(**source), ids=np.array(nodes, object), column=None, folder=tmp_path)[
            1
        ]

    return read


@pytest.fixture
def npy(tmp_path, read):
    def npy(vectors=VECTORS, text=LINES, **more):
        np.save(tmp_path / "v.npy", vectors)
        (tmp_path / "ids.txt").write_bytes(text.encode())
        return read(**{"file": "v.npy", "ids": "ids.txt", **more})

    return npy


@pytest.fixture
def parquet(tmp_path, read):
    def parquet(vectors, ids=LISTED, **more):
        pd.DataFrame({"sku": ids, "embedding": vectors}).to_parquet(tmp_path / "v.parquet")
        return read(file="v.parquet", **more)

    return parquet


@pytest.fixture
def graph(tmp_path, read):
    def graph(text, **more):
        (tmp_path / "g.txt").write_text(text)
        return read(["1", "2", "3"], graph="g.txt", **more).toarray().tolist()

    return graph


def test_lookalike_ids_keep_their_own_vectors_through_the_database(db, tmp_path):
    np.save(tmp_path / "v.npy", VECTORS)
    (tmp_path / "ids.txt").write_text("\n".join(LISTED))
    (tmp_path / "g.csv").write_text("item,neighbour,weight\n007,7.0,0.5\n")
    (tmp_path / "likes.csv").write_text("user,item\n" + "".join(f"u,{item}\n" for item in IDS))
    (tmp_path / "m.toml").write_text("""
        name = "test"
        [nodes.User]
        [nodes.Item]
        features.plot = { file = "v.npy", ids = "ids.txt" }
        features.near = { graph = "g.csv" }
        [[relations]]
        type = "LIKED"
        file = "likes.csv"
        from = { node = "User", column = "user" }
        to = { node = "Item", column = "item" }
    """)
    for dataset in (pathrec.read(tmp_path / "m.toml"), db.load(tmp_path / "m.toml")):
        assert dataset._graph.nodes("Item").ids.tolist() == IDS.tolist()
        assert dataset._graph.feature("Item", "plot")[:, 0].tolist() == [1, 2, 3, 4, 5]
        assert dict(dataset._graph.feature("Item", "near").todok()) == {(0, 3): 0.5}


@pytest.mark.parametrize(
    ("text", "more"),
    [
        ("\ufeff" + "\r\n".join(LISTED) + "\r\n\r\n", {}),
        ("item_id\n" + "\n".join(f'"{each}"' for each in LISTED), {}),
        ("asin\n" + "\n".join(LISTED), {"header": True}),
        ("row;sku\n" + "\n".join(f"{row};{each}" for row, each in enumerate(LISTED)), {"id": "sku"}),
    ],
)
def test_ids_files_as_people_save_them(npy, text, more):
    assert npy(text=text, **more)[:, 0].tolist() == [1, 2, 3, 4, 5]


def test_without_ids_row_n_is_id_n(npy):
    assert npy(nodes=["0", "2", "9"], ids=None)[:, 0].tolist() == [5, 2, 0]
    with pytest.raises(InputError, match="seem to start from 1"):
        npy(nodes=list("12345"), ids=None)


def test_rows_of_no_node_are_skipped_aloud_or_refused(npy, caplog):
    assert npy(nodes=["7", "8"])[:, 0].tolist() == [3, 0]
    assert "'NA'" in caplog.text
    with pytest.raises(InputError, match="no node has: 'NA'"):
        npy(nodes=["7", "8"], unlisted="error")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"vectors": np.where(VECTORS == 2, np.nan, VECTORS)}, "'1e3' hold NaN"),
        ({"vectors": np.where(VECTORS == 4, 1e300, VECTORS.astype(float))}, "'7.0' hold NaN, or a number too large"),
        ({"vectors": VECTORS[:4]}, "4 rows, but .* 5 ids"),
        ({"vectors": VECTORS[:, 0]}, "a row of numbers"),
        ({"vectors": np.array([{}] * 5)}, "numpy.save"),
        ({"text": "7\n7\nNA\n007\n1e3"}, "'7' more than once"),
        ({"text": "1\n2\n3\n4\n5"}, "none of the ids"),
        ({"text": "\n".join(f"{each},{row}" for row, each in enumerate(LISTED))}, "several columns"),
        ({"file": "absent.npy"}, "no file"),
    ],
)
def test_wrong_vectors_are_refused_by_name(npy, given, message):
    with pytest.raises(InputError, match=message):
        npy(**given)


def test_a_parquet_list_column(parquet):
    assert parquet([[5.0, 1], [3, 1], None, [1, 1], []])[:, 0].tolist() == [1, 0, 3, 0, 5]
    assert parquet([[2], [1]], ids=[8, 7], nodes=["7", "8"], id="SKU", vector="embedding").tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("vectors", "more", "message"),
    [
        ([[1, 2], [1], [1, 2], [1, 2], [1, 2]], {}, "'7' do not have 2 numbers"),
        ([[1, 2], [1, 2], [1, None], [1, 2], [1, 2]], {}, "'1e3' hold NaN"),
        ([["a"]] * 5, {}, "list of numbers"),
        ([[1]] * 5, {"vector": "embeding"}, "Did you mean 'embedding'"),
    ],
)
def test_wrong_parquet_vectors_are_refused_by_name(parquet, vectors, more, message):
    with pytest.raises(InputError, match=message):
        parquet(vectors, **more)


@pytest.mark.parametrize(
    ("text", "more"),
    [
        ("item\tneighbour\tweight\n1\t2\t0.5\n3\t1\t2\n", {}),
        ("1 2 0.5\n1 2 0.25\n3 1 2\n2 3 -1\n2 9 1\n", {}),
        ("1\t2\t0.5\n3\t1\t2\n", {"separator": "tab"}),
        ("w;b;a\n0,5;2;1\n2;1;3\n", {"id": "a", "neighbour": "b", "weight": "w"}),
    ],
)
def test_a_neighbour_graph(graph, text, more):
    assert graph(text, **more) == [[0, 0.5, 0], [0, 0, 0], [2, 0, 0]]


def test_a_graph_without_weights(graph):
    assert graph("1,2\n3,1\n") == [[0, 1, 0], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,neighbour,weight\n1,2,0.5\n3,1,high\n", "line 3"),
        ("item,neighbour,weight\n1,2,0.5\n3,,1\n", "line 3, has an empty cell"),
        ("from,to,rank\n1,2,1\n3,1,2\n", "Name the columns"),
    ],
)
def test_a_wrong_graph_names_the_cause(graph, text, message):
    with pytest.raises(InputError, match=message):
        graph(text)


@pytest.mark.parametrize(
    "source",
    [{}, {"file": "v.csv"}, {"text": "a", "images": "b"}, {"text": "a", "file": "b"}, {"graph": "g", "encoder": "x"}],
)
def test_keys_must_make_one_form(source):
    with pytest.raises(pydantic.ValidationError):
        FeatureSource(**source)
