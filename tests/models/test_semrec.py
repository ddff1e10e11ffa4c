"""SemRec as it is used: on the demo's network, in memory and through the commands."""

import numpy as np
import pytest
import scipy.sparse as sp

import pathrec
from pathrec.algorithms.similarity import Similarity
from pathrec.models.semrec import features
from pathrec.models.semrec.cells import cells
from pathrec.testing import check_model
from tests.graphs import as_dataset, make_graph


@pytest.fixture(scope="module")
def movies(tmp_path_factory):
    return pathrec.read(pathrec.demo_files(tmp_path_factory.mktemp("movies")))


def test_defaults_find_the_planted_tastes_and_their_settings_repeat_them(movies):
    run = movies.train("semrec", split="random:0.2")
    assert run.metrics["rmse"] < 0.85 * run.record["baselines"]["bias"]["rmse"]
    assert len(run.model.settings.paths) == 5
    again = movies.train("semrec", settings=run.record["settings"], split="random:0.2")
    assert again.metrics == pytest.approx(run.metrics, abs=1e-4)


def calls_of(monkeypatch, name, interrupted=None):
    """A list that grows with each call of a function that computes a feature."""
    calls, function = [], getattr(features, name)

    def counted(*given):
        calls.append(given[1])
        if len(calls) == interrupted:
            raise KeyboardInterrupt
        return function(*given)

    monkeypatch.setattr(features, name, counted)
    return calls


