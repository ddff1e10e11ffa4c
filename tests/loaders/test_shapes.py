"""The shapes that graphs and databases come in: mixed types, conditions, joins, other ids and published splits."""

import pytest

import pathrec
from pathrec import InputError
from pathrec.loaders import limits
from tests.loaders.reading import ITEM, edges, manifest, nodes, read, saved

NODES = "id,name,kind,mass\nd1,Alphamine,Drug,4\nd2,Betacin,Drug;Pill,\ng1,GAA,Gene,\ng2,GBB,Gene,\n"
EDGES = "s,how,t,p\nd1,binds,g1,0.5\nd2,binds,g1,1\ng2,near,g1,\ng1,near,g2,\nd1,near,d2,\nd2,binds,g2,2\n"


def mixed(edges=EDGES, nodes=NODES, **keys):
    listing = {"id": "id", "name": "name", "type_column": "kind", "properties": {"mass": "int"}}
    links = {"type_column": "how", "from": {"column": "s"}, "to": {"column": "t"}, "weight": "p", **keys}
    return {
        "name": "mixed",
        "node_files": [{"file": saved("nodes.csv", nodes), **listing}],
        "relations": [{"file": saved("edges.csv", edges), **links}],
    }


def test_one_file_of_nodes_and_one_of_edges():
    dataset = pathrec.read(mixed(symmetric=["near"]))
    assert nodes(dataset, "Drug") == {"d1": ("Alphamine", 4), "d2": ("Betacin", None)}
    assert nodes(dataset, "Gene") == {"g1": ("GAA",), "g2": ("GBB",)}
    assert {name: edges(dataset, name) for name in dataset.report.relations} == {
        "binds": [("d1", "g1", 0.5), ("d2", "g1", 1), ("d2", "g2", 2)],
        "near_Gene_Gene": [("g1", "g2")],
        "near_Drug_Drug": [("d1", "d2")],
    }
    assert dataset._graph.schema.main.name == "binds"
    assert dataset.report.rows == {"read": 10, "loaded": 9, "merged": 1, "rejected": 0, "ignored": 0}
    assert pathrec.read(dataset.dump("backup")).version == dataset.version


@pytest.mark.parametrize(
    ("edge", "node", "message"),
    [
        ("d9,binds,g1,1", "", r"edges\.csv, line 8: 'd9' is in no file of nodes"),
        ("d1,,g1,1", "", r"edges\.csv, line 8: column 'how' is empty"),
        ("d1,a`b,g1,1", "", "'a`b' in column 'how' is not a name"),
        ("d1,binds,g2,many", "", r"edges\.csv, line 8: 'many' in column 'p' is not a number"),
        ("d1,binds,g2,1,1", "", r"edges\.csv, line 8: it has more"),
        ("g3,near,g1,", "g3,One,Gene,\ng3,Other,Drug,", "'g3' is the id of several types, such as Drug and Gene"),
        ("", "x,Lost,,", r"nodes\.csv, line 6: column 'kind' is empty"),
    ],
)
def test_bad_rows_of_mixed_files_keep_their_place(edge, node, message):
    content = mixed(EDGES + edge, NODES + node)
    with pytest.raises(InputError, match=f"(?s)^1 row is bad.*{message}"):
        pathrec.read(content)
    assert pathrec.read(content, skip_bad_rows=True).report.rows["rejected"] == 1


def test_mixed_manifests_that_cannot_work(monkeypatch):
    with pytest.raises(InputError, match=r"names 'nea'.*Did you mean 'near'"):
        pathrec.read(mixed(symmetric=["nea"]))
    with pytest.raises(InputError, match="has no `node`, and there is no file of nodes"):
        pathrec.read(mixed() | {"node_files": []})
    monkeypatch.setattr(limits, "TYPES", 2)
    with pytest.raises(InputError, match="3 types, past the limit of 2"):
        pathrec.read(mixed())


def test_a_type_in_two_spellings_is_pointed_out(caplog):
    pathrec.read(mixed(EDGES + "d1,BINDS,g2,1"))
    assert "'binds' and 'BINDS' in edges.csv are two types" in caplog.text


def test_ends_whose_types_are_in_columns():
    ends = {"from": {"node_column": "a", "column": "user"}, "to": {"node_column": "b", "column": "item"}}
    dataset = read("user,a,item,b\n1,Drug,1,Gene\n2,Drug,1,7\n", **ends)
    assert dataset.report.relations == {"RATED_Drug_Gene": 1, "RATED_Drug_Type7": 1}


def test_appended_edges_find_their_types_among_the_stored_nodes(db):
    content = mixed()
    db.load(content)
    more = db.load(content, append=True, frames={"edges.csv": saved("more.csv", "s,how,t,p\nd2,near,d1,\n")})
    assert more.report.relations == {"binds": 3, "near_Gene_Gene": 2, "near_Drug_Drug": 2}


