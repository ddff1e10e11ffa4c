import time

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.algorithms.path_counts import MatrixCounter
from pathrec.errors import InputError, TrainingError
from pathrec.jobs import experiment
from pathrec.jobs.search_space import extremes, plain_space
from pathrec.models.registry import BUILT_IN, model_class
from pathrec.runs.catalogue import describe_run, list_runs
from tests.graphs import as_dataset, make_graph
from tests.jobs.own_models import AlongPaths, Favours

FAVOURS = "tests.jobs.own_models:Favours"


def outcome(run):
    return run.trials.drop(columns="seconds")


def test_the_winner_on_validation_is_chosen_and_the_test_rows_are_scored_once(tmp_path, monkeypatch):
    parts = {"train": range(2, 40), "valid": [0], "test": [1]}
    pairs = {part: [(user, f"{item:02}") for user in range(12) for item in items] for part, items in parts.items()}
    pairs["train"] = [(user, item) for user, item in pairs["train"] if (user + int(item)) % 6 == 0]
    for part, rows in pairs.items():
        pd.DataFrame(rows, columns=["user", "item"]).to_csv(tmp_path / f"{part}.csv", index=False)
    data = as_dataset(make_graph({"LIKED": ("User", "Item", [row for rows in pairs.values() for row in rows])}))
    split, tests, assess = (
        "files:" + ",".join(str(tmp_path / f"{part}.csv") for part in parts),
        [],
        experiment.Tester.test,
    )
    on_test = data.train(Favours(favourite=1), split=split)
    monkeypatch.setattr(experiment.Tester, "test", lambda *given: tests.append(1) or assess(*given))
    run = data.tune(Favours(favourite=1, skill=1), space={"favourite": [0, 1]}, trials=8, split=split)
    assert run.model.settings.favourite == 0 and run.trials["ndcg@20"].max() == 1 > run.trials["ndcg@20"][0]
    assert on_test.metrics["ndcg@10"] == 1 > run.metrics["ndcg@10"] and len(tests) == 1


def test_trials_see_neither_validation_nor_test_rows(movies, monkeypatch):
    sizes = []
    monkeypatch.setattr(Favours, "before_fit", lambda model, data: sizes.append(data.interactions.nnz))
    split = movies.tune(Favours(), trials=2).record["split"]
    assert sizes == [split["train"]] * 2 + [split["train"] + split["valid"], 536]


def test_tune_makes_a_run_whose_job_file_repeats_it(movies, cli):
    done = cli("tune", "movies", "itemknn", "--trials", 6, "--search", "neighbours=2..9", "--set", "shrink=1", "--json")
    run = pathrec.open_run(done.json["run"])
    trials = run.trials
    assert trials["trial"].tolist() == list(range(6)) and "shrink" not in trials and "Trial 5" in done.err
    assert trials["neighbours"][1:].between(2, 9).all() and run.model.settings.shrink == 1
    assert run.model.settings.neighbours == trials["neighbours"][trials["ndcg@20"].idxmax()]
    again = cli("train", "--config", run.folder / "job.toml", "--run", "again", "--json").json
    assert again["metrics"] == run.metrics and again["tuning"] is None
    assert "6 complete" in cli("runs", "show", run.name).out


def test_a_rating_model_is_tuned_for_the_lowest_error(movies):
    run = movies.tune("bias", trials=4)
    assert run.trials["state"][run.trials["rmse"].idxmin()] == "best" and run.trials["rmse"].nunique() == 4


