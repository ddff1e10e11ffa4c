"""Ordered histories in requests: sessions, carts, reasons, and what comes next."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.base import Evidence, Part, Prediction
from pathrec.models.baselines.popular import Popular
from pathrec.models.baselines.ratings import Mean
from pathrec.runs.audience import Audience
from tests.graphs import as_dataset, make_graph

LOG = [("ann", "a", 5, 10), ("ann", "b", 1, 20), ("ann", "a", 4, 30), ("bob", "c", 5, 90), ("bob", "d", 5, 15)]
ITEMS = {"Item": list("abcdef")}


class AfterLast(Popular):
    """Scores the item that follows a session's last one in the alphabet."""

    def predict_sessions(self, sessions):
        last = sessions.events.item[sessions.events.offsets[1:] - 1]
        return Prediction(np.eye(sessions.values.shape[1])[(last + 1) % sessions.values.shape[1]])

    def explain_session(self, session, item):
        score, last = self.predict_sessions(session).score[0, item], int(session.events.item[-1])
        return [Part("next", score, [Evidence("item", last)], "taken after {item}"), Part("rest", 0.0)]


def shop(log=LOG, model="itemknn", options=None, **job):
    relations = {"BOUGHT": ("User", "Item", log), "VIEWED": ("User", "Item", [("bob", "e", 1, 50)])}
    graph = make_graph(relations, nodes=ITEMS, interactions={"BOUGHT": 1, "VIEWED": 0.25}, options=options)
    ids = graph.nodes("Item").ids
    named = Nodes("Item", ids, np.array([f"{{item}} \\1 <{id}>" for id in ids], object))
    return as_dataset(replace(graph, node_tables={**graph.node_tables, "Item": named})).train(
        model, split="none", **job
    )


def session(run, users, history):
    sessions = Audience.of(run, users, history, strict=True).sessions
    return "".join(run.items.ids[sessions.events.item]), sessions


def test_a_history_keeps_its_order_and_repeats_and_follows_the_latest_time():
    items, found = session(shop(), None, ["c", "a", "c", {"item": "f", "relation": "VIEWED"}])
    assert (items, found.events.kind.tolist(), found.users.tolist()) == ("cacf", [0, 0, 0, 1], [-1])
    assert (np.diff(found.events.time, prepend=90) > 0).all() and found.events.time[-1] < 91
    assert found.values.toarray().tolist() == [[1, 0, 1, 0, 0, 0.25]]


@pytest.mark.parametrize(
    "time", [float, lambda at: datetime.fromtimestamp(at, UTC), lambda at: f"1970-01-01T01:00:{at:02}+01:00"]
)
@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_given_times_order_a_cart_among_the_stored_events(time, form):
    cart = [{"item": "f"}, *({"item": item, "time": time(at)} for item, at in [("e", 40), ("c", 25), ("d", 25)])]
    items, found = session(shop(min_rating=2), "ann", form(cart))
    assert items == "acdaef" and found.events.time[:-1].tolist() == [10, 25, 25, 30, 40] and found.users == [0]


def test_positions_and_data_without_times_take_only_the_order_of_a_request():
    cart = [{"item": "f"}, {"item": "e", "time": 2e9}, {"item": "c", "time": 1}, {"item": "d", "time": 1}]
    items, found = session(shop(options={"BOUGHT": {"positions": True}}), "ann", cart)
    assert (items, found.events.time.tolist()) == ("abacdef", [10, 20, 30, 31, 31, 32, 33])
    untimed = as_dataset(make_graph({"LIKED": ("User", "Item", [("ann", "b")])}, nodes=ITEMS))
    items, found = session(untimed.train("popular", split="none"), "ann", cart)
    assert (items, found.events.time) == ("bcdef", None)


def test_the_same_items_in_another_order_give_another_list_and_reason(cli, tmp_path):
    run = shop(model=AfterLast, run="r")
    trust = ["--trust", f"{__name__}:AfterLast"]
    for text, best, last in [("a\nc\n", "d", "c"), ("c\na\n", "b", "a"), ("a\nc\na\n", "b", "a")]:
        (tmp_path / "seen.csv").write_text("item\n" + text)
        asked = ["--history", tmp_path / "seen.csv", *trust, "--json"]
        assert cli("recommend", "r", "-k", 1, *asked).json[0]["item"] == best
        parts = cli("explain", "r", "new", best, *asked).json["parts"]
        assert [(part["source"], part["contribution"], part["reason"]) for part in parts] == [
            ("next", 1, f"taken after {{item}} \\1 <{last}>"),
            ("rest", 0, None),
        ]
    assert run.explain(None, "f", history=["e"]).score == 1
    assert "next: taken after {item} \\1 <e>" in repr(run.explain("ann", "f", history=["e"]))
    (tmp_path / "seen.csv").write_text("Timestamp;item\n2024-05-02;c\n2024-05-01;a\n")
    assert cli("recommend", "r", "ann", "-k", 1, *asked).json[0]["item"] == "d"