SALES = "user,item,Quantity,Land,paid,on\na,1,2,UK,yes,31/01/2024\na,2,-2,NO,no,01/02/2024\na,3,,,,\n"


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("Quantity > 0", "1"),
        ("not quantity > 0", "2"),
        ("Land != UK", "2"),
        ("Land = '' or Land in ('NO', 'SE')", "23"),
        ("paid", "1"),
        ("`3` < 0 and paid = false", "2"),
        ("on >= '2024-02-01'", "2"),
    ],
)
def test_where_takes_conditions(where, items):
    dataset = read(SALES, where=where)
    assert "".join(item for _, item in edges(dataset)) == items
    assert dataset.report.rows["ignored"] == 3 - len(items)


def test_conditions_that_cannot_be_used():
    for where, message in [
        ("Quantity >", "Expected"),
        ("Quantiti > 0", "Did you mean 'Quantity'"),
        ("Land > 0", r"line 2: 'UK' in column 'Land' is not a number, as `where` needs"),
    ]:
        with pytest.raises(InputError, match=message):
            read(SALES, where=where)


def test_lines_get_their_customer_from_a_joined_table():
    saved("orders.csv", "no;user;day\n2;bob;1970-01-03\n1;ann;1970-01-02\n")
    keys = {"join": {"file": "orders.csv", "on": "order", "key": "no"}, "time": "day"}
    lines = "order,item\n1,tea\n2,tea\n1,jam\n"
    assert edges(read(lines, **keys)) == [("ann", "jam", 86400), ("ann", "tea", 86400), ("bob", "tea", 172800)]
    with pytest.raises(InputError, match="line 5: column 'user' is empty"):
        read(lines + "3,tea\n", **keys)
    saved("orders.csv", "no,user,day\n1,ann,1970-01-02\n1,bob,1970-01-02\n")
    with pytest.raises(InputError, match="lists '1' twice"):
        read(lines, **keys)


def test_an_end_may_hold_another_id_of_its_nodes():
    listed = {"Item": {"file": saved("items.csv", "id,code\n1,2\n2,9\n3,\n"), "id": "id"}}
    assert edges(read("user,item\na,2\nb,9\n", nodes=listed, to={**ITEM, "key": "code"})) == [("a", "1"), ("b", "2")]
    with pytest.raises(InputError, match="'1' is the code of no Item"):
        read("user,item\na,2\nb,1\n", nodes=listed, to={**ITEM, "key": "code"})


def test_a_weight_that_means_not_rated():
    assert (
        str(edges(read("user,item,w\n0,0,0\n0,1,8\n", weight="w", unrated=0))) == "[('0', '0', nan), ('0', '1', 8.0)]"
    )


def split_of(dataset, relation):
    return list(dataset._graph.edges(relation).columns["split"])


def test_the_files_of_a_published_split():
    saved("train.txt", "01\tis a\t02\n02\tis a\t03\n01\t7\t03\n")
    saved("test.TXT", '"01"\t"is a"\t"03"\n')
    dataset = pathrec.read(".", preset="triples")
    assert edges(dataset, "is a") == [("01", "02"), ("01", "03"), ("02", "03")]
    assert (split_of(dataset, "is a"), split_of(dataset, "TYPE_7")) == (["train", "test", "train"], ["train"])
    saved("train.txt", "0 1 2\n1 2\n")
    saved("test.txt", "0\n1 1\n")
    assert split_of(pathrec.read(".", preset="lightgcn"), "INTERACTED") == ["train", "train", "test", "train"]
    with pytest.raises(InputError, match="`file` or `splits`, not both"):
        pathrec.read(manifest("train.txt", splits={"test": "test.txt"}))


def test_hetionet():
    saved("hetionet-v1.0-nodes.tsv", "id\tname\tkind\nC::1\tone\tCompound\nC::2\ttwo\tCompound\nD::1\tflu\tDisease\n")
    saved("hetionet-v1.0-edges.sif", "source\tmetaedge\ttarget\nC::2\tCrC\tC::1\nC::1\tCtD\tD::1\nC::2\tCtD\tD::1\n")
    saved("x-train.txt", "C::2\tCtD\tD::1\n")
    saved("x-test.txt", "C::1\tCtD\tD::1\n")
    dataset = pathrec.read(".", preset="hetionet")
    relations = dataset._graph.schema.relations
    assert (split_of(dataset, "CtD"), relations["CrC"].columns, relations["CrC"].symmetric) == (
        ["test", "train"],
        (),
        True,
    )
    assert dataset.similar("CDC", "C::1")["name"].tolist() == ["two"]


def test_published_triples(shared):
    report = pathrec.read(shared / "data" / "knowledge-graphs" / "umls", preset="triples").report
    assert (report.nodes, len(report.relations), sum(report.relations.values())) == ({"Entity": 135}, 46, 6529)
