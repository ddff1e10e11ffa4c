"""A refreshed run answers from the present data, with the weights that it learned."""

import itertools
import random
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import pathrec
from pathrec import InputError
from pathrec.runs.files import read_names
from pathrec.runs.forget import forget_in_runs
from tests.graphs import as_dataset, make_graph
from tests.jobs.own_models import Stepper, die
from tests.jobs.test_released_runs import RUNS
from tests.jobs.test_run_folders import in_child

PATHS = ["UMGM", "UMUM", "UUM"]
SETTINGS = {
    "hoprec": {"dimensions": 32, "walks": 60_000, "paths": ["UUM"], "path_confidences": [0.3]},
    "lattice": {"dimensions": 16, "epochs": 12},
    "semrec": {"paths": ["U(i)M(j)U|i=j", "UMGMU", "UUU"], "penalty": 1.0, "smoothing": 1.0},
}


def shop(ratings, movies=45, friends=(("0", "3"), ("1", "4")), name="movies", years=None):
    """Movie n has the genre n % 3."""
    relations = {
        "RATED": ("User", "Movie", ratings),
        "IN": ("Movie", "Genre", [(f"m{movie}", movie % 3) for movie in range(movies)]),
        "FRIEND": ("User", "User", friends),
    }
    years = {"Movie": {"year": {f"m{movie}": 1980 + movie for movie in range(movies)} | (years or {})}}
    return make_graph(relations, name=name, properties=years, options={"FRIEND": {"symmetric": True}})


@pytest.fixture(scope="module")
def later(rows):
    """User 7 has left, 1 has more ratings, and `ann` is new, as are m45 and, with no ratings yet, m46."""
    more = [("ann", f"m{movie}", 5) for movie in (0, 3, 6, 9, 45)] + [("3", "m45", 5), ("6", "m45", 4)]
    more += [("1", f"m{movie}", 5) for movie in range(0, 45, 3)]
    friends = ("0", "3"), ("1", "4"), ("bob", "2")
    return as_dataset(shop([row for row in rows if row[0] != "7"] + more, 47, friends, years={"m0": 2050}))


def trained(rows, model, **options):
    settings = SETTINGS.get(model, {})
    return as_dataset(shop(rows)).train(model, settings=settings, threads=1, **{"run": "r", "split": "none"} | options)


def scores(run):
    run = run.current()
    return run.predict(list(itertools.product(sorted(run.users.ids), sorted(run.items.ids))))


def genres(listed):
    return {int(item[1:]) % 3 for item in listed["item"]}


@pytest.mark.parametrize("model", ["itemknn", "ease", "hoprec", "als", "lattice"])
def test_newcomers_get_lists_scores_explanations_and_related_items(rows, later, model):
    pytest.importorskip({"als": "implicit", "lattice": "torch"}.get(model, "numpy"))
    run = trained(rows, model)
    before = run.predict([("1", "m0"), ("2", "m5")])["score"]
    run.refresh(later)
    for one in (run, pathrec.open_run("r")):
        listed = one.recommend("ann", 5)
        assert genres(listed) == {0} and not listed["fallback"].any() and not {"m0", "m45"} & set(listed["item"])
        assert genres(one.related("m45", 5)) == {0} and genres(one.related("m46", 5)) == {1}
        fans = one.predict([("9", "m45"), ("4", "m45"), ("4", "m46"), ("9", "m46")])["score"]
        assert fans[0] > fans[1] and fans[2] > fans[3]
        explained = one.explain("ann", "m46")
        assert explained.parts["contribution"].sum() == pytest.approx(explained.score, abs=1e-4)
        assert one.predict([("1", "m0")])["score"][0] > before[0]
        assert one.recommend("2", where="year > 2040")["item"].tolist() == ["m0"]
        assert one.find("user", "7")["id"].ne("7").all()
    if model in ("ease", "hoprec", "als", "lattice"):
        assert run.predict([("2", "m5")])["score"][0] == pytest.approx(before[1], abs=1e-5)
    if model == "hoprec":
        by_friend = run.recommend("bob", 5)
        assert genres(by_friend) == {2} and not by_friend["fallback"].any()
    report = run.record["refreshed"]
    assert report["new"] == {"users": 2, "items": 2, "events": 22}
    assert report["gone"] == {"users": 1, "items": 0, "events": sum(row[0] == "7" for row in rows)}


