import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import pathrec
from pathrec import InputError
from pathrec.jobs.reproduce.papers import published_on
from pathrec.runs.storage import read_state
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


def test_the_variants_of_semrec_share_features_and_give_their_own_figures(movies):
    paths = {"paths": ["UMU", "U(i)M(j)U|i=j"]}
    found = pathrec.reproduce("semrec", movies, seeds=1, split="random:0.2", only="semrec", settings=paths)
    for row in found.table.query("metric == 'rmse'").itertuples():
        alone = movies.train("semrec", settings={"preset": "published", "variant": row.model.split()[1], **paths})
        assert row.value == pytest.approx(alone.metrics["rmse"], abs=1e-9)


def test_a_kept_result_is_not_trained_again(movies, tmp_path):
    def table(**options):
        return pathrec.reproduce("semrec", movies, seeds=2, split="random:0.2", keep=tmp_path, **options).table

    with pytest.raises(InputError, match="no result for this data"):
        table(train=False)
    whole = table(only=["bias", "semrec unified"])
    pd.testing.assert_frame_equal(table(only=["bias", "semrec unified"]), whole)  # the seconds too
    assert table(train=False, settings={"penalty": 9})["model"].unique().tolist() == ["bias"]
    next(tmp_path.glob("*unified-seed-1*")).write_text("cut short")
    part = table(train=False).query("metric == 'rmse'")
    first = pathrec.reproduce("semrec", movies, seeds=1, split="random:0.2", keep=tmp_path, train=False).table
    assert part["seeds"].tolist() == [2, 1] and part["gain"][1] == first["gain"][1] and part["p"][1] == first["p"][1]
    assert table(only=["bias", "semrec unified"])["value"].equals(whole["value"])


def test_a_baseline_is_tuned_once_on_validation_rows(rows, tmp_path):
    pytest.importorskip("implicit")
    liked = as_dataset(make_graph({"LIKED": ("User", "Movie", [row[:2] for row in rows])}))
    found = pathrec.reproduce("hoprec", liked, seeds=2, only="als", keep=tmp_path, threads=1)
    trials = [read_state(file) for file in tmp_path.glob("*-trial-*")]
    best = max(trials, key=lambda trial: trial["quality"])["settings"]
    assert len(trials) >= 5 and not any(tmp_path.glob("*seed-1-trial-*"))
    runs = [liked.train("als", settings=best, core=5, seed=seed, threads=1).metrics["map@10"] for seed in (0, 1)]
    assert found.table.set_index("metric")["value"]["map@10"] == pytest.approx(np.mean(runs))
    assert f"als chose alpha={best['alpha']:g}" in found.notes()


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
        ("semrec", {"train": False}, "Name it with --keep"),
        ("semrec", {"keep": __file__}, "Cannot keep results in"),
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
