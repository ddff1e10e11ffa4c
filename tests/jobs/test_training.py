import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.errors import InputError, TrainingError
from pathrec.models.baselines.item_based import Rp3Beta
from pathrec.runs.catalogue import list_runs
from tests.graphs import as_dataset, make_graph
from tests.jobs.own_models import Diverges, Stepper

OWN = "tests.jobs.own_models:"


def test_results_stand_beside_their_baselines(movies, cli):
    ranking = cli("train", "movies", "ease", "--run", "a", "--json").json
    assert ranking["run"] == "a" and ranking["seconds"] > 0 and ranking["peak_memory"] > 10**7
    assert ranking["metrics"]["ndcg@10"] > 2 * ranking["baselines"]["popular"]["ndcg@10"] > 0
    assert ranking["settings"]["penalty"] in [point["penalty"] for point in ranking["curves"]]
    assert ranking["versions"]["numpy"] == np.__version__ and ranking["data"]["version"] == movies.version
    rating = cli("train", "movies", "bias")
    assert rating.status == 0 and "movies-bias-1" in rating.out and "mean" in rating.out and "rmse" in rating.out


def test_the_error_is_over_every_test_rating(movies, rows, tmp_path):
    frame = pd.DataFrame(rows, columns=["user", "item", "rating"])
    strangers = pd.DataFrame([("new", "m1", 5), ("0", "new", 1), ("idle", "m1", 2)], columns=frame.columns)
    train, test = frame[frame.index % 5 > 0], pd.concat([frame[::5], strangers])
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    run = movies.train("bias", split=f"files:{tmp_path}/train.csv,{tmp_path}/test.csv")
    error = run.predict(test)["rating"].to_numpy() - test["rating"].to_numpy()
    assert run.metrics == pytest.approx({"rmse": np.sqrt(np.mean(error**2)), "mae": np.abs(error).mean()})
    assert run.record["tested"]["rows"] == len(test) and run.record["tested"]["fallbacks"] == 3
    assert run.record["baselines"]["mean"]["mae"] == pytest.approx(
        (test["rating"] - train["rating"].mean()).abs().mean()
    )


def test_refit_keeps_the_results_and_the_choices_and_learns_from_everything(movies, rows):
    model = Rp3Beta()
    plain, refitted = movies.train(model, refit=False), movies.train(model)
    assert model.settings.beta is None
    assert refitted.metrics == plain.metrics and refitted.model.settings.beta == plain.model.settings.beta
    assert plain.model.history.nnz < refitted.model.history.nnz == len(rows)
    assert refitted.evaluate(k=5) == plain.evaluate(k=5)
    (refitted.folder / "tested.npz").unlink()  # which runs of format 1 lack
    with pytest.raises(InputError, match="refitted"):
        refitted.evaluate(k=5)


