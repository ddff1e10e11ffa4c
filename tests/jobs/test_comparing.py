import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pathrec.errors import InputError
from pathrec.evaluation.significance import holm, paired_test
from pathrec.jobs.compare import compare
from tests.graphs import as_dataset, make_graph
from tests.jobs.own_models import AlongPaths, Stepper


def test_with_one_entry_a_user_it_is_students_paired_test():
    first, second = np.random.default_rng(0).random((2, 30))
    expected = stats.ttest_rel(first, second)
    assert paired_test(first, second, np.arange(30)) == pytest.approx(
        ((first - second).mean(), *expected.confidence_interval(), expected.pvalue)
    )
    assert paired_test(first, first, np.arange(30), root=True) == (0, 0, 0, 1)
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_rows_of_one_user_do_not_pass_for_independent_evidence():
    random, users = np.random.default_rng(1), np.repeat(np.arange(40), 25)
    errors = (random.normal(size=(400, 2, 40))[..., users] + 0.3 * random.normal(size=(400, 2, 1000))) ** 2
    tests = [paired_test(first, second, users, root=True) for first, second in errors]
    assert 0.02 < np.mean([test.p < 0.05 for test in tests]) < 0.08
    assert tests[0].difference == pytest.approx(np.sqrt(errors[0, 0].mean()) - np.sqrt(errors[0, 1].mean()))


def test_one_table_for_ranking_runs(movies, cli, tmp_path):
    runs = [movies.train(model, run=name) for name, model in [("p", "popular"), ("e", "ease"), ("own", Stepper())]]
    rows = cli("compare", "p", "e", runs[2].folder, "--metric", "Recall@20", "--json").json
    for row, run in zip(rows, runs, strict=True):
        assert [row["value"], row["low"], row["high"]] == [
            run.metrics["recall@20"],
            *run.record["intervals"]["recall@20"],
        ]
        assert row["seconds"] == run.record["seconds"] and row["peak_mib"] > 10
    assert rows[0]["p"] is None and rows[1]["p"] < 0.001 and rows[1]["difference_low"] > 0
    assert rows[1]["difference"] == pytest.approx(rows[1]["value"] - rows[0]["value"])
    assert "<0.001" in cli("compare", "p", "e").out and "ndcg@10" in repr(compare(runs))
    assert "2 rows" in cli("compare", "p", "e", "--out", tmp_path / "table.csv").out


def test_cold_and_warm_errors_are_those_of_their_rows(movies):
    split = "random:0.5"
    run, rows = movies.train("bias", split=split), movies.split(split)
    known, test = rows[rows["part"] != "test"], rows[rows["part"] == "test"]
    squares = (run.predict(test)["rating"].to_numpy() - test["rating"].to_numpy()) ** 2
    found = compare(movies.train("mean", split=split), run).table.iloc[1]
    for end in ("user", "item"):
        cold = test[end].map(known[end].value_counts()).fillna(0).to_numpy() < 5
        assert [found[f"cold_{end}s"], found[f"warm_{end}s"]] == pytest.approx(
            [np.sqrt(squares[cold].mean()), np.sqrt(squares[~cold].mean())]
        )


def test_runs_of_two_data_sets_are_paired_by_id(movies, rows, tmp_path):
    frame = pd.DataFrame([*rows, ("00", "m1", 5), ("00", "a", 1)], columns=["user", "item", "rating"])
    frame[:-40].to_csv(tmp_path / "train.csv", index=False)
    frame[-40:].to_csv(tmp_path / "test.csv", index=False)
    wider = as_dataset(make_graph({"RATED": ("User", "Movie", rows)}, nodes={"User": ["00"], "Movie": ["a"]}))
    runs = [data.train("mean", split=f"files:{tmp_path}/train.csv,{tmp_path}/test.csv") for data in (movies, wider)]
    assert compare(runs).table.iloc[1][["difference", "difference_high", "p"]].tolist() == [0, 0, 1]


def test_what_cannot_be_compared(movies, cli):
    for name, model, options in [("a", "popular", {}), ("b", "popular", {"seed": 1}), ("c", "mean", {})]:
        movies.train(model, run=name, **options)
    movies.train("popular", run="d", split="none")
    for arguments, message in [
        ("a b", "different splits (seed 0 against 1)"),
        ("a c", "share no metric"),
        ("a d", "no test rows"),
        ("a", "at least two"),
        ("a e", "no run 'e'"),
        ("a a --metric ndgc@10", "Did you mean 'ndcg@10'"),
    ]:
        done = cli("compare", *arguments.split())
        assert done.status == 2 and message in done.err


def test_an_ablation_shows_which_path_carries_the_model(rich, cli):
    run = rich.train(AlongPaths(paths=["UMGM", "UMDM"]), run="r")
    whole, no_genres, no_directors = cli("ablate", "r", "--trust", "tests.jobs.own_models:AlongPaths", "--json").json
    assert whole["value"] == run.metrics["ndcg@10"] and no_genres["without"] == "UMGM"
    assert no_genres["difference"] < -0.2 and no_genres["p"] < 0.001 and abs(no_directors["difference"]) < 0.2
    assert no_genres["value"] == rich.train(AlongPaths(paths=["UMDM"])).metrics["ndcg@10"]


def test_ablating_the_built_in_models(rich):
    walks = {"paths": ["UMGM", "UMDM"], "path_confidences": [1, 0.5], "walks": 2000, "dimensions": 8}
    table = rich.ablate(rich.train("hoprec", settings=walks, threads=1)).table
    alone = rich.train("hoprec", settings=walks | {"paths": ["UMDM"], "path_confidences": [0.5]}, threads=1)
    assert table["without"].tolist() == ["(nothing)", "UMGM", "UMDM"] and table["value"][1] == alone.metrics["ndcg@10"]
    run = rich.train("semrec", settings={"paths": ["UMU", "UMGMU"]})
    assert rich.ablate(run).table["value"][2] == rich.train("semrec", settings={"paths": ["UMU"]}).metrics["rmse"]
    with pytest.raises(InputError, match="its only path"):
        rich.ablate(rich.train("semrec", settings={"paths": ["UMU"]}))


def test_what_cannot_be_ablated(rich, movies):
    with pytest.raises(InputError, match="none can be left out"):
        rich.ablate(rich.train("popular"))
    with pytest.raises(InputError, match="other data"):
        movies.ablate(rich.train(AlongPaths(paths=["UMGM"])))


def test_each_fold_is_the_run_of_that_fold(movies, cli):
    folds = cli("cross-validate", "movies", "ease", "--folds", 3, "--seed", 4, "--json").json
    assert [row["fold"] for row in folds] == [1, 2, 3]
    assert folds[1].items() > movies.train("ease", split="kfold:2/3", seed=4).metrics.items()
    assert "deviation" in cli("cross-validate", "movies", "bias").out
    assert cli("cross-validate", "movies", "bias", "--folds", 1).status == 2
