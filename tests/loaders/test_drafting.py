"""What `init` concludes from values, where headers are absent, foreign or misleading."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec import InputError
from pathrec.loaders.text import read_toml
from tests.loaders.reading import edges, nodes, saved
from tests.loaders.sample import sample


def drafted(**files):
    """Each key is a file's name, with _ for its last dot. Spaces part the lines."""
    for name, content in files.items():
        saved(".".join(name.rsplit("_", 1)), content.replace(" ", "\n").replace("~~", " ") + "\n")
    return pathrec.read(pathrec.init(".", out="m.toml"))


def sizes(dataset):
    return dataset.report.nodes | dataset.report.relations


RATINGS = "user_id,book_id,rating a,1,5 a,2,3 b,1,4 b,3,2"


def test_the_values_choose_among_a_tables_ids():
    books = "id,book_id,isbn,original_title,title 1,3,0191,Eins,One 2,4,027X,,Two 3,90,0353,Drei,Three"
    dataset = drafted(books_csv=books, ratings_csv=RATINGS, book_tags_csv="shop_book_id,tag_id 3,7 4,7 90,8 90,7")
    assert nodes(dataset, "Book") == {"1": ("One",), "2": ("Two",), "3": ("Three",)}
    assert edges(dataset, "BOOK_TAGS") == [("1", "7"), ("2", "7"), ("3", "7"), ("3", "8")]
    assert sizes(dataset)["RATED"] == 4


def test_further_tables_of_the_same_nodes():
    dataset = drafted(
        ratings_csv=RATINGS,
        books_csv="book_id,title,year 1,One,1990 2,Two,1991 3,Three,1992",
        stock_csv="book_id,price 3,4.5 1,2",
        book_shelves_csv="book_id,shelf_id 1,x 2,x 3,y",
    )
    assert nodes(dataset, "Book") == {"1": ("One", 1990, 2), "2": ("Two", 1991, None), "3": ("Three", 1992, 4.5)}
    assert sizes(dataset)["Shelf"] == 2


def test_what_only_looks_like_a_list_or_a_placeholder():
    rows = [f'{n},A~~&amp;~~{"BC"[n % 2]},{["NA", "KE", "ZA"][n % 3]},"Doe,~~{"XY"[n % 2]}"' for n in range(1, 7)]
    dataset = drafted(ratings_csv=RATINGS, books_csv=" ".join(["book_id,publisher,country,author", *rows]))
    assert [sizes(dataset)[name] for name in ("Publisher", "Country", "Author")] == [2, 3, 2]


def test_a_catalogue_has_no_interactions(caplog):
    dataset = drafted(anime_csv='anime_id,name,genre,rating,members 1,A,"X,Y",8.1,20 2,B,Y,7.4,31 3,C,"X,Z",9,31')
    assert sizes(dataset) == {"Anime": 3, "Genre": 3, "HAS_GENRE": 5}
    assert "no interactions" in caplog.text
    assert (
        sizes(pathrec.read(pd.DataFrame({"id": [1, 2, 3], "name": list("ABC"), "brand": ["x", "x", None]})))["Brand"]
        == 1
    )