def test_hopeless_trials_are_pruned(movies):
    trials = movies.tune(Favours(), trials=12).trials
    medians = [trials[: number // 4 * 4].query("state != 'pruned'")["skill"].median() for number in range(12)]
    assert (trials["state"] == "pruned").tolist() == (trials["skill"] < medians).tolist()
    assert (trials["state"] == "pruned").any()


def test_a_model_that_only_records_its_curve_is_stopped_when_pruned(movies):
    class Counted(Favours):
        ended = 0

        def fit(self, data):
            super().fit(data)
            Counted.ended += 1

    states = movies.tune(Counted(), trials=12, refit=False).trials["state"]
    assert Counted.ended == (states != "pruned").sum() + 1 < 13


def test_paths_are_counted_once_for_all_trials(rich, monkeypatch):
    counted, count = [], MatrixCounter.count
    monkeypatch.setattr(MatrixCounter, "count", lambda *given: counted.append(1) or count(*given))
    rich.tune(AlongPaths(paths=["UMGM"]), trials=6)
    assert len(counted) == 3  # without the validation rows, with them, and with the test rows too


def test_an_interrupted_search_resumes_and_a_finished_one_grows(movies, cli, monkeypatch):
    whole, fits = movies.tune(Favours(), trials=14), []

    def stop_in_the_seventh(model, data):
        fits.append(1)
        if len(fits) == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(Favours, "before_fit", stop_in_the_seventh)
    assert "pathrec tune --run cut --resume" in cli("tune", "movies", FAVOURS, "--trials", 10, "--run", "cut").err
    assert describe_run("cut")["status"] == "dead"
    assert "other values for: tune" in cli("tune", "--run", "cut", "--resume", "--search", "skill=0.1..0.2").err
    assert cli("tune", "--run", "cut", "--resume").status == 0 and len(fits) == 7 + 4 + 2
    assert "raise --trials" in cli("tune", "--run", "cut", "--resume").err
    assert cli("tune", "--run", "cut", "--resume", "--trials", 14).status == 0 and len(fits) == 13 + 4 + 2
    assert_frame_equal(outcome(pathrec.open_run("cut", trust=Favours)), outcome(whole))


def test_a_time_budget_ends_the_search(movies, monkeypatch):
    clock, real = [0], time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: real() + clock[0])
    monkeypatch.setattr(Favours, "before_fit", lambda model, data: clock.__setitem__(0, clock[0] + 600))
    assert len(movies.tune(Favours(), minutes=35).trials) == 3
    assert len(movies.tune(Favours(), minutes=1).trials) == 1


def test_a_trial_that_fails_does_not_end_the_search(movies, monkeypatch):
    def diverge(model, data):
        if model.settings.skill > limit:
            raise TrainingError("It went NaN.")

    monkeypatch.setattr(Favours, "before_fit", diverge)
    limit = 0.5
    trials = movies.tune(Favours(), trials=8).trials
    assert (trials["state"] == "failed").tolist() == (trials["skill"] > 0.5).tolist() != [False] * 8
    limit = -1
    with pytest.raises(TrainingError, match=r"No trial finished.*NaN"):
        movies.tune(Favours(), trials=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["popular"], "no setting left"),
        (["ease", "--set", "penalty=3"], "no setting left"),
        (["ease", "--search", "penalti=1..2"], "Did you mean 'penalty'"),
        (["ease", "--search", "penalty=9..2"], "Cannot search penalty"),
        (["ease", "--search", "penalty=0..2:log"], "above 0"),
        (["ease", "--search", "penalty=-1,3"], "penalty=-1"),
        (["ease", "--search", "penalty=[]"], "Cannot search"),
        (["ease", "--trials", "0"], "trials = 0"),
        (["hoprec", "--path", "UXM"], "X"),
    ],
)
def test_a_search_that_cannot_work_is_refused(movies, cli, arguments, message):
    done = cli("tune", "movies", *arguments)
    assert done.status == 2 and message in done.err and list_runs().empty


def test_too_few_rows_to_choose_on():
    with pytest.raises(InputError, match="too few rows"):
        as_dataset(make_graph({"LIKED": ("User", "Item", [("a", "x"), ("b", "y")])})).tune("ease", split="none")


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"mean", "popular", "frequent", "sequence", "auto"}))
def test_every_model_accepts_all_of_its_search_space(name):
    kind = model_class(name)
    tried = extremes(plain_space(kind.search_space))
    assert tried and all(kind(**settings).settings.model_dump().items() >= settings.items() for settings in tried)
