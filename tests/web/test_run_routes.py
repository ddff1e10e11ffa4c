"""Serving runs. No database is up in any of these."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import pathrec
from pathrec.rules import PAGED_RULES
from pathrec.runs.scorer import Scorer
from tests.graphs import as_dataset
from tests.web.names import ODD_ITEMS, ODD_USERS
from tests.web.serving import answer, client_of, records

UNASKED = {"rating": None, "reason": None}


@pytest.fixture(scope="module")
def trained(graph, module_home):
    return as_dataset(graph).train("ease", settings={"penalty": 10}, run="shop").folder


@pytest.fixture(autouse=True)
def run(trained, home):
    """Each test has a copy in its own home."""
    return pathrec.open_run(shutil.copytree(trained, home / "runs" / "shop"))


@pytest.fixture(scope="module")
def client():
    with client_of() as client:
        yield client


def recommended(client, run="shop", **body):
    return answer(client.post(f"/runs/{run}/recommend", json=body))


def items(found):
    return [row["item"] for row in found["recommendations"]]


@pytest.mark.parametrize("user", ["3", *ODD_USERS])
def test_every_route_answers_as_python_does_for_any_id(client, run, ratings, user):
    found = answer(client.get("/runs/shop/recommend", params={"user": user, "k": 5}))
    assert found["recommendations"] == [row | UNASKED for row in records(run.recommend([user], 5))]
    history = answer(client.get("/runs/shop/history", params={"user": user, "k": 100}))
    assert {row["item"]: row["rating"] for row in history["items"]} == {m: r for u, m, r in ratings if u == user}
    assert answer(client.get("/runs/shop/nodes", params={"kind": "user", "q": user}))[0]["id"] == user
    for item in ODD_ITEMS:
        explained = answer(client.get("/runs/shop/explain", params={"user": user, "item": item}))
        assert (explained["user"], explained["item"]) == (user, item)
        assert sum(part["contribution"] for part in explained["parts"]) == pytest.approx(explained["score"], abs=1e-5)
        predicted = answer(client.post("/runs/shop/predict", json={"pairs": [{"user": user, "item": item}]}))
        assert predicted["predictions"][0]["score"] == pytest.approx(explained["score"])
        related = answer(client.get("/runs/shop/related", params={"item": item, "k": 3}))
        assert [row["item"] for row in related] == run.related([item], 3)["item"].tolist()


def test_filters_narrow_the_list(client, run):
    everything = items(recommended(client, users=[3], k=30))
    assert items(recommended(client, users=["3"], k=30, deny=everything[:2])) == everything[2:]
    assert items(recommended(client, users=["3"], allow=everything[3:6], deny=[everything[4]])) == everything[3:6:2]
    assert items(recommended(client, users=["3"], allow=[])) == []
    assert len(items(recommended(client, users=["3"], k=30, include_seen=True))) == 30 > len(everything)
    recent = run.recommend(["3"], where="year >= 2010")["item"].tolist()
    assert items(recommended(client, users=["3"], where="year >= 2010")) == recent != everything[:10]
    query = {"user": "3", "allow": everything[:3], "deny": everything[:1]}
    assert items(answer(client.get("/runs/shop/recommend", params=query))) == everything[1:3]


def test_a_new_user_is_served_from_a_history(client, run):
    found = recommended(client, history=[{"item": "m0"}, "m3", {"item": "gone"}])
    assert items(found) == run.recommend(history=["m0", "m3"])["item"].tolist()
    assert "'gone'" in found["warnings"][0]
    for history in [[], [{"item": "gone"}]]:
        answer(client.post("/runs/shop/recommend", json={"history": history}), 404)
        marked = recommended(client, history=history, unknown="fallback")["recommendations"]
        assert [row["fallback"] for row in marked] == [True] * 10


def test_a_rating_model_serves_ratings_and_path_weights(client, films):
    run = films.train("semrec", settings={"paths": ["UMGMU", "U(i)M(j)U|i=j"]}, run="stars")
    found = recommended(client, "stars", history=[{"item": "m0", "rating": 5}, {"item": "m3", "rating": 1}])
    assert items(found) == run.recommend(history={"m0": 5, "m3": 1})["item"].tolist()
    assert all(1 <= row["rating"] <= 5 for row in recommended(client, "stars", users=["3"])["recommendations"])
    weights = answer(client.get("/runs/stars/weights", params={"user": ODD_USERS[0]}))["weights"]
    assert list(weights.values()) == run.weights([ODD_USERS[0]]).iloc[0, -len(weights) :].tolist()
    assert answer(client.get("/runs/shop/weights", params={"user": "3"}))["weights"] == {}


def test_curves_are_laid_out_along_the_setting_that_was_searched(client, films):
    curves = films.train("ease", run="searched").curves.sort_values("penalty")
    [chart] = answer(client.get("/runs/searched"))["charts"]
    [(stage, points)] = chart["lines"]
    assert (chart["across"], stage, [value for _, value in points]) == ("penalty", "fit", curves["validation"].tolist())
    assert chart["tried"] == [[at, f"penalty {penalty:g}"] for at, penalty in enumerate(curves["penalty"])]


def test_unknown_users_are_refused_skipped_or_given_the_fallback(client):
    users = ["3", "stranger"]
    assert "unknown=fallback" in answer(client.post("/runs/shop/recommend", json={"users": users}), 404)
    skipped = recommended(client, users=users, unknown="skip")
    assert {row["user"] for row in skipped["recommendations"]} == {"3"}
    marked = recommended(client, users=users, unknown="fallback")
    assert {row["user"]: row["fallback"] for row in marked["recommendations"]} == {"3": False, "stranger": True}
    assert "'stranger'" in marked["warnings"][0]
    assert recommended(client, users=["3"])["warnings"] == []


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({}, "either"),
        ({"users": ["3", "4"], "history": [{"item": "m0"}]}, "whose each event"),
        ({"users": ["3"], "k": 0}, "k: "),
        ({"users": ["3"], "k": 1001}, "at most 1,000"),
        ({"users": ["3"] * 101, "k": 1000}, "fewer users"),
        ({"users": [True]}, "users.0"),
        ({"users": [""]}, "users.0"),
        ({"users": ["3"], "denny": []}, "denny: there is no such parameter"),
        ({"users": ["3"], "where": "yaer > 1"}, "year"),
        ({"history": "history.csv"}, "history: "),
        ({"history": [{"item": "m0", "time": "soon"}]}, "event 1: 'soon' is no time"),
        ({"history": [{"item": "m0", "relation": "LIKED"}]}, "RATED"),
        ({"users": ["3"], "boost": ["year > 1"]}, "a condition and a factor"),
        ({"users": ["3"], "offset": -1}, "offset"),
        ([], "JSON object"),
    ],
)
def test_a_wrong_request_is_told_why(client, body, complaint):
    assert complaint in answer(client.post("/runs/shop/recommend", json=body), 400)


def test_a_replaced_run_is_picked_up_while_clients_ask(client, films, run):
    before = answer(client.get("/runs/shop"))
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(films.train, "popular", run="shop")
        seen = {tuple(items(recommended(client, users=["3"])))}
        while not training.done():
            seen.add(tuple(items(recommended(client, users=["3"]))))
    old, new = (tuple(each.recommend(["3"])["item"]) for each in (run, training.result()))
    assert seen <= {old, new} and old != new == tuple(items(recommended(client, users=["3"])))
    assert answer(client.get("/runs/shop"))["id"] != before["id"]
    pathrec.remove_runs("shop")
    answer(client.get("/runs/shop/recommend", params={"user": "3"}), 404)


def test_runs_are_listed_and_described_without_local_paths(client, run, home):
    listed, described = answer(client.get("/runs")), answer(client.get("/runs/shop"))
    assert [(row["run"], row["status"], row["model"]) for row in listed] == [("shop", "done", "ease")]
    assert (described["metrics"], described["user_type"], described["item_type"]) == (run.metrics, "User", "Movie")
    assert str(home) not in json.dumps([listed, described])
    assert answer(client.get("/datasets"), 503) == "Neo4j is away."


def test_a_run_is_a_name_and_never_a_folder(client, run, tmp_path, monkeypatch):
    shutil.copytree(run.folder, tmp_path / "beside")
    monkeypatch.chdir(tmp_path)
    for name in ["beside", str(tmp_path / "beside").replace("/", "%2F"), "%2E%2E", "~", "%00", "x" * 300]:
        answer(client.get(f"/runs/{name}"), 404)
        answer(client.get(f"/runs/{name}/recommend", params={"user": "3"}), 404)


def test_outside_code_is_imported_only_if_the_server_was_started_with_it(client, films, tmp_path, monkeypatch):
    code = "from pathrec.models.baselines.popular import Popular\nclass Mine(Popular): pass"
    (tmp_path / "served_model.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    name = "served_model:Mine"
    films.train(name, run="own")
    del sys.modules["served_model"]
    assert "--trust" in answer(client.post("/runs/own/recommend", json={"users": ["3"]}), 400)
    assert "no such parameter" in answer(client.get("/runs/own/recommend", params={"user": "3", "trust": name}), 400)
    assert "served_model" not in sys.modules
    with client_of(trust=[name]) as trusting:
        assert len(items(recommended(trusting, "own", users=["3"]))) == 10


def test_a_cart_keeps_its_order_and_repeats_in_every_route(client, run, monkeypatch):
    cart, sessions = [{"item": "m5"}, {"item": "m1"}, {"item": "m5"}], []
    scored = Scorer.predict_sessions
    monkeypatch.setattr(Scorer, "predict_sessions", lambda self, one: sessions.append(one) or scored(self, one))
    best = recommended(client, users=["3"], history=cart, boost={"year >= 0": 2})["recommendations"][0]
    assert best == records(run.recommend("3", history=cart, boost={"year >= 0": 2}))[0] | UNASKED
    pair = {"user": "3", "item": best["item"]}
    why = answer(client.post("/runs/shop/explain", json=pair | {"history": cart, "boost": ["year >= 0:2"]}))
    assert why["score"] == best["score"] and "factor 2" in why["parts"][-1]["reason"]
    predicted = answer(client.post("/runs/shop/predict", json={"pairs": [pair], "history": cart}))
    assert 2 * predicted["predictions"][0]["score"] == best["score"]
    assert [run.items.ids[one.events.item[-3:]].tolist() for one in sessions] == [["m5", "m1", "m5"]] * 4


def test_every_rule_is_a_parameter_of_lists_and_of_related_items(client, run):
    rules = {"where": "year > 0", "allow": [f"m{at}" for at in range(25)], "deny": ["m4"], "boost": ["year > 2005:3"]}
    rules |= {"at_most": ["Genre:4"], "new_share": 0.5, "new": "year < 2000", "diversity": 0.4}
    rules |= {"offset": 1, "after": ["m2"]}
    assert set(rules) == set(PAGED_RULES)
    wanted = run.recommend("3", **rules)["item"].tolist()
    assert items(answer(client.get("/runs/shop/recommend", params={"user": "3", **rules}))) == wanted != []
    assert items(recommended(client, users=["3"], **rules | {"at_most": {"Genre": 4}})) == wanted
    related = answer(client.get("/runs/shop/related", params={"item": ["m0", "m1"], **rules}))
    assert related == records(run.related(["m0", "m1"], combine=True, **rules).drop(columns="source")) != []


def test_a_reverse_list_is_pythons(client, run):
    item, denied = ODD_ITEMS[0], run.recommend(ODD_ITEMS[0], 1, reverse=True)["user"][0]
    found = answer(client.get("/runs/shop/reverse", params={"item": item, "k": 4, "deny": denied}))["recommendations"]
    expected = run.recommend(item, 4, reverse=True, offset=1)
    assert [(row["user"], row["score"]) for row in found] == list(zip(expected["user"], expected["score"], strict=True))
    assert "No Movie has" in answer(client.get("/runs/shop/reverse", params={"item": "nothing"}), 404)


def test_reasons_and_why_not_are_as_in_python(client, run):
    def reasons(found):
        return [row["reason"] for row in found["recommendations"]]

    listed = run.recommend("3", 3, why=True)
    found = answer(client.get("/runs/shop/recommend", params={"user": "3", "k": 3, "why": True}))
    assert reasons(found) == listed["reason"].tolist()
    for history in (["m5"], {"m5": 4}):
        assert reasons(recommended(client, history=history, why=True)) == list(
            run.recommend(history=history, why=True)["reason"]
        )
    found = answer(client.get("/runs/shop/reverse", params={"item": "m5", "why": True}))
    assert reasons(found) == run.recommend("m5", reverse=True, why=True)["reason"].tolist()
    asked = {"user": "3", "item": listed["item"][2], "k": 1, "deny": [listed["item"][0]]}
    for response in client.get("/runs/shop/explain", params=asked), client.post("/runs/shop/explain", json=asked):
        why = answer(response)
        assert (why["reason"], why["kept_out"], why["rank"]) == (listed["reason"][2], "score", 2)
        assert sum(event["amount"] for event in why["events"]) == pytest.approx(why["score"])
