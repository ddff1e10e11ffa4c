"""Histories keep their order, the target belongs to the job, and an option is declared once."""

import inspect
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.job import Job, option_names, read_job
from pathrec.jobs.experiment import prepare
from pathrec.models.registry import make_model
from tests.graphs import as_dataset, make_graph


def events(seed):
    random = np.random.default_rng(seed)
    times = iter(random.permutation(400).tolist())
    return {
        kind: [
            (f"u{random.integers(8)}", f"i{random.integers(12)}", random.integers(1, 6), next(times))
            for _ in range(200)
        ]
        for kind in ("BOUGHT", "VIEWED")
    }


def shop(rows, rule="sum"):
    relations = {kind: ("User", "Item", held) for kind, held in rows.items()}
    return make_graph(relations, options={"BOUGHT": {"repeats": rule}}, interactions={"BOUGHT": 1, "VIEWED": 0.1})


def listed(histories, users, items):
    rows = histories.events()
    return list(
        zip(users.ids[rows.source], rows.time, items.ids[rows.target], rows.weight, histories.kind, strict=True)
    )


def in_order(rows, keep=lambda row: True):
    kinds = enumerate(rows.values())
    return sorted((row[0], row[3], row[1], row[2], kind) for kind, held in kinds for row in held if keep(row))


@pytest.mark.parametrize("seed", range(3))
def test_training_and_a_run_hold_every_event_in_order(seed):
    rows = events(seed)
    data = as_dataset(shop(rows))
    run = pathrec.open_run(data.train("popular", split="none").name)
    assert listed(run.histories, run.users, run.items) == in_order(rows)
    training = prepare(data._counts(), "time:100")[0]
    assert listed(training.histories, run.users, run.items) == in_order(rows, lambda row: row[3] < 100)
    users, items = run.users.ids != "u3", run.items.ids != "i5"
    left = [replace(end, ids=end.ids[mask]) for end, mask in [(run.users, users), (run.items, items)]]
    assert listed(run.histories.among(users, items), *left) == in_order(rows, lambda r: r[0] != "u3" and r[1] != "i5")


@pytest.mark.parametrize(("rule", "merge"), [("sum", "sum"), ("mean", "mean"), ("count", "size"), ("latest", "last")])
def test_a_users_items_are_shown_merged_by_the_relations_rule(rule, merge):
    rows = events(0)
    shown = as_dataset(shop(rows, rule)).train("popular", split="none").history("u1").dropna()
    own = pd.DataFrame(rows["BOUGHT"], columns=["user", "item", "rating", "time"]).query("user == 'u1'")
    expected = own.sort_values("time").groupby("item")["rating"].agg(merge)
    assert shown.set_index("item")["rating"].to_dict() == pytest.approx(expected.to_dict())


def test_a_requests_history_keeps_the_order_given(movies, monkeypatch):
    run, asked = movies.train("ease", split="none"), []
    predict = run.model.predict_sessions
    monkeypatch.setattr(run.model, "predict_sessions", lambda given: asked.append(given.events.item) or predict(given))
    run.recommend(history=["m9", "m3", "m9", "m6"])
    assert run.items.ids[asked[0]].tolist() == ["m9", "m3", "m9", "m6"]


def test_the_job_names_the_relation_to_predict(rich, rich_graph):
    job = Job("rich", "popular", target="BY")
    run = pathrec.open_run(rich.run_job(job, make_model("popular", {})).name)
    assert (run.users.type, run.items.type, run.record["tested"]["rows"]) == ("Movie", "Director", 9)
    assert run.history("m10")["item"].tolist() == ["1"] and run.record["data"]["version"] == rich_graph.version
    assert read_job(run.folder / "job.toml")["target"] == "BY"
    assert rich.train("popular").users.type == "User"


def test_every_option_is_a_flag_and_an_argument(cli):
    for command in "train", "tune":
        text, arguments = cli(command, "--help").out, inspect.signature(getattr(pathrec.Dataset, command)).parameters
        for name in option_names():
            assert f"--{name.replace('_', '-')} " in text and name in arguments


def test_an_option_is_checked_and_belongs_to_its_commands(movies):
    with pytest.raises(pathrec.InputError, match="seed = -1: it must be from 0 to"):
        movies.split(seed=-1)
    with pytest.raises(TypeError, match="refit"):
        movies.cross_validate("popular", refit=True)


def test_lists_do_not_depend_on_the_order_of_loading(db):
    ends = {"from": {"node": "User", "column": "user"}, "to": {"node": "Item", "column": "item"}}
    manifest = {"relations": [{"type": "LIKES", **ends}]}
    rows = pd.DataFrame(["x y", "x z", "w z", "b c", "a c", "a d", "w e"])[0].str.split(expand=True)
    rows.columns = ["user", "item"]
    db.load(manifest, name="parts", frames={"LIKES": rows[:3]})
    parts = db.load(manifest, name="parts", frames={"LIKES": rows[3:]}, append=True).train("popular", split="none")
    whole = pathrec.read(manifest, frames={"LIKES": rows}).train("popular", split="none")
    assert parts.items.ids.tolist() == list("yzcde")
    for asked in {}, {"history": ["e"]}, {"k": 2, "deny": ["z"]}:
        pd.testing.assert_frame_equal(parts.recommend(**asked), whole.recommend(**asked))
