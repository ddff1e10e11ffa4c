"""What each key of a manifest does, and how a wrong one is refused."""

import copy
from contextlib import suppress

import pandas as pd
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import pathrec
from pathrec import InputError
from pathrec.loaders import limits
from pathrec.loaders.manifest import End, Manifest, NodeSpec, RelationSpec, parse_manifest, read_manifest
from tests.loaders.reading import ITEM, USER, edges, manifest, nodes, read, saved

REPEATED = "user,item,w,t\na,1,2,10\na,1,5,30\na,1,4,20\n"


@pytest.mark.parametrize(
    ("keys", "edge"),
    [
        ({}, (4,)),
        ({"time": "t"}, (5, 30)),
        ({"repeats": "mean"}, (11 / 3,)),
        ({"repeats": "sum"}, (11,)),
        ({"repeats": "count"}, (3,)),
    ],
)
def test_repeats(keys, edge):
    dataset = read(REPEATED, weight="w", **keys)
    assert edges(dataset) == [("a", "1", *edge)]
    assert dataset.report.rows == {"read": 3, "loaded": 1, "merged": 2, "rejected": 0, "ignored": 0}


def test_a_file_that_lists_symmetric_pairs_both_ways_counts_each_once():
    friend = {"node": "User", "column": "item"}
    dataset = read("user,item\nb,a\na,b\nc,a\na,c\nc,c\n", to=friend, symmetric=True, repeats="count")
    assert edges(dataset) == [("a", "b", 1), ("a", "c", 1), ("c", "c", 1)]


@pytest.mark.parametrize(
    ("keys", "feedback", "bins"),
    [
        ({}, "rating", None),
        ({"feedback": "implicit"}, "implicit", None),
        ({"bins": [1, 10, 100]}, "implicit", (1, 10, 100)),
        ({"bins": 2, "feedback": "rating"}, "rating", (1, 50)),
    ],
)
def test_feedback_and_bins(keys, feedback, bins):
    main = read("user,item,w\na,1,1\na,2,10\na,3,50\na,4,700\n", weight="w", **keys)._graph.schema.main
    assert (main.feedback, main.bins) == (feedback, bins)


@pytest.mark.parametrize("file", ["days/*.csv", ["days/1.csv", "days/2.csv", "days/?.csv"]])
def test_several_files_are_found_beside_the_manifest(tmp_path, file):
    (tmp_path / "shop/days").mkdir(parents=True)
    saved("shop/days/1.csv", "user,item,event\na,1,Purchase\na,2,view\n")
    saved("shop/days/2.csv", "event;item;user\npurchase;3;b\n")
    content = manifest("", where={"event": "purchase"})
    content["relations"][0]["file"] = file
    dataset = pathrec.read(saved("shop/shop.toml", tomli_w.dumps(content)))
    assert edges(dataset) == [("a", "1"), ("b", "3")]
    assert dataset.report.rows == {"read": 2, "loaded": 2, "merged": 0, "rejected": 0, "ignored": 1}


def test_names_properties_and_placeholders():
    saved("items.csv", "id,title,Year,In Stock,€,code\n1,Up,2009.0,TRUE,4.5,007\n2,,n/a,no,,\n")
    properties = {"year": "int", "in_stock": "bool", "price": {"type": "float", "column": "€"}, "code": "str"}
    items = {"file": "items.csv", "id": "id", "name": "title", "properties": properties, "missing": ["n/a"]}
    found = nodes(read("user,item\na,1\n", nodes={"Item": items}))
    assert found == {"1": ("Up", 2009, True, 4.5, "007"), "2": ("2", None, False, None, None)}


@pytest.mark.parametrize(("rule", "items"), [("add", ["1", "2"]), ("skip", ["1"])])
def test_unlisted(rule, items):
    listed = {"Item": {"file": saved("items.csv", "id\n1\n"), "id": "id"}}
    with pytest.raises(InputError, match=r"line 3: '2' is no Item in items\.csv"):
        read("user,item\na,1\nb,2\n", nodes=listed)
    dataset = read("user,item\na,1\nb,2\n", nodes=listed, to={**ITEM, "unlisted": rule})
    assert list(nodes(dataset)) == items == [item for _, item in edges(dataset)]


@pytest.mark.parametrize(
    ("rows", "end", "ids"),
    [
        ("a,x | y,\nb,,", {"split": "|"}, ["x", "y"]),
        ("""a,"['x, z', 'y']",\nb,[],\nc,"[1, 2]",""", {"split": ","}, ["1", "2", "x, z", "y"]),
        ("a,x|y,z\nb,x,y|z", {"column": ["item", "tag"]}, [r"x\|y|z", r"x|y\|z"]),
        ("a,5,\nb,10,\nc,50,", {"bins": [10, 50]}, ["10..50", "<10", ">=50"]),
        ("a,5,\nb,10,", {"bins": 2}, ["<10", ">=10"]),
    ],
)
def test_ends_from_lists_several_columns_and_bands(rows, end, ids):
    assert list(nodes(read("user,item,tag\n" + rows, to={**ITEM, **end}))) == ids


def test_a_column_of_few_values_stays_on_the_edges():
    content = "user,item,part,note\n" + "".join(f"a,{n},{'test' if n % 2 else 'train'},{n}\n" for n in range(30))
    assert read(content)._graph.schema.main.columns == ("part",)
    assert read(content, columns=["note"])._graph.schema.main.columns == ("note",)


