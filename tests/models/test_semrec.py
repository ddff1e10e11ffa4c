"""SemRec as it is used: on the demo's network, in memory and through the commands."""

import numpy as np
import pytest

import pathrec
from tests.graphs import as_dataset, make_graph


@pytest.fixture(scope="module")
def movies(tmp_path_factory):
    return pathrec.read(pathrec.demo_files(tmp_path_factory.mktemp("movies")))


def test_defaults_find_the_planted_tastes_and_their_settings_repeat_them(movies):
    run = movies.train("semrec")
    assert run.metrics["rmse"] < 0.85 * run.record["baselines"]["bias"]["rmse"]
    assert len(run.model.settings.paths) == 5
    again = movies.train("semrec", settings=run.record["settings"])
    assert again.metrics == pytest.approx(run.metrics, abs=1e-4)


def test_a_cut_of_neighbours_is_reported(movies):
    run = movies.train(pathrec.SemRec(paths=["UMGMU"], neighbours=3, penalty=1, smoothing=1, own_ratings=False))
    [row] = run.record["summary"]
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
        (["MGM"], "must start and end at User"),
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
