"""Finding a node in spite of slips, and never taking a guess for it."""

import logging
import random
import string

import numpy as np
import pytest

from pathrec import InputError, NotFoundError
from pathrec.graph_schema.lookup import find_node, matches
from pathrec.graph_schema.nodes import Nodes


def nodes_of(names):
    return Nodes("Movie", np.array(list(names), object), np.array(list(names.values()), object))


FILMS = nodes_of(
    {
        "1": "Toy Story (1995)",
        "2": "Toy Story 2 (1999)",
        "3": "Forrest Gump (1994)",
        "4": "Star Wars: Episode IV - A New Hope (1977)",
        "5": "Leonard Part 6 (1987)",
        "6": "Léon: The Professional (a.k.a. The Professional) (1994)",
        "7": "Matrix Reloaded, The (2003)",
        "8": "Matrix, The (1999)",
        "300": "Quiz Show (1994)",
        "9": "300 (2007)",
        "10": "Rocky Balboa (2006)",
        "11": "Rocky II (1979)",
        "12": "Pena Park",
        "13": "C# in Depth",
        "14": "Smørrebrød & Straße",
        "15": "千と千尋の神隠し",
        "16": "Брат\nи сестра",
        "17": "",
        "18": "?!",
    }
)


@pytest.mark.parametrize(
    ("typed", "id"),
    {
        "toy stroy": "1",
        "toystory2": "2",
        "forest gump": "3",
        "gump forest": "3",
        "starwras": "4",
        "leon": "6",
        "the matrix": "8",
        "thematirx": "8",
        "rocky 2": "11",
        "smorrebrod and strasse": "14",
        "千と千尋の神かし": "15",
        "брат и сестар": "16",
        "?!": "18",
    }.items(),
)
def test_the_intended_name_comes_first(typed, id):
    assert matches(FILMS, typed, 1)["id"].tolist() == [id]


@pytest.mark.parametrize("typed", ["zzzz", "301", "\ud800", "%", "toy" * 5000], ids=range(5))
def test_what_is_like_no_name_finds_nothing(typed):
    assert matches(FILMS, typed, 5).empty
    assert matches(nodes_of({}), typed, 5).empty


@pytest.mark.parametrize("typed", ["toy stroy", "starwars", "rocky 2", "Peña", "C++ in Depth"])
def test_a_guess_is_offered_and_not_taken(typed):
    with pytest.raises(NotFoundError, match="Did you mean"):
        find_node(FILMS, typed)


def test_a_whole_title_is_taken_with_a_note(caplog):
    caplog.set_level(logging.INFO)
    assert [FILMS.ids[find_node(FILMS, typed)] for typed in ["the matrix", "toy story", "leon pro"]] == ["8", "1", "6"]
    assert caplog.messages[0] == "Taking 'the matrix' for Movie Matrix, The (1999) [8]."
    with pytest.raises(InputError, match=r"fits 2 Movie nodes\. Give an id:\n  6  Léon"):
        find_node(FILMS, "leon")


def test_a_number_is_an_id_and_its_title_is_offered(caplog):
    assert matches(FILMS, 300, 5)["id"].tolist() == ["9", "300"]
    assert FILMS.ids[find_node(FILMS, 300)] == "300"
    assert caplog.messages == ["Taking 300 for the id of Movie Quiz Show (1994) [300]. For 300 (2007), give the id 9."]


def test_slips_are_found_among_more_names_than_are_compared():
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 8))) for _ in range(300)]
    names = list(dict.fromkeys(" ".join(rng.sample(words, 4)) for _ in range(3000)))
    nodes = nodes_of({f"n{row}": name for row, name in enumerate(names)})
    for name in rng.sample(names, 10):
        typed, at = "".join(name.split()[1:]), rng.randrange(10)
        assert name in matches(nodes, typed[:at] + typed[at + 1 :], 5)["name"].tolist()
    assert sorted(matches(nodes, "e", 10**6)["name"]) == sorted(name for name in names if "e" in name)