GRAPHS = {
    "gremlin": (
        {
            "v_csv": "~id,~label,code:string 1,port,A 2,port,B 3,land,C",
            "e_csv": "~id,~from,~to,~label 1,1,2,route 2,3,1,has",
        },
        {"port": 2, "land": 1, "route": 1, "has": 1},
    ),
    "neo4j-admin": (
        {
            "people_csv": "id:ID(P),name,:LABEL 1,Ann,Actor 2,Bob,Actor",
            "films_header_csv": "id:ID(F),title,:LABEL",
            "films1_csv": "1,Up,Movie 2,Heat,Movie;Sequel",
            "roles_csv": ":START_ID(P),role,:END_ID(F),:TYPE 1,x,1,ACTED_IN 1,y,2,ACTED_IN 2,,2,REVIEWED",
        },
        {"Actor": 2, "Movie": 2, "ACTED_IN": 2, "REVIEWED": 1},
    ),
    "ends of mixed type": (
        {
            "org_csv": "ID,name O1,A O2,B",
            "loc_csv": "ID,name L1,C L2,D",
            "r_csv": "from,to,relation O1,L1,in L2,O2,hosts",
        },
        {"Org": 2, "Loc": 2, "in": 1, "hosts": 1},
    ),
    "types beside the ends": (
        {"e_csv": "source,source_type,target,target_type,rel 1,Drug,1,Gene,binds 1,Gene,2,Gene,near"},
        {"Drug": 1, "Gene": 2, "binds": 1, "near": 1},
    ),
    "numbered types": (
        {"node_dat": "0\tann\t0 1\tbob\t0 2\tp\t1 3\tq\t1 4\tv\t2", "link_dat": "0\t2\t0\t1 1\t3\t0\t1 2\t4\t1\t1"},
        {"Type0": 2, "Type1": 2, "Type2": 1, "TYPE_0": 2, "TYPE_1": 1},
    ),
    "triples": (
        {"t_tsv": "subject\tpredicate\tobject a\tis\tb b\tis\tc c\thas\ta"},
        {"Entity": 3, "is": 2, "has": 1},
    ),
    "triples in a split": (
        {"train_txt": "a\tis\tb b\tis\tc c\thas\ta", "test_txt": "a\tis\tc"},
        {"Entity": 3, "is": 3, "has": 1},
    ),
    "a header with an unknown word": (
        {"t_csv": "head,rel,tail,origin a,is,b,x b,is,c,x c,has,a,y"},
        {"Entity": 3, "is": 2, "has": 1},
    ),
    "parts with different columns": (
        {"train_txt": "a\tis\tb b\tis\tc c\thas\ta", "test_txt": "a\tis\tc\t1"},
        {"Entity": 3, "is": 3, "has": 1},
    ),
    "adjacency lists": ({"likes_txt": "0~~5~~6~~7 1~~5 2~~6~~8"}, {"User": 3, "Item": 4, "LIKES": 6}),
    "a unique end and a constant": (
        {"item_city_dat": " ".join(f"{n}\t{n % 9}\t1" for n in range(30))},
        {"Item": 30, "City": 9, "ITEM_CITY": 30},
    ),
    "a link table whose second end is unique": (
        {
            "staff_areas_csv": "staffID,areaID 1,10 1,11 2,12",
            "areas_csv": "areaID,name 10,N 11,S 12,E",
            "sales_csv": "staffID,productID 1,a 1,b 2,a 2,c",
        },
        {"Staff": 2, "Product": 3, "Area": 3, "SALES": 4, "STAFF_AREAS": 3},
    ),
    "types in the ids": (
        {"kg_tsv": "Drug::1\tbinds\tGene::1 Drug::2\tbinds\tGene::1 Gene::1\tnear\tGene::2"},
        {"Drug": 2, "Gene": 2, "binds": 2, "near": 1},
    ),
    "types under another header": (
        {"nodes_csv": "id,category a,Drug b,Drug c,Gene", "edges_csv": "source,target a,c b,c"},
        {"Drug": 2, "Gene": 1, "EDGES": 2},
    ),
    "classes that are no types": (
        {"nodes_csv": "id,class a,x b,x c,y d,y", "edges_csv": "source,target a,b c,d a,c"},
        {"Node": 4, "Class": 2, "EDGES": 3, "HAS_CLASS": 4},
    ),
    "the names of the files": (
        {
            "team_txt": "0\tReds 1\tBlues 2\tGreens",
            "team_coach_txt": "0\t0 1\t0 2\t1 2\t0",
            "movie_type_txt": "5\t1 6\t1 6\t0",
        },
        {"Team": 3, "Coach": 2, "Movie": 2, "Type": 2, "TEAM_COACH": 4, "MOVIE_TYPE": 3},
    ),
    "neighbours": (
        {"r_csv": "user,item a,1 b,2 b,3", "knn_csv": "item,neighbour 1,2 1,3 2,3"},
        {"User": 2, "Item": 3, "R": 3, "KNN": 3},
    ),
    "a target of another type": ({"t_csv": "drug,target D1,P1 D1,P2 D2,P1"}, {"Drug": 2, "Item": 2, "T": 3}),
    "a tree": (
        {"r_csv": "user,team_id a,1 b,2 b,3", "teams_csv": "team_id,name,parent_id 1,A, 2,B,1 3,C,1"},
        {"User": 2, "Team": 3, "R": 3, "HAS_PARENT": 2},
    ),
    "numbered headers": ({"met_csv": "hero1,hero2 Ann,Bob Bob,Cy Cy,Ann Ann,Cy"}, {"Hero": 3, "MET": 4}),
    "comments, and an unknown ending": (
        {"out_ties": "%~~sym~~posweighted %~~3~~3~~3 1~~2~~4 2~~1~~4 3~~1~~7"},
        {"Node": 3, "OUT": 2},
    ),
    "Matrix Market": (
        {"web_mtx": "%%MatrixMarket~~matrix~~coordinate~~real~~symmetric 9~~9~~2 2~~1~~.5 3~~1~~.2"},
        {"Node": 3, "WEB": 2},
    ),
    "lists of names": (
        {"knows_txt": "Al~~B:~~Cy,~~Di,~~Ed Cy:~~Di Di:~~Al~~B,~~Cy Ed:~~Di,~~Cy"},
        {"Node": 4, "KNOWS": 8},
    ),
    "lists that have no owner": (
        {"till_csv": 'tea,"jam,~~red",egg egg,tea tea "jam,~~red",tea egg,tea,"jam,~~red" tea,egg,ham,"jam,~~red"'},
        {"Basket": 6, "Item": 4, "HAS_ITEM": 15},
    ),
    "no header": ({"user_user_dat": "1\t2 2\t3 1\t3 3\t1"}, {"User": 3, "USER_USER": 4}),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_shapes_of_graphs(name):
    files, expected = GRAPHS[name]
    assert sizes(drafted(**files)) == expected


def test_plain_numbers_are_one_type_only_if_the_values_show_it(caplog):
    pairs = pd.DataFrame(np.random.default_rng(0).integers(40, size=(600, 2)))
    assert sizes(drafted(log_txt=pairs.to_csv(header=False, index=False))).keys() == {"User", "Item", "LOG"}
    assert "drafted as two types of node" in caplog.text
    no_loops = pairs[pairs[0] != pairs[1]]
    for frame in (no_loops, no_loops.set_axis(["winner", "loser"], axis=1), pairs * 97):
        assert list(pathrec.read(frame).report.nodes.values()) == [40]


@pytest.mark.parametrize("order", ["hrt", "htr"])
def test_triples_of_numbers(order, caplog):
    rng = np.random.default_rng(0)
    triples = pd.DataFrame({"h": rng.integers(40, size=600), "r": np.arange(600) % 3, "t": rng.integers(40, size=600)})
    triples.query("h != t")[list(order)].to_csv("train2id.txt", sep=" ", header=False, index=False)
    dataset = drafted(entity2id_txt="40 " + " ".join(f"/m/x{n}\t{n}" for n in range(40)))
    assert (sorted(dataset.report.relations), nodes(dataset, "Entity")["7"]) == (
        ["TYPE_0", "TYPE_1", "TYPE_2"],
        ("/m/x7",),
    )
    assert "If they are weights" in caplog.text


def test_types_and_names_beside_the_ends(caplog):
    dataset = drafted(
        kg_csv="relation,x_id,x_type,x_name,y_id,y_type,y_name binds,1,drug,Alpha,1,gene,GAA near,1,gene,,2,gene,GBB"
    )
    assert (nodes(dataset, "drug"), nodes(dataset, "gene")) == ({"1": ("Alpha",)}, {"1": ("GAA",), "2": ("GBB",)})
    assert 'symmetric = ["near"]' in caplog.text


def test_a_split_of_one_relation_among_many():
    dataset = drafted(
        nodes_tsv="id\tkind d1\tDrug d2\tDrug g1\tGene g2\tGene s1\tIll",
        edges_tsv="source\trel\ttarget d1\tbinds\tg1 d2\tbinds\tg1 d2\tbinds\tg2 d1\tcures\ts1 d2\tcures\ts1",
        train_txt="d2\tcures\ts1",
        test_txt="d1\tcures\ts1",
    )
    assert (dataset._graph.schema.main.name, dataset.report.relations) == ("cures", {"cures": 2, "binds": 3})
    assert list(dataset._graph.edges("cures").columns["split"]) == ["test", "train"]


def test_only_users_rate():
    scores = {"score": [0.9, 0.2, 0.4]}
    for first, feedback in [("user_id", "rating"), ("gene_id", "implicit")]:
        frame = pd.DataFrame({first: [1, 1, 2], "disease_id": [1, 2, 1], **scores})
        assert pathrec.read(frame)._graph.schema.main.feedback == feedback
    routes = pd.DataFrame({"origin": list("aab"), "destination": list("bcc"), "stops": [0, 1, 0]})
    assert pathrec.read(routes)._graph.schema.main.weight is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.json", '{"nodes": [{"id": 1}], "links": [{"source": 1}]}', "holds one object.*networkx"),
        ("g.graphml", "<graphml/>", "networkx"),
        ("m.csv", ",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0\n", "looks like a matrix"),
        (
            "words.txt",
            "".join(f"{' '.join(f'{n}:{m}' for m in range(n % 9 + 2))}\n" for n in range(30)),
            "lists = true",
        ),
    ],
)
def test_what_is_no_table_is_refused(name, content, cause):
    with pytest.raises(InputError, match=cause):
        pathrec.init(saved(name, content))