def test_letters_and_interactions():
    content = manifest(saved("r.csv", "user,item\na,1\n"), {"Item": {"letter": "P"}})
    for name, node in {"VIEWED": "Item", "IN": "Category", "AT": "City"}.items():
        content["relations"].append({"type": name, "file": "r.csv", "from": USER, "to": {**ITEM, "node": node}})
    schema = pathrec.read(content)._graph.schema
    assert [kind.letter for kind in schema.node_types.values()] == ["P", "U", "Ca", "Ci"]
    assert schema.interactions == {"RATED": 1}
    assert pathrec.read({**content, "interactions": {"VIEWED": 1, "RATED": 0.1}})._graph.schema.main.name == "VIEWED"
    with pytest.raises(InputError, match="must all lead from one node type"):
        pathrec.read({**content, "interactions": ["RATED", "IN"]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("weight", "wieght"), "relations #1: there is no key 'wieght'. Did you mean 'weight'"),
        (('"w"', "0"), "relations #1.weight: a column is"),
        (('"w"', "\N{LEFT DOUBLE QUOTATION MARK}w"), "not valid TOML.*line 7.*straight quotes"),
        (('"r.csv"', r'"C:\Users\r.csv"'), "Write paths with /"),
        (("[[relations]]", "[relations]"), "double brackets"),
        (("version = 1", "version = 2"), "Upgrade pathrec"),
        (("version = 1", 'interactions = "RATE"'), "Did you mean 'RATED'"),
        (("version = 1", "[nodes.Items]"), "no node type 'Item'. Did you mean 'Items'"),
        (("version = 1", "[nodes.Item]\nname = 2"), "needs both `file` and `id`"),
        (("version = 1", '[nodes.Item]\nfeatures.a = { graph = "g", encoding = "zz" }'), "features.a.encoding: 'zz'"),
        (('weight = "w"', "symmetric = true"), "must join a node type to itself"),
        (('weight = "w"', "bins = [3, 1]"), "rising edges"),
        (('weight = "w"', 'repeats = "sum"'), "need a `weight`"),
        (("version = 1", "#" * limits.MANIFEST_BYTES), "limit of 1 MiB"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_place(change, message):
    saved("r.csv", REPEATED)
    text = (
        'version = 1\n[[relations]]\ntype = "RATED"\nfile = "r.csv"\nfrom = { node = "User", column = "user" }\n'
        'to = { node = "Item", column = "item" }\nweight = "w"\n'
    )
    with pytest.raises(InputError, match=message):
        pathrec.read(saved("m.toml", text.replace(*change)))


SOUND = manifest(
    "rows",
    {"Item": {"file": "rows", "id": "item", "name": "user", "properties": {"w": "float"}, "features": {}}},
    weight="w",
    time="t",
    where={"user": ["a", "b"]},
)
ROWS = pd.DataFrame({"user": ["a", "a", "b", "b"], "item": [1, 1, 2, None], "w": [1, 2.5, 3, 1], "t": [1, 2, 3, 4]})
KEYS = sorted({f.alias or n for kind in (Manifest, NodeSpec, RelationSpec, End) for n, f in kind.model_fields.items()})
WORDS = st.sampled_from(
    [*KEYS, *ROWS, "User", "Item", "RATED", "rows", "int", "bool", "count", "mean", "add", "rating", "%", "*", ",", ""]
)
VALUES = st.recursive(
    WORDS | st.integers(-1, 5) | st.booleans() | st.floats() | st.integers() | st.text(max_size=4) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)


def tables_in(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [value] * isinstance(value, dict) + [table for child in children for table in tables_in(child)]


@settings(max_examples=120)
@given(st.data())
def test_any_change_to_a_manifest_gives_a_data_set_or_our_own_error(data):
    content = copy.deepcopy(SOUND)
    for _ in range(data.draw(st.integers(1, 2))):
        tables = tables_in(content)
        table = tables[data.draw(st.integers(0, len(tables) - 1))]
        table[data.draw(st.sampled_from([*table, *KEYS]))] = data.draw(VALUES)
    with suppress(InputError):
        rows = pathrec.read(content, frames={"rows": ROWS}, skip_bad_rows=True).report.rows
        assert rows["read"] == rows["loaded"] + rows["merged"] + rows["rejected"]


@settings(max_examples=150)
@given(st.integers(0, 400), st.integers(0, 9), st.binary(max_size=6) | st.text("[]{}=\"'.#\n\\u0", max_size=6))
def test_any_damage_to_a_manifests_text_gives_a_manifest_or_our_own_error(tmp_path, at, length, damage):
    text = tomli_w.dumps(SOUND).encode()
    damage = damage.encode() if isinstance(damage, str) else damage
    with suppress(InputError):
        assert isinstance(read_manifest(tmp_path / saved("m.toml", text[:at] + damage + text[at + length :])), Manifest)


def test_the_sound_manifest_is_sound_and_deep_nesting_is_refused():
    assert parse_manifest(SOUND).relations[0].weight == "w"
    with pytest.raises(InputError, match="not valid TOML"):
        pathrec.read(saved("m.toml", "a = " + "[" * 100_000))
