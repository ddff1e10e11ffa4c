import itertools
import json
import shutil
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.errors import NotFoundError
from pathrec.models.auto.members import Residuals
from pathrec.models.base import FoldsIn, RelatesItems
from pathrec.models.erasure import Erasure
from pathrec.models.registry import BUILT_IN
from pathrec.models.training import Training
from pathrec.runs.catalogue import describe_run
from pathrec.runs.forget import find_in_runs, forget_in_runs
from pathrec.runs.storage import copied, read_state, write_state
from tests.graphs import as_dataset, make_graph
from tests.jobs.own_models import Stepper, die, interrupt
from tests.jobs.test_released_runs import RUNS
from tests.jobs.test_run_folders import in_child

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")

# Primes, so that an axis's length tells whose it is.
USERS, ITEMS = 29, 19
TORCH = {"dimensions": 8, "epochs": 2}
MODELS = {
    "semrec": {"paths": ["U(i)M(j)U|i=j", "U(i)MGM(j)U|i=j", "UUU", "UMUMU", "UMMMU"]},
    "hoprec": {"dimensions": 32, "walks": 3000, "paths": ["UUM", "U(i)M(j)UM|i=j", "UMGM"]},
    "pathscore": {"paths": ["UUM", "U(i)M(j)UM|i=j"], "features": "plot", "properties": ["User.age", "Movie.year"]},
    "factors": {"sweeps": 4, "dimensions": 4},
    "lattice": TORCH | {"features": ["plot"], "paths": ["MGM"]},
    "lightgcn": TORCH,
    "sequence": {},
    "als": {"dimensions": 4, "epochs": 2},
    "warp": {"dimensions": 4, "epochs": 2},
    **{name: {} for name in ["mean", "bias", "popular", "frequent", "itemknn", "ease", "rp3beta", "rules"]},
    **{name: {} for name in ["userknn", "spectral"]},
}
NEEDS = {"lattice": "torch", "lightgcn": "torch", "als": "implicit", "warp": "lightfm"}
# A path through other people's ratings loses the forgotten person's.
READS_OTHERS = {"userknn", "spectral", "semrec", "pathscore", "rules", "sequence", "auto"}


def user(number):
    return f"person-{number:02}-id"


def item(number):
    return f"film-{number:02}-id"


def network(users=USERS, items=ITEMS, name="shop", timed=False):
    random = np.random.default_rng(users)
    pairs = np.argwhere(random.random((users, items)) < 0.45)
    relations = {
        "RATED": ("User", "Movie", [(user(u), item(i), int(random.integers(1, 6))) for u, i in pairs]),
        "KNOWS": ("User", "User", [(user(u), user((u + step) % users)) for u in range(users) for step in (1, 4)]),
        "LIKE": ("Movie", "Movie", [(item(i), item((i + 1) % items)) for i in range(items)]),
        "IN": ("Movie", "Genre", [(item(i), i % 3) for i in range(items)]),
    }
    if timed:
        relations["RATED"][2][:] = [(*row, 86400 * random.integers(60)) for row in relations["RATED"][2]]
    properties = {
        "User": {"age": {user(u): u % 4 for u in range(users)}},
        "Movie": {"year": {item(i): 1990 + i % 5 for i in range(items)}},
    }
    features = {("Movie", "plot"): random.normal(size=(items, 4)).astype(np.float32)}
    options = {name: {"symmetric": True} for name in ("KNOWS", "LIKE")}
    return as_dataset(make_graph(relations, name=name, properties=properties, features=features, options=options))


def forget(id, node_type="User", dataset="shop", server=None):
    return forget_in_runs(dataset, node_type, id, name=None, server=server)


def files_holding(home, *texts):
    files = [file for file in home.rglob("*") if file.is_file()]
    return [file for file in files if any(text.encode() in file.read_bytes() for text in texts)]


def arrays(state, place=""):
    if isinstance(state, dict | list):
        for key, value in state.items() if isinstance(state, dict) else enumerate(state):
            yield from arrays(value, f"{place}/{key}")
    elif isinstance(state, np.ndarray) or sp.issparse(state):
        yield place, state


