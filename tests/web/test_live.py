"""Writes over HTTP, and runs that follow their data set. A client that is not entered has no thread that follows."""

import logging
from types import SimpleNamespace

import pytest

import pathrec
from pathrec.api import live, recent
from tests.web.serving import answer, client_of, metrics_of, until
from tests.web.shop import DAY, START, event, items, listed, open_shop, post


@pytest.fixture
def shop(db):
    return open_shop(db)


@pytest.fixture
def client(db, shop):
    return client_of(db, allow_writes=True)


def runs_of(client):
    return client.app.state.service.runs


def follow(client):
    """One turn of the thread that follows, after its rest."""
    runs_of(client)._work_seconds = 0
    runs_of(client)._look()


def scores(found):
    return {row["item"]: row["score"] for row in found["recommendations"]}


def test_the_next_list_reflects_an_event_as_the_refreshed_run_will(client, shop):
    before, trained = listed(client, "c0"), shop.version
    events = [{"user": "c0", "item": "p0", "key": "a"}, {"user": "new", "item": "p3", "key": "b"}]
    assert post(client, *events)["recorded"] == post(client, *events)["repeated"] == 2
    at_once = [listed(client, user) for user in ("c0", "new")]
    assert set(items(before)) - set(items(at_once[0])) == {"p0"}
    assert all(int(item[1:]) % 2 for item in items(at_once[1])[:2]) and "p3" not in items(at_once[1])
    assert not any(row["fallback"] for found in at_once for row in found["recommendations"])
    assert (at_once[0]["version"], at_once[0]["freshness"]) == (trained, "behind")
    explained = answer(client.get("/runs/shop/explain", params={"user": "new", "item": "p5"}))
    assert explained["score"] == pytest.approx(scores(at_once[1])["p5"], abs=1e-6)
    with_cart = answer(
        client.post("/runs/shop/recommend", json={"users": ["new"], "history": [{"item": "p5"}], "k": 16})
    )
    assert set(items(at_once[1])) - set(items(with_cart)) == {"p5"}
    assert metrics_of(client)["pathrec_lag_seconds", "shop"] > 0

    follow(client)
    for user, found in zip(("c0", "new"), at_once, strict=True):
        later = listed(client, user)
        assert (later["version"], later["freshness"]) == (shop.version, "current")
        assert scores(later) == pytest.approx(scores(found), abs=1e-5)
    metrics = metrics_of(client)
    assert (metrics["pathrec_lag_seconds", "shop"], metrics["pathrec_events_total", "shop"]) == (0, 2)


def test_an_event_that_a_refresh_has_just_read_does_not_count_twice(client, monkeypatch):
    usual = pathrec.Dataset.refresh

    def between_two_events(*given, **options):
        post(client, event(0))
        refreshed = usual(*given, **options)
        post(client, event(0) | {"time": START + 10 * DAY, "key": "later"})
        return refreshed

    listed(client, "c0")
    post(client, event(1))
    monkeypatch.setattr(pathrec.Dataset, "refresh", between_two_events)
    follow(client)
    served = runs_of(client).served("shop")
    assert served.run.history("c0")["time"].iloc[0].timestamp() == event(0)["time"]
    assert [one["time"] for one in served.asking(["c0"]).history] == [START + 10 * DAY]


def test_items_are_updated_at_once_and_new_ones_follow(client):
    assert "p0" in items(listed(client, "c0", where="price < 5"))
    updates = [{"item": "p0", "price": 999, "name": "Saffron"}, {"item": "fresh", "price": 1}]
    assert answer(client.post("/items", json={"dataset": "shop", "items": updates}))["items"] == 2
    post(client, {"user": "new", "item": "fresh"})
    for refreshed in (False, True):
        cheap = items(listed(client, "c0", where="price < 5"))
        assert "p0" not in cheap and ("fresh" in cheap) == refreshed
        assert [row["name"] for row in listed(client, "c0", where="price > 99")["recommendations"]] == ["Saffron"]
        assert items(listed(client, "new"))
        follow(client)


@pytest.mark.parametrize("wrong", [{"user": "c1"}, {"user": "c1", "item": "p1", "time": "soon"}])
def test_a_bad_batch_is_refused_whole_with_its_row(client, shop, wrong):
    version = shop.version
    assert "events[1]" in post(client, event(0), wrong, status=400)
    assert shop.version == version and "p0" in items(listed(client, "c0"))