@pytest.mark.parametrize("settings", [{}, {"preset": "published", "variant": "unified"}])
def test_a_resumed_fit_skips_the_finished_paths_and_ends_the_same(movies, monkeypatch, settings):
    monkeypatch.setattr("pathrec.runs.checkpoint.Checkpointer.offer.__defaults__", (True,))  # every offer is saved
    model = pathrec.SemRec(paths=["U(i)MDM(j)U|i=j", "UUU", "U(i)MGM(j)U|i=j"], **settings)
    whole = movies.train(model, refit=False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        calls_of(patch, "user_based_sums", interrupted=3)
        movies.train(model, run="cut", refit=False)
    paths, own = calls_of(monkeypatch, "user_based_sums"), calls_of(monkeypatch, "item_based_sums")
    resumed = movies.train(model, run="cut", refit=False, resume=True)
    assert [path.long for path in paths] == whole.model.settings.paths[2:]
    # The last two are for the search for penalties.
    assert [predictor.name[-3:] for predictor in own] == ([] if settings else ["MGM", "MDM", "MGM"])
    for key in "settings", "summary", "metrics":
        assert resumed.record[key] == whole.record[key]
    np.testing.assert_array_equal(resumed.model.scores(np.arange(20)), whole.model.scores(np.arange(20)))


def test_a_checkpoint_from_a_newer_version_is_refused(movies, monkeypatch):
    monkeypatch.setattr("pathrec.runs.checkpoint.Checkpointer.latest", lambda checkpointer: {"format": 3})
    with pytest.raises(pathrec.InputError, match="Upgrade pathrec"):
        movies.train("semrec")


def test_a_subclass_scores_histories_in_its_own_way(movies):
    class Contrary(pathrec.SemRec):
        def predict_for(self, history):
            prediction = super().predict_for(history)
            return prediction._replace(score=-prediction.score)

    listed = movies.train(Contrary(paths=["UMGMU"], variant="unified"), refit=False).recommend(history={"1": 5})
    assert (listed["score"] < 0).all() and (listed["rating"] >= 1).all()


def test_truncated_neighbourhoods_are_reported(movies):
    model = pathrec.SemRec(paths=["UMGMU"], neighbours=3, penalty=1, smoothing=1, own_ratings=False)
    [row] = movies.train(model, refit=False).record["summary"]
    assert row["users held to 3 neighbours"] == 600


def test_each_user_follows_the_path_that_predicts_that_user():
    random = np.random.default_rng(0)
    clubs, towns = random.integers(6, size=(2, 120))
    by_club, by_town = random.integers(1, 6, (2, 6, 40))
    stars = np.where(np.arange(120)[:, None] < 60, by_club[clubs], by_town[towns])
    relations = {
        "RATED": ("User", "Movie", [(*pair, rating) for pair, rating in np.ndenumerate(stars)]),
        "IN_CLUB": ("User", "Club", list(enumerate(clubs))),
        "IN_TOWN": ("User", "Town", list(enumerate(towns))),
    }
    run = as_dataset(make_graph(relations)).train(pathrec.SemRec(paths=["UCU", "UTU"], variant="personal"))
    weights = run.weights(list(range(120)))
    assert (weights["UCU"] > weights["UTU"]).tolist() == [True] * 60 + [False] * 60


@pytest.mark.parametrize(
    "paths, message",
    [
        (["MGM"], "needs paths from User to User"),
        (["U(i)M(j)U|i<j"], "read the same in both directions"),
        (["UMU", "User-Movie-User"], "given twice"),
        (["UU"], "UUU"),
    ],
)
def test_unusable_paths_are_refused(movies, paths, message):
    with pytest.raises(pathrec.InputError, match=message):
        movies.train(pathrec.SemRec(paths=paths))


def test_data_without_ratings_is_refused():
    clicks = as_dataset(make_graph({"SAW": ("User", "Movie", [(u, m) for u in range(9) for m in range(u)])}))
    with pytest.raises(pathrec.InputError, match="hoprec"):
        clicks.train("semrec")


@pytest.mark.parametrize("paths", [None, ["UMU", "UMGMU"]])
def test_a_side_relation_with_no_rows_changes_nothing(paths):
    random = np.random.default_rng(0)
    rated = {"RATED": ("User", "Movie", [(u, m, random.integers(1, 6)) for u, m in random.integers(15, size=(90, 2))])}
    with_it = as_dataset(make_graph(rated | {"IN": ("Movie", "Genre", []), "OF": ("User", "Club", [])}))
    run = with_it.train("semrec", settings={"paths": paths}, split="none")
    plain = as_dataset(make_graph(rated)).train("semrec", settings={"paths": paths and paths[:1]}, split="none")
    assert np.allclose(run.recommend()["rating"], plain.recommend()["rating"])


@pytest.fixture
def small_cells(monkeypatch):
    """And sums item by item, as on large data."""
    monkeypatch.setattr("pathrec.algorithms.intensity.RatingIntensity._cheaper_by_item", lambda *given: True)
    monkeypatch.setattr("pathrec.models.semrec.cells.CELL_USERS", 40)
    monkeypatch.setattr("pathrec.models.semrec.weights._CELLS_A_PART", 2)


@pytest.mark.parametrize("settings", [{}, {"centred": False}])
def test_the_linear_method_keeps_the_contract(small_cells, settings):
    check_model(pathrec.SemRec(exact=False, raters=10, **settings))


def test_the_linear_method_is_close_to_the_exact_one(movies, small_cells):
    exact, linear = (
        movies.train("semrec", settings={"exact": exact, "raters": 64}, split="random:0.2", refit=False)
        for exact in (True, False)
    )
    assert 0 < abs(linear.metrics["rmse"] - exact.metrics["rmse"]) < 0.005


def test_cells_of_users_without_ratings_get_the_unified_weights(small_cells):
    random = np.random.default_rng(0)
    rated = [(u, m, random.integers(1, 6)) for u, m in random.integers(15, size=(90, 2))]
    dataset = as_dataset(make_graph({"RATED": ("User", "Movie", rated)}, nodes={"User": range(600)}))
    run = dataset.train("semrec", settings={"exact": False, "shrink": False}, split="none")
    assert run.weights([599]).iloc[0, 2:].tolist() == run.weights(table="unified_weights").iloc[0].tolist()
    users, items = np.arange(600), np.array([3, 0])
    np.testing.assert_allclose(run.model.reverse_scores(items, 600), run.model.scores(users)[:, items].T, atol=1e-5)


def test_cells_keep_communities_together(small_cells):
    random = np.random.default_rng(0)
    circles = random.permutation(320) // 10
    half = sp.csr_array((circles[:, None] == circles) * (random.random((320, 320)) < 0.6), dtype=float)
    found = cells([Similarity("pathsim", half, None, half)], 320, 0)
    assert sorted(np.concatenate(found)) == list(range(320)) and {len(cell) for cell in found} == {40}
    assert sum(np.sum(np.bincount(circles[cell]) ** 2) for cell in found) > 0.8 * 32 * 10**2


def test_personal_weights_stay_near_the_unified_ones_where_all_users_are_alike():
    """Two ratings in a genre are each other's feature, which must not pass for a gain on the validation rows."""
    random = np.random.default_rng(0)
    tastes, pairs = random.normal(0, 0.5, (1500, 10)), np.argwhere(random.random((1500, 200)) < 0.06)
    stars = (3 + tastes[pairs[:, 0], pairs[:, 1] % 10] + random.normal(0, 0.8, len(pairs))).round().clip(1, 5)
    rated = [(*pair, one) for pair, one in zip(pairs.tolist(), stars, strict=True)]
    graph = make_graph({"RATED": ("User", "Movie", rated), "IN": ("Movie", "Genre", [(m, m % 10) for m in range(200)])})
    unified, personal = (
        as_dataset(graph).train("semrec", settings={"paths": ["UMGMU"], "variant": one}, refit=False).metrics["rmse"]
        for one in ("unified", "personal")
    )
    assert personal < unified + 0.001