def values_left(folder, size, row, unless=None):
    """The arrays of a run's models with anything in this row, on any axis as long as some copies of the nodes."""
    states = {file.name: read_state(file) for file in folder.glob("*.npz")}
    left = []
    for place, values in arrays(states):
        # These are the same for any data, or list rows and hold no values.
        structural = place.endswith(("/middle", "_rows", "/described")) or values.dtype.kind == "i"
        if "/model/" not in place or structural or (place.endswith("entry/tail") and is_identity(values)):
            continue
        for axis in [axis for axis, length in enumerate(values.shape) if length % size == 0 and length != unless]:
            held = values.tocoo().coords[axis] if sp.issparse(values) else np.nonzero(values)[axis]
            left += [place] * bool((held % size == row).any())
    return left


def is_identity(matrix):
    return matrix.shape[0] == matrix.shape[1] == matrix.nnz == matrix.diagonal().sum()


def all_scores(run):
    return run.recommend(k=100, include_seen=True).set_index(["user", "item"])["score"].sort_index()


def check_answers_without(run, *gone):
    """Every kind of answer works, and names none of them."""
    lists = run.recommend(k=3, include_seen=True)
    answers = [lists, run.history(lists["user"][0])]
    for one, other in lists[["user", "item"]].to_numpy()[::7]:
        explained = run.explain(one, other)
        assert explained.parts["contribution"].sum() == pytest.approx(explained.score, abs=1e-3)
        answers.append(explained.evidence)
    answers += [run.weights(table=name) for name in run.model.tables()]
    if isinstance(run.model, RelatesItems):
        answers.append(run.related(lists["item"].unique(), 100))
    if isinstance(run.model, FoldsIn):
        answers.append(run.recommend(history={lists["item"][0]: 4}, k=100))
    assert not any(answer.isin(gone).any(axis=None) for answer in answers)
    assert run.evaluate(k=3).tested["users"] > 0


@pytest.mark.parametrize("model", MODELS)
def test_a_user_and_an_item_leave_every_model(model, home):
    if model in NEEDS and not find_spec(NEEDS[model]):
        pytest.skip(f"{NEEDS[model]} is not installed")
    held = network(timed=model == "sequence").train(model, settings=MODELS[model], run="r", threads=1)
    before, history = all_scores(held), held.history(user(20))
    # The state of sequence is its events, which its own tests search.
    assert model in ("mean", "popular", "sequence") or values_left(held.folder, USERS, 7)

    assert forget(user(7))["runs"] == ["r"] and not values_left(held.folder, USERS, 7)
    after = all_scores(pathrec.open_run("r"))
    assert after.index.equals(before.drop(user(7)).index)
    assert model in READS_OTHERS or np.allclose(after, before.drop(user(7)), atol=1e-5)

    forget(item(3), "Movie")
    forget(user(11))
    assert not values_left(held.folder, ITEMS, 3) and not values_left(held.folder, USERS, 11)
    assert not files_holding(home, user(7), user(11), item(3))
    run = pathrec.open_run("r")
    check_answers_without(run, user(7), user(11), item(3))
    assert_frame_equal(run.history(user(20)), history[history["item"] != item(3)].reset_index(drop=True))
    pd.testing.assert_series_equal(all_scores(held), all_scores(run))
    with pytest.raises(NotFoundError):
        held.history(user(7))
    assert forget(user(7))["runs"] == []


@pytest.mark.parametrize("source", ["User-[KNOWS]-User", "Movie-[LIKE]-Movie", "user's contrast"])
@pytest.mark.parametrize(("node_type", "size"), [("User", USERS), ("Movie", ITEMS)])
def test_they_leave_the_residuals_that_auto_blends(source, node_type, size, tmp_path):
    data, model = Training(network()._counts()), Residuals(source=source)
    model.fit(data)
    state = copied(model.state())
    Residuals.forget(state, Erasure(data.graph.schema, node_type, 7, size))
    write_state(tmp_path / "model.npz", {"model": state})
    assert not values_left(tmp_path, size, 7) and values_left(tmp_path, size, 8)


def test_every_kind_of_stored_state_is_tested():
    assert set(BUILT_IN) - set(MODELS) == {"auto", "bpr", "kos", "mf", "ngcf"}  # among the released, or like warp


