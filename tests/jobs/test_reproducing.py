import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import pathrec
from pathrec import InputError
from pathrec.jobs.reproduce.papers import published_on
from tests.graphs import as_dataset, make_graph

QUICK = {"dimensions": 32, "walks": 20_000}


def test_figures_are_those_of_ordinary_runs(movies):
    found = pathrec.reproduce("semrec", movies, seeds=2, split="random:0.4", published="yelp", only=["mean", "bias"])
    runs = [movies.train("bias", split="random:0.4", seed=seed).metrics["mae"] for seed in (0, 1)]
    row = found.table.set_index(["model", "metric"]).loc["bias", "mae"]
    assert (row["value"], row["deviation"]) == pytest.approx((np.mean(runs), np.std(runs, ddof=1)))
    assert "16,239 users and 14,284 items; this has 60 and 45" in found.departures[0]


def test_the_gain_and_its_test_are_against_the_best_baseline(rows):
    liked = as_dataset(make_graph({"LIKED": ("User", "Movie", [row[:2] for row in rows])}))
    found = pathrec.reproduce("hoprec", liked, seeds=1, only=["rp3beta", "hoprec K=2"], settings=QUICK, threads=1)
    ours = liked.train("hoprec", settings={"preset": "published", "orders": 2, **QUICK}, core=5, threads=1)
    best = liked.train("rp3beta", core=5)
    row = found.table.set_index(["model", "metric"]).loc["hoprec K=2", "map@10"]
    assert row["gain"] == pytest.approx(ours.metrics["map@10"] / best.metrics["map@10"] - 1)
    each = [run.current().test["details"]["map@10"] for run in (ours, best)]
    assert row["p"] == pytest.approx(ttest_rel(*each).pvalue, rel=1e-4)
    assert row["best_baseline"] == "rp3beta" and np.isnan(row["published"])
    assert "--published citeulike|" in repr(found) and "You set dimensions=32" in repr(found)


@pytest.fixture
def yelp(rows, tmp_path):
    folder = tmp_path / "unpacked"
    folder.mkdir()
    tables = {
        "user_business": [(user, movie[1:], stars) for user, movie, stars in rows],
        "user_user": [(user, user + 3) for user in range(57)],
        "user_compliment": [(user, user % 4) for user in range(60)],
        "business_category": [(item, item % 3) for item in range(45)],
        "business_city": [(item, item // 9) for item in range(45)],
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.dat", sep="\t", header=False, index=False)
    return folder


def test_the_command_knows_a_papers_folder_and_prints_its_figures(yelp, cli, tmp_path):
    done = cli("reproduce", "semrec", yelp, "--seeds", 1, "--split", "random:0.2", "--out", tmp_path / "all.csv")
    assert "(1.1559)" in done.out and "best baseline" in done.out and "Departures from the paper" in done.out
    table = pd.read_csv(tmp_path / "all.csv").query("metric == 'rmse'").set_index("model")
    assert table["published"].dropna().tolist() == [1.2576, 1.1665, 1.2922, 1.1559]
    assert table["gain"].dropna().to_numpy() == pytest.approx(1 - table["value"][2:] / table["value"]["bias"])
    shares = cli("reproduce", "semrec", yelp, "--seeds", 1, "--only", "mean", "--json").json["table"]
    assert {row["split"] for row in shares} == {f"random:0.{tenths}" for tenths in (1, 2, 3, 4)}


def test_lattice_runs_each_backbone_with_and_without_the_item_graph(rows):
    pytest.importorskip("torch")
    text = np.random.default_rng(0).normal(size=(45, 4)).astype(np.float32)
    baby = as_dataset(make_graph({"RATED": ("User", "Movie", rows)}, name="baby", features={("Movie", "text"): text}))
    found = pathrec.reproduce("lattice", baby, seeds=1, settings={"epochs": 1, "neighbours": 3}, threads=1)
    recall = found.table.query("metric == 'recall@20'").set_index("model")
    assert list(recall.index) == [prefix + name for prefix in ("", "lattice ") for name in ("mf", "ngcf", "lightgcn")]
    assert recall["published"]["lattice lightgcn"] == 0.0836 and recall["value"].nunique() == 6


@pytest.mark.parametrize(
    ("name", "expected"),
    [("ml-1m movielens-1m", "movielens-1m"), ("citeulike-t", "citeulike"), ("citeulike-a", None), ("ml-10m", None)],
)
def test_only_the_papers_own_data_gets_its_figures(name, expected):
    assert getattr(published_on("hoprec", None, name), "name", None) == expected


@pytest.mark.parametrize(
    ("paper", "options", "message"),
    [
        ("semrek", {}, "Did you mean 'semrec'"),
        ("semrec", {"seeds": 0}, "from 1 to 100 seeds"),
        ("semrec", {"published": "baby"}, "no figures for 'baby'"),
        ("semrec", {"split": "none"}, "no test rows"),
        ("hoprec", {"only": "ease"}, "no model 'ease'"),
        ("hoprec", {"only": "rp3beta", "settings": {"walk": 1}}, "no setting 'walk'"),
        ("lattice", {}, "needs item features"),
    ],
)
def test_what_cannot_run_is_refused(movies, paper, options, message):
    with pytest.raises(InputError, match=message):
        pathrec.reproduce(paper, movies, **options)


def test_an_unknown_folder_asks_for_a_manifest(tmp_path):
    with pytest.raises(InputError, match="give a manifest"):
        pathrec.reproduce("hoprec", tmp_path)
