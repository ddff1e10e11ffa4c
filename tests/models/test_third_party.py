import sys

import numpy as np
import pytest

from pathrec import InputError, TrainingError, open_run
from tests.graphs import as_dataset, make_graph

pytest.importorskip("implicit")
pytest.importorskip("lightfm")


@pytest.fixture
def dataset():
    liked = [(user, item) for user in range(30) for item in range(20) if user % 2 == item % 2 and (user + item) % 3]
    return as_dataset(make_graph({"LIKED": ("User", "Movie", liked)}))


def uninstall(monkeypatch):
    for name in ["implicit", "implicit.cpu.als", "implicit.cpu.bpr", "lightfm"]:
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize("name", ["als", "bpr", "warp", "kos"])
def test_only_training_needs_the_library(dataset, name, monkeypatch):
    run = dataset.train(name, settings={"dimensions": 4}, split="none", threads=1)
    uninstall(monkeypatch)
    assert open_run(run.name).recommend(["0"]).equals(run.recommend(["0"]))
    assert {int(item) % 2 for item in run.related(["0"], k=3)["item"]} == {0}
    for kind, history in enumerate([["0", "2", "4"], ["1", "3", "5"]]):
        listed = open_run(run.name).recommend(history=history, k=4)
        assert {int(item) % 2 for item in listed["item"]} == {kind} and not listed["fallback"].any()
    with pytest.raises(InputError, match="baselines"):
        dataset.train(name)


def test_als_gives_a_known_history_that_users_scores(dataset):
    model = dataset.train("als", settings={"dimensions": 4, "epochs": 60}, split="none", threads=1).model
    history = dataset._graph.adjacency("LIKED")[:5]
    np.testing.assert_allclose(model.scores_for(history), model.scores(np.arange(5)), atol=0.01)


def test_the_defaults_of_als_follow_the_data():
    def chosen(size, **given):
        liked = [(user, (user + step) % size) for user in range(size) for step in range(5)]
        dataset = as_dataset(make_graph({"LIKED": ("User", "Movie", liked)}, nodes={"User": range(500)}))
        settings = dataset.train("als", settings={"dimensions": 2, **given}, split="none").record["settings"]
        return settings["alpha"], settings["regularisation"]

    assert [chosen(20), chosen(80)] == [(4, 2), (8, 4)]
    assert [chosen(20, alpha=30), chosen(20, regularisation=7)] == [(30, 15), (4, 7)]


def test_divergence_is_an_error(dataset):
    with pytest.raises(TrainingError, match="diverged"):
        dataset.train("bpr", settings={"learning_rate": 100, "regularisation": 1}, threads=1)


@pytest.mark.parametrize("name", ["bpr", "warp"])
def test_early_stopping_trains_for_the_epochs_that_validated_best(name):
    liked = np.argwhere(np.random.default_rng(0).random((80, 60)) < np.linspace(0, 0.6, 60)).tolist()
    movies = as_dataset(make_graph({"LIKED": ("User", "Movie", [tuple(pair) for pair in liked])}))

    def trained(**settings):
        return movies.train(name, settings={"dimensions": 4, **settings}, split="random:0.2", threads=1)

    stopped = trained(epochs=10_000, patience=2)
    curve = stopped.curves.set_index("step")["validation"]
    assert stopped.record["settings"]["epochs"] == curve.idxmax() and curve.index[-1] < 10_000
    assert stopped.metrics == trained(epochs=int(curve.idxmax())).metrics
