import pytest

from pathrec.errors import InputError


@pytest.fixture
def parts(movies):
    rows = movies.split()
    return rows[rows["part"] != "test"], rows[rows["part"] == "test"]


def test_another_tools_lists_score_as_the_run_does(movies, parts, cli, tmp_path):
    run = movies.train("ease", run="r", refit=False)
    trained = parts[0][["user", "item", "part"]]
    lists = run.recommend(k=45, include_seen=True).merge(trained, how="left").query("part.isna()")
    lists[["user", "item", "score"]].sample(frac=1, random_state=0).to_csv(tmp_path / "lists.csv", index=False)
    theirs = cli("evaluate", "movies", "--lists", tmp_path / "lists.csv", "-k", 3, "--json").json
    ours = cli("evaluate", "r", "-k", 3, "--json").json
    for key in ("recall@3", "ndcg@3", "map@3"):
        assert theirs["metrics"][key] == pytest.approx(ours["metrics"][key])
    assert theirs["baselines"] == ours["baselines"]
    assert run.evaluate(k=[10, 20]).metrics == run.evaluate(test=parts[1]).metrics == run.metrics
    assert "95% interval" in cli("evaluate", "r").out


def test_missing_and_repeated_entries_earn_nothing(movies, parts, caplog):
    user, item = parts[1].iloc[0][["user", "item"]]
    lists = parts[1].iloc[[0, 0, 0]][["user", "item"]]
    result = movies.evaluate(lists=lists, k=3)
    assert result.metrics["precision@3"] == pytest.approx(1 / 3 / parts[1]["user"].nunique())
    assert "repeat an item" in caplog.text and "count as having an empty list" in caplog.text
    with pytest.raises(InputError, match="Check its ids"):
        movies.evaluate(lists=lists.assign(user=item, item=user))
    assert f"unknown user, such as {item!r}" in caplog.text


def test_another_tools_predictions_are_clipped_and_all_count(movies, parts):
    run, test = movies.train("bias", refit=False), parts[1]
    assert movies.evaluate(predictions=run.predict(test)).metrics == pytest.approx(run.metrics)
    assert run.evaluate(test=test).baselines == run.record["baselines"]
    result = movies.evaluate(predictions=test[1:].assign(prediction=99))
    errors = [abs(test["rating"].iloc[0] - parts[0]["rating"].mean()), *(5 - test["rating"][1:])]
    assert result.metrics["mae"] == pytest.approx(sum(errors) / len(test)) and result.tested["fallbacks"] == 1


def test_a_rating_model_is_ranked_only_on_request(movies):
    run = movies.train("bias")
    assert set(run.metrics) == {"rmse", "mae"}
    assert run.evaluate(k=10).baselines["popular"] == movies.train("popular").evaluate(k=10).metrics


def test_lists_that_leave_out_the_test_items_are_noticed(movies, caplog):
    assert movies.evaluate(lists=movies.train("ease").recommend()).metrics["recall@20"] == 0
    assert "No list holds a test item" in caplog.text


def test_the_split_command_writes_files_that_give_the_same_split(movies, cli, tmp_path):
    written = cli("split", "movies", "--split", "per-user:0.3", "--seed", 4, "--out", tmp_path / "parts", "--json").json
    files = "files:" + ",".join(part["file"] for part in written)
    theirs, ours = movies.split(files), movies.split("per-user:0.3", seed=4)
    assert (
        theirs.equals(ours) and [part["rows"] for part in written] == ours.groupby("part", sort=False).size().tolist()
    )


def test_the_split_command_replaces_only_an_earlier_split(movies, cli, tmp_path):
    assert [cli("split", "movies", "--out", tmp_path).status for _ in range(2)] == [0, 0]
    (tmp_path / "valid.csv").unlink()
    (tmp_path / "train.csv").write_text("user,item\nmy,own\n")
    assert "train.csv exists" in cli("split", "movies", "--out", tmp_path).err
    assert (tmp_path / "train.csv").read_text() == "user,item\nmy,own\n"
