from collections import Counter
from statistics import mean

import pytest

from tests.graphs import as_dataset, make_graph
from tests.web.names import DATASET, ODD_ITEMS, ODD_USERS
from tests.web.serving import answer, client_of, records

SAME = "U(i)M(j)U|i=j"


@pytest.fixture(scope="module")
def ask(module_db, stored):
    with client_of(module_db, max_k=50) as client:
        yield lambda route, status=200, **query: answer(client.get(route, params={"dataset": DATASET, **query}), status)


def test_the_routes_answer_as_python_does_for_any_id(ask, stored, ratings):
    assert [row["name"] for row in ask("/datasets", dataset=[])] == [DATASET]
    schema = ask("/schema")
    assert {kind["name"]: kind["count"] for kind in schema["node_types"]} == {"User": 31, "Movie": 30, "Genre": 3}
    assert (schema["relations"][0]["count"], schema["relations"][0]["levels"]) == (len(ratings), list("12345"))
    assert [row["path"] for row in ask("/paths", source="U", target="U")] == stored.paths("U", "U")["path"].tolist()
    for user in ODD_USERS:
        expected = [row | {"by_path": None} for row in records(stored.similar(SAME, user))]
        assert (
            ask("/similar", path=SAME, node=user) == expected == ask("/similar", path=SAME, node=user, engine="matrix")
        )
        pair = {"path": SAME, "node": user, "other": expected[0]["id"]}
        why, drawn = ask("/why", **pair), ask("/subgraph", **pair)
        assert why["score"] == expected[0]["score"] and sum(row["count"] for row in why["atomic"]) == drawn["count"]
        assert {(e["source"], e["target"], e["value"]) for e in drawn["edges"] if e["step"] == 0} <= set(ratings)
        assert SAME in [row["path"] for row in ask("/paths-between", node=user, other=pair["other"], k=50)["paths"]]
        assert ask("/cypher", path=SAME, node=user)["query"] == stored.cypher(SAME, user)
    for item in ODD_ITEMS:
        assert ask("/nodes", type="Movie", q=item)[item == "007"]["id"] == item  # after the film of that title
    mixed = ask("/similar", path=["MGM", "MUM"], weight=[3, 1], node="m1", where="year >= 2000")
    assert [row["id"] for row in mixed] == list(stored.similar({"MGM": 3, "MUM": 1}, "m1", where="year >= 2000")["id"])
    assert mixed[0]["score"] == pytest.approx(0.75 * mixed[0]["by_path"]["MGM"] + 0.25 * mixed[0]["by_path"]["MUM"])


def test_mistakes_are_named(ask):
    assert "at most 50" in ask("/similar", 400, path="UMU", node="1", k=51)
    assert "No relation leads from User to Genre" in ask("/path", 400, path="UG")
    assert "one weight for each" in ask("/similar", 400, path="UMU", node="1", weight=[1, 2])
    assert "nobody" in ask("/similar", 404, path="UMU", node="nobody")
    assert "no data set" in ask("/schema", 404, dataset="other")


def test_answers_follow_cypher_a_forget_and_a_reload(ask, module_db, stored):
    """After the other tests that ask, since it changes the data set."""

    def shared_films():
        by_engine = [
            ask("/similar", path="UMU", node="1", measure="count", k=50, engine=e) for e in ("cypher", "matrix")
        ]
        assert by_engine[0] == by_engine[1]
        return {row["id"]: row["score"] for row in by_engine[0]}

    assert len(ask("/similar", path="UMU", node="1")) == 10
    before = shared_films()
    label = stored.schema()["node_types"][0]["label"]
    module_db._connection.write(f"MATCH (:`{label}` {{id: '4'}})-[rating:RATED]->() DELETE rating")
    del before["4"]
    assert shared_films() == before

    stored.train("popular", run="shop", split="none")
    assert ask("/runs/shop/recommend", dataset=[], user="7")["recommendations"]
    module_db.forget(DATASET, "7")
    del before["7"]
    assert shared_films() == before
    ask("/similar", 404, path="UMU", node="7")
    ask("/runs/shop/recommend", 404, dataset=[], user="7")

    module_db._write(make_graph({"RATED": ("User", "Movie", [("1", "m", 5), ("new", "m", 4)])}, name=DATASET))
    assert [row["id"] for row in ask("/similar", path="UMU", node="1")] == ["new"]


def test_distributions_agree_with_counting_by_hand(films, ratings):
    found = films.distributions("RATED")
    assert {bar["label"]: bar["count"] for bar in found["values"]["bars"]} == Counter(str(r) for _, _, r in ratings)
    degrees = [0, *Counter(user for user, _, _ in ratings).values()]
    users = found["degrees"][0]
    assert (users["mean"], users["max"]) == (pytest.approx(mean(degrees)), max(degrees))
    for bar in users["bars"]:
        ends = [int(end) for end in bar["label"].split("-")]
        assert bar["count"] == sum(ends[0] <= degree <= ends[-1] for degree in degrees)
    assert sum(bar["count"] for bar in users["bars"]) == 31
    (friends,) = films.distributions("FRIEND")["degrees"]
    assert [bar["count"] for bar in friends["bars"]] == [28, 1, 2]


@pytest.mark.parametrize(
    ("degrees", "bars"),
    [
        ([2, 4, 4], {"2": 1, "3": 0, "4": 2}),
        ([3, 4, 31, 32], {"2-3": 1, "4-7": 1, "8-15": 0, "16-31": 1, "32-63": 1}),
        ([30, 34, 54], {"30-34": 2, "35-39": 0, "40-44": 0, "45-49": 0, "50-54": 1}),
    ],
)
def test_bars_suit_the_spread_of_degrees(degrees, bars):
    rows = [(user, movie) for user, degree in enumerate(degrees) for movie in range(degree)]
    found = as_dataset(make_graph({"SAW": ("User", "Movie", rows)})).distributions("SAW")["degrees"][0]
    assert {bar["label"]: bar["count"] for bar in found["bars"]} == bars


def test_continuous_values_and_empty_relations_have_distributions():
    plays = [("u", number, number**2) for number in range(200)]
    dataset = as_dataset(make_graph({"PLAYED": ("User", "Song", plays), "BY": ("Song", "Artist", [])}))
    assert sum(bar["count"] for bar in dataset.distributions("PLAYED")["values"]["bars"]) == 200
    assert [end["max"] for end in dataset.distributions("BY")["degrees"]] == [0, 0]


def test_an_outline_keeps_what_was_typed(films):
    found = vars(films.path("U(i)M{year >= 2000}(j)U-[FRIEND]-U(4, 5)M|abs(i-j)<=1"))
    assert [stop["where"] is not None for stop in found["stops"]] == [False, True, False, False, False]
    assert [(step["direction"], step["selector"]) for step in found["steps"]] == [
        (1, "i"),
        (-1, "j"),
        (0, None),
        (1, "4,5"),
    ]
    assert found["conditions"] == "abs(i-j)<=1"
