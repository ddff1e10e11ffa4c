from importlib.util import find_spec

import numpy as np
import pytest

from pathrec.models.base import Part
from pathrec.models.baselines.item_based import ItemKnn
from pathrec.models.baselines.popular import Popular
from pathrec.models.registry import BUILT_IN, model_class
from pathrec.testing import check_model

TORCH = ["lattice", "mf", "ngcf", "lightgcn"]
NEEDS = {"als": "implicit", "bpr": "implicit", "warp": "lightfm", "kos": "lightfm", **dict.fromkeys(TORCH, "torch")}
# A width of 32 shares its compiled kernel with HOP-Rec's own tests.
SMALL = {"hoprec": {"dimensions": 32}, **{name: {"dimensions": 16, "max_epochs": 12} for name in TORCH}}


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "auto"])
def test_every_model_keeps_the_contract(name):
    if name in NEEDS and not find_spec(NEEDS[name]):
        pytest.skip(f"{NEEDS[name]} is not installed")
    check_model(model_class(name)(**SMALL.get(name, {})), personal=name not in ("mean", "bias", "popular"))


@pytest.mark.parametrize("task", ["rating", "ranking"])
def test_auto_keeps_it_for_both_tasks(task):
    check_model(model_class("auto")(task=task))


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


@pytest.mark.parametrize(
    ("broken", "promise"),
    [
        (Popular, "planted groups"),
        (Peeks, "held-out edges"),
        (Forgets, "its state"),
        (ExplainsHalf, "add up"),
        (DependsOnTheBatch, "batch"),
    ],
)
def test_the_contract_catches_a_broken_model(broken, promise):
    with pytest.raises(AssertionError, match=promise):
        check_model(broken())