@pytest.mark.parametrize("model", ["hoprec", "semrec"])
def test_a_known_users_cart_starts_from_what_the_model_knows_of_the_user(rows, model):
    run = trained(rows, model)
    if model == "semrec":
        run.model._personal[:, 0] = 0.5  # these ratings teach no weights
    own = {movie: rating for user, movie, rating in rows if user == "0"}
    again = run.recommend("0", 99, history=dict([next(iter(own.items()))]))["score"].to_numpy()
    assert again == pytest.approx(run.recommend("0", 99)["score"], abs=1e-5)
    assert again != pytest.approx(run.recommend(k=99, history=own)["score"], abs=1e-5)


def test_semrec_keeps_its_weights_and_counts_its_paths_anew(rows, later):
    run = trained(rows, "semrec")
    weights, refreshed = run.weights(["1", "2"]), later.refresh(run, save=False)
    assert_frame_equal(refreshed.weights(["1", "2"]), weights)
    assert refreshed.weights("ann").iloc[0, 2:].tolist() == run.weights(table="unified_weights").iloc[0].tolist()
    scratch = later.train(type(run.model)(**run.record["settings"]), split="none")
    scratch.model._unified, scratch.model._personal = refreshed.model._unified, refreshed.model._personal
    assert_frame_equal(scores(refreshed), scores(scratch))


def test_the_result_does_not_depend_on_the_refreshes_between_or_on_the_order_of_rows(rows, later):
    run = trained(rows, "hoprec")
    once, graph = later.refresh(run, save=False), later._graph
    assert pathrec.open_run("r").record["refreshed"] is None and "ann" not in run.current().users.ids
    run.refresh(as_dataset(shop([*rows[40:], ("ann", "m1", 3)])))
    backwards = graph.reordered({name: np.arange(graph.size(name))[::-1] for name in graph.schema.node_types})
    twice = pathrec.open_run("r").refresh(as_dataset(backwards))
    assert_frame_equal(scores(twice), scores(once), atol=1e-4)
    files = {file: file.stat().st_mtime_ns for file in twice.folder.rglob("*")}
    assert twice.refresh(later) is twice and files == {file: file.stat().st_mtime_ns for file in files}


@pytest.mark.parametrize("refit", [False, True])
def test_the_tests_results_stay(rows, later, refit):
    run, other = (trained(rows, name, run=name, split="random:0.3", refit=refit) for name in ("ease", "popular"))
    results, table = run.evaluate(k=3), pathrec.compare(other, run).table
    run.refresh(later)
    for one in (run, pathrec.open_run("ease")):
        assert one.evaluate(k=3) == results and one.evaluate() == run.info.evaluation
    assert_frame_equal(pathrec.compare(other, "ease").table, table)


def test_held_out_rows_are_taken_in_and_the_jobs_filters_hold(rows):
    options = {"min_rating": 3, "core": 3, "settings": {"paths": PATHS}}
    before, after = as_dataset(shop(rows)), as_dataset(shop([*rows, ("ann", "m0", 5), ("2", "m1", 1), ("2", "m4", 5)]))
    run = before.train("pathscore", split="random:0.5", **options)
    for dataset in (before, after):
        assert_frame_equal(scores(run.refresh(dataset)), scores(dataset.train("pathscore", split="none", **options)))
    assert run.recommend("ann", unknown="fallback")["fallback"].all() and "m1" not in set(
        run.recommend("2", 99)["item"]
    )


def test_other_data_and_a_replaced_run_are_refused(rows, later):
    run = trained(rows, "popular")
    with pytest.raises(InputError, match="is of the data set 'movies', not of 'other'"):
        run.refresh(as_dataset(shop(rows, name="other")))
    with pytest.raises(InputError, match="predicts User -RATED-> Movie, which 'movies' no longer has"):
        run.refresh(as_dataset(make_graph({"SAW": ("User", "Movie", rows)}, name="movies")))
    again = trained(rows, "itemknn")
    with pytest.raises(InputError, match="has been replaced"):
        run.refresh(later)
    assert pathrec.open_run("r").record == again.record