def test_a_forgotten_user_is_gone_at_once_and_the_others_stay(client, db, shop):
    shop.record([{"user": "loaded", "item": "p1"}])
    listed(client, "c0")
    follow(client)
    post(client, {"user": "c0", "item": "p0"}, {"user": "new", "item": "p1"}, {"user": "other", "item": "p1"})
    assert answer(client.post("/forget", json={"dataset": "shop", "user": "c0"}))["runs"] == ["shop"]
    db.forget("shop", "new")  # as another process would
    assert post(client, {"user": "c0", "item": "p2"})["forgotten"] == 1
    for _ in range(2):
        for user, status in {"c0": 404, "new": 404, "other": 200, "loaded": 200}.items():
            answer(client.get("/runs/shop/recommend", params={"user": user}), status)
        follow(client)


def test_the_server_follows_by_itself_and_changes_nothing(db, shop, home):
    def files():
        return {file: file.read_bytes() for file in (home / "runs" / "shop").iterdir()}

    saved = files()
    shop.record([{"user": "new", "item": "p3"}])
    with client_of(db) as client:
        until(lambda: answer(client.get("/health"))["ready"])
        assert listed(client, "new")["version"] == shop.version
        db._connection.write("MATCH (p:Product {id: 'p0'}) SET p.price = 999.0")
        commit = db._connection.last_commit()
        until(lambda: items(listed(client, "c0", where="price > 99")) == ["p0"])
        assert client.get("/schema", params={"dataset": "shop"}).headers["pathrec-version"] == shop.version
        assert files() == saved and db._connection.last_commit() == commit
        retrained = shop.train("popular", run="shop", split="none", engine="matrix")
        assert items(listed(client, "c0")) == retrained.recommend(["c0"], 16)["item"].tolist()


def test_a_run_keeps_its_test_rows_out_while_the_data_is_as_it_was(client, shop):
    run = shop.train("ease", settings={"penalty": 5}, run="shop", split="last:1", engine="matrix")
    listed(client, "c0")
    follow(client)
    assert scores(found := listed(client, "c0")) == dict(run.recommend(["c0"], 16)[["item", "score"]].to_numpy())
    assert found["freshness"] == "current"


def test_a_run_that_cannot_follow_is_served_and_says_why_once(client, db, caplog):
    before = listed(client, "c0")
    db.drop("shop")
    with caplog.at_level(logging.WARNING, "pathrec"):
        for number in range(3):
            db._connection.write("CREATE (:Other {number: $number})", number=number)
            follow(client)
    assert ["no data set 'shop'" in message for message in caplog.messages] == [True]
    stale = "The data set 'shop' has been dropped since the run 'shop' was trained. "
    stale += "The run answers from the data as it was."
    assert listed(client, "c0") == before | {"freshness": "frozen", "warnings": [stale]}
    assert "no data set 'shop'" in answer(client.get("/runs/shop/freshness"))["problem"]


def test_refreshing_takes_a_bounded_share_of_a_stream_and_then_catches_up(client, db, monkeypatch):
    clock, starts = SimpleNamespace(now=0.0, commits=0), []

    def taking_a_second(run, save):
        starts.append(clock.now)
        clock.now += 1
        return run

    listed(client, "c0")
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    runs_of(client)._datasets["shop"] = SimpleNamespace(version="later", refresh=taking_a_second)
    monkeypatch.setattr(db._connection, "last_commit", lambda: ("database", clock.commits))
    while clock.now < 130:
        clock.commits += clock.now < 105
        runs_of(client)._look()
        clock.now += live.POLL_SECONDS
    assert starts == [0, 20, 40, 60, 80, 100, 106.5]


def test_only_the_latest_writes_are_kept_and_an_answer_says_so(client, monkeypatch):
    monkeypatch.setattr(recent, "KEPT", 2)
    for number in range(3):
        post(client, event(number))
    found = listed(client, "c0")
    assert "p0" in items(found) and "faster than" in found["warnings"][0] and "p2" not in items(listed(client, "c2"))
    follow(client)
    assert "p0" not in items(found := listed(client, "c0")) and not found["warnings"]