def test_gephi_says_which_edges_have_a_direction():
    dataset = drafted(
        edges_csv="Source,Target,Type,Weight b,a,Undirected,3 c,b,Undirected,5 c,a,Directed,2 b,c,Directed,1"
    )
    assert edges(dataset, "EDGES_UNDIRECTED") == [("a", "b", 3), ("b", "c", 5)]
    assert edges(dataset, "EDGES_DIRECTED") == [("b", "c", 1), ("c", "a", 2)]


def test_apoc_has_nodes_and_edges_in_one_table():
    people = "0,:Person,Ann,,,, 1,:Person:Critic,Bo,,,, 2,:Person,Cy,,,,"
    films = "3,:Movie,Up,2009,,, 4,:Movie,Her,2013,,,"
    links = ",,,,0,3,ACTED_IN ,,,,2,3,ACTED_IN ,,,,2,4,ACTED_IN ,,,,1,4,REVIEWED"
    dataset = drafted(all_csv=f"_id,_labels,name,released,_start,_end,_type {people} {films} {links}")
    assert nodes(dataset, "Person") == {"0": ("Ann",), "1": ("Bo",), "2": ("Cy",)}
    assert nodes(dataset, "Movie") == {"3": ("Up", 2009), "4": ("Her", 2013)}
    assert edges(dataset, "ACTED_IN") == [("0", "3"), ("2", "3"), ("2", "4")]
    assert edges(dataset, "REVIEWED") == [("1", "4")]