@pytest.mark.parametrize("model", ["ease", Stepper])
def test_a_forgotten_node_leaves_both_fits_and_does_not_come_back_from_files(rows, later, model):
    held = trained(rows, model, split="random:0.3", refit=True).refresh(later)
    gone = [("User", "7"), ("User", "ann"), ("User", "2"), ("Movie", "m3")]
    for node_type, id in gone:
        assert forget_in_runs("movies", node_type, id, name=None, server=None)["runs"] == ["r"]
    opened = pathrec.open_run("r", trust=Stepper)
    assert_frame_equal(scores(held), scores(opened))
    assert held.evaluate(k=3) == opened.evaluate(k=3)
    for run in (held, opened):
        refreshed = run.refresh(as_dataset(shop([*rows, ("ann", "m1", 5), ("eve", "m1", 5)])))
        names = dict(read_names(run.folder))
        assert "eve" in refreshed.users.ids and not any(id in names[node_type] for node_type, id in gone)
    if model is Stepper:
        assert np.count_nonzero(pathrec.open_run("r", trust=Stepper).model.sum) == 44


def test_a_refresh_killed_at_any_step_leaves_the_old_run_or_the_new(rows, later):
    def killed_at(step):
        steps, changes = itertools.count(), ("os.rename", "os.link", "os.rmdir", "os.mkdir")
        sys.addaudithook(lambda event, _: event in changes and next(steps) == step and die())
        run.refresh(later)

    def users():
        opened = pathrec.open_run("r")
        return len(opened.users), len(opened.scorer.personal), len(opened.as_trained().users)

    found = []
    for step in itertools.count():
        run = trained(rows, "mean")
        finished = in_child(lambda step=step: killed_at(step)) == 0
        found.append(users())
        pathrec.open_run("r").refresh(later)
        assert users() == (61, 61, 60)
        if finished:
            break
    assert set(found) == {(60, 60, 60), (61, 61, 60)} and found == sorted(found)


def tastes(users, shift, start, count, rated=False):
    """Each user takes `count` movies of one among 15 groups, a day apart."""
    draw = np.random.default_rng(start)
    return [
        (user, f"m{movie}", 1 + 4 * (not rated or (movie + user + shift) % 2), 86400 * (start + day))
        for user in range(users)
        for day, movie in enumerate(draw.choice(20, count, replace=False) * 15 + (user + shift * (not rated)) % 15)
    ]


@pytest.mark.parametrize("model", ["itemknn", "factors"])
def test_training_is_advised_only_if_accuracy_has_clearly_fallen(model):
    rated = model == "factors"
    past = tastes(150, 0, 0, 10, rated)
    run = as_dataset(shop(past, 300)).train(model, threads=1)

    def drift(run, *events):
        refreshed = as_dataset(shop([*past, *itertools.chain(*events)], 300)).refresh(run, save=False)
        return refreshed, refreshed.info.refreshed.drift

    same, shifted = drift(run, tastes(150, 0, 20, 2, rated))[1], drift(run, tastes(150, 1, 20, 2, rated))[1]
    assert not same.train and "not needed" in same.advice and same.recent.users > 50
    assert shifted.train and "would pay" in shifted.advice
    few, found = drift(run, tastes(25, 1, 20, 2, rated))
    assert not found.train and "too few" in found.advice
    pooled = drift(few, tastes(25, 1, 20, 2, rated), tastes(25, 2, 30, 2, rated))[1]
    assert pooled.train and pooled.recent.users >= 30


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_released_run_is_refreshed(folder, tmp_path):
    run = pathrec.open_run(shutil.copytree(folder, tmp_path / "old"))
    events, results = run.histories.events(), run.evaluate(k=3)
    ratings = [
        *zip(run.users.ids[events.source], run.items.ids[events.target], events.weight, events.time, strict=True)
    ]
    ratings += [("ann", movie, 5, 1e7) for movie in ("m0", "m3", "m24")]
    relations = {"RATED": ("User", "Movie", ratings), "IN": ("Movie", "Genre", [(f"m{n}", n % 3) for n in range(25)])}
    plots = {("Movie", "plot"): np.random.default_rng(0).normal(size=(25, 4)).astype(np.float32)}
    years = {"Movie": {"year": {f"m{movie}": 1980 + movie for movie in range(25)}}}
    run.refresh(as_dataset(make_graph(relations, name="movies", properties=years, features=plots)))
    opened = pathrec.open_run(run.folder)
    assert opened.record["refreshed"]["new"] == {"users": 1, "items": 1, "events": 3}
    assert not opened.recommend("ann")["fallback"].any() and opened.evaluate(k=3) == results
    explained = opened.explain("3", "m24")
    assert explained.parts["contribution"].sum() == pytest.approx(explained.score, abs=1e-4)


