"""The main job from end to end, in Neo4j."""

import pytest

import pathrec


def test_the_demo_leaves_a_data_set_and_a_run_that_the_commands_use(db, cli, tmp_path, monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr("pathrec.loaders.demo._in_order", lambda random, ratings, movies: ratings)
        earlier = db.load(pathrec.demo_files(tmp_path / "files"))
    assert earlier.version == "fc4f2326172efc941377fdd1c638e209"
    earlier.train("semrec", run="demo", split="none", engine="matrix")

    shown = cli("demo", "--files", tmp_path / "files", "--json").json
    assert shown["metrics"]["rmse"] < shown["baselines"]["bias"]["rmse"] < shown["baselines"]["mean"]["rmse"]
    assert cli("similar", "movies", "M(>=4)U(>=4)M", "1", "-k", "5", "--json").json == shown["similar"]

    best = shown["recommendations"][0]
    explained = cli("explain", "demo", "42", best["item"], "--json").json
    assert sum(part["contribution"] for part in explained["parts"]) == pytest.approx(best["score"])
    as_integers = pathrec.open_run("demo").predict([(42, int(best["item"]))])
    assert as_integers["score"][0] == pytest.approx(best["score"])

    # The demo knows its own data by this version. If it changes, the demo must still know this one.
    assert db.dataset("movies").version == "b242b6af8b4b03e65f56c965c5a52750"
    by_matrices = cli("train", "movies", "semrec", "--engine", "matrix", "--json").json
    assert by_matrices["metrics"] == pytest.approx(shown["metrics"])


def test_the_demo_replaces_nothing_of_the_users(db, cli, tmp_path):
    (tmp_path / "ratings.csv").write_text("user,item,rating\na,x,1\na,y,2\nb,x,4\nb,y,5\n")
    own = db.load(pathrec.init(tmp_path / "ratings.csv", out=tmp_path / "own.toml", name="movies"))
    own.train("mean", run="demo", split="none")
    version = own.version
    for options, cure in [([], "--name"), (["--name", "films"], "--run"), (["--files", tmp_path], "another folder")]:
        refused = cli("demo", *options)
        assert (refused.status, cure in refused.err) == (2, True), refused.err
    assert db.datasets()["version"].tolist() == [version]
    assert pathrec.describe_run("demo")["model"] == "mean"
    assert (tmp_path / "ratings.csv").read_text().count("\n") == 5

    pathrec.read(pathrec.demo_files(tmp_path / "demo")).train("mean", run="demo-data", split="none")
    refused = cli("demo", "--name", "films", "--run", "demo-data")
    assert (refused.status, "another model" in refused.err) == (2, True), refused.err