def test_hours_without_a_header_are_an_amount():
    dataset = drafted(log_csv="1,A,purchase,1.0,0 1,A,play,27.0,0 2,B,purchase,1.0,0 2,B,play,0.4,0 2,A,purchase,1.0,0")
    assert edges(dataset, "PLAY") == [("1", "A", 27), ("2", "B", 0.4)]
    assert dataset._graph.schema.relations["PLAY"].feedback == "implicit"


@pytest.mark.parametrize(("ratings", "mean"), [([0, 0, 0, 7, 8, 9], 8), ([0, 1, 2, 3, 4, 5], 2.5), ([99, 1, 2, 3], 2)])
def test_a_mass_outside_the_scale_is_not_rated(ratings, mean):
    dataset = pathrec.read(pd.DataFrame({"user": 0, "item": range(len(ratings)), "rating": ratings}))
    assert np.nanmean([rating for *_, rating in edges(dataset)]) == mean


def order_lines(headers):
    rng = np.random.default_rng(0)
    order, item = np.arange(600) // 4, rng.integers(40, size=600)
    customer = rng.integers(30, size=150)[order]
    columns = [
        5000 + order,
        [f"{800 + n}{'' if n % 5 else 'A'}" for n in item],
        [f"Lantern no {n}" for n in item],
        rng.integers(1, 9, 600),
        pd.Timestamp("2024-01-01") + pd.to_timedelta(order, unit="h"),
        item / 4 + 1,
        17000 + customer,
        np.array(["France", "Norway", "Peru"])[customer % 3],
    ]
    return pd.DataFrame(dict(zip(headers.split(), columns, strict=True)))


