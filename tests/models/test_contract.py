from importlib.util import find_spec

import numpy as np
import pytest

from pathrec import InputError, Model, Part, Prediction, SemRec, testing
from pathrec.models.baselines.item_based import ItemKnn
from pathrec.models.baselines.popular import Popular
from pathrec.models.content import Content
from pathrec.models.path_score import PathScore
from pathrec.models.registry import BUILT_IN, model_class
from pathrec.testing import FoldsIn, RelatesItems, check_model
from tests.graphs import as_dataset, make_graph
from tests.sharding import check_sharded

TORCH = ["lattice", "mf", "ngcf", "lightgcn"]
NEEDS = {"als": "implicit", "bpr": "implicit", "warp": "lightfm", "kos": "lightfm", **dict.fromkeys(TORCH, "torch")}
# A width of 32 shares its compiled kernel with HOP-Rec's own tests.
SMALL = {"hoprec": {"dimensions": 32}, **{name: {"dimensions": 16, "max_epochs": 12} for name in TORCH}}
BOTH = [FoldsIn, RelatesItems]
CAPABILITIES = {
    "mean": [],
    "rules": [],
    **{name: [FoldsIn] for name in ["bias", "popular", "frequent", "pathscore", "semrec"]},
    **dict.fromkeys(["itemknn", "rp3beta", "ease", "als", "bpr", "warp", "kos", "hoprec", "factors", *TORCH], BOTH),
    **dict.fromkeys(["sequence", "userknn", "spectral"], BOTH),
}


@pytest.fixture
def also_in_shards(monkeypatch):
    """Checks the model that the contract has trained anyway."""
    saving = testing._check_saving
    if find_spec("distributed"):
        monkeypatch.setattr(testing, "_check_saving", lambda *given: check_sharded(given[0]) or saving(*given))


@pytest.mark.usefixtures("also_in_shards")
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "auto"])
def test_every_model_keeps_the_contract(name):
    if name in NEEDS and not find_spec(NEEDS[name]):
        pytest.skip(f"{NEEDS[name]} is not installed")
    model = model_class(name)(**SMALL.get(name, {}))
    check_model(model, personal=name not in ("mean", "bias", "popular", "frequent"), capabilities=CAPABILITIES[name])


# Among the rating members only `factors` relates items, and it adds nothing on this network.
@pytest.mark.usefixtures("also_in_shards")
@pytest.mark.parametrize(("task", "capabilities"), [("rating", [FoldsIn]), ("ranking", BOTH)])
def test_auto_keeps_it_for_both_tasks(task, capabilities):
    check_model(model_class("auto")(task=task), capabilities=capabilities)


@pytest.mark.parametrize("kind", [ItemKnn, Popular, SemRec])
def test_a_model_without_refresh_keeps_it_behind_a_stand_in(kind):
    check_model(type("Own", (kind,), {"refresh": Model.refresh})(), personal=kind is not Popular)


@pytest.mark.usefixtures("also_in_shards")
def test_semrec_keeps_it_by_the_linear_method():
    check_model(SemRec(exact=False, raters=4), capabilities=[FoldsIn])


def test_neighbours_that_are_too_many_to_count_again_keep_it(monkeypatch):
    monkeypatch.setattr("pathrec.models.baselines.item_based.neighbours._MOST_RECOUNTED", 0)
    check_model(ItemKnn())


def test_content_keeps_it():
    check_model(Content(feature="text"), capabilities=BOTH)


class Peeks(ItemKnn):
    def fit(self, data):
        super().fit(data)
        self.history = data.graph.base.adjacency("RATED").astype(np.float32)


class Forgets(ItemKnn):
    def state(self):
        return {**super().state(), "weights": 2 * self.weights}


class ExplainsHalf(ItemKnn):
    def explain(self, user, item):
        return [Part("half", super().explain(user, item)[0].contribution / 2)]


class DependsOnTheBatch(ItemKnn):
    def scores(self, users):
        return super().scores(users) * len(users)


class KeepsItsRows(ItemKnn):
    def refresh(self, data, change):
        self.history = data.interactions


class WritesInPlace(ItemKnn):
    def refresh(self, data, change):
        earlier = self.history
        super().refresh(data, change)
        earlier.data *= 2


class ExplainsHalfASession(ItemKnn):
    def explain_session(self, session, item):
        return [Part("half", super().explain_session(session, item)[0].contribution / 2)]


class LosesFoldIn(PathScore):
    def state(self):
        state = super().state()
        return state | {"routes": [route | {"entry": None} for route in state["routes"]]}


@pytest.mark.parametrize(
    ("broken", "promise"),
    [
        (Popular, "planted groups"),
        (Peeks, "held-out edges"),
        (Forgets, "its state"),
        (ExplainsHalf, "add up"),
        (DependsOnTheBatch, "batch"),
        (KeepsItsRows, "only moves rows"),
        (WritesInPlace, "must not write"),
        (ExplainsHalfASession, "explain_session must add up"),
        (LosesFoldIn, "must have the capability FoldsIn"),
    ],
)
def test_the_contract_catches_a_broken_model(broken, promise):
    with pytest.raises(AssertionError, match=promise):
        check_model(broken())


@pytest.mark.parametrize(("named", "problem"), [(BOTH, "must have the capability RelatesItems"), ([], "not named")])
def test_the_contract_holds_a_model_to_the_capabilities_that_are_named(named, problem):
    with pytest.raises(AssertionError, match=problem):
        check_model(Popular(), personal=False, capabilities=named)


def test_a_method_that_refuses_is_not_taken_for_an_absent_one():
    class Refuses(ItemKnn):
        def scores_for(self, history):
            raise InputError("Not today.")

    with pytest.raises(InputError, match="Not today"):
        check_model(Refuses())


class Plain(Model):
    def fit(self, data):
        self.counts = data.interactions.sum(axis=0)

    def scores(self, users):
        return np.tile(self.counts, (len(users), 1))

    def state(self):
        return {"counts": self.counts}

    def restore(self, state):
        self.counts = state["counts"]


class Able(Plain):
    def related(self, items, by):
        return self.scores(items)

    def scores_for(self, history):
        return self.scores(np.arange(history.shape[0]))

    def predict(self, users, items):
        return Prediction(self.counts[items], fallback=np.zeros(len(users), bool))


def test_a_users_model_gains_a_capability_by_having_its_method():
    liked = {"LIKED": ("User", "Item", [("a", "x"), ("a", "y"), ("b", "x")])}
    dataset = as_dataset(make_graph(liked, nodes={"User": ["cold"]}))
    plain, able = (dataset.train(kind, split="none") for kind in (Plain, Able))
    with pytest.raises(InputError, match="The model Plain has no related items"):
        plain.related("x")
    with pytest.raises(InputError, match="The model Plain cannot score a new user's history"):
        plain.recommend(history=["x"])
    assert able.related("x")["item"].tolist() == able.recommend(history=["x"])["item"].tolist() == ["y"]
    fallbacks = [run.recommend(["cold"], unknown="fallback")["fallback"].all() for run in (plain, able)]
    assert fallbacks == [True, False]
