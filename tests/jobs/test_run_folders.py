import itertools
import json
import multiprocessing
import resource
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.errors import InputError, NotFoundError
from pathrec.runs.catalogue import describe_run, list_runs, remove_runs
from tests.graphs import as_dataset, make_graph
from tests.jobs.own_models import Stepper, die, interrupt

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")


def in_child(work):
    """The exit code of a forked process, which starts far sooner than a new one."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


@pytest.fixture
def tiny():
    return as_dataset(make_graph({"RATED": ("User", "Movie", [("a", "x", 1), ("b", "y", 2)])}, name="movies"))


def test_a_run_is_json_and_arrays_and_opens_anywhere(movies, tmp_path):
    run = movies.train("ease", run="first")
    assert sorted(file.name for file in run.folder.iterdir()) == [
        "data.npz",
        "job.toml",
        "model.npz",
        "nodes.json",
        "run.json",
        "tested.npz",
    ]
    moved = pathrec.open_run(shutil.move(run.folder, tmp_path / "elsewhere"))
    assert_frame_equal(moved.recommend(where="year > 2000"), run.recommend(where="year > 2000"))
    assert moved.metrics == run.metrics
    with pytest.raises(NotFoundError):
        pathrec.open_run("first")


def test_a_newer_or_damaged_run_says_so(tiny):
    folder = tiny.train("mean", run="r", split="none").folder
    (folder / "model.npz").write_bytes((folder / "model.npz").read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        pathrec.open_run("r")
    (folder / "run.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="Upgrade pathrec"):
        pathrec.open_run("r")
    assert list_runs()["status"].tolist() == ["unreadable"]


def test_a_save_killed_at_any_step_leaves_the_old_run_or_the_new(movies, tiny, rows):
    def answer():
        run = pathrec.open_run("r")
        return len(run.current().users), run.predict([("a", "x")])["score"][0].round(6), run.record["job"]["seed"]

    def killed_at(step):
        steps = itertools.count()
        changes = ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
        sys.addaudithook(lambda event, _: event in changes and next(steps) == step and die())
        movies.train("mean", run="r", split="none", seed=1)

    old, new = (2, 1.5, 0), (61, round(sum(row[2] for row in rows) / len(rows), 6), 1)
    found = []
    for step in itertools.count():
        tiny.train("mean", run="r", split="none")
        finished = in_child(lambda step=step: killed_at(step)) == 0
        found.append(answer())
        if finished:
            break
    assert set(found) == {old, new} and found == sorted(found)


def test_a_disk_that_fills_during_a_save_leaves_the_old_run(movies, tiny):
    old = tiny.train("mean", run="r", split="none")

    def save_within(size):
        # The system then refuses the write part of the way through a file, as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        with pytest.raises(pathrec.PathrecError, match="earlier run of that name is unchanged"):
            movies.train(Stepper(), run="r", split="none")

    for size in (100, 1000, 5000):
        assert in_child(lambda size=size: save_within(size)) == 0
        assert pathrec.open_run("r").record == old.record
        assert not list(old.folder.parent.glob(".work/r/new*"))
    assert movies.train(Stepper(), run="r", split="none", resume=True).record["model"].endswith("Stepper")


def test_a_disk_that_fills_during_a_checkpoint_costs_only_that_checkpoint(movies, rows, caplog):
    def train():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)

        def fill():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            Stepper.stop = (len(rows), 3), lambda: "Training goes on" in caplog.text and die()

        Stepper.stop = (len(rows), 2), fill
        movies.train(Stepper(), run="r", split="none")

    assert in_child(train) == -9
    Stepper.taken.clear()
    movies.train(Stepper(), run="r", split="none", resume=True)
    assert Stepper.taken == [2, 3]


def test_a_disk_that_fills_while_lists_are_written_leaves_the_old_file(movies, cli, tmp_path):
    movies.train("bias", run="r").recommend()
    (tmp_path / "lists.csv").write_text("old")

    def write():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        done = cli("recommend", "r", "--all", "--out", tmp_path / "lists.csv")
        assert done.status == 1 and "lists.csv" in done.err and "--debug" not in done.err

    assert in_child(write) == 0
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_model_whose_code_has_changed_says_so(tiny, monkeypatch):
    tiny.train(Stepper(), run="r", split="none")
    monkeypatch.setattr(Stepper, "restore", lambda model, state: state["renamed"])
    with pytest.raises(InputError, match=r"code of .*Stepper has changed.*renamed"):
        pathrec.open_run("r", trust=Stepper)


def test_readers_never_meet_half_a_replacement(movies, tiny):
    users = {tiny._graph.version: 2, movies._graph.version: 61}
    tiny.train("mean", run="r", split="none")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [data.train("mean", run="r", split="none") for data in [movies, tiny] * 4])
        while not writing.done():
            run = pathrec.open_run("r").current()
            assert len(run.users) == len(run.state["fallback"]["personal"]) == users[run.record["data"]["version"]]
    writing.result()


def test_a_killed_run_is_dead_and_resumes_to_the_same_model(movies, rows, cli, monkeypatch):
    whole = movies.train(Stepper(), run="whole", split="none")

    def killed():
        Stepper.stop = (len(rows), 3), die
        movies.train(Stepper(), run="cut", split="none")

    assert in_child(killed) == -9
    assert {row["run"]: row["status"] for row in cli("runs", "--json").json} == {"cut": "dead", "whole": "done"}
    assert "--resume" in cli("runs", "show", "cut").out and "has not finished" in cli("recommend", "cut", "1").err
    with pytest.raises(InputError, match="other values for: seed"):
        movies.train(Stepper(), run="cut", split="none", seed=1, resume=True)
    with pytest.raises(InputError, match="has changed"):
        changed = make_graph({"RATED": ("User", "Movie", rows[1:])}, name="movies")
        as_dataset(changed).train(Stepper(), run="cut", split="none", resume=True)
    monkeypatch.setattr(Stepper, "taken", [])
    assert cli("train", "--run", "cut", "--resume").status == 0
    resumed = pathrec.open_run("cut", trust=Stepper)
    assert Stepper.taken == [3]
    assert_frame_equal(resumed.weights(), whole.weights())
    assert_frame_equal(resumed.curves, whole.curves)


def test_an_interrupted_refit_does_not_train_the_first_model_again(movies, rows, monkeypatch):
    whole = movies.train(Stepper(), run="whole", refit=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stepper, "stop", ((len(rows), 2), interrupt))
        movies.train(Stepper(), refit=True)
    monkeypatch.setattr(Stepper, "taken", [])
    resumed = movies.train(Stepper(), refit=True, resume=True)
    assert Stepper.taken == [2, 3] and resumed.metrics == whole.metrics and len(list_runs()) == 2
    assert_frame_equal(resumed.weights(), whole.weights())


def test_a_live_run_is_told_from_a_dead_one_and_protected(movies, rows, monkeypatch):
    looked = []

    def look():
        looked.append(describe_run("r")["status"])
        with pytest.raises(InputError, match="being trained"):
            remove_runs("r")

    monkeypatch.setattr(Stepper, "stop", ((len(rows), 1), look))
    movies.train(Stepper(), run="r", split="none")
    assert looked == ["running"] and describe_run("r")["status"] == "done"


def test_removing_runs(tiny, cli):
    for name in "ab":
        tiny.train("mean", run=name, split="none")
    assert cli("runs", "remove", "a").status == cli("runs", "remove", "a", "..", "--yes").status == 2
    assert cli("runs", "remove", "a", "--yes", "--json").json == {"removed": ["a"]}
    assert list_runs()["run"].tolist() == ["b"] and "job.toml" in cli("runs", "show", "b").out


def test_training_does_not_replace_another_data_sets_run(movies, rows, cli, monkeypatch):
    other = as_dataset(make_graph({"RATED": ("User", "Movie", rows[:9])}, name="books"))
    kept = other.train("mean", run="r", split="none").record
    monkeypatch.setattr(Stepper, "taken", [])
    refused = cli("train", "movies", "tests.jobs.own_models:Stepper", "--run", "r")
    assert refused.status == 2 and "'books'" in refused.err and "pathrec runs remove r" in refused.err
    assert not Stepper.taken and pathrec.open_run("r").record == kept
    remove_runs("r")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stepper, "stop", ((9, 2), interrupt))
        other.train(Stepper(), run="r", split="none")
    with pytest.raises(InputError, match="'books'"):
        movies.train("mean", run="r")
    assert describe_run("r")["checkpoint"]
    remove_runs("r")
    assert movies.train("mean", run="r").record["dataset"] == "movies"