def test_one_wide_table_of_order_lines_in_daily_files():
    lines = order_lines("InvoiceNo StockCode Description Quantity InvoiceDate UnitPrice CustomerID Country")
    Path("days").mkdir()
    for day, rows in lines.assign(Till=np.arange(600) % 47).groupby(lines["InvoiceDate"].dt.date):
        rows.to_csv(f"days/{day}.csv", index=False)
    draft = pathrec.init("days")
    dataset = pathrec.read(draft)
    main = dataset._graph.schema.main
    assert (main.name, main.weight, main.timed, main.has_baskets) == ("BOUGHT", "Quantity", True, True)
    assert nodes(dataset, "Product")["805A"] == ("Lantern no 5", 2.25)
    assert ("17001", "Norway") in edges(dataset, "HAS_COUNTRY")
    assert read_toml(draft)["relations"][0]["file"] == "days/[0-9]*.csv"
    account = draft.read_text().partition("# 2024-01-01.csv and 6 more: 600 rows")[2]
    assert all(column in account for column in lines)
    assert "Till: left out" in account and f"edges: {dataset.report.relations['BOUGHT']} BOUGHT" in account


def test_order_lines_whose_headers_say_nothing():
    dataset = pathrec.read(order_lines("tilaus tuote kuvaus maara aika hinta asiakas maa"))
    main = dataset._graph.schema.main
    assert (main.source, main.target, main.timed, main.has_baskets) == ("Asiaka", "Tuote", True, True)
    assert nodes(dataset, "Tuote")["805A"] == ("Lantern no 5", 2.25)
    assert sizes(dataset)["Maa"] == 3


