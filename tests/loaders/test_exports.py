"""Dumps load back equal, and other tools get the same graph."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pathrec
from pathrec import InputError
from tests.loaders.reading import ITEM, edges, manifest, nodes, read, saved
from tests.loaders.sample import IDS, sample

FIRST_RELEASE = Path(__file__).parents[1] / "fixtures" / "dump-1" / "manifest.toml"


def test_a_dump_loads_back_equal():
    dataset = pathrec.read(sample())
    restored = pathrec.read(dataset.dump("backup"))
    assert (restored.name, restored.version) == (dataset.name, dataset.version)


def test_a_dump_of_the_first_release_still_loads():
    dataset = pathrec.read(FIRST_RELEASE)
    assert dataset.version == pathrec.read(sample()).version
    assert edges(dataset)[0] == ("ann", "007", 5, 30)
    assert nodes(dataset)["NA"] == ("NA", None, 3.0, True, None)


TEXT = st.text(min_size=1, max_size=3).filter(str.strip)
WEIGHT = st.floats(-1e30, 1e30) | st.none()
ROW = st.tuples(st.sampled_from("ab"), st.sampled_from("ab") | TEXT, WEIGHT, st.floats(-1e9, 1e12))


@settings(max_examples=12)
@given(
    rows=st.lists(ROW, min_size=1, max_size=8),
    keys=st.fixed_dictionaries(
        {
            "repeats": st.sampled_from(["latest", "mean", "sum", "count"]),
            "time": st.sampled_from([None, "to"]),
            "bins": st.sampled_from([None, 3, [0.5, 2]]),
            "symmetric": st.booleans(),
            "empty_weight": st.just("keep"),
        }
    ),
)
def test_any_relation_loads_back_equal(tmp_path_factory, rows, keys):
    content = manifest("rows", to={**ITEM, "node": "User"}, weight="time", time_format="seconds", **keys)
    dataset = pathrec.read(content, frames={"rows": pd.DataFrame(rows, columns=["user", "item", "time", "to"])})
    assert pathrec.read(dataset.dump(tmp_path_factory.mktemp("dump"))).version == dataset.version


def test_a_dump_replaces_nothing():
    dataset = pathrec.read(sample())
    with pytest.raises(InputError, match="not an empty folder"):
        dataset.dump(".")


def test_ids_keep_their_spelling_and_their_own_vector():
    for dataset in (first := pathrec.read(sample()), pathrec.read(first.dump("backup"))):
        vectors = dict(zip(nodes(dataset), dataset._graph.feature("Item", "look")[:, 0], strict=True))
        assert vectors == {id: at + 1 for at, id in enumerate(IDS)}


def test_networkx():
    graph = pathrec.read(sample()).to_networkx()
    assert graph.nodes["Item", "NA"] == {"type": "Item", "name": "NA", "price": 3.0, "in_stock": True}
    assert graph["User", "ann"]["Item", "007"]["RATED"] == {"weight": 5, "time": 30, "part": "train"}
    assert graph.has_edge(("User", "ann"), ("User", "bob")) and graph.has_edge(("User", "bob"), ("User", "ann"))
    assert (len(graph), graph.number_of_edges()) == (2 + 5 + 2, 6 + 2 + 3)


def test_recbole_files_read_back():
    dataset = pathrec.read(sample())
    folder = dataset.to_recbole("tiny")
    assert sorted(path.suffix for path in folder.glob("tiny.*")) == [".inter", ".item", ".kg", ".link", ".net", ".user"]
    assert (
        (folder / "tiny.inter").read_text().startswith("user_id:token\titem_id:token\trating:float\ttimestamp:float\n")
    )
    back = pathrec.read(folder, preset="recbole")
    assert edges(back) == edges(dataset)
    assert edges(back, "IN_GENRE") == [(f"Item:{item}", f"Genre:{genre}") for item, genre in edges(dataset, "IN_GENRE")]
    np.testing.assert_array_equal(back._graph.properties("Item")["price"].dropna(), [0.1, 3.0])


def test_pytorch_geometric(monkeypatch):
    # On import it compiles two classes of its layers with TorchScript, which the newest torch lacks.
    monkeypatch.setattr(pytest.importorskip("torch").jit, "script", lambda code: code, raising=False)
    pytest.importorskip("torch_geometric")
    dataset = pathrec.read(sample())
    data = dataset.to_pyg()
    assert data.validate()
    rated, users, items = data["User", "RATED", "Item"], data["User"].node_id, data["Item"].node_id
    pairs = [(users[user], items[item]) for user, item in rated.edge_index.T.tolist()]
    assert [(*pair, weight) for pair, weight in zip(pairs, rated.edge_weight.tolist(), strict=True)] == [
        edge[:3] for edge in edges(dataset)
    ]
    assert data["Item"].x[:, 0].tolist() == [IDS.index(id) + 1 for id in items]
    assert data["User", "FRIEND", "User"].edge_index.tolist() == [[0, 1], [1, 0]]

    rated, rows = dataset.to_pyg("random:0.4")["User", "RATED", "Item"], dataset.split("random:0.4")
    for part, index in [("train", rated.edge_index), ("test", rated.test_label_index)]:
        expected = rows[rows["part"] == part]
        assert {(users[u], items[i]) for u, i in index.T.tolist()} == set(
            zip(expected["user"], expected["item"], strict=True)
        )

    saved("train.txt", "a\tis\tb\nb\tis\tc\na\thas\tc\n")
    saved("test.txt", "a\tis\tc\n")
    published = pathrec.read(".", preset="triples").to_pyg()["Entity", "is", "Entity"]
    assert published.edge_index[:, published.test_mask].tolist() == [[0], [2]]
    assert (published.train_mask.sum(), published.val_mask.sum()) == (2, 0)
    spelled = read("user,item,split\na,1,Train\na,2,validation\n").to_pyg()["User", "RATED", "Item"]
    assert (spelled.train_mask.tolist(), spelled.val_mask.tolist()) == ([True, False], [False, True])
