import random
import re

import pytest

from pathrec import InputError
from pathrec.graph_schema.listing import continuations
from pathrec.graph_schema.parse import parse_path
from pathrec.graph_schema.readings import reading
from pathrec.graph_schema.where import parse_where
from tests.graphs import make_graph

GRAPH = make_graph(
    {
        "RATED": ("User", "Movie", [("u", n, n) for n in range(1, 6)]),
        "IN_GENRE": ("Movie", "Genre", [(1, "g")]),
        "TRUSTS": ("User", "User", [("u", "v")]),
        "PLAYED": ("User", "Artist", [("u", n, 3 * 10**n) for n in range(3)]),
        "PAID": ("User", "Shop", [("u", n, n / 7) for n in range(200)]),
        "SEQUEL": ("Movie", "Movie", [(1, 2)]),
    },
    properties={"Movie": {"year": {"1": 1990, "2": 2005}, "kind": {"1": "it's", "3": "b"}, "new": {"2": True}}},
    options={"PLAYED": {"bins": (1.0, 10.0, 100.0)}, "SEQUEL": {"symmetric": True}},
)
SCHEMA = GRAPH.schema


@pytest.mark.parametrize(
    ("text", "atomic"),
    {
        "UMU": 1,
        "U(1,2)M(1,2)U": 4,
        "U(1..3)M": 3,
        "U(>=4)M(!=1)U": 8,
        "U(i)M(j)U|i=j": 5,
        "U(i)M(j)U|abs(i-j)<=1": 13,
        "U(i)M(j)U|i<j and j<4": 3,
        "U(>=10)A": 2,
        "U(i)A(j)U|i=j": 3,
    }.items(),
)
def test_atomic_paths(text, atomic):
    assert len(parse_path(text, SCHEMA).chain.atomic()) == atomic


@pytest.mark.parametrize(
    "text",
    ["U(i)M(i)U", " User (a) Movie (b) User | a == b ", "User-[RATED(i)]->Movie<-[:RATED(j)]-`User`|i-j=0"],
)
def test_spellings_of_one_path(text):
    assert parse_path(text, SCHEMA) == parse_path("U(i)M(j)U|i=j", SCHEMA)


@pytest.mark.parametrize(
    ("marked", "message"),
    {
        "^": "Expected a node type: U (User), M (Movie)",
        "U^": "at least two node types",
        "UM^X": "'X' does not begin with a node type",
        "^umu": "letter case matters",
        "U^GU": "No relation leads from User to Genre. From User a path can go to: M (User-[RATED]->Movie)",
        "U^U": "Write User-[TRUSTS]->User or User<-[TRUSTS]-User. If the direction means nothing",
        "U^<-[RATED]-M": "RATED does not lead this way",
        "U^-[RATE]->M": "Did you mean 'RATED'?",
        "U^<-[TRUSTS]->U": "cannot point both ways",
        "U(1,^7)M": "No edge of RATED has the value 7. Its levels are 1, 2, 3, 4, 5.",
        "U(^>5)M": "No level of RATED passes this",
        "U(^1M": "Expected a closing )",
        "UM(^1)G": "IN_GENRE has no values",
        "U(^5)A": "5 is not on the edge of a bin of PLAYED. Its bins start at 1, 10, 100.",
        "U(^i)S": "Give it `bins`",
        "U(i)M(j)U|i=^k": "No step has the variable 'k'",
        "U(i)M(j)U|i=j ^or i=1": "Expected 'and' or the end",
        "U(i)M(j)U|^i>j+9": "No levels that the data holds meet these conditions",
        "UM{^yaer>1}U": "Did you mean 'year'?",
        "UM{year>^old}U": "Expected a number for year",
        "UM{kind=^'a}U": "never closed",
        "^U(a)M(b)U(c)M(d)U(e)M(f)U(g)M": "more than 20,000 atomic paths",
    }.items(),
)
def test_errors_point_at_the_place(marked, message):
    with pytest.raises(InputError) as raised:
        parse_path(marked.replace("^", ""), SCHEMA)
    _, _, pointer, problem = str(raised.value).split("\n")
    assert pointer.index("^") - 2 == marked.index("^")
    assert message in problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("UM" * 1001, "the limit is 2,000"),
        ("UM" * 1000, "at most 12 steps"),
        ("U(i)M|" + "(" * 900 + "i", "levels of nesting"),
        ("UM{" + "not " * 400 + "new}", "levels of nesting"),
        ("U(1e999)M", "too large"),
        ("U" + "".join(f"(a{n})M(b{n})U" for n in range(6)), "combinations"),
        ("U(i)M|" + " and ".join(["i+i>0"] * 21), "at most 60 terms"),
    ],
    ids=range(7),
)
def test_limits(text, message):
    with pytest.raises(InputError, match=message):
        parse_path(text, SCHEMA)