def test_orders_give_their_lines_a_customer_and_a_position():
    orders = pd.DataFrame({"order_id": range(60), "user_id": np.arange(60) % 6, "order_number": np.arange(60) // 6})
    orders.to_csv("orders.csv", index=False)
    pd.DataFrame({"order_id": np.arange(180) // 3, "product_id": np.arange(180) % 11}).to_csv("lines.csv", index=False)
    main = drafted()._graph.schema.main
    assert (main.source, main.target, main.positions, main.has_baskets) == ("User", "Product", True, True)


def test_lines_with_ids_of_their_own_are_no_nodes():
    dataset = drafted(
        Invoice_csv="InvoiceId,CustomerId 1,7 2,7 3,8",
        InvoiceLine_csv="InvoiceLineId,InvoiceId,TrackId 1,1,5 2,1,6 3,2,5 4,3,6",
    )
    assert edges(dataset, "INVOICE_LINE") == [("7", "5", 2), ("7", "6", 1), ("8", "6", 1)]


def test_a_session_is_no_basket_if_its_events_have_their_own_times():
    clicks = pd.DataFrame({"user": np.arange(90) // 9, "session_id": np.arange(90) // 3, "item": np.arange(90) % 7})
    main = pathrec.read(clicks.assign(time=1_700_000_000 + np.arange(90)))._graph.schema.main
    assert (main.timed, main.has_baskets) == (True, False)


def test_what_the_evidence_leaves_open_is_named(caplog):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: [f"{name}{n}" for n in rng.integers(40, size=300)] for name in "pqr"})
    with pytest.raises(InputError, match="any two of 'p', 'q', 'r' could be the user and the item"):
        pathrec.read(frame)
    with pytest.raises(InputError, match="looks like a matrix"):
        pathrec.read(saved("jokes.csv", "3,-7.8,8.7,99\n4,4.08,99,6.3\n2,99,99,9.03\n"))
    with pytest.raises(InputError, match="looks like a matrix"):
        pathrec.read(pd.DataFrame(rng.integers(5, size=(9, 8))).rename_axis("user"))
    dataset = pathrec.read(pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "x": [1, 2, 3], "y": [5, 3, 1]}))
    assert "'x', 'y' of the frame could each be a rating" in caplog.text
    assert dataset._graph.schema.main.weight is None


def test_a_frame_a_file_and_a_folder_need_no_manifest():
    frame = pd.DataFrame({"user": [1, 2, None], "item": ["x", "y", "y"], "stars": [4, 5, 3]})[:2]
    Path("shop").mkdir()
    frame.to_csv("shop/likes.csv", index=False)
    for source, name in [(frame, "dataset"), ("shop/likes.csv", "likes"), ("shop", "shop")]:
        dataset = pathrec.read(source)
        assert (dataset.name, edges(dataset)) == (name, [("1", "x", 4), ("2", "y", 5)])
        assert 'weight = "stars"' in dataset.report.draft
    dataset.dump("backup")
    assert pathrec.read("backup").version == dataset.version


def test_frames_are_loaded_and_appended(db):
    db.load(pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "x", "y"]}), name="log")
    more = db.load(pd.DataFrame({"user": ["b", "c"], "item": ["y", "x"]}), name="log", append=True)
    assert edges(more, "INTERACTED") == [("a", "x", 2), ("b", "y", 2), ("c", "x", 1)]
    with pytest.raises(InputError, match="drafted as RATED"):
        db.load(pd.DataFrame({"user": ["b"], "item": ["y"], "rating": [4]}), name="log", append=True)


def test_networkx_graphs_come_in():
    club = pathrec.read(nx.karate_club_graph())
    assert (sizes(club), club._graph.schema.main.symmetric) == ({"Node": 34, "LINKED": 78}, True)
    assert (nodes(club, "Node")["33"], edges(club, "LINKED")[0]) == (("33", "Officer"), ("0", "1", 4))
    graph = nx.Graph([("tea", "ann"), ("bob", "tea")])
    nx.set_node_attributes(graph, {"tea": 1, "ann": 0, "bob": 0}, "bipartite")
    assert edges(pathrec.read(graph), "LINKED") == [("ann", "tea"), ("bob", "tea")]
    assert edges(pathrec.read(nx.DiGraph([("b", "a", {"label": "knows"})])), "knows") == [("b", "a")]
    with pytest.raises(InputError, match="both '1' as text"):
        pathrec.read(nx.DiGraph([(1, "1")]))


def test_networkx_graphs_come_back():
    dataset = pathrec.read(sample())
    back = pathrec.read(dataset.to_networkx())
    assert nodes(back).keys() == nodes(dataset).keys()
    assert all(edges(back, name) == edges(dataset, name) for name in ("RATED", "FRIEND", "IN_GENRE"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32"])
def test_comments_are_found_in_any_encoding(encoding):
    file = saved("links.txt", "# Undirected graph\n1 2\n2 3\n".encode(encoding))
    assert pathrec.read(file)._graph.schema.main.symmetric
