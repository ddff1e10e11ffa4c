import pytest

from pathrec.errors import InputError


@pytest.fixture
def parts(movies):
    rows = movies.split()
    return rows[rows["part"] != "test"], rows[rows["part"] == "test"]


def test_another_tools_lists_score_as_the_run_does(movies, parts, cli, tmp_path):
    run = movies.train("ease", run="r")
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


def test_another_tools_predictions_are_clipped_and_all_count(movies, parts):
    run, test = movies.train("bias"), parts[1]
    assert movies.evaluate(predictions=run.predict(test)).metrics == pytest.approx(run.metrics)
    assert run.evaluate(test=test).baselines == run.record["baselines"]
    result = movies.evaluate(predictions=test[1:].assign(prediction=99))
    errors = [abs(test["rating"].iloc[0] - parts[0]["rating"].mean()), *(5 - test["rating"][1:])]
    assert result.metrics["mae"] == pytest.approx(sum(errors) / len(test)) and result.tested["fallbacks"] == 1


def test_a_rating_model_is_ranked_only_on_request(movies):
    run = movies.train("bias")
    assert set(run.metrics) == {"rmse", "mae"}
    assert run.evaluate(k=10).baselines["popular"] == movies.train("popular").evaluate(k=10).metrics