@pytest.mark.parametrize("released", RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_they_leave_a_released_run(released, home):
    folder = shutil.copytree(released, home / "runs" / "old")
    (folder / "notes.txt").write_text("mine")
    before = all_scores(pathrec.open_run("old"))
    assert find_in_runs("movies", "17", None, server="any") == ("User", "17")
    assert find_in_runs("movies", "m4", None, server="any") is None
    assert forget("17", dataset="movies", server="any")["runs"] == ["old"]
    row = sorted(map(str, range(40))).index("17")
    assert values_left(released, 40, row) and not values_left(folder, 40, row, unless=5 * 24)  # levels of the movies
    if released.name in ("ease", "hoprec", "lattice"):
        assert np.allclose(all_scores(pathrec.open_run("old")), before.drop("17"), atol=1e-5)
    forget("m4", "Movie", "movies")
    check_answers_without(pathrec.open_run("old"), "17", "m4")
    assert (folder / "notes.txt").read_text() == "mine"
    assert (folder / "job.toml").read_bytes() == (released / "job.toml").read_bytes()


@pytest.mark.parametrize("model", ["ease", "bias", "factors"])
def test_as_many_users_as_items_confuse_nothing(model):
    run = network(12, 12).train(model, settings=MODELS[model], run="r")
    before = all_scores(run)
    forget(user(5))
    assert np.allclose(all_scores(run), before.drop(user(5)), atol=1e-5)


def test_among_friends_a_person_leaves_both_ends(home):
    rows = [(user(u), user((u + step) % 13)) for u in range(13) for step in (1, 2, 3, 5)]
    run = as_dataset(make_graph({"FOLLOWS": ("User", "User", rows)}, name="shop")).train("ease", run="r")
    forget(user(4))
    assert not files_holding(home, user(4)) and not values_left(run.folder, 13, 4)
    check_answers_without(pathrec.open_run("r"), user(4))


class Keeps(pathrec.Model):
    """Holds its users in every usual way, and names them all as evidence."""

    def fit(self, data):
        seen = data.interactions
        lists = [row.nonzero()[0].tolist() for row in seen.toarray()]
        self.kept = {"seen": seen.tocsc(), "across": seen.T.toarray(), "lists": lists, "by": dict(enumerate(lists))}

    def scores(self, users):
        return self.kept["across"].T[users] + np.linspace(0, 0.5, ITEMS)

    def explain(self, user, item):
        evidence = [pathrec.Evidence("user", row) for row in range(USERS)]
        return [part._replace(evidence=evidence) for part in super().explain(user, item)]

    def state(self):
        return self.kept

    def restore(self, state):
        self.kept = state


def test_a_model_of_ones_own_is_cleared_without_being_imported(monkeypatch):
    held = network().train(Keeps(), run="r")
    before = all_scores(held)
    monkeypatch.setattr("pathrec.models.registry.import_named", pytest.fail)
    assert "model of your own" in forget(user(7))["notes"][0]
    for run in held, pathrec.open_run("r", trust=Keeps):
        assert run.model.kept["lists"][7] == run.model.kept["by"]["7"] == [] != run.model.kept["lists"][8]
        assert np.allclose(all_scores(run), before.drop(user(7))) and not values_left(run.folder, USERS, 7)
        check_answers_without(run, user(7))


def test_a_run_in_training_is_saved_without_them(home, monkeypatch):
    data, seen = network(), []
    rows = data._graph.edge_count("RATED")

    def meanwhile():
        seen.append(forget(user(7)))
        monkeypatch.setattr(Stepper, "stop", ((rows, 3), lambda: seen.append(describe_run("r")["attempt"])))

    data.train("bias", run="r")
    monkeypatch.setattr(Stepper, "stop", ((rows, 1), meanwhile))
    trained = data.train(Stepper(), run="r")
    assert seen[0]["training"] == seen[0]["runs"] == ["r"] and not seen[1]["checkpoint"]
    assert not files_holding(home, user(7))
    for run in trained, pathrec.open_run("r", trust=Stepper):
        assert run.recommend(k=1, include_seen=True)["user"].tolist() == [user(u) for u in range(USERS) if u != 7]


def test_only_that_data_sets_checkpoints_and_runs_are_touched(monkeypatch):
    for name in "shop", "other":
        data = network(name=name)
        data.train("bias", run=name)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Stepper, "stop", ((data._graph.edge_count("RATED"), 2), interrupt))
            data.train(Stepper(), run=f"{name}-cut", split="none")
    record = pathrec.open_run("shop").record
    elsewhere = shutil.copytree(pathrec.open_run("shop").folder, pathrec.open_run("shop").folder.with_name("far"))
    (elsewhere / "run.json").write_text(json.dumps(record | {"data": record["data"] | {"server": "far"}}))
    outcome = forget(user(7), server="near")
    assert outcome["runs"] == ["shop"] and "'far'" in outcome["notes"][0] and "'shop-cut'" in outcome["notes"][1]
    assert [describe_run(f"{name}-cut")["checkpoint"] for name in ("shop", "other")] == [False, True]
    assert len(pathrec.open_run("other").history(user(7))) and len(pathrec.open_run("far").history(user(7)))