@pytest.mark.parametrize(
    ("text", "passing"),
    {
        "year>=2000": [1],
        "not year>=2000": [0],  # a missing value passes neither
        "new or kind='it''s'": [0, 1],
        "year in (1990, 7) AND kind != b": [0],
    }.items(),
)
def test_conditions_on_properties(text, passing):
    where = parse_where(text, SCHEMA.node_types["Movie"])
    assert where.mask(GRAPH.properties("Movie")).nonzero()[0].tolist() == passing
    assert parse_where(str(where), SCHEMA.node_types["Movie"]) == where


SEEDS = [
    "U(i)MGM(j)U|abs(i-j)<=1 and i>2",
    "User-[RATED(1..3,5)]->Movie{year>=2000 or not new}<-[RATED]-`User`",
    "U<-[TRUSTS]-U(>=10)A",
    "M{kind in ('a', \"b\")}M(i)U(i)M",
]
PIECES = [
    *"UMGA()[]{}<>-|=,.`'\" ijk019\\\n\0é²٣",
    *["..", "abs(", "1e308", "-0", "nan", "''", "``", "|1=1", "(i)", "9" * 30, " and ", " in ", "\ud800"],
]


def test_any_text_gives_a_path_or_our_own_error():
    rng, parsed = random.Random(0), 0
    for _ in range(3000):
        tokens = re.findall(r"\w+|.", rng.choice(SEEDS))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(tokens) + 1)
            tokens[at : at + rng.choice([0, 1, 1, 4])] = rng.choices(PIECES, k=rng.randint(0, 2))
        text = "".join(tokens)
        try:
            path = parse_path(text, SCHEMA)
        except InputError:
            continue
        parsed += 1
        assert parse_path(path.long, SCHEMA) == parse_path(path.short, SCHEMA) == path, text
        assert path.chain.atomic(), text
        assert reading(SCHEMA, path)
        for stop in path.chain.stops:
            if stop.where:
                stop.where.mask(GRAPH.properties(stop.type))
    assert parsed > 100


@pytest.mark.parametrize(
    ("typed", "offered"),
    {
        "": "U M G A S",
        "Mo": "Movie",
        "UM": "UMU UMG UMM",
        "GMU": "GMUM GMU-[TRUSTS]->U GMU<-[TRUSTS]-U GMUA GMUS",
        "U(i)": "U(i)M U(i)A",
        "U(5)M{year>1}(5)": "U(5)M{year>1}(5)U",
        "Genre-Movie-G": "Genre-Movie-G-Movie Genre-Movie-Genre",
        "User-[T": "User-[TRUSTS]->User",
        "U-[RATED(i)": "U-[RATED(i)]->M",
        "UG": "",
        "U(i)M(j)U|i=j": "",
        "UM" * 6 + "U": "",
    }.items(),
)
def test_the_next_steps(typed, offered):
    assert [found.text for found in continuations(SCHEMA, typed)] == offered.split()


@pytest.mark.parametrize(
    ("text", "words"),
    {
        "MGM": "movies that share a genre",
        "UMG": "the genres of the movies rated by a user",
        "MMM": "movies that share a sequel",
        "AU<-[TRUSTS]-U": "the users that trust the users that played an artist",
        "U-[TRUSTS]->UM": "the movies rated by the users trusted by a user",
        "U-[TRUSTS]->U<-[TRUSTS]-U": "users that trust the same user",
        "U<-[TRUSTS]-U-[TRUSTS]->U": "users trusted by the same user",
        "U-[TRUSTS]->UMU<-[TRUSTS]-U": "users that trust users that share a rated movie",
        "AU<-[TRUSTS]-U-[TRUSTS]->UA": "artists whose users are trusted by the same user",
        "U(i)MGM(j)U|i=j": "users whose rated movies share a genre, with the same rating",
        "U(i)M(j)U|i!=j": "users that share a rated movie, with different ratings",
        "U(i)M(j)U|abs(i-j)<2": "users that share a rated movie, with ratings at most 1 apart",
        "U(>=4)M{year>1}(>=4)U": "users that share a rated movie (rating 4 or 5; year>1)",
    }.items(),
)
def test_readings(text, words):
    assert reading(SCHEMA, parse_path(text, SCHEMA)) == words


@pytest.mark.parametrize(
    ("relation", "along", "against"),
    [
        ("CITES", "cited by", "that cite"),
        ("citedBy", "that cite", "cited by"),
        ("KNOWS", "known by", "that know"),
        ("CITATIONS", "linked by CITATIONS from", "linked by CITATIONS to"),
        ("REPLIES_TO", "that a paper replies to", "that reply to"),
        ("PART_OF", "that a paper is a part of", "that are parts of"),
    ],
)
def test_a_directed_relation_within_a_type_reads_in_its_direction(relation, along, against):
    schema = make_graph({relation: ("Paper", "Paper", [(1, 2)])}).schema
    for text, words in [(f"P-[{relation}]->P", along), (f"P<-[{relation}]-P", against)]:
        assert reading(schema, parse_path(text, schema)) == f"the papers {words}" + " a paper" * (
            "a paper" not in words
        )