def test_repeats_that_a_released_run_merged_are_no_new_events(tmp_path):
    run = pathrec.open_run(shutil.copytree(RUNS[0], tmp_path / "old"))
    events = run.histories.events()
    latest = [*zip(run.users.ids[events.source], run.items.ids[events.target], events.weight, events.time, strict=True)]
    relations = {
        "RATED": ("User", "Movie", [*latest, *((user, movie, 1, time - 1) for user, movie, _, time in latest)]),
        "IN": ("Movie", "Genre", [(f"m{n}", n % 3) for n in range(24)]),
    }
    report = run.refresh(as_dataset(make_graph(relations, name="movies"))).record["refreshed"]
    assert report["new"]["events"] == report["gone"]["events"] == 0


USER, MOVIE = "`movies:User`", "`movies:Movie`"
EDITS = [
    f"MATCH (:{USER} {{id: $user}})-[r:RATED]->() WITH r LIMIT 2 DELETE r",
    f"MATCH (:{USER} {{id: $user}})-[r:RATED]->() SET r.rating = 6 - r.rating",
    f"MATCH (m:{MOVIE} {{id: $movie}}) CREATE (:User:{USER} {{id: 'made' + $step}})-[:RATED {{rating: 5}}]->(m)",
    f"MATCH (m:{MOVIE} {{id: $movie}}) DETACH DELETE m",
    f"MATCH (u:{USER} {{id: $user}}) SET u.id = 'renamed' + $step REMOVE u.name",
]


def test_after_appends_edits_and_forgets_path_scores_equal_those_from_scratch(db, rows, cli):
    draw, options = random.Random(0), {"split": "none", "min_rating": 2, "settings": {"paths": PATHS}}
    dataset, forgotten = db._write(shop(rows[:150])), []
    run = dataset.train("pathscore", run="r", **options)
    for step, change in enumerate(draw.sample([*EDITS, "append", "record", "forget", "forget"], 9)):
        user, movie = (draw.choice(dataset.nodes(kind)["id"]) for kind in ("User", "Movie"))
        if change == "append":
            ratings = [(one, f"m{draw.randrange(50)}", draw.randint(1, 5)) for one in (user, user, f"a{step}")]
            db._append(shop(ratings, 50, [(user, f"a{step}")]))
        elif change == "record":
            events = [{"user": one, "item": movie, "rating": draw.randint(1, 5)} for one in (user, f"a{step}")]
            dataset.record(events, {"item": movie, "Genre": draw.sample("0123", 2)})
        elif change == "forget":
            forgotten.append(db.forget("movies", user)["id"])
        else:
            db._connection.write(change, user=user, movie=movie, step=step)
        run = run if step % 2 else pathrec.open_run("r")
        run.refresh()
        scratch = as_dataset(dataset._graph).train("pathscore", run="scratch", **options)
        assert_frame_equal(scores(run), scores(scratch))
        assert run.record["data"]["version"] == dataset.version
    assert not set(forgotten) & set(read_names(run.folder)[0][1])

    assert not cli("refresh", "r", "--json").json["changed"]
    db._append(shop([("ann", "m0", 5), ("ann", "m50", 5)], 51))
    said = cli("refresh", "r")
    assert "Refreshed 'r'" in said.out and "2 events" in said.out and not said.err
    query = db.publish("r", k=2)["cypher"]["recommendations"]
    assert len(db._connection.read(query, id="ann")) == 2
    with pytest.raises(InputError, match="another database's"):
        dataset.refresh(replace(run, info=replace(run.info, data=replace(run.info.data, server="elsewhere"))))