@pytest.mark.parametrize("model", ["ease", "semrec"])
def test_a_cart_changes_one_score_everywhere(movies, rows, model):
    run, own = movies.train(model, split="none"), {item: rating for user, item, rating in rows if user == "4"}
    cart = {"m0": 5, "m3": 4}
    listed = run.recommend("4", 45, history=cart)
    assert set(listed["item"]) == set(run.items.ids) - {*own, *cart} and set(listed["user"]) == {"4"}
    assert not np.allclose(listed["score"], run.predict(listed)["score"])
    if model == "ease":
        assert_frame_equal(listed.assign(user="new"), run.recommend(k=45, history=own | cart))
    backwards = listed[::-1].reset_index(drop=True).drop(columns=["rank", "name"])
    assert_frame_equal(run.predict(backwards, history=cart), backwards)
    why = run.explain("4", listed["item"][0], history=cart)
    assert why.score == listed["score"][0] == pytest.approx(why.parts["contribution"].sum(), abs=1e-5)


def test_users_with_and_without_events_in_one_request(movies):
    run, users = movies.train("ease", split="none"), ["7", "guest", "4", "lost", "7"]
    events = pd.DataFrame({"user": ["guest", "7", "9", "lost", "guest"], "item": ["m1", "m0", "m2", "gone", "m4"]})
    alone = [
        run.recommend(user, history=events["item"][events["user"] == user].tolist() or None, unknown="fallback")
        for user in users
    ]
    together = run.recommend(users, history=events, unknown="fallback")
    assert_frame_equal(together, pd.concat(alone, ignore_index=True), atol=1e-6)
    assert together.groupby("user")["fallback"].all().to_dict() == {user: user == "lost" for user in users}
    assert_frame_equal(run.predict(together, history=events), together.drop(columns=["rank", "name"]), atol=1e-6)
    assert len(run.recommend("guest", history=["m1"])) == 10
    for ask in (lambda: run.recommend(users, history=events), lambda: run.explain("lost", "m1", history=["gone"])):
        with pytest.raises(NotFoundError, match="'lost'"):
            ask()


@pytest.mark.parametrize(("model", "cart"), [("bias", ["m0"]), ("mean", {"m0": 4}), ("ease", [])])
def test_a_cart_that_the_model_cannot_read_is_still_left_out(movies, model, cart):
    run = movies.train(model, split="none")
    assert_frame_equal(run.recommend("4", 45, history=cart), run.recommend("4", 45, deny=list(cart)))


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ([{"item": "a", "tiem": 1}], "Did you mean 'time'"),
        ([{"item": "a"}, {"rating": 3}], "Event 2 of the history has no item"),
        ([{"item": "a", "user": "x"}, {"item": "b"}], "Event 2 of the history has no user"),
        ([{"item": "a", "time": float("inf")}], "event 1: 'inf' is no time"),
        (pd.DataFrame({"item": ["a", "b"], "time": ["2024-01-01", "May"]}), "'May' is no time"),
        ([{"item": "a", "relation": "VEIWED"}], "Did you mean 'VIEWED'"),
    ],
)
def test_a_wrong_event_is_named(history, message):
    with pytest.raises(InputError, match=message):
        shop().recommend(history=history)


def test_a_run_that_learned_repeats_lists_them_unless_told_not_to(cli):
    for repeats in (True, False):
        shop(model="popular", include_seen=repeats, run="r")
        for flag, seen in [([], repeats), (["--include-seen"], True), (["--no-include-seen"], False)]:
            assert len(cli("recommend", "r", "ann", *flag, "--json").json) == (6 if seen else 4)


def test_next_and_together_equal_a_count_by_hand(movies):
    random = np.random.default_rng(0)
    log = [(str(user), "abcdef"[item], 1, at) for user, item, at in random.integers(0, [12, 6, 5], (90, 3)).tolist()]
    run, counts = shop(log, "popular"), {"next": Counter(), "together": Counter()}
    for _, events in groupby(sorted(log, key=lambda row: (row[0], row[3])), lambda row: row[0]):
        baskets = [{row[1] for row in rows} for _, rows in groupby(events, lambda row: row[3])]
        for by, pairs in [("next", pairwise(baskets)), ("together", zip(baskets, baskets, strict=True))]:
            counts[by].update((a, b) for one, other in pairs for a in one for b in other if a != b)
    assert run.related_by() == list(counts)
    for by, count in counts.items():
        assert run.related(list("abcdef"), by=by).set_index(["source", "item"])["score"].to_dict() == count
        both = run.related(["b", "a", "b"], by=by, combine=True)
        assert both.set_index("item")["score"].to_dict() == {c: count["a", c] + count["b", c] for c in "cdef"}
        assert set(both["source"]) == {"b, a"} and both["score"].is_monotonic_decreasing
    with pytest.raises(InputError, match=r"popular has no related items.* --by next or together"):
        run.related("a")
    with pytest.raises(InputError, match="RATED has no times"):
        movies.train("popular").related("m1", by="next")


class Hourly(Mean):
    def predict_at(self, users, items, times):
        return Prediction(1 + np.nan_to_num(times) / 3600 % 24)


def test_a_rating_is_predicted_at_the_time_of_its_pair(tmp_path, caplog):
    run, file = shop(model=Hourly), tmp_path / "pairs.csv"
    assert run.predict([("bob", "a", 7200), ("ann", "c"), ("bob", "b", "2024-01-01T03:00Z")])["score"].tolist() == [
        3,
        1,
        4,
    ]
    now = run.predict([("bob", "a")])["score"][0]
    for text, score in [
        ("date,user,item\n2024-01-01 01:00,bob,a", 2),
        ("bob,a,7200", now),
        ("user,item,time\nbob,a,x", now),
    ]:
        file.write_text(text)
        assert run.predict(file)["score"].tolist() == [score]
    assert "'x' is no time" in caplog.text