def test_damaged_runs_stop_nothing_and_are_all_reported(home):
    whole = network().train("bias", run="whole").folder
    for file in "run.json", "model.npz", "nodes.json", "tested.npz":
        (shutil.copytree(whole, whole.with_name(f"bad-{file}")) / file).write_text("{")
    outcome = forget(user(7))
    assert len(outcome["runs"]) == 5 and len(outcome["notes"]) == 3 and not outcome["failed"]
    assert not files_holding(home, user(7))
    assert all_scores(pathrec.open_run("bad-tested.npz")).equals(all_scores(pathrec.open_run("whole")))

    (shutil.copytree(whole, whole.with_name("newer")) / "run.json").write_text('{"format": 99}')
    outcome = forget(user(8))
    assert outcome["failed"] == ["newer"] and "Upgrade" in outcome["notes"][0] and "whole" in outcome["runs"]


def test_a_forget_killed_at_any_step_leaves_a_whole_run_and_can_be_repeated(home):

    def killed_at(step, id):
        steps = itertools.count()
        sys.addaudithook(lambda event, _: event in ("os.rename", "os.rmdir") and next(steps) == step and die())
        forget(id)

    network().train("bias", run="r")
    for step in range(USERS):
        finished = in_child(lambda step=step: killed_at(step, user(step))) == 0
        assert pathrec.open_run("r").recommend(k=1, include_seen=True)["user"].size in (USERS - step, USERS - step - 1)
        forget(user(step))
        assert not files_holding(home, user(step))
        if finished:
            break
    assert finished and step > 2


def test_runs_that_lost_the_same_test_rows_still_compare_and_no_others():
    data = network()
    first, second = (data.train(model) for model in ("bias", "mean"))
    forget(user(int(first.current().test["rows"][0][0])))
    assert np.isfinite(pathrec.compare(first, second.name).table["p"][1])
    with pytest.raises(pathrec.InputError, match="different splits"):
        pathrec.compare(first, data.train("mean"))


def test_an_id_that_only_the_test_file_had_leaves_too(home, tmp_path):
    data = network()
    rows = data.split("random:0.2")
    more = pd.DataFrame({"user": ["stranger-a", "stranger-b"], "item": item(1), "rating": 3, "part": "test"})
    for part, table in pd.concat([rows, more]).groupby("part"):
        table.drop(columns="part").to_csv(tmp_path / f"{part}.csv", index=False)
    run = data.train("bias", run="r", split=f"files:{tmp_path}/train.csv,{tmp_path}/test.csv")
    forget("stranger-a")
    assert not files_holding(home, "stranger-a") and run.current().unknown_ids["users"] == ["stranger-b"]
    assert run.current().test["rows"][0].max() == run.current().test["details"]["user"].max() == USERS


def test_the_shell_forgets_the_lines_that_name_them(home):
    from prompt_toolkit.history import FileHistory

    lines = ["recommend 7", "recommend 77", "similar UMU 'ada lovelace'", "why LOVELACE 12", "schema"]
    for line in lines:
        FileHistory(home / "shell_history").store_string(line)
    forget_in_runs("shop", "User", "7", name="Ada Lovelace", server=None)
    assert list(FileHistory(home / "shell_history").load_history_strings()) == ["schema", "recommend 77"]


def test_a_run_that_has_lost_everyone_falls_back():
    run = network(6, 5).train("factors", settings=MODELS["factors"], split="none")
    for number in range(6):
        forget(user(number))
    assert run.recommend().empty and run.predict([(user(1), item(1))])["fallback"].all()
    assert run.recommend(history={item(1): 3})["fallback"].tolist() == [True] * 4