def test_the_job_file_repeats_a_run(movies, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("split", "movies", "--out", "parts").status == 0
    options = ["--set", "steps=null", "--set", "value=2", "--seed", 7, "--min-rating", 2, "--threads", 1]
    first = cli(
        "train", "movies", f"{OWN}Stepper", "--split", "files:parts/train.csv,parts/test.csv", *options, "--json"
    ).json
    monkeypatch.chdir(tmp_path / "parts")
    again = cli("train", "--config", f"{first['folder']}/job.toml", "--run", "again", "--json").json
    assert again["settings"] == {"steps": None, "value": 2}
    assert (again["metrics"], again["split"]) == (first["metrics"], first["split"])
    (tmp_path / "job.toml").write_text(
        'dataset = "movies"\nmodel = "popular"\nsplit = "files:parts/train.csv,parts/test.csv"', "utf-16"
    )
    assert cli("train", "--config", tmp_path / "job.toml", "--json").json["tested"]["rows"] > first["tested"]["rows"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead = 1", "Did you mean 'seed'"),
        ("format = 99", "Upgrade"),
        ("seed = ", "TOML"),
        ("settings = 1", "settings"),
    ],
)
def test_a_bad_job_file_says_why(movies, cli, tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    done = cli("train", "movies", "popular", "--config", tmp_path / "job.toml")
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eas"], "Did you mean 'ease'"),
        (["ease", "--set", "penalty=-1"], "penalty=-1"),
        (["ease", "--set", "penalti=1"], "Did you mean 'penalty'"),
        (["ease", "--set", "penalty"], "KEY=VALUE"),
        (["ease", "--run", "../out"], "cannot name a run"),
        (["ease", "--min-rating", "9"], "leaves no edges"),
        (["ease", "--split", "last:1"], "needs times"),
        (["ease", "--split", "files:no.csv,nor.csv"], "no.csv"),
        (["ease", "--threads", "0"], "threads"),
        (["ease", "--seed", "-1"], "seed"),
        (["json:loads"], "is no model"),
        (["no_such_module:Model"], "Cannot import"),
        ([f"{OWN}Greedy"], "Lower the setting steps"),
        ([], "names no model"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(movies, cli, home, arguments, message):
    done = cli("train", "movies", *arguments)
    assert done.status == 2 and message in done.err
    assert not list(home.iterdir())


@pytest.mark.parametrize(("model", "setting"), [("semrec", "neighbours"), ("hoprec", "dimensions"), ("ease", "max_")])
def test_a_model_that_cannot_fit_names_the_setting_to_lower(movies, cli, monkeypatch, model, setting):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    done = cli("train", "movies", model)
    assert done.status == 2 and "would need about" in done.err and setting in done.err


def test_a_job_does_not_inherit_the_peak_memory_of_an_earlier_one(movies, monkeypatch):
    monkeypatch.setattr("pathrec.jobs.resources._lifetime_peak", lambda: 2**50)
    assert 10**7 < movies.train("mean").record["peak_memory"] < 2**40


def test_auto_takes_its_budget_and_says_what_it_kept(rich, cli):
    done = cli("train", "rich", "auto", "--minutes", 7, "--min-rating", 2, "--set", "members=rp3beta", "--run", "a")
    record = pathrec.describe_run("a")
    assert record["settings"]["minutes"] == 7 and record["task"] == "ranking"
    assert re.search(r"(?m)^part +kept.*\nrp3beta +True", done.out)
    assert "runs show a" in cli("ablate", "a").err


def test_a_rating_model_needs_ratings():
    with pytest.raises(InputError, match="holds none"):
        as_dataset(make_graph({"LIKED": ("User", "Item", [("a", "x"), ("b", "y")])})).train("mean", split="none")


@pytest.mark.parametrize("split", ["none", "random:0.2"])
def test_a_model_that_goes_nan_is_no_run(movies, split):
    with pytest.raises(TrainingError, match="NaN"):
        movies.train(Diverges(), split=split)
    assert list_runs().empty


def test_outside_code_is_imported_only_when_named(movies, cli):
    run = movies.train(Stepper(), run="own")
    assert_frame_equal(pathrec.open_run("own", trust=Stepper).recommend("1"), run.recommend("1"))
    assert cli("recommend", "own", "1", "--trust", f"{OWN}Stepper").status == 0
    record = json.loads((run.folder / "run.json").read_text())
    for naming in [{"model": "this:Zen"}, {"job": {**record["job"], "settings": {"backbone": "this:Zen"}}}]:
        (run.folder / "run.json").write_text(json.dumps(record | naming))
        refused = cli("ablate", "own", "--trust", f"{OWN}Stepper")
        assert refused.status == 2 and "--trust this:Zen" in refused.err and "this" not in sys.modules


SCRIPT = """
import json, sys
from tests.graphs import as_dataset, make_graph
run = as_dataset(make_graph({"RATED": ("User", "Movie", json.load(sys.stdin))})).train("bias", seed=5, threads=1)
print(json.dumps([run.metrics, run.record["split"], run.predict([(1, "m2")])["score"].tolist()]))
"""


def test_a_fresh_process_with_another_row_order_trains_the_same_model(rows, request):
    run = as_dataset(make_graph({"RATED": ("User", "Movie", rows)})).train("bias", seed=5, threads=1)
    environment = {**os.environ, "PYTHONHASHSEED": "1", "PYTHONPATH": str(request.config.rootpath)}
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], input=json.dumps(rows[::-1]).encode(), env=environment
    )
    assert json.loads(printed) == [run.metrics, run.record["split"], run.predict([(1, "m2")])["score"].tolist()]
